"""Warm-up, update and evaluation, for any group of learners."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.rows import Rows, concatenate_on_host, make_rows, take
from clearjax.data.features.scaling import Scaling
from clearjax.data.stream import Phases, Stream
from clearjax.learners.base import AUTOENCODER, BOUNDS, PREDICTOR, Learner, scored_head
from clearjax.runtime.group import Arrays, Group

# Rows in one call. Fixed, so that a longer stream needs no other compilation.
BLOCK = 1000


class Feed(NamedTuple):
    """A stream as a learner gets it: scaled by its warm-up rows, its labels perhaps late."""

    stream: Stream
    scaling: Scaling
    x: np.ndarray
    y: np.ndarray
    label_delay: int

    @classmethod
    def of(cls, stream: Stream, label_delay: int = 0) -> Self:
        x, y, warmup = stream.x, stream.y, stream.phases.warmup
        if stream.arrives_scaled:
            scaling = Scaling.identity(x.shape[1], y.shape[1])
        else:
            scaling = Scaling.fit(x[:warmup], y[:warmup])
        return cls(stream, scaling, scaling.x.apply(x), scaling.y.apply(y), label_delay)

    def first_rows(self, learner: Learner) -> Rows:
        stop = self.stream.phases.seen if learner.offline else self.stream.phases.warmup
        return make_rows(self.x[:stop], self.y[:stop])

    def block(self, start: int, stop: int) -> Rows:
        # Row t is predicted just before row t - delay is learned. No evaluation row gets through.
        later = np.arange(start, stop) + self.label_delay
        ahead = self.x[np.minimum(later, self.stream.phases.seen - 1)]
        return make_rows(self.x[start:stop], self.y[start:stop], ahead=ahead, size=BLOCK)

    def target(self, head: str) -> np.ndarray:
        """What a head's errors are measured from: the target as given, or the scaled inputs."""
        return self.x.astype(float) if head == AUTOENCODER else self.stream.y

    def unscaled(self, head: str, output: np.ndarray) -> np.ndarray:
        return self.scaling.y.undo(output) if head != AUTOENCODER else output.astype(float)


def block_edges(phases: Phases) -> list[int]:
    """Edges of the error matrix's blocks: the warm-up, blocks of updates, and the evaluation.

    A long stream gets ten longer blocks, or the matrix would cost the square of its length.
    """
    size = BLOCK if phases.update <= 20 * BLOCK else BLOCK * -(-phases.update // (10 * BLOCK))
    return [0, *range(phases.warmup, phases.seen, size), phases.seen, phases.total]


def block_errors(target: np.ndarray, prediction: np.ndarray, phases: Phases) -> np.ndarray:
    errors = np.square(target - prediction).mean(axis=1)
    return np.array([errors[start:stop].mean() for start, stop in pairwise(block_edges(phases))])


def on_time(per_row: np.ndarray, label_delay: int) -> np.ndarray:
    """Moves predictions from the row where they were made to the row they are for.

    The first `label_delay` rows get NaN: warm-up used labels that they could not have had.
    """
    moved = np.roll(per_row, label_delay, axis=0)
    moved[:label_delay] = np.nan
    return moved


def warm_up(
    group: Group, seeds: Sequence[int], rows: Sequence[Rows], foundations: Sequence[Any] = ()
) -> Any:
    """The state after warm-up, from the lanes' foundation states if those are already known."""
    if not foundations:
        base = Group([lane.foundation() for lane in group.learners], group.width, group.device)
        foundations = base.unstack(base.warm_up(seeds, rows))
    return group.build_on(foundations, seeds, rows)


def predict_rows(group: Group, state: Any, inputs: Sequence[np.ndarray]) -> list[Arrays]:
    """Each head's scaled output on any number of rows, through calls of one shape."""
    rows = len(inputs[0])
    padded = [np.pad(x, ((0, -rows % BLOCK), (0, 0))) for x in inputs]
    blocks = [
        group.predict(state, [x[start : start + BLOCK] for x in padded])
        for start in range(0, rows, BLOCK)
    ]
    return [take(concatenate_on_host(lane), slice(rows)) for lane in zip(*blocks, strict=True)]


def predict_stream(group: Group, state: Any, feeds: Sequence[Feed]) -> list[Arrays]:
    """Each head's output on every row, in the units of `Feed.target`."""
    outputs = predict_rows(group, state, [feed.x for feed in feeds])
    return [
        {head: feed.unscaled(head, output) for head, output in heads.items()}
        for feed, heads in zip(feeds, outputs, strict=True)
    ]


def update_phase(
    group: Group,
    state: Any,
    outputs: list[Arrays],
    feeds: Sequence[Feed],
    advance: Callable[[float], None],
) -> tuple[Any, list[Arrays], list[Arrays]]:
    """From a state and its `predict_stream` to the final ones, and each lane's trace.

    `advance` hears of each share of the rows done.
    """
    phases = feeds[0].stream.phases
    edges = block_edges(phases)
    errors = list(map(_errors_by_block, feeds, outputs))
    traces, matrix = [], [errors]
    for start in range(phases.warmup, phases.seen, BLOCK):
        stop = min(start + BLOCK, phases.seen)
        state, trace = group.learn(state, [feed.block(start, stop) for feed in feeds])
        traces.append(take(trace, slice(stop - start)))
        if stop in edges:
            # Even a frozen model's intervals move, so the last outputs are always new.
            if group.learners[0].updates or stop == phases.seen:
                outputs = predict_stream(group, state, feeds)
                errors = list(map(_errors_by_block, feeds, outputs))
            matrix.append(errors)
        advance((stop - start) / phases.update)
    whole_traces = [
        _in_own_units(feed, concatenate_on_host([trace[lane] for trace in traces]))
        | concatenate_on_host([row[lane] for row in matrix])
        for lane, feed in enumerate(feeds)
    ]
    return state, outputs, whole_traces


def _errors_by_block(feed: Feed, outputs: Arrays) -> Arrays:
    return {
        f"{head}/block_errors": block_errors(feed.target(head), output, feed.stream.phases)[None]
        for head, output in outputs.items()
        if head not in BOUNDS
    }


def _in_own_units(feed: Feed, trace: Arrays) -> Arrays:
    head = scored_head(feed.y.shape[1])
    for name in trace.keys() & {"prediction", *BOUNDS}:
        trace[name] = on_time(feed.unscaled(head, trace[name]), feed.label_delay)
    for name in trace.keys() & {f"{PREDICTOR}/error", f"{PREDICTOR}/threshold"}:
        trace[name] = trace[name] * np.square(feed.scaling.y.spread).mean()
    return trace
