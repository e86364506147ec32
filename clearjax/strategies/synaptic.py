"""Synaptic Intelligence (Zenke et al. 2017, arXiv:1703.04200)."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.strategies.anchor import Anchor, L2Anchor
from clearjax.strategies.base import Lesson


class Path(NamedTuple):
    gain: Array  # how much each weight's moves lowered the loss
    distance: Array


class SynapticIntelligence(L2Anchor):
    """Importance grows by each weight's gain over its squared distance. The paper's c is λ/2."""

    tracks_steps: ClassVar[bool] = True

    damping: float

    def start_tracking(self, weights: Array) -> Path:
        return Path(jnp.zeros_like(weights), jnp.zeros_like(weights))

    def track(self, tracked: Path, gradient: Array, change: Array) -> Path:
        return Path(tracked.gain - gradient * change, tracked.distance + change)

    def importance(self, memory: Anchor, lesson: Lesson) -> Array:
        gain, distance = lesson.tracked
        # A negative importance would push a weight away without bound.
        return memory.importance + jnp.maximum(gain, 0) / (jnp.square(distance) + self.damping)
