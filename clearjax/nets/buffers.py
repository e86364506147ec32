"""The one reservoir: rows in arrival order until it is full, then a uniform sample."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax.core import random
from clearjax.core.rows import Examples, select, take


class Reservoir(NamedTuple):
    """A uniform sample of all the rows offered, by Vitter's algorithm R, a block at a time.

    >>> rows = clearjax.Examples(np.ones((50, 2)), np.ones((50, 1)), np.ones(50))
    >>> held = clearjax.Reservoir.empty(10, features=2, outputs=1).offer(jax.random.key(0), rows)
    >>> int(held.seen), held.sample(jax.random.key(1), 4).x.shape
    (50, (4, 2))
    """

    x: Array  # (capacity, features)
    y: Array  # (capacity, outputs)
    seen: Array  # rows offered since it was last emptied

    @classmethod
    def empty(cls, capacity: int, features: int, outputs: int) -> Self:
        x = jnp.zeros((capacity, features), jnp.float32)
        y = jnp.zeros((capacity, outputs), jnp.float32)
        return cls(x, y, jnp.int32(0))

    def emptied(self) -> Self:
        return jax.tree.map(jnp.zeros_like, self)

    def add(self, x: Array, y: Array, offered: Array, random_bits: Array) -> Self:
        """Takes rows as if one by one, given a random uint32 for each.

        `offered` is a mask or, for each row, how many it stands for once the reservoir is full.
        """
        capacity = len(self.x)
        arrival = self.seen + jnp.cumsum(offered > 0, dtype=jnp.int32)  # each row's number, from 1
        if offered.dtype == bool:
            counts = jnp.int32(1)
            seen = arrival
        else:
            counts = jnp.where(arrival > capacity, offered, offered > 0).astype(jnp.int32)
            seen = self.seen + jnp.cumsum(counts)
        drawn = (random_bits % jnp.maximum(seen, 1).astype(jnp.uint32)).astype(jnp.int32)
        slot = jnp.where(arrival > capacity, drawn // jnp.maximum(counts, 1), arrival - 1)
        slot = jnp.where(offered > 0, slot, capacity)  # a slot beyond the end drops the row
        rows = jnp.arange(len(x))
        # The row for each slot, or -1. Where rows draw the same slot, the last one stays.
        source = jax.lax.platform_dependent(
            slot,
            # A TPU scatters one element at a time.
            tpu=lambda slot: jnp.where(slot == np.arange(capacity)[:, None], rows, -1).max(axis=1),
            default=lambda slot: jnp.full(capacity, -1).at[slot].max(rows, mode="drop"),
        )
        x, y = select(source >= 0, take((x, y), source), (self.x, self.y))
        return self._replace(x=x, y=y, seen=seen[-1])

    def offer(self, key: Array, examples: Examples) -> Self:
        """Takes rows that each stand for as many as their weight says."""
        x, y, weight = examples
        counts = jnp.diff(jnp.round(jnp.cumsum(weight)), prepend=0)  # whole, with the same sum
        return self.add(x, y, counts, random.bits(key, weight.shape))

    def sample(self, key: Array, rows: int) -> Examples:
        """So many rows, drawn with replacement; all padding while it is empty."""
        held = jnp.minimum(self.seen, len(self.x))
        return take(self.examples(), random.below(key, (rows,), held))

    def examples(self) -> Examples:
        """The rows held, each weighted by how many it stands for."""
        capacity = len(self.x)
        weight = jnp.maximum(1, self.seen.astype(jnp.float32) / capacity)
        return Examples(self.x, self.y, jnp.where(jnp.arange(capacity) < self.seen, weight, 0))
