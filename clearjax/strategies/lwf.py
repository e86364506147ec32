"""Learning without Forgetting (Li and Hoiem 2016, arXiv:1606.09282), with a squared error."""

from jax import Array

from clearjax.core.rows import Examples
from clearjax.nets.networks import Model
from clearjax.strategies.base import Rehearsal, Strategy


class LearningWithoutForgetting(Strategy):
    """On the new rows, stay near the outputs from before the update."""

    strength: float

    def rehearsals(
        self, memory: None, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        return [Rehearsal(training._replace(y=model(weights, training.x)), self.strength)]
