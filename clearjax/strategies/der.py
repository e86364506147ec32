"""DER++ (Buzzega et al. 2020, arXiv:2004.07211): rehearse old targets and old outputs."""

import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import Examples
from clearjax.nets.networks import Model
from clearjax.strategies.base import Lesson, Rehearsal
from clearjax.strategies.replay import Replay, Reservoir


class DarkReplay(Replay):
    """A row keeps the output that it had when it was stored. `strength` is β, this one α."""

    output_strength: float

    def labels(self, lesson: Lesson) -> Array:
        return jnp.hstack([lesson.examples.y, lesson.model(lesson.weights, lesson.examples.x)])

    def rehearsals(
        self, memory: Reservoir, model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        targets, outputs = jnp.hsplit(memory.labels, 2)
        return [
            Rehearsal(memory.examples(targets), self.strength),
            Rehearsal(memory.examples(outputs), self.output_strength),
        ]
