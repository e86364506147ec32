"""Averaged gradient episodic memory, A-GEM (Chaudhry et al. 2019, arXiv:1812.00420)."""

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.nets.buffers import Reservoir
from clearjax.nets.hooks import Step
from clearjax.strategies.base import Strategy, Task


class AGEM(Strategy[Reservoir, None]):
    """g ← g − min(g·r, 0) r / (r·r), with r the gradient on a batch of stored rows.

    The paper stores equally many rows of each task and takes plain steps. We keep one reservoir,
    and the optimiser rescales the projected gradient.
    """

    replay_buffer: int = setting(
        1000, "Rows that a replaying strategy keeps for each head.", static=True, at_least=1
    )
    agem_batch: int = setting(
        32, "Rows behind A-GEM's reference gradient.", static=True, at_least=1
    )

    def empty_memory(self, task: Task[None]) -> Reservoir:
        x, y, _ = task.examples
        return Reservoir.empty(self.replay_buffer, x.shape[1], y.shape[1])

    def remember(self, memory: Reservoir, task: Task[None]) -> Reservoir:
        return memory.offer(task.key, task.examples)

    def adjust_gradient(self, memory: Reservoir, gradient: Array, step: Step) -> Array:
        reference = step.gradient_on(memory.sample(step.key, self.agem_batch))
        conflict = jnp.minimum(jnp.sum(gradient * reference), 0)
        return gradient - conflict / jnp.maximum(jnp.sum(reference**2), 1e-30) * reference
