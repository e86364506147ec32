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
        slots, seen = drawn_slots(self, offered, random_bits)
        source = last_writers(slots, len(self.x))
        x, y = select(source >= 0, take((x, y), source), (self.x, self.y))
        return self._replace(x=x, y=y, seen=seen)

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


def drawn_slots(reservoir: Reservoir, offered: Array, random_bits: Array) -> tuple[Array, Array]:
    """Each offered row's slot, beyond the end if it is dropped; and `seen` after them."""
    capacity = len(reservoir.x)
    arrival = reservoir.seen + jnp.cumsum(offered > 0, dtype=jnp.int32)  # each row's number, from 1
    if offered.dtype == bool:
        counts = jnp.int32(1)
        seen = arrival
    else:
        counts = jnp.where(arrival > capacity, offered, offered > 0).astype(jnp.int32)
        seen = reservoir.seen + jnp.cumsum(counts)
    drawn = (random_bits % jnp.maximum(seen, 1).astype(jnp.uint32)).astype(jnp.int32)
    slots = jnp.where(arrival > capacity, drawn // jnp.maximum(counts, 1), arrival - 1)
    return jnp.where(offered > 0, slots, capacity), seen[-1]


def last_writers(slots: Array, capacity: int) -> Array:
    """For each slot, the last of the rows that go there, or -1."""
    rows = jnp.arange(len(slots))
    return jax.lax.platform_dependent(
        slots,
        # A TPU scatters one element at a time.
        tpu=lambda slots: jnp.where(slots == np.arange(capacity)[:, None], rows, -1).max(axis=1),
        default=lambda slots: jnp.full(capacity, -1).at[slots].max(rows, mode="drop"),
    )
