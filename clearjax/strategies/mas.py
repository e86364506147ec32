"""Memory Aware Synapses (Aljundi et al. 2018, arXiv:1711.09601)."""

import jax.numpy as jnp
from jax import Array

from clearjax.strategies.anchor import Anchor, L2Anchor
from clearjax.strategies.base import Lesson


class MemoryAwareSynapses(L2Anchor):
    """Importance grows by the mean absolute gradient of the output's squared norm."""

    def importance(self, memory: Anchor, lesson: Lesson) -> Array:
        return memory.importance + lesson.model.network.mean_row_gradient(
            lesson.weights,
            lesson.model.encoded(lesson.examples),
            lambda output, _: jnp.sum(jnp.square(output)),
            jnp.abs,
        )
