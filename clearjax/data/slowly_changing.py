"""Slowly changing regression (Dohare et al., Nature 2024), made on the device from a seed.

A row is a function of the seed and its number alone, so any block can be made without the others.
"""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax.core import random
from clearjax.data.stream import Phases, Stream

NAME = "slowly_changing"
BITS, SLOW_BITS = 20, 15
PERIOD = 10_000  # rows for which the slow bits hold
UNITS = 100
BETA = 0.7
FEATURES = tuple(f"x{index}" for index in range(BITS))


class SlowlyChanging(NamedTuple):
    """One seed's target network of threshold units, and the keys of its inputs."""

    weights: np.ndarray  # (BITS, UNITS); these four are ±1
    biases: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray
    slow_key: np.ndarray
    fast_key: np.ndarray

    @classmethod
    def of(cls, seed: int) -> Self:
        generator = np.random.default_rng([seed, 3])
        shapes = (BITS, UNITS), (UNITS,), (UNITS,), (1,)
        signs = [generator.choice(np.array([-1, 1], np.float32), shape) for shape in shapes]
        return cls(*signs, *generator.integers(2**32, size=(2, 2), dtype=np.uint32))

    def rows(self, numbers: Array) -> tuple[Array, Array]:
        """The inputs and the target of the rows with these numbers."""
        slow = random.bits_at(jnp.asarray(self.slow_key), numbers // PERIOD)
        fast = random.bits_at(jnp.asarray(self.fast_key), numbers)
        places = jnp.arange(BITS, dtype=jnp.uint32)
        words = jnp.where(places < SLOW_BITS, slow[:, None], fast[:, None])
        x = ((words >> places) & 1).astype(jnp.float32)
        negatives = (BITS - self.weights.sum(axis=0) + self.biases) / 2
        # Sums of a few ±1 are exact at any precision of a matrix product.
        active = x @ self.weights + self.biases > BETA * (BITS + 1) - negatives
        y = jnp.where(active, self.output_weights, 0).sum(axis=1, keepdims=True)
        return x, y + self.output_bias


@functools.lru_cache(maxsize=8)
def slowly_changing_stream(phases: Phases, seed: int) -> Stream:
    """Its first rows on the host, for the protocols that hold a whole stream."""
    problem, make = SlowlyChanging.of(seed), jax.jit(SlowlyChanging.rows)
    starts = range(0, phases.total, PERIOD)
    blocks = [make(problem, start + np.arange(PERIOD)) for start in starts]
    x, y = (np.concatenate(part, dtype=float)[: phases.total] for part in zip(*blocks, strict=True))
    return Stream(x, y, phases, FEATURES, "y", arrives_scaled=True)
