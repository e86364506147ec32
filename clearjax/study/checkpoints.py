"""The arrays that a group's units keep, from which a stopped run goes on."""

from pathlib import Path
from typing import Any, NamedTuple

from clearjax.core.errors import DamagedFile
from clearjax.protocols.phases.course import Course
from clearjax.runtime.group import Arrays
from clearjax.storage import checkpoint, schema
from clearjax.study.plan import Unit


class Checkpoints(NamedTuple):
    folder: Path
    units: list[Unit]
    course: Course

    def store(self, name: str, arrays: list[Arrays]) -> None:
        for unit, each in zip(self.units, arrays, strict=True):
            details = unit.spec._asdict() | {"lanes": self.course.group.lanes.width}
            checkpoint.save(self.folder / unit.path / name, each, details)

    def store_states(self, name: str, stacked: Any) -> None:
        if self.course.learner.storable:
            pairs = zip(self.course.group.unstack(stacked), self.course.feeds, strict=True)
            named = [
                schema.named(s, "state") | schema.named(f.scaling, "scaling") for s, f in pairs
            ]
            self.store(name, named)

    def arrays(self, name: str) -> list[Arrays]:
        return [file.arrays for file in self._files(name)]

    def states(self, name: str) -> Any:
        """Stacked, or None."""
        if not (files := self._files(name)):
            return None
        feed, pairs = self.course.feeds[0], zip(files, self.units, strict=True)
        like = schema.state_shapes(self.course.learner, feed.x.shape[1], feed.y.shape[1])
        try:
            return self.course.group.stack(
                [schema.restore_state(f, u.spec, like) for f, u in pairs]
            )
        except DamagedFile:
            return None

    def _files(self, name: str) -> list[checkpoint.Checkpoint]:
        """This file of every unit, or nothing: the lanes run together anyway."""
        try:
            files = [checkpoint.load(self.folder / unit.path / name) for unit in self.units]
        except (FileNotFoundError, DamagedFile):
            return []
        width = self.course.group.lanes.width
        details = [file.details if file.format > 1 else {"revision": 1} for file in files]
        found = [(d["revision"], d.get("code", ""), d.get("lanes", width)) for d in details]
        return files if found == [(u.spec.revision, u.spec.code, width) for u in self.units] else []
