"""Reservoir replay (Chaudhry et al. 2019, arXiv:1902.10486): rehearse a sample of the past."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.rows import Examples, concatenate, take
from clearjax.nets.networks import Model
from clearjax.strategies.base import Lesson, Rehearsal, Strategy

EMPTY = 1e30


class Reservoir(NamedTuple):
    x: Array
    labels: Array
    ticket: Array  # the rows with the lowest tickets stay

    def examples(self, y: Array) -> Examples:
        return Examples(self.x, y, (self.ticket < EMPTY).astype(jnp.float32))


class Replay(Strategy):
    strength: float
    capacity: int = struct.field(pytree_node=False)

    def labels(self, lesson: Lesson) -> Array:
        """What to store beside each input."""
        return lesson.examples.y

    def empty_memory(self, lesson: Lesson) -> Reservoir:
        parts = lesson.examples.x, self.labels(lesson)
        x, labels = (jnp.zeros((self.capacity, part.shape[1]), jnp.float32) for part in parts)
        return Reservoir(x, labels, jnp.full(self.capacity, EMPTY, jnp.float32))

    def remember(self, memory: Reservoir, lesson: Lesson) -> Reservoir:
        x, _, weight = lesson.examples
        # A row that stands for w rows draws the lowest of w exponential tickets.
        draw = jax.random.exponential(lesson.key, weight.shape, jnp.float32)
        ticket = jnp.where(weight > 0, draw / weight, EMPTY)
        both = concatenate(memory, Reservoir(x, self.labels(lesson), ticket))
        return take(both, jnp.argsort(both.ticket)[: self.capacity])

    def rehearsals(
        self, memory: Reservoir, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        return [Rehearsal(memory.examples(memory.labels), self.strength)]
