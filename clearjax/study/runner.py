"""Runs units through the protocol and stores what each phase leaves."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from clearjax.core.errors import DamagedFile
from clearjax.evaluation import protocol
from clearjax.evaluation.protocol import Feed
from clearjax.evaluation.scores import Forecasts, score
from clearjax.learners.base import BOUNDS, scored_head
from clearjax.runtime import group as parallel
from clearjax.runtime.group import Arrays, Device, Group
from clearjax.storage import checkpoint
from clearjax.study import unit_files
from clearjax.study.plan import Unit
from clearjax.study.schedule import Batch, batches, waves
from clearjax.study.unit_files import PREDICTIONS, TRACE, UPDATE, WARMUP, Outcome, Row

# The share of a unit's progress that its warm-up stands for.
WARMUP_SHARE = 0.3


@dataclass(frozen=True)
class Runner:
    folder: Path
    lanes: int
    keep_arrays: bool = True
    advance: Callable[[float], None] = lambda units: None

    def run(self, units: Iterable[Unit]) -> Iterator[Outcome]:
        """Computes the units on all local devices. One that fails does not stop the others."""
        families = self.lanes * len(parallel.workers()) * (4 if self.lanes < 16 else 1)
        planned = (batch for wave in waves(units, families) for batch in batches(wave, self.lanes))
        for outcomes in parallel.run_tasks(partial(self._attempt, batch) for batch in planned):
            yield from outcomes

    def _attempt(self, batch: Batch, device: Device) -> list[Outcome]:
        try:
            self._compute(batch, device)
        except OSError:
            raise  # a full disk would fail every other unit too
        except Exception as error:
            return unit_files.record_failures(self.folder, [u.path for u in batch.units], error)
        return [Outcome(unit.path) for unit in batch.units]

    def _compute(self, batch: Batch, device: Device) -> None:
        units, feeds = batch.units, [unit.feed() for unit in batch.units]
        group = Group([unit.learner for unit in units], self.lanes, device)

        def advance(share: float) -> None:
            self.advance(share * len(units))

        warm = self._stored_states(WARMUP, group, units, feeds)
        if warm is None:
            foundations = [shared.state(lane, device) for shared, lane in batch.foundations]
            rows = [feed.first_rows(units[0].learner) for feed in feeds]
            warm = protocol.warm_up(group, [unit.seed for unit in units], rows, foundations)
            self._store_states(WARMUP, group.unstack(warm), units, feeds)
        early = protocol.predict_stream(group, warm, feeds)
        advance(WARMUP_SHARE)

        traces = [stored.arrays for stored in self._stored(TRACE, units)]
        final = self._stored_states(UPDATE, group, units, feeds) if traces else None
        if final is None:
            final, late, traces = protocol.update_phase(
                group, warm, early, feeds, lambda share: advance(share * (1 - WARMUP_SHARE))
            )
            self._store(TRACE, units, traces)
            self._store_states(UPDATE, group.unstack(final), units, feeds)
        else:
            late = protocol.predict_stream(group, final, feeds)
            advance(1 - WARMUP_SHARE)

        for lane in zip(units, feeds, early, late, traces, group.unstack(final), strict=True):
            self._finish(*lane)

    def _finish(
        self, unit: Unit, feed: Feed, early: Arrays, late: Arrays, trace: Arrays, state: Any
    ) -> None:
        scored = scored_head(feed.y.shape[1])
        bounds = {name: late[name] for name in BOUNDS if name in late}
        predictions = {"after_warmup": early[scored], "after_update": late[scored], **bounds}
        self._store(PREDICTIONS, [unit], [{"target": feed.target(scored), **predictions}])
        rows: list[Row] = []
        for head in sorted(state.counts, key=lambda head: head != scored):
            forecasts = Forecasts(feed.target(head), early[head], late[head])
            if head == scored:
                forecasts = forecasts._replace(bounds=tuple(bounds.values()))
            if head == scored and not unit.learner.offline:  # an offline model has seen these rows
                forecasts = forecasts._replace(
                    prequential=trace["prediction"],
                    prequential_bounds=tuple(trace[name] for name in bounds),
                )
            scores = score(
                forecasts,
                trace[f"{head}/block_errors"],
                feed.stream.phases,
                label_delay=feed.label_delay,
                updates=unit.learner.updates,
                coverage=getattr(unit.learner, "coverage", 0.0),
            )
            rows.append(
                {"stream": unit.source.name, "method": unit.method, **dict(unit.cell)}
                | {"seed": unit.seed, "head": head}
                | ({"without": unit.without} if unit.without else {})
                | scores
                | {name: int(count) for name, count in state.counts[head]._asdict().items()}
                | {"state_bytes": sum(leaf.nbytes for leaf in jax.tree.leaves(state))}
            )
        unit_files.write_metrics(self.folder / unit.path, rows)

    def _store(self, name: str, units: list[Unit], trees: list[Any]) -> None:
        if self.keep_arrays:
            for unit, tree in zip(units, trees, strict=True):
                checkpoint.save(self.folder / unit.path / name, tree)

    def _store_states(
        self, name: str, states: list[Any], units: list[Unit], feeds: list[Feed]
    ) -> None:
        pairs = zip(states, feeds, strict=True)
        self._store(name, units, [{"state": s, "scaling": feed.scaling} for s, feed in pairs])

    def _stored(self, name: str, units: list[Unit]) -> list[checkpoint.Checkpoint]:
        """This file of every unit, or nothing: the lanes run together anyway."""
        try:
            return [checkpoint.load(self.folder / unit.path / name) for unit in units]
        except (FileNotFoundError, DamagedFile):
            return []

    def _stored_states(self, name: str, group: Group, units: list[Unit], feeds: list[Feed]) -> Any:
        if not (files := self._stored(name, units)):
            return None
        learner, feed = units[0].learner, feeds[0]
        state = jax.eval_shape(learner.warm_up, np.zeros(2, np.uint32), feed.first_rows(learner))
        try:
            like = {"state": state, "scaling": feed.scaling}
            return group.stack([file.restore(like)["state"] for file in files])
        except DamagedFile:
            return None
