"""Memory Aware Synapses (Aljundi et al. 2018, arXiv:1711.09601)."""

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.strategies.anchor import Anchor, Anchoring
from clearjax.strategies.base import Task


class MemoryAwareSynapses(Anchoring[None]):
    """Ω ← Ω + mean over rows of |∂‖f(x)‖² / ∂θ|.

    The tasks' importances are summed, not averaged, and the paper's λ is half of ours.
    """

    mas_lambda: float = setting(10.0, "Memory Aware Synapses' λ.", at_least=0)

    @property
    def strength(self) -> float:
        return self.mas_lambda

    def importance(self, memory: Anchor, task: Task[None]) -> Array:
        return memory.importance + task.model.network.mean_row_gradient(
            task.weights,
            task.model.encoded(task.examples),
            lambda output, _: jnp.sum(jnp.square(output)),
            jnp.abs,
        )
