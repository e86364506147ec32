"""Dark Experience Replay, DER++ (Buzzega et al. 2020, arXiv:2004.07211)."""

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.core.rows import Examples
from clearjax.nets.buffers import Reservoir
from clearjax.nets.networks import Model
from clearjax.strategies.base import Rehearsal, Task
from clearjax.strategies.replay import Rehearsing


class DarkReplay(Rehearsing):
    """Adds α MSE(f(x′), z′) + β MSE(f(x″), y″), on two batches of stored rows.

    z′ is the output that the row had when it was stored. The paper stores outputs along the way of
    the training; we store the converged ones, at its end. Both losses are squared errors.
    """

    der_alpha: float = setting(1.0, "DER++'s weight of the stored outputs.", at_least=0)
    der_beta: float = setting(1.0, "DER++'s weight of the stored targets.", at_least=0)

    def labels(self, task: Task[None]) -> Array:
        return jnp.hstack([task.examples.y, task.model(task.weights, task.examples.x)])

    def rehearsals(
        self, memory: Reservoir, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        stored = memory.examples()
        targets, outputs = jnp.hsplit(memory.y, 2)
        return [
            Rehearsal(stored._replace(y=targets), self.der_beta),
            Rehearsal(stored._replace(y=outputs), self.der_alpha),
        ]
