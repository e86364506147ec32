"""Online elastic weight consolidation (Schwarz et al. 2018, arXiv:1805.06370)."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.strategies.anchor import Anchor, L2Anchor
from clearjax.strategies.base import Lesson


class OnlineEWC(L2Anchor):
    """Importance is a decaying sum of diagonal Fishers."""

    decay: float
    fisher: str = struct.field(pytree_node=False, default="exact")

    def importance(self, memory: Anchor, lesson: Lesson) -> Array:
        return self.decay * memory.importance + FISHERS[self.fisher](lesson)


def exact_fisher(lesson: Lesson) -> Array:
    """2 × the squared Jacobian of the outputs, averaged over rows and outputs."""
    examples = lesson.model.encoded(lesson.examples)

    def of_output(index: Array) -> Array:
        return lesson.model.network.mean_row_gradient(
            lesson.weights, examples, lambda output, _: output[index], jnp.square
        )

    return 2 * jax.lax.map(of_output, jnp.arange(examples.y.shape[1])).mean(axis=0)


def empirical_fisher(lesson: Lesson) -> Array:
    """The squared gradient of each row's loss, averaged over rows."""
    return lesson.model.network.mean_row_gradient(
        lesson.weights,
        lesson.model.encoded(lesson.examples),
        lambda output, target: jnp.mean(jnp.square(output - target)),
        jnp.square,
    )


FISHERS = {"exact": exact_fisher, "empirical": empirical_fisher}
