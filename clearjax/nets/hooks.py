"""Where a strategy can act within one training."""

from typing import Generic, NamedTuple, TypeVar, cast

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component
from clearjax.core.rows import Examples
from clearjax.nets.networks import Model

Memory = TypeVar("Memory")  # what is kept from one training to the next
Tracked = TypeVar("Tracked")  # what is gathered during one


class Rehearsal(NamedTuple):
    """Every step adds `strength` × the loss of a batch drawn from these rows."""

    examples: Examples
    strength: float


class Hooks(Component, Generic[Memory, Tracked]):
    """Left as they are, these give plain fine-tuning. Weights are one vector, (parameters,)."""

    def penalty(self, memory: Memory, weights: Array) -> Array:
        """A scalar to add to the loss."""
        return jnp.float32(0)

    def rehearsals(
        self, memory: Memory, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        """Further rows for the training that is about to start on `training`."""
        return []

    def start_tracking(self, weights: Array) -> Tracked:
        """What `track` starts from at each training."""
        return cast(Tracked, None)

    def track(self, tracked: Tracked, gradient: Array, change: Array) -> Tracked:
        """Sees each step's gradient, without the penalty, and the change to the weights."""
        return tracked
