"""An L2 pull toward the last weights, and the base of strategies that weight that pull."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.nets.hooks import Tracked
from clearjax.strategies.base import Strategy, Task


class Anchor(NamedTuple):
    """Where the weights are pulled to, and how hard; each (parameters,)."""

    weights: Array  # θ*
    importance: Array  # Ω


class Anchoring(Strategy[Anchor, Tracked]):
    """Adds (λ / 2) Σ Ω (θ − θ*)² to the loss, with θ* the weights after the last task."""

    @property
    def strength(self) -> float:
        """λ."""
        raise NotImplementedError

    def importance(self, memory: Anchor, task: Task[Tracked]) -> Array:
        """Ω after a task."""
        raise NotImplementedError

    def empty_memory(self, task: Task[Tracked]) -> Anchor:
        return Anchor(task.weights, jnp.zeros_like(task.weights))

    def remember(self, memory: Anchor, task: Task[Tracked]) -> Anchor:
        return Anchor(task.weights, self.importance(memory, task))

    def penalty(self, memory: Anchor, weights: Array) -> Array:
        return self.strength / 2 * jnp.sum(memory.importance * jnp.square(weights - memory.weights))


class L2Anchor(Anchoring[None]):
    """Ω = 1: the control that Kirkpatrick et al. (2017, arXiv:1612.00796) set against EWC."""

    l2_lambda: float = setting(0.3, "λ of the plain L2 anchor.", at_least=0)

    @property
    def strength(self) -> float:
        return self.l2_lambda

    def importance(self, memory: Anchor, task: Task[None]) -> Array:
        return jnp.ones_like(task.weights)
