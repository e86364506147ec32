"""Where a strategy can act within one training."""

from typing import Generic, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component
from clearjax.core.conformance import like, shaped
from clearjax.core.rows import Examples
from clearjax.nets.networks import Model

Memory = TypeVar("Memory")  # what is kept from one training to the next
Tracked = TypeVar("Tracked")  # what is gathered during one


class Rehearsal(NamedTuple):
    """Further rows to train on: every step adds `strength` × the loss of a batch of them.

    >>> rows = clearjax.Examples(x=np.ones((5, 2)), y=np.ones((5, 1)), weight=np.ones(5))
    >>> clearjax.Rehearsal(rows, strength=2.0).strength
    2.0
    """

    examples: Examples
    strength: float


class Step(NamedTuple):
    """One step of a training, before the optimiser takes it.

    >>> line = clearjax.Model(lambda weights, x: x * weights)
    >>> row = clearjax.Examples(np.ones((1, 1)), np.zeros((1, 1)), np.ones(1))
    >>> clearjax.Step(line, np.array([3.0]), key=None).gradient_on(row).tolist()
    [6.0]
    """

    model: Model
    weights: Array
    key: Array  # new at each step

    def gradient_on(self, examples: Examples) -> Array:
        """The gradient of the mean loss on other raw rows."""
        return jax.grad(self.model.mean_loss)(self.weights, examples)


class Hooks(Component, Generic[Memory, Tracked]):
    """The part of a strategy that the training loop calls.

    Left as they are, the hooks give plain fine-tuning. Weights are one vector, (parameters,).
    """

    def penalty(self, memory: Memory, weights: Array) -> Array:
        """A scalar to add to the loss."""
        return jnp.float32(0)

    def rehearsals(
        self, memory: Memory, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        """Further rows for the training that is about to start on `training`."""
        return []

    def adjust_gradient(self, memory: Memory, gradient: Array, step: Step) -> Array:
        """What the optimiser gets in place of the gradient of the loss and the penalty."""
        return gradient

    def start_tracking(self, weights: Array) -> Tracked:
        """What `track` starts from at each training."""
        return cast(Tracked, None)

    def track(self, tracked: Tracked, gradient: Array, change: Array) -> Tracked:
        """Sees each step's gradient, without the penalty, and the change to the weights."""
        return tracked


def checked_penalty(hooks: Hooks[Memory, Tracked], memory: Memory, weights: Array) -> Array:
    return shaped((), hooks.penalty(memory, weights), hooks.penalty, "a number")


def checked_gradient(
    hooks: Hooks[Memory, Tracked], memory: Memory, gradient: Array, step: Step
) -> Array:
    adjusted = hooks.adjust_gradient(memory, gradient, step)
    return shaped(step.weights.shape, adjusted, hooks.adjust_gradient, "a gradient")


def checked_track(
    hooks: Hooks[Memory, Tracked], tracked: Tracked, gradient: Array, change: Array
) -> Tracked:
    return like(tracked, hooks.track(tracked, gradient, change), hooks.track)
