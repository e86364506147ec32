"""Learning without Forgetting (Li and Hoiem 2016, arXiv:1606.09282)."""

from jax import Array

from clearjax.core.component import setting
from clearjax.core.rows import Examples
from clearjax.nets.networks import Model
from clearjax.strategies.base import Rehearsal, Strategy


class LearningWithoutForgetting(Strategy[None, None]):
    """Adds λ MSE(f(x), f_old(x)) on the new rows, with f_old the network before the update.

    The paper distils class probabilities into a head for each task. Here there is one head, and
    the distillation loss is a squared error.
    """

    lwf_weight: float = setting(3.0, "Weight of the old outputs in lwf.", at_least=0)

    def rehearsals(
        self, memory: None, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        return [Rehearsal(training._replace(y=model(weights, training.x)), self.lwf_weight)]
