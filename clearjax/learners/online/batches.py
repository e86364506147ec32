"""Cuts blocks of rows into batches that start at multiples of their size, counted from the first
row ever taken. A row therefore meets the same arithmetic however the stream is cut into blocks.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import Rows, concatenate, front_first, select, take

Carry = TypeVar("Carry")


def no_rows(size: int, like: Rows) -> Rows:
    return jax.tree.map(lambda part: jnp.zeros((size, *part.shape[1:]), part.dtype), like)


def scan_batches(
    step: Callable[[Carry, Rows], tuple[Carry, Array]], carry: Carry, waiting: Rows, rows: Rows
) -> tuple[Carry, Rows, Array]:
    """Gives the carry, the batch that now waits for more rows, and the output for each of `rows`.

    `step` gives an output for each row of a batch, and must change nothing unless it is full.
    """
    size = len(waiting.mask)
    if size == 1:  # no row ever waits, so none has to move
        carry, outputs = jax.lax.scan(step, carry, jax.tree.map(lambda a: a[:, None], rows))
        return carry, waiting, outputs[:, 0]
    joined = concatenate(waiting, rows)
    count = math.ceil(len(rows.mask) / size) + 1
    place = jnp.arange(count * size).reshape(count, size)
    batches = take(joined, front_first(joined.mask)[place])
    batches = select(place < joined.mask.sum(), batches, jax.tree.map(jnp.zeros_like, batches))
    carry, outputs = jax.lax.scan(step, carry, batches)
    places = waiting.mask.sum() + jnp.cumsum(rows.mask) - 1
    outputs = outputs.reshape(count * size, *outputs.shape[2:])[places]
    return carry, take(batches, joined.mask.sum() // size), outputs
