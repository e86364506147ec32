"""The one stream loop, behind `run`, `evaluate`, `learn` and the estimator."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from clearjax.core.rows import Rows, concatenate_on_host, padded, take
from clearjax.runtime.group import Arrays, Group

# Rows in one call. Fixed, so that a longer stream needs no other compilation.
BLOCK = 1000


def follow(
    group: Group, state: Any, rows: Sequence[Rows], block: int = BLOCK
) -> Iterator[tuple[Any, list[Arrays]]]:
    """Takes each lane along its rows. After each block, gives the state and the block's traces."""
    for start in range(0, len(rows[0].x), block):
        lanes = take(list(rows), slice(start, start + block))
        state, traces = group.learn(state, _in_shape(group, lanes, block))
        yield state, take(traces, slice(len(lanes[0].x)))


def predict_rows(group: Group, state: Any, inputs: Sequence[np.ndarray]) -> list[Arrays]:
    """Each head's scaled output on any number of rows."""
    rows, blocks = len(inputs[0]), []
    for start in range(0, rows, BLOCK):
        lanes = take(list(inputs), slice(start, start + BLOCK))
        blocks.append(group.predict(state, _in_shape(group, lanes, BLOCK)))
    return take(concatenate_on_host(blocks), slice(rows))


def _in_shape(group: Group, lanes: list[Any], size: int) -> list[Any]:
    return lanes if group.learners[0].on_host else padded(lanes, size)
