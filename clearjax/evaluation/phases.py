"""Warm-up, update and evaluation, for any group of learners."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.rows import Rows, concatenate_on_host, masked_rows
from clearjax.data.features.scaling import Scaling
from clearjax.data.stream import Phases, Stream
from clearjax.evaluation.loop import BLOCK, follow, predict_rows
from clearjax.learners.base import AUTOENCODER, BOUNDS, PREDICTOR, Learner, scored_head
from clearjax.runtime.group import Arrays, Group


class Feed(NamedTuple):
    """A stream as a learner gets it: scaled by its warm-up rows, its labels perhaps late."""

    stream: Stream
    scaling: Scaling
    x: np.ndarray
    y: np.ndarray
    label_delay: int
    interlude: range | None = None  # the rows of another concept, after which the first returns

    @classmethod
    def of(cls, stream: Stream, label_delay: int = 0, interlude: range | None = None) -> Self:
        x, y, warmup = stream.x, stream.y, stream.phases.warmup
        if stream.arrives_scaled:
            scaling = Scaling.identity(x.shape[1], y.shape[1])
        else:
            scaling = Scaling.fit(x[:warmup], y[:warmup])
        return cls(stream, scaling, scaling.x.apply(x), scaling.y.apply(y), label_delay, interlude)

    def first_rows(self, learner: Learner) -> Rows:
        stop = self.stream.phases.seen if learner.offline else self.stream.phases.warmup
        return masked_rows(self.x[:stop], self.y[:stop], self.x[:stop])

    def update_rows(self) -> Rows:
        # Row t is predicted just before row t - delay is learned. No evaluation row gets through.
        rows = np.arange(self.stream.phases.warmup, self.stream.phases.seen)
        ahead = np.minimum(rows + self.label_delay, rows[-1])
        return masked_rows(self.x[rows], self.y[rows], self.x[ahead])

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


def predict_stream(group: Group, state: Any, feeds: Sequence[Feed]) -> list[Arrays]:
    """Each head's output on every row, in the units of `Feed.target`."""
    outputs = predict_rows(group, state, [feed.x for feed in feeds])
    return [
        {head: feed.unscaled(head, output) for head, output in heads.items()}
        for feed, heads in zip(feeds, outputs, strict=True)
    ]


def update_phase(
    group: Group,
    warm: Any,
    outputs: list[Arrays],
    feeds: Sequence[Feed],
    advance: Callable[[float], None] = lambda share: None,
) -> tuple[Any, list[Arrays], list[Arrays]]:
    """From a state and its `predict_stream` to the final ones, and each lane's trace.

    `advance` hears of each share of the rows done.
    """
    phases, learner = feeds[0].stream.phases, group.learners[0]
    edges, errors = block_edges(phases), list(map(_errors_by_block, feeds, outputs))
    block = edges[2] - edges[1] if learner.on_host else BLOCK  # its batches may be longer
    stop, traces, matrix, earlier = phases.warmup, [], [errors], list(outputs)
    for state, trace in follow(group, warm, [feed.update_rows() for feed in feeds], block):
        traces.append(trace)
        stop += (rows := len(trace[0]["prediction"]))
        if stop in edges:
            # Even a frozen model's intervals move, so the last outputs are always new.
            if learner.updates or stop == phases.seen:
                outputs = predict_stream(group, state, feeds)
                errors = list(map(_errors_by_block, feeds, outputs))
            matrix.append(errors)
            for lane, feed in enumerate(feeds):
                if feed.interlude is not None and stop <= feed.interlude.start:
                    earlier[lane] = outputs[lane]
        advance(rows / phases.update)
    lanes = zip(
        feeds, concatenate_on_host(traces), concatenate_on_host(matrix), earlier, strict=True
    )
    return state, outputs, [_in_own_units(f, t) | e | _before_change(f, o) for f, t, e, o in lanes]


def _before_change(feed: Feed, outputs: Arrays) -> Arrays:
    """What the model would have predicted, had it stopped learning before the interlude."""
    phases, output = feed.stream.phases, outputs[scored_head(feed.y.shape[1])]
    return {} if feed.interlude is None else {"before_change": output[phases.warmup : phases.seen]}


def _errors_by_block(feed: Feed, outputs: Arrays) -> Arrays:
    def by_block(head: str) -> np.ndarray:
        errors = np.square(feed.target(head) - outputs[head]).mean(axis=1)
        return np.array(
            [[errors[a:b].mean() for a, b in pairwise(block_edges(feed.stream.phases))]]
        )

    return {f"{head}/block_errors": by_block(head) for head in outputs if head not in BOUNDS}


def _in_own_units(feed: Feed, trace: Arrays) -> Arrays:
    head = scored_head(feed.y.shape[1])
    for name in trace.keys() & {"prediction", *BOUNDS}:
        # Each moves from the row where it was made to the row it is for. The first get NaN,
        # since warm-up used labels that they could not have had.
        trace[name] = np.roll(feed.unscaled(head, trace[name]), feed.label_delay, axis=0)
        trace[name][: feed.label_delay] = np.nan
    for name in trace.keys() & {f"{PREDICTOR}/error", f"{PREDICTOR}/threshold"}:
        trace[name] = trace[name] * np.square(feed.scaling.y.spread).mean()
    return trace
