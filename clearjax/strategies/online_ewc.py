"""Online elastic weight consolidation (Schwarz et al. 2018, arXiv:1805.06370)."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import derived, setting
from clearjax.strategies.anchor import Anchor, Anchoring
from clearjax.strategies.base import Task


class OnlineEWC(Anchoring[None]):
    """Ω is the running diagonal Fisher, F ← γ F + F_new.

    The paper normalises each task's Fisher. We do not, so a task counts by how sharply it fixes
    the weights, and values of λ from elsewhere do not transfer.
    """

    ewc_lambda_autoencoder: float = setting(
        20.0, "Online-EWC's λ, autoencoder; 0.02 on artificial.", at_least=0
    )
    ewc_lambda_predictor: float = setting(200.0, "Online-EWC's λ, predictor.", at_least=0)
    ewc_gamma: float = setting(0.9, "Decay of the running Fisher.", at_least=0, at_most=1)
    fisher: str = setting("exact", "The Fisher of Online-EWC.", choices=("exact", "empirical"))
    head: str = derived("predictor")

    @property
    def strength(self) -> float:
        if self.head == "autoencoder":
            return self.ewc_lambda_autoencoder
        return self.ewc_lambda_predictor

    def for_head(self, head: str) -> Self:
        return self.replace(head=head)

    def importance(self, memory: Anchor, task: Task[None]) -> Array:
        fisher = exact_fisher if self.fisher == "exact" else empirical_fisher
        return self.ewc_gamma * memory.importance + fisher(task)


def exact_fisher(task: Task[None]) -> Array:
    """2 × the squared Jacobian of the outputs, averaged over rows and outputs."""
    examples = task.model.encoded(task.examples)

    def of_output(index: Array) -> Array:
        chosen = jnp.arange(examples.y.shape[1]) == index  # an index's gradient is a scatter
        return task.model.network.mean_row_gradient(
            task.weights, examples, lambda output, _: jnp.sum(output * chosen), jnp.square
        )

    return 2 * jax.lax.map(of_output, jnp.arange(examples.y.shape[1])).mean(axis=0)


def empirical_fisher(task: Task[None]) -> Array:
    """The squared gradient of each row's loss, averaged over rows."""
    return task.model.network.mean_row_gradient(
        task.weights,
        task.model.encoded(task.examples),
        task.model.row_loss,
        jnp.square,
    )
