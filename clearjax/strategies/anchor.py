"""An L2 pull toward the last weights, and the base of strategies that weight that pull."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.strategies.base import Lesson, Strategy


class Anchor(NamedTuple):
    weights: Array
    importance: Array


class L2Anchor(Strategy):
    """Adds (strength / 2) Σ importance (θ - θ*)², with every importance 1."""

    strength: float

    def importance(self, memory: Anchor, lesson: Lesson) -> Array:
        return jnp.ones_like(lesson.weights)

    def empty_memory(self, lesson: Lesson) -> Anchor:
        return Anchor(lesson.weights, jnp.zeros_like(lesson.weights))

    def remember(self, memory: Anchor, lesson: Lesson) -> Anchor:
        return Anchor(lesson.weights, self.importance(memory, lesson))

    def penalty(self, memory: Anchor, weights: Array) -> Array:
        return self.strength / 2 * jnp.sum(memory.importance * jnp.square(weights - memory.weights))
