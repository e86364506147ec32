"""The rows that the ensemble trains on: the latest ones, and a uniform sample of all."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from clearjax.core import random
from clearjax.core.rows import select, take
from clearjax.nets.buffers import Reservoir


class ReplayMemory(NamedTuple):
    """Raw rows to train on. The scales change, so they are applied when a row is drawn."""

    reservoir: Reservoir
    latest: Reservoir  # as a ring

    def add(self, key: Array, x: Array, y: Array, taken: Array) -> Self:
        """With the `taken` rows, which must be adjacent."""
        ring = self.latest
        count = taken.sum(dtype=jnp.int32)
        # For each slot of the ring: how many rows will have come after the one that it holds.
        age = (ring.seen + count - 1 - jnp.arange(len(ring.x))) % len(ring.x)
        new = take((x, y), jnp.argmax(taken) + count - 1 - jnp.minimum(age, count - 1))
        latest = Reservoir(*select(age < count, new, (ring.x, ring.y)), ring.seen + count)
        return type(self)(self.reservoir.add(x, y, taken, random.bits(key, taken.shape)), latest)

    def sample(self, key: Array, rows: int) -> tuple[Array, Array]:
        """`x` and `y`: half from the reservoir, then half from the latest, the newer likelier."""
        old_key, new_key = random.split(key)
        old = self.reservoir.sample(old_key, rows // 2)
        ages = random.uniform(new_key, (rows - rows // 2,)) ** 2
        x, y = self.among_latest(ages, self.latest.seen)
        return jnp.vstack([old.x, x]), jnp.vstack([old.y, y])

    def among_latest(self, ages: Array, count: Array) -> tuple[Array, Array]:
        """Rows by their age, as a share of the latest `count` that are held."""
        x, y, seen = self.latest
        back = (ages * jnp.minimum(count, len(x))).astype(jnp.int32)
        return take((x, y), (seen - 1 - back) % len(x))
