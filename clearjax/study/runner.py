"""Runs units through the three phases and stores what each leaves."""

import copy
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from clearjax.core.user_code import place_of
from clearjax.learners.base import BOUNDS, LOSSES
from clearjax.protocols.phases.course import Course, Survey
from clearjax.protocols.phases.scores import Scores, score_heads
from clearjax.runtime import compiling, devices
from clearjax.runtime.devices import Device
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import Lanes
from clearjax.study import unit_files
from clearjax.study.checkpoints import Checkpoints
from clearjax.study.plan import Unit
from clearjax.study.schedule import Batch, batches, waves
from clearjax.study.unit_files import PREDICTIONS, TRACE, UPDATE, WARMUP, Metrics, Outcome, Row

# The share of a unit's progress that its warm-up stands for.
WARMUP_SHARE = 0.3

Later = Callable[..., None]  # takes a function and its arguments, for the thread that writes
Attempt = tuple[list[Outcome], list[Future[None]]]


@dataclass(frozen=True)
class Runner:
    folder: Path
    lanes: Lanes
    keep_arrays: bool = True
    advance: Callable[[float], None] = lambda units: None
    measures: dict[str, str] = field(default_factory=dict)  # the hash of each of the user's
    threads: int = 0  # on a CPU; by default one a core

    def run(self, units: Iterable[Unit]) -> Iterator[Outcome]:
        """Computes the units on all local devices. One that fails does not stop the others."""
        width = self.lanes.width
        families = width * len(devices.workers(self.threads)) * (4 if width < 16 else 1)
        planned = (batch for wave in waves(units, families) for batch in batches(wave, width))
        ended = threading.Event()

        def advance(units: float) -> None:
            if ended.is_set():  # after Ctrl-C, the other threads stop at their next block
                raise KeyboardInterrupt
            self.advance(units)

        # One thread writes, in order, while the devices go on with the next groups.
        with ThreadPoolExecutor(1) as writer:
            attempt = partial(replace(self, advance=advance)._attempt, writer)
            tasks = (partial(attempt, batch) for batch in planned)
            try:
                for outcomes, writes in devices.run_tasks(tasks, self.threads):
                    try:
                        for write in writes:
                            write.result()
                    except Exception as error:
                        outcomes = self._failed([outcome.path for outcome in outcomes], error)
                    yield from outcomes
            finally:
                ended.set()

    def _attempt(self, writer: ThreadPoolExecutor, batch: Batch, device: Device) -> Attempt:
        paths, width = [unit.path for unit in batch.units], self.lanes.width
        writes: list[Future[None]] = []
        try:
            lanes = self.lanes._replace(device=device)
            self._compute(batch, lanes, lambda *job: writes.append(writer.submit(*job)))
            return [Outcome(path, lanes=width) for path in paths], writes
        except Exception as error:
            if width == 1 or not devices.is_out_of_memory(error):
                return self._failed(paths, error), []
        narrower = replace(self, lanes=self.lanes._replace(width=width // 2))
        halves = [narrower._attempt(writer, b, device) for b in batches(batch.units, width // 2)]
        return [o for half in halves for o in half[0]], [w for half in halves for w in half[1]]

    def _failed(self, paths: list[Path], error: Exception) -> list[Outcome]:
        if isinstance(error, OSError) and error.errno and not place_of(error):
            raise error  # a full disk would fail every other unit too
        return unit_files.record_failures(self.folder, paths, error)

    def _compute(self, batch: Batch, lanes: Lanes, later: Later) -> None:
        units = batch.units
        course = Course(Group.of([u.learner for u in units], lanes), [u.feed() for u in units])
        files = Checkpoints(self.folder, units, course)

        def advance(share: float) -> None:
            self.advance(share * len(units))

        def keep(store: Callable[..., None], *content: Any) -> None:
            if self.keep_arrays:
                later(store, *content)

        changes = course.learner.on_host and course.learner.storable
        warm, start = files.states(WARMUP), compiling.clock()
        if warm is None:
            bases = [shared.state(lane, lanes) for shared, lane in batch.foundations]
            start = compiling.clock() - sum(shared.seconds for shared, _ in batch.foundations)
            warm = course.warm_up([unit.seed for unit in units], bases)
            # A learner on the host may change its state in place, so its copy is taken now.
            keep(files.store_states, WARMUP, copy.deepcopy(warm) if changes else warm)
        early = course.survey(warm)
        advance(WARMUP_SHARE)

        traces = files.arrays(TRACE)
        final = files.states(UPDATE) if traces else None
        if final is None:
            final, late, traces = course.update(
                warm, early, lambda s: advance(s * (1 - WARMUP_SHARE))
            )
            keep(files.store, TRACE, traces)
            keep(files.store_states, UPDATE, final)
        else:
            late = course.survey(final)
            advance(1 - WARMUP_SHARE)

        seconds = (compiling.clock() - start) / len(units)
        scores = score_heads(course, early, late, traces)
        keep(lambda: files.store(PREDICTIONS, _predictions(course, early, late)))
        later(self._finish, units, course, scores, traces, final, seconds)

    def _finish(
        self,
        units: list[Unit],
        course: Course,
        scores: list[dict[str, Scores]],
        traces: list[Arrays],
        final: Any,
        seconds: float,
    ) -> None:
        work = _work_done(course.group, final)
        for unit, heads, trace, (counts, size) in zip(units, scores, traces, work, strict=True):
            rows = [
                unit.keys() | {"head": head} | own | counts.get(head, {}) | {"state_bytes": size}
                for head, own in heads.items()
            ]
            version = unit.spec.code, self.measures
            losses, width = _losses(trace, course.phases.warmup), course.group.lanes.width
            metrics = Metrics(unit.spec.revision, rows, *version, seconds, losses, width)
            unit_files.write_metrics(self.folder / unit.path, metrics)


def _predictions(course: Course, early: Survey, late: Survey) -> list[Arrays]:
    head = course.scored
    outputs = {"after_warmup": early.outputs[head], "after_update": late.outputs[head]}
    outputs |= {name: late.outputs[name] for name in BOUNDS if name in late.outputs}
    lanes = course.group.lanes.unstack(outputs, len(course.feeds))
    return [
        {"target": feed.target(head)} | {name: feed.uncentred(head, a) for name, a in own.items()}
        for feed, own in zip(course.feeds, lanes, strict=True)
    ]


def _work_done(group: Group, state: Any) -> list[tuple[dict[str, Row], int]]:
    """Each lane's counts by head and its state's size, without fetching the state."""
    if group.learners[0].on_host:
        counts = [getattr(each, "counts", {}) for each in state]
        sizes = [sum(map(_bytes, jax.tree.leaves(each))) for each in state]
    else:
        counts = group.unstack(getattr(state, "counts", {}))
        sizes = [sum(leaf.nbytes for leaf in jax.tree.leaves(state)) // group.lanes.width] * len(
            counts
        )
    rows = [
        {h: {n: int(v) for n, v in c._asdict().items()} for h, c in own.items()} for own in counts
    ]
    return list(zip(rows, sizes, strict=True))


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
