"""The arrays that a group's units keep, from which a stopped run goes on."""

from pathlib import Path
from typing import Any, NamedTuple

from clearjax.core.errors import DamagedFile
from clearjax.learners.base import AUTOENCODER, PREDICTOR
from clearjax.learners.distribution import unscaled
from clearjax.probes import Readings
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
            self._save(unit, name, each)

    def store_traces(self, traces: list[Arrays], readings: list[list[Readings]]) -> None:
        """With the built-in probes, which cannot be read again without learning again."""
        for unit, trace, own in zip(self.units, traces, readings, strict=True):
            as_text = [{name: repr(value) for name, value in each.items()} for each in own]
            self._save(unit, TRACE, trace, probes=as_text)  # JSON has no NaN

    def _save(self, unit: Unit, name: str, arrays: Arrays, **more: Any) -> None:
        details = unit.spec._asdict() | {"lanes": self.loop.group.lanes.width} | more
        checkpoint.save(self.folder / unit.path / name, arrays, details)

    def store_states(self, name: str, stacked: Any) -> None:
        if self.loop.learner.storable:
            pairs = zip(self.loop.group.unstack(stacked), self.loop.feeds, strict=True)
            named = [
                schema.named(s, "state") | schema.named(f.scaling, "scaling") for s, f in pairs
            ]
            self.store(name, named)

    def store_predictions(self, early: Snapshot, late: Snapshot) -> None:
        head, feeds = self.loop.scored, self.loop.feeds
        phases = {"after_warmup": early.outputs[head], "after_update": late.outputs[head]}
        further = {n: a for n, a in late.outputs.items() if n not in (AUTOENCODER, PREDICTOR)}
        lanes = self.loop.group.lanes.unstack((phases, further), len(feeds))
        predictions = []
        for feed, (means, others) in zip(feeds, lanes, strict=True):
            own = {"target": feed.target(head)}
            own |= {name: feed.uncentred(head, values) for name, values in means.items()}
            if head == PREDICTOR:
                others = unscaled(others, 1, feed.centre)
            predictions.append(own | {name: a for name, a in others.items() if name not in own})
        self.store(PREDICTIONS, predictions)

    def traces(self) -> tuple[list[Arrays], list[list[Readings]]]:
        """What `store_traces` was given. An earlier release took no readings."""
        files = self._files(TRACE)
        readings = [
            [{name: float(text) for name, text in each.items()} for each in own]
            for own in ((file.details or {}).get("probes", []) for file in files)
        ]
        return [file.arrays for file in files], readings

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
