"""A strategy: an L1 pull toward the weights after the last training."""

import jax.numpy as jnp

import clearjax


class L1Anchor(clearjax.Strategy):
    strength: float = 1e-3

    def empty_memory(self, task):
        return task.weights

    def remember(self, memory, task):
        return task.weights

    def penalty(self, memory, weights):
        return self.strength * jnp.abs(weights - memory).sum()


clearjax.register_method("l1", L1Anchor(), label="L1 anchor")
