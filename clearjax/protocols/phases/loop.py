"""Warm-up, update and evaluation, for any group of learners. Outputs stay on the device."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from clearjax.core.rows import Rows, concatenate_on_host, pad, take
from clearjax.data.stream import Phases
from clearjax.learners.base import AUTOENCODER, LOSSES, PREDICTOR, Learner, Outputs, scored_head
from clearjax.learners.distribution import unscaled
from clearjax.protocols.phases.curves import Prober
from clearjax.protocols.phases.feed import Feed, Targets, Unscaling
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import each_once
from clearjax.runtime.loop import BLOCK, follow

PREDICTED_AT_ONCE = 250  # rows: they stay in a CPU's cache, and bound an accelerator's memory


class Snapshot(NamedTuple):
    """One state's outputs on every row, for all lanes, in the units of `Targets`."""

    outputs: Outputs
    errors: Outputs  # of each head, by block


def block_edges(phases: Phases) -> list[int]:
    """Edges of the error matrix's blocks: the warm-up, blocks of updates, and the evaluation.

    A long stream gets ten longer blocks, or the matrix would cost the square of its length.
    """
    size = BLOCK
    if phases.update > 20 * BLOCK:
        size *= math.ceil(phases.update / (10 * BLOCK))
    return [0, *range(phases.warmup, phases.seen, size), phases.seen, phases.total]


class PhaseLoop:
    """Takes a group of learners through the phases, each lane on its own feed."""

    def __init__(self, group: Group, feeds: Sequence[Feed]) -> None:
        self.group, self.feeds, self.learner = group, feeds, group.learners[0]
        self.phases, self.scored = feeds[0].stream.phases, scored_head(feeds[0].y.shape[1])
        self.targets = group.lanes.stack(each_once(Feed.targets, feeds))
        self._inputs = group.stack(each_once(lambda f: (group.widened(f.x), f.unscaling()), feeds))

    def warm_up(self, seeds: Sequence[int], bases: Sequence[Any] = ()) -> Any:
        rows = each_once(lambda feed: feed.first_rows(self.learner), self.feeds)
        return self.group.warm_up(seeds, rows, bases)

    def snapshot(self, state: Any) -> Snapshot:
        outputs, lanes = self.group.apply(_outputs, state, self._inputs), self.group.lanes
        outputs = lanes.stack(outputs) if self.learner.on_host else outputs
        return Snapshot(outputs, lanes.map(_block_errors, self.targets, outputs))

    def update(
        self,
        warm: Any,
        snapshot: Snapshot,
        advance: Callable[[float], None] = lambda share: None,
        prober: Prober | None = None,
    ) -> tuple[Any, Snapshot, list[Arrays]]:
        """From a state and its snapshot to the final ones, and each lane's trace.

        `advance` hears of each share of the rows done.
        """
        phases, scored = self.phases, self.feeds[0].arrivals.scored
        rows, state, start = each_once(Feed.update_rows, self.feeds), warm, 0
        traces, matrix = [], [snapshot.errors]
        earlier: list[Arrays] = [{} for _ in self.feeds]
        self._note_before_change(earlier, snapshot, phases.warmup)
        for edge in block_edges(phases)[2:-1]:
            stop = int(scored[edge - phases.warmup - 1]) + 1
            readings = list(prober.stops(start, stop)) if prober else []
            for index, end in enumerate([*readings, stop]):
                for after, trace in self._follow(state, rows, start, end):
                    traces.append(trace)
                    advance(len(trace[0]["prediction"]) / len(rows[0].x))
                    state = after
                if prober and index < len(readings):
                    prober.read(state, rows)
                start = end
            # Even a frozen model's intervals move, so the last outputs are always new.
            if self.learner.updates or edge == phases.seen:
                snapshot = self.snapshot(state)
            matrix.append(snapshot.errors)
            self._note_before_change(earlier, snapshot, edge)
        errors = jax.tree.map(lambda *rows: np.stack(rows, axis=1), *jax.device_get(matrix))
        named = {f"{head}/block_errors": values.astype(float) for head, values in errors.items()}
        matrices = self.group.lanes.unstack(named, len(self.feeds))
        lanes = zip(self.feeds, concatenate_on_host(traces), matrices, earlier, strict=True)
        whole = [
            _of_scored_rows(_in_own_units(feed, trace), scored) | own | noted
            for feed, trace, own, noted in lanes
        ]
        return state, snapshot, whole

    def _follow(
        self, state: Any, rows: Sequence[Rows], start: int, stop: int
    ) -> Iterator[tuple[Any, list[Arrays]]]:
        if start < stop:
            part = each_once(partial(take, index=slice(start, stop)), rows)
            size = stop - start if self.learner.on_host else BLOCK  # its batches may be longer
            yield from follow(self.group, state, part, size)

    def _note_before_change(self, notes: list[Arrays], snapshot: Snapshot, row: int) -> None:
        """What a model would have predicted, had it stopped learning before the interlude."""
        for lane, feed in enumerate(self.feeds):
            if feed.interlude is not None and row <= feed.interlude.start:
                output = np.asarray(snapshot.outputs[self.scored])[lane, self.phases.warmup :]
                output = feed.uncentred(self.scored, output[: self.phases.update])
                notes[lane] = {"before_change": output}


def _outputs(learner: Learner, state: Any, inputs: tuple[Any, Unscaling]) -> Outputs:
    x, unscale = inputs
    if learner.on_host:
        return unscale(jax.device_get(learner.predict(state, x)))
    blocks = pad(x, 0, -len(x) % PREDICTED_AT_ONCE).reshape(-1, PREDICTED_AT_ONCE, x.shape[1])
    outputs = jax.lax.map(lambda block: unscale(learner.predict(state, block)), blocks)
    return {name: a.reshape(-1, *a.shape[2:])[: len(x)] for name, a in outputs.items()}


def _block_errors(targets: Targets, outputs: Outputs) -> Outputs:
    edges = block_edges(targets.phases)
    # As one masked sum, which compiles in the same time for any number of blocks.
    starts, stops = (np.array(side, np.int32)[:, None] for side in (edges[:-1], edges[1:]))
    rows = jnp.arange(edges[-1])

    def by_block(head: str) -> jax.Array:
        errors = jnp.square(targets.target(head) - outputs[head]).mean(axis=1)
        inside = (starts <= rows) & (rows < stops)
        return jnp.where(inside, errors, 0).sum(axis=1) / (stops - starts)[:, 0]

    return {head: by_block(head) for head in (AUTOENCODER, PREDICTOR) if head in outputs}


def _in_own_units(feed: Feed, trace: Arrays) -> Arrays:
    trace["prediction"] = trace["prediction"].astype(float)
    if scored_head(feed.y.shape[1]) == PREDICTOR:
        trace = unscaled(trace, feed.scaling.y.spread, feed.scaling.y.centre)
    # A name such as "predictor/error" tells of the row that was learned. Any other array moves
    # from the row where it was made to the row it is for. The first get NaN, since warm-up used
    # labels that they could not have had.
    for name in trace:
        if feed.label_delay and "/" not in name:
            trace[name] = np.roll(trace[name].astype(float), feed.label_delay, axis=0)
            trace[name][: feed.label_delay] = np.nan
    for name in trace.keys() & {f"{PREDICTOR}/error", f"{PREDICTOR}/threshold"}:
        trace[name] = trace[name] * np.square(feed.scaling.y.spread).mean()
    return trace


def _of_scored_rows(trace: Arrays, scored: np.ndarray) -> Arrays:
    """An update that an incomplete row set off is noted at the next row that is scored."""
    starts = np.append(0, scored[:-1] + 1)
    of_updates = tuple(f"/{name}" for name in ("updated", *LOSSES))
    return {
        name: np.fmax.reduceat(values, starts) if name.endswith(of_updates) else values[scored]
        for name, values in trace.items()
    }
