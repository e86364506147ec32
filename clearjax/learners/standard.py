"""Standardising inside a learner, for those that must not depend on how a stream was scaled."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array


class Standardiser(NamedTuple):
    """z = (values − centre) / spread, for each column of (rows, columns)."""

    centre: Array
    spread: Array

    @classmethod
    def fit(cls, values: Array, mask: Array) -> Self:
        centre = jnp.mean(values, axis=0, where=mask[:, None])
        spread = jnp.std(values, axis=0, where=mask[:, None])
        size = jnp.maximum(jnp.abs(centre), 1)
        # A constant column's deviation is rounding noise, not a scale.
        return cls(centre, jnp.where(spread > 1e-5 * size, spread, size))

    def __call__(self, values: Array) -> Array:
        return (values - self.centre) / self.spread

    def undo(self, values: Array) -> Array:
        return values * self.spread + self.centre
