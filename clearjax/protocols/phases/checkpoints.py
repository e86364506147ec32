"""The arrays that a group's units keep, from which a stopped run goes on."""

from pathlib import Path
from typing import Any, NamedTuple

from clearjax.core.errors import DamagedFile
from clearjax.learners.base import BOUNDS
from clearjax.protocols.base import Unit
from clearjax.protocols.phases.loop import PhaseLoop, Snapshot
from clearjax.runtime.group import Arrays
from clearjax.storage import checkpoint, schema

WARMUP, UPDATE = "warmup.npz", "update.npz"
TRACE, PREDICTIONS = "trace.npz", "predictions.npz"


class Checkpoints(NamedTuple):
    """Writes and reads one file for each unit of a batch."""

    folder: Path
    units: list[Unit]
    loop: PhaseLoop

    def store(self, name: str, arrays: list[Arrays]) -> None:
        for unit, each in zip(self.units, arrays, strict=True):
            details = unit.spec._asdict() | {"lanes": self.loop.group.lanes.width}
            checkpoint.save(self.folder / unit.path / name, each, details)

    def store_states(self, name: str, stacked: Any) -> None:
        if self.loop.learner.storable:
            pairs = zip(self.loop.group.unstack(stacked), self.loop.feeds, strict=True)
            named = [
                schema.named(s, "state") | schema.named(f.scaling, "scaling") for s, f in pairs
            ]
            self.store(name, named)

    def store_predictions(self, early: Snapshot, late: Snapshot) -> None:
        head, feeds = self.loop.scored, self.loop.feeds
        outputs = {"after_warmup": early.outputs[head], "after_update": late.outputs[head]}
        outputs |= {name: late.outputs[name] for name in BOUNDS if name in late.outputs}
        lanes = self.loop.group.lanes.unstack(outputs, len(feeds))
        predictions = [
            {"target": feed.target(head)} | {n: feed.uncentred(head, a) for n, a in own.items()}
            for feed, own in zip(feeds, lanes, strict=True)
        ]
        self.store(PREDICTIONS, predictions)

    def arrays(self, name: str) -> list[Arrays]:
        return [file.arrays for file in self._files(name)]

    def states(self, name: str) -> Any:
        """The stored states, stacked, or None if any is missing."""
        files = self._files(name)
        if not files:
            return None
        feed, pairs = self.loop.feeds[0], zip(files, self.units, strict=True)
        like = schema.state_shapes(self.loop.learner, feed.x.shape[1], feed.y.shape[1])
        try:
            return self.loop.group.stack([schema.restore_state(f, u.spec, like) for f, u in pairs])
        except DamagedFile:
            return None

    def _files(self, name: str) -> list[checkpoint.Checkpoint]:
        """This file of every unit, or nothing: the lanes run together anyway."""
        try:
            files = [checkpoint.load(self.folder / unit.path / name) for unit in self.units]
        except (FileNotFoundError, DamagedFile):
            return []
        width = self.loop.group.lanes.width
        details = [file.details if file.format > 1 else {"revision": 1} for file in files]
        found = [(d["revision"], d.get("code", ""), d.get("lanes", width)) for d in details]
        return files if found == [(u.spec.revision, u.spec.code, width) for u in self.units] else []
