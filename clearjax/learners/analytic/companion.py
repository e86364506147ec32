"""A small network that keeps learning features, on new rows mixed with replayed ones."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from clearjax.core.rows import Examples, concatenate, take
from clearjax.nets.networks import Network
from clearjax.nets.training import row_errors

HIDDEN = (64, 32)
HALF_BATCH = 32
AVERAGING = 0.03
OPTIMISER = optax.adamw(1e-2, weight_decay=0.15)


def _network(inputs: int) -> Network:
    return Network(0.05, (inputs, *HIDDEN, 1))


class Companion(NamedTuple):
    """The network's weights, their moving average, and the state of its optimiser."""

    weights: Array
    averaged: Array  # these predict: they lack most of the steps' noise
    first_moment: Array  # Adam's
    second_moment: Array
    steps: Array

    @classmethod
    def start(cls, key: Array, inputs: int, real: int) -> Self:
        """A new network, with the weights it would have if it had only its `real` inputs."""
        scales = _network(inputs).scales()
        first = inputs * HIDDEN[0]  # the size of the first kernel, which holds the padding
        place = jnp.arange(len(scales))
        noise = jax.random.normal(key, scales.shape, jnp.float32)
        noise = noise[jnp.where(place < first, place, place - (inputs - real) * HIDDEN[0])]
        weights = noise * jnp.where(place < first, jnp.float32(real) ** -0.5, scales)
        zeros = jnp.zeros_like(weights)
        return cls(weights, weights, zeros, zeros, jnp.int32(0))

    def __call__(self, x: Array) -> Array:
        return _network(x.shape[1])(self.averaged, x)[:, 0]

    def trained(self, key: Array, new: Examples, old: Examples, steps: int | Array) -> Self:
        """After so many steps on batches of half new rows and half old.

        Both sets of rows must have their padding last.
        """
        network = _network(new.x.shape[1])
        rows = concatenate(new, old)
        # For each place in a batch: how many rows it draws from, and the first of them.
        counts = jnp.repeat(jnp.stack([new.count(), old.count()]), HALF_BATCH).astype(jnp.uint32)
        firsts = jnp.repeat(jnp.array([0, len(new.x)], jnp.uint32), HALF_BATCH)

        def step(_: Array, now: Self) -> Self:
            bits = jax.random.bits(jax.random.fold_in(key, now.steps), counts.shape, jnp.uint32)
            x, y, _ = take(rows, firsts + bits % counts)
            gradient = jax.grad(lambda w: row_errors(network(w, x), y).mean())(now.weights)
            adam = optax.tree.set(
                OPTIMISER.init(now.weights),
                count=now.steps,
                mu=now.first_moment,
                nu=now.second_moment,
            )
            change, adam = OPTIMISER.update(gradient, adam, now.weights)
            moments = optax.tree.get(adam, "mu"), optax.tree.get(adam, "nu")
            weights = now.weights + change
            rate = jnp.maximum(AVERAGING, 5 / (now.steps.astype(jnp.float32) + 5))
            averaged = now.averaged + rate * (weights - now.averaged)
            return type(self)(weights, averaged, *moments, now.steps + 1)

        return jax.lax.fori_loop(0, steps, step, self)
