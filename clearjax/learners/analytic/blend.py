"""Mixes two predictions by the weight that would have done best on recent unseen rows."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

# How much evidence it takes to leave an even mix, in rows whose gap equals their error.
PRIOR_ROWS = 60.0


class Blend(NamedTuple):
    """Decaying sums of a least-squares fit of the first prediction's error on the gap."""

    agreement: Array
    gap: Array

    @classmethod
    def even(cls) -> Self:
        return cls(jnp.float32(0), jnp.float32(0))

    def __call__(self, first: Array, second: Array) -> Array:
        weight = jnp.clip((self.agreement + PRIOR_ROWS / 2) / (self.gap + PRIOR_ROWS), 0, 1)
        return first + weight * (second - first)

    def judged(self, first: Array, second: Array, target: Array, half_life: float) -> Self:
        gap, error = second - first, target - first
        scale, decay = jnp.mean(jnp.square(error)) + 1e-8, 0.5 ** (len(target) / half_life)
        return self._replace(
            agreement=decay * self.agreement + jnp.sum(gap * error) / scale,
            gap=decay * self.gap + jnp.sum(gap * gap) / scale,
        )
