"""Synaptic Intelligence (Zenke et al. 2017, arXiv:1703.04200)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.strategies.anchor import Anchor, Anchoring
from clearjax.strategies.base import Task


class PathIntegral(NamedTuple):
    """Sums over the steps of one training, each (parameters,)."""

    gain: Array  # ω: how much each weight's moves lowered the loss
    distance: Array  # Δ


class SynapticIntelligence(Anchoring[PathIntegral]):
    """Ω ← Ω + max(ω, 0) / (Δ² + ξ), with ω = −Σ gradient × step over a task's steps.

    The paper's c is λ / 2. We cut ω off at zero, as a negative importance would push a weight
    away without bound, and end the path at the epoch whose weights are kept.
    """

    si_lambda: float = setting(10.0, "Synaptic Intelligence's λ.", at_least=0)
    si_damping: float = setting(0.1, "Synaptic Intelligence's ξ.", above=0)

    @property
    def strength(self) -> float:
        return self.si_lambda

    def start_tracking(self, weights: Array) -> PathIntegral:
        return PathIntegral(jnp.zeros_like(weights), jnp.zeros_like(weights))

    def track(self, tracked: PathIntegral, gradient: Array, change: Array) -> PathIntegral:
        return PathIntegral(tracked.gain - gradient * change, tracked.distance + change)

    def importance(self, memory: Anchor, task: Task[PathIntegral]) -> Array:
        gain, distance = task.tracked
        return memory.importance + jnp.maximum(gain, 0) / (jnp.square(distance) + self.si_damping)
