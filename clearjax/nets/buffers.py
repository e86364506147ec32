"""A buffer of fixed size: rows in arrival order until it is full, then a uniform sample."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import Examples, select, take


class Buffer(NamedTuple):
    x: Array
    y: Array
    seen: Array  # rows offered since it was last emptied

    @classmethod
    def empty(cls, capacity: int, features: int, outputs: int) -> Self:
        x, y = (jnp.zeros((capacity, width), jnp.float32) for width in (features, outputs))
        return cls(x, y, jnp.int32(0))

    def emptied(self) -> Self:
        return jax.tree.map(jnp.zeros_like, self)

    def add(self, x: Array, y: Array, offered: Array, luck: Array) -> Self:
        """Reservoir sampling of the offered rows, as if one by one. `luck` is a uint32 a row."""
        capacity = len(self.x)
        seen = self.seen + jnp.cumsum(offered, dtype=jnp.int32)
        drawn = (luck % jnp.maximum(seen, 1).astype(jnp.uint32)).astype(jnp.int32)
        slot = jnp.where(offered, jnp.where(seen <= capacity, seen - 1, drawn), capacity)
        # Where rows draw the same slot, the last one stays.
        source = jnp.full(capacity, -1).at[slot].max(jnp.arange(len(x)), mode="drop")
        x, y = select(source >= 0, take((x, y), source), (self.x, self.y))
        return self._replace(x=x, y=y, seen=seen[-1])

    def examples(self) -> Examples:
        """The rows held, each weighted by how many it stands for."""
        capacity = len(self.x)
        weight = jnp.maximum(1, self.seen.astype(jnp.float32) / capacity)
        return Examples(self.x, self.y, jnp.where(jnp.arange(capacity) < self.seen, weight, 0))
