"""Takes a group along its sources. Of each block, only its sums leave the device."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from clearjax import probes
from clearjax.core.rows import Rows, concatenate_on_host, take
from clearjax.learners.base import Learner, Trace
from clearjax.protocols.base import Row, Workspace
from clearjax.protocols.prequential.feed import PrequentialFeed
from clearjax.protocols.prequential.scores import Sums, Totals, block_sums
from clearjax.protocols.prequential.source import RowSource
from clearjax.runtime import compiling
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import each_once
from clearjax.runtime.loop import BLOCK


class StepSpan(struct.PyTreeNode):
    """The steps from `start` up to `stop`, in a block of a fixed size."""

    start: Any
    stop: Any
    size: int = struct.field(pytree_node=False)


class Scoring(struct.PyTreeNode):
    """The first step of each scored part and the one after its last, and whether to trace."""

    parts: dict[str, tuple[int, int]]
    traced: bool = struct.field(pytree_node=False)


class PrequentialLoop:
    """Learners of one shape, on feeds with the same steps."""

    def __init__(
        self, group: Group, feeds: Sequence[PrequentialFeed], workspace: Workspace, traced: bool
    ) -> None:
        self.group, self.feeds, self.workspace = group, feeds, workspace
        self.learner, self.steps = group.learners[0], feeds[0].steps
        self._batch = probes.rows_per_batch(self.learner)
        sources = [feed.source for feed in feeds]
        if self.learner.on_host:
            sources = each_once(jax.device_put, sources)
        self._sources = group.stack(sources)
        parts = {"validation": self.steps.validation, "test": self.steps.test}
        edges = {name: (steps.start, steps.stop) for name, steps in parts.items()}
        self._scoring = self._in_every_lane(Scoring(edges, traced))
        self.totals = {name: Totals() for name in parts}
        self.curves: list[list[Row]] = [[] for _ in feeds]
        self.probing = 0.0  # seconds, which are not the method's
        self._traces: list[list[Arrays]] = []

    def warm_up(self, seeds: Sequence[int]) -> Any:
        """The first state. Without training rows, a learner gets one that is masked."""
        rows = self._rows(StepSpan(0, self.steps.warmup, max(1, self.steps.warmup)))
        return self.group.warm_up(seeds, rows)

    def follow(self, state: Any) -> Any:
        """The state at the stream's end. It fills `totals` and `curves` on the way."""
        edges = self._edges()
        lengths = np.diff(edges).tolist()
        # Equal blocks, so that little of the last one before a reading is padding.
        size = self._batch * math.ceil(max(lengths) / math.ceil(max(lengths) / BLOCK) / self._batch)
        for start, stop in itertools.pairwise(edges):
            recent = Totals()
            for span in _spans(start, stop, size):
                state = self._learn(state, span, recent)
                self.workspace.advance((span.stop - span.start) / sum(lengths))
            probed = min(probes.MOST_PROBED, *lengths)
            self._read(state, StepSpan(stop - probed, stop, probed), recent)
        return state

    def traces(self) -> list[Arrays]:
        """If they were asked for: each lane's trace of the steps after warm-up, with "target"."""
        return concatenate_on_host(self._traces)

    def _edges(self) -> list[int]:
        """The first step and that of each reading. No batch of a host's model is cut in two."""
        first, end = self.steps.warmup, self.steps.test.stop
        readings = [first + rows - rows % self._batch for rows in probes.reading_rows(end - first)]
        return sorted({first, *readings[:-1], end})

    def _learn(self, state: Any, span: StepSpan, recent: Totals) -> Any:
        arguments = state, self._sources, self._in_busy_lanes(span), self._scoring
        if self.learner.on_host:
            lanes = self.group.apply(_learn_on_host, *arguments)
            state, sums, trace = (list(each) for each in zip(*lanes, strict=True))
            sums = jax.tree.map(lambda *lanes: np.stack(lanes), *sums)
        else:
            state, sums, trace = self.group.apply(_learn_block, *arguments, trains=True)
        recent.add(sums["all"])
        for name, totals in self.totals.items():
            totals.add(sums[name])
        if jax.tree.leaves(trace):
            self._traces.append(take(self.group.unstack(trace), slice(span.stop - span.start)))
        return state

    def _read(self, state: Any, latest: StepSpan, recent: Totals) -> None:
        start = compiling.clock()
        readings: list[probes.Readings] = [{} for _ in self.feeds]
        if probes.apply_to(self.learner):
            readings = probes.read(self.group, state, self._rows(latest), self.workspace.notify)
        for lane, feed in enumerate(self.feeds):
            mse = recent.means(lane, feed.spread).get("mse", math.nan)
            self.curves[lane].append({"row": latest.stop, "mse": mse} | readings[lane])
        self.probing += compiling.clock() - start

    def _rows(self, span: StepSpan) -> list[Rows]:
        return self.group.unstack(self.group.apply(_cut, self._sources, self._in_every_lane(span)))

    def _in_busy_lanes(self, span: StepSpan) -> Any:
        """A spare lane gets no rows, so that a learner that skips masked ones spends nothing."""
        if self.learner.on_host or len(self.feeds) == self.group.lanes.width:
            return self._in_every_lane(span)
        return self.group.lanes.stack([span] * len(self.feeds), idle=span.replace(stop=span.start))

    def _in_every_lane(self, tree: Any) -> Any:
        if self.learner.on_host:
            return [tree] * len(self.feeds)
        lanes = self.group.lanes
        spread = jax.tree.map(lambda leaf: np.full(lanes.width, leaf, np.int32), tree)
        return jax.device_put(spread, lanes.device)


def _spans(start: int, stop: int, size: int) -> Iterator[StepSpan]:
    return (StepSpan(first, min(first + size, stop), size) for first in range(start, stop, size))


@jax.jit
def rows_of(source: RowSource, span: StepSpan) -> Rows:
    """The span's rows, and masked ones up to its size."""
    rows = source.block(span.start, span.size)
    inside = jnp.arange(span.size) < span.stop - span.start
    x, y, ahead = (jnp.where(inside[:, None], each, 0) for each in (rows.x, rows.y, rows.ahead))
    return Rows(x, y, rows.mask & inside, ahead)


def _cut(learner: Learner, source: RowSource, span: StepSpan) -> Rows:
    return rows_of(source, span)


def _learn_block(
    learner: Learner, state: Any, source: RowSource, span: StepSpan, scoring: Scoring
) -> tuple[Any, dict[str, Sums], Trace]:
    state, trace = learner.learn(state, widened_for(learner, rows_of(source, span)))
    return state, *_scored(trace, source, span, scoring)


def _learn_on_host(
    learner: Learner, state: Any, source: RowSource, span: StepSpan, scoring: Scoring
) -> tuple[Any, dict[str, Sums], Trace]:
    """A learner on the host gets NumPy arrays, and no padding."""
    span = span.replace(size=span.stop - span.start)
    rows = jax.tree.map(np.array, widened_for(learner, rows_of(source, span)))
    state, trace = learner.learn(state, rows)
    return state, *_scored(trace, source, span, scoring)


def widened_for(learner: Learner, rows: Rows) -> Rows:
    """With the columns of zeros that the learner asks for."""
    features = rows.x.shape[1]
    padding = (0, 0), (0, learner.columns(features) - features)
    return rows._replace(x=jnp.pad(rows.x, padding), ahead=jnp.pad(rows.ahead, padding))


@jax.jit
def _scored(
    trace: Trace, source: RowSource, span: StepSpan, scoring: Scoring
) -> tuple[dict[str, Sums], Trace]:
    steps = span.start + jnp.arange(span.size)
    target = source.targets(span.start, span.size)
    parts: dict[str, Array] = {"all": (steps < span.stop) & ~jnp.isnan(target).any(axis=1)}
    for name, (start, stop) in scoring.parts.items():
        parts[name] = parts["all"] & (start <= steps) & (steps < stop)
    kept = trace | {"target": target} if scoring.traced else {}
    return block_sums(trace, target, parts), kept
