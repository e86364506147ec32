"""The hooks of a strategy. Left as they are, they give plain fine-tuning."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.rows import Examples
from clearjax.nets.networks import Model


class Lesson(NamedTuple):
    """A training that has just ended."""

    model: Model
    weights: Array
    examples: Examples  # the warm-up rows, or both buffers; raw, because the encoder moves
    tracked: Any
    key: Array


class Rehearsal(NamedTuple):
    """Every step adds `strength` × the MSE of a batch drawn from these rows."""

    examples: Examples
    strength: float


class Strategy(struct.PyTreeNode):
    """Numeric fields are pytree leaves, so one compilation serves all their values."""

    # A strategy that tracks steps must watch the warm-up too, and so cannot share it.
    tracks_steps: ClassVar[bool] = False

    def empty_memory(self, lesson: Lesson) -> Any:
        """The memory before the first lesson, which gives the shapes."""
        return None

    def remember(self, memory: Any, lesson: Lesson) -> Any:
        """The memory after warm-up or an update."""
        return memory

    def penalty(self, memory: Any, weights: Array) -> Array:
        """What to add to the loss."""
        return jnp.float32(0)

    def rehearsals(
        self, memory: Any, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        """Further rows to train on during the update that is about to start."""
        return []

    def start_tracking(self, weights: Array) -> Any:
        return None

    def track(self, tracked: Any, gradient: Array, change: Array) -> Any:
        """Sees each step's gradient, without the penalty, and the change to the weights."""
        return tracked
