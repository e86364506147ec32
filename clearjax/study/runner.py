"""Runs units through the three phases and stores what each leaves."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from clearjax.core.errors import DamagedFile
from clearjax.core.user_code import place_of
from clearjax.evaluation.phases import Feed, predict_stream, update_phase
from clearjax.evaluation.scores import score_heads
from clearjax.learners.base import BOUNDS, LOSSES, scored_head
from clearjax.runtime import compiling, devices
from clearjax.runtime.devices import Device
from clearjax.runtime.group import Arrays, Group, Lanes
from clearjax.storage import checkpoint, schema
from clearjax.study import unit_files
from clearjax.study.plan import Unit
from clearjax.study.schedule import Batch, batches, waves
from clearjax.study.unit_files import PREDICTIONS, TRACE, UPDATE, WARMUP, Metrics, Outcome, Row

# The share of a unit's progress that its warm-up stands for.
WARMUP_SHARE = 0.3


@dataclass(frozen=True)
class Runner:
    folder: Path
    lanes: Lanes
    keep_arrays: bool = True
    advance: Callable[[float], None] = lambda units: None
    measures: dict[str, str] = field(default_factory=dict)  # the hash of each of the user's

    def run(self, units: Iterable[Unit]) -> Iterator[Outcome]:
        """Computes the units on all local devices. One that fails does not stop the others."""
        width = self.lanes.width
        families = width * len(devices.workers()) * (4 if width < 16 else 1)
        planned = (batch for wave in waves(units, families) for batch in batches(wave, width))
        ended = threading.Event()

        def advance(units: float) -> None:
            if ended.is_set():  # after Ctrl-C, the other threads stop at their next block
                raise KeyboardInterrupt
            self.advance(units)

        attempt = replace(self, advance=advance)._attempt
        try:
            for outcomes in devices.run_tasks(partial(attempt, batch) for batch in planned):
                yield from outcomes
        finally:
            ended.set()

    def _attempt(self, batch: Batch, device: Device) -> list[Outcome]:
        try:
            self._compute(batch, self.lanes._replace(device=device))
        except Exception as error:
            if isinstance(error, OSError) and error.errno and not place_of(error):
                raise  # a full disk would fail every other unit too
            return unit_files.record_failures(self.folder, [u.path for u in batch.units], error)
        return [Outcome(unit.path) for unit in batch.units]

    def _compute(self, batch: Batch, lanes: Lanes) -> None:
        units, feeds = batch.units, [unit.feed() for unit in batch.units]
        group = Group.of([unit.learner for unit in units], lanes)

        def advance(share: float) -> None:
            self.advance(share * len(units))

        warm, start = self._stored_states(WARMUP, group, units, feeds), compiling.clock()
        if warm is None:
            bases = [shared.state(lane, lanes) for shared, lane in batch.foundations]
            start = compiling.clock() - sum(shared.seconds for shared, _ in batch.foundations)
            rows = [feed.first_rows(units[0].learner) for feed in feeds]
            warm = group.warm_up([unit.seed for unit in units], rows, bases)
            self._store_states(WARMUP, group.unstack(warm), units, feeds)
        early = predict_stream(group, warm, feeds)
        advance(WARMUP_SHARE)

        traces = [stored.arrays for stored in self._stored(TRACE, units)]
        final = self._stored_states(UPDATE, group, units, feeds) if traces else None
        if final is None:
            final, late, traces = update_phase(
                group, warm, early, feeds, lambda share: advance(share * (1 - WARMUP_SHARE))
            )
            self._store(TRACE, units, traces)
            self._store_states(UPDATE, group.unstack(final), units, feeds)
        else:
            late = predict_stream(group, final, feeds)
            advance(1 - WARMUP_SHARE)

        seconds = (compiling.clock() - start) / len(units)
        for lane in zip(units, feeds, early, late, traces, group.unstack(final), strict=True):
            self._finish(seconds, *lane)

    def _finish(
        self,
        seconds: float,
        unit: Unit,
        feed: Feed,
        early: Arrays,
        late: Arrays,
        trace: Arrays,
        state: Any,
    ) -> None:
        scored = scored_head(feed.y.shape[1])
        bounds = {name: late[name] for name in BOUNDS if name in late}
        predictions = {"after_warmup": early[scored], "after_update": late[scored], **bounds}
        self._store(PREDICTIONS, [unit], [{"target": feed.target(scored), **predictions}])
        counts = {head: c._asdict() for head, c in getattr(state, "counts", {}).items()}
        size = {"state_bytes": sum(map(_bytes, jax.tree.leaves(state)))}
        rows = [
            unit.keys() | {"head": head} | scores | jax.tree.map(int, counts.get(head, {})) | size
            for head, scores in score_heads(unit.learner, feed, early, late, trace).items()
        ]
        losses = _losses(trace, feed.stream.phases.warmup)
        metrics = Metrics(unit.spec.revision, rows, unit.spec.code, self.measures, seconds, losses)
        unit_files.write_metrics(self.folder / unit.path, metrics)

    def _store(self, name: str, units: list[Unit], arrays: list[Arrays]) -> None:
        for unit, each in zip(units, arrays, strict=True) if self.keep_arrays else ():
            checkpoint.save(self.folder / unit.path / name, each, unit.spec._asdict())

    def _store_states(
        self, name: str, states: list[Any], units: list[Unit], feeds: list[Feed]
    ) -> None:
        if self.keep_arrays and units[0].learner.storable:
            pairs = zip(states, feeds, strict=True)
            named = [
                schema.named(s, "state") | schema.named(f.scaling, "scaling") for s, f in pairs
            ]
            self._store(name, units, named)

    def _stored(self, name: str, units: list[Unit]) -> list[checkpoint.Checkpoint]:
        """This file of every unit, or nothing: the lanes run together anyway."""
        try:
            files = [checkpoint.load(self.folder / unit.path / name) for unit in units]
        except (FileNotFoundError, DamagedFile):
            return []
        details = [file.details if file.format > 1 else {"revision": 1} for file in files]
        versions = [(each["revision"], each.get("code", "")) for each in details]
        return files if versions == [(u.spec.revision, u.spec.code) for u in units] else []

    def _stored_states(self, name: str, group: Group, units: list[Unit], feeds: list[Feed]) -> Any:
        if not (files := self._stored(name, units)):
            return None
        like = schema.state_shapes(units[0].learner, feeds[0].x.shape[1], feeds[0].y.shape[1])
        try:
            pairs = zip(files, units, strict=True)
            return group.stack([schema.restore_state(file, u.spec, like) for file, u in pairs])
        except DamagedFile:
            return None


def _bytes(leaf: Any) -> int:
    """A model that runs on the host counts by the length of its pickle, if it has one."""
    try:
        return leaf.nbytes if hasattr(leaf, "nbytes") else len(pickle.dumps(leaf))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return 0


def _losses(trace: Arrays, warmup: int) -> list[Row]:
    heads = [name.partition("/")[0] for name in trace if name.endswith(f"/{LOSSES[0]}")]
    return [
        {"row": warmup + int(row), "head": head}
        | {kind: float(trace[f"{head}/{kind}"][row]) for kind in LOSSES}
        for head in heads
        for row in np.flatnonzero(trace[f"{head}/updated"])
    ]
