"""The rows that the ensemble trains on: the latest ones, and a uniform sample of all."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core import random
from clearjax.core.rows import select, take
from clearjax.nets.buffers import Reservoir, drawn_slots, last_writers


class ReplayMemory(NamedTuple):
    """Raw rows to train on. The scales change, so they are applied when a row is drawn."""

    reservoir: Reservoir
    latest: Reservoir  # as a ring

    def add(self, key: Array, x: Array, y: Array, taken: Array) -> Self:
        """With the `taken` rows."""
        reservoir, ring = self
        slots, seen = drawn_slots(reservoir, taken, random.bits(key, taken.shape))
        arrival = ring.seen + jnp.cumsum(taken, dtype=jnp.int32)
        ring_slots = jnp.where(taken, (arrival - 1) % len(ring.x), len(ring.x))
        return type(self)(
            Reservoir(*_written(reservoir, slots, x, y), seen),
            Reservoir(*_written(ring, ring_slots, x, y), arrival[-1]),
        )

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


def _written(held: Reservoir, slots: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Its `x` and `y`, with these rows in their slots. A CPU touches no other row."""
    source = last_writers(slots, len(held.x))

    def in_place() -> tuple[Array, Array]:
        is_last = source[slots] == jnp.arange(len(slots))
        own = jnp.where(is_last, slots, len(held.x))
        return held.x.at[own].set(x, mode="drop"), held.y.at[own].set(y, mode="drop")

    def anew() -> tuple[Array, Array]:
        return select(source >= 0, take((x, y), source), (held.x, held.y))

    return jax.lax.platform_dependent(cpu=in_place, default=anew)
