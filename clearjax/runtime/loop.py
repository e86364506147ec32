"""The one stream loop, behind `run`, `evaluate`, `learn` and the estimator."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from clearjax.core.rows import Rows, concatenate_on_host, padded, take
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import each_once

# Rows in one call, to learn and to predict. Fixed, so that more rows need no other compilation.
BLOCK = 1000
PREDICTED = 100


def follow(
    group: Group, state: Any, rows: Sequence[Rows], block: int = BLOCK
) -> Iterator[tuple[Any, list[Arrays]]]:
    """Takes each lane along its rows. After each block, gives the state and the block's traces."""
    total = len(rows[0].x)
    for start in range(0, total, block):
        state, traces = group.learn(state, each_once(partial(_block, group, start, block), rows))
        if start + block > total:
            traces = take(traces, slice(total - start))  # without the padding
        yield state, traces


def predict_rows(group: Group, state: Any, inputs: Sequence[np.ndarray]) -> list[Arrays]:
    """Each head's scaled output on any number of rows."""
    rows = len(inputs[0])
    size = BLOCK if group.learners[0].on_host else PREDICTED
    blocks = [
        group.predict(state, each_once(partial(_block, group, start, size), inputs))
        for start in range(0, rows, size)
    ]
    return take(concatenate_on_host(blocks), slice(rows))


def _block(group: Group, start: int, size: int, rows: Any) -> Any:
    block = take(rows, slice(start, start + size))
    return block if group.learners[0].on_host else padded(block, size)
