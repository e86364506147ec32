"""Networks that give quantiles, each with a linear path beside it, and how they are trained.

The members differ in how hard their first layer is pulled toward zero. A noisy series needs that
and a clean one suffers from it, so each counts by its recent loss on rows it had not yet seen.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from clearjax.core import random
from clearjax.core.quantiles import LEVELS, probits
from clearjax.nets.networks import product

ADAM = optax.scale_by_adam(b2=0.99)
SPARSITY = 0.02, 0.14  # of the first and the last member, as shares of a full step
DECAY = 0.1  # AdamW's, of the weights
AVERAGING = 0.02  # the share of each step's weights in their moving average
OLD = 3.0  # the size of the input that marks a row as old
SMOOTHING = 0.02  # the pinball loss is a parabola this near its kink
JUDGED_OVER = 40  # updates
KEENNESS = 20.0  # a member whose loss is 5% higher counts 1 / e as much


class MemberWeights(NamedTuple):
    """The weights of all members, each a network of two hidden layers."""

    first: Array  # (members, inputs, width + 1); the last column is the linear path
    second: Array  # (members, width, width)
    last: Array  # (members, width, levels)
    biases: Array  # (members, 3 × width + levels); see `_forward`


class Ensemble(NamedTuple):
    """The members' weights, their moving average, Adam's state, and their recent losses."""

    weights: MemberWeights
    averaged: MemberWeights  # these predict: they lack most of the steps' noise
    first_moment: MemberWeights  # Adam's
    second_moment: MemberWeights
    steps: Array
    losses: Array  # (2 × members,), in the order of `_experts`

    @classmethod
    def start(cls, key: Array, members: int, inputs: int, real: int, width: int) -> Self:
        """An untrained ensemble. Inputs after the `real` ones are padding."""
        keys = random.split(key)
        first = random.normal(keys[0], (members, inputs, width + 1)) * jnp.float32(real) ** -0.5
        biases = np.hstack([np.zeros(3 * width), 0.3 * probits(LEVELS)]).astype(np.float32)
        weights = MemberWeights(
            first * (jnp.arange(width + 1) < width),
            random.normal(keys[1], (members, width, width)) * width**-0.5,
            jnp.zeros((members, width, len(LEVELS)), jnp.float32),
            jnp.tile(biases, (members, 1)),
        )
        zeros = jax.tree.map(jnp.zeros_like, weights)
        return cls(
            weights, weights, zeros, zeros, jnp.int32(0), jnp.zeros(2 * members, jnp.float32)
        )

    def __call__(self, z: Array) -> Array:
        """The quantiles for standardised inputs: (rows, levels), rising along a row."""
        shares = jax.nn.softmax(-KEENNESS * self.losses / (self.losses.mean() + 1e-12))
        return jnp.sort(jnp.sum(shares[:, None, None] * self._experts(z), axis=0), axis=1)

    def judged(self, z: Array, y: Array) -> Self:
        """With its losses moved toward those on these rows, which it has not learned yet."""
        losses = jax.vmap(_pinball, (0, None))(self._experts(z), y)
        before = jnp.where(self.losses.any(), self.losses, losses.mean())
        return self._replace(losses=before + (losses - before) / JUDGED_OVER)

    def stepped(self, z: Array, y: Array, rate: float) -> Self:
        """After one step of AdamW on the pinball loss.

        `z` is (members, batch, inputs): each member has its own batch, whose first half is old.
        """
        adam = optax.ScaleByAdamState(self.steps, self.first_moment, self.second_moment)
        old = (jnp.arange(z.shape[1]) < z.shape[1] // 2)[:, None]
        member_gradient = jax.grad(lambda weights, z, y: _pinball(_forward(weights, z, old), y))
        gradient = jax.vmap(member_gradient)(self.weights, z, y)
        change, adam = ADAM.update(gradient, adam)
        first, second, last, _ = self.weights
        sparsity = np.geomspace(*SPARSITY, len(first), dtype=np.float32)[:, None, None]
        pulls = MemberWeights(
            first=DECAY * first + sparsity * jnp.sign(first),
            second=DECAY * second,
            last=DECAY * last,
            biases=jnp.float32(0),
        )
        weights = jax.tree.map(
            lambda weight, step, pull: weight - rate * (step + pull), self.weights, change, pulls
        )
        share = jnp.maximum(AVERAGING, 5 / (self.steps.astype(jnp.float32) + 5))
        averaged = jax.tree.map(lambda a, w: a + share * (w - a), self.averaged, weights)
        return type(self)(weights, averaged, adam.mu, adam.nu, self.steps + 1, self.losses)

    def activations(self, z: Array) -> list[Array]:
        """The two hidden layers by today's rule, each with all members' units side by side."""
        layers = jax.vmap(_layers, (0, None, None), 1)(self.averaged, z, 0.0)
        return [layer.reshape(len(z), -1) for layer in layers[:-1]]

    def _experts(self, z: Array) -> Array:
        """Quantiles, (2 × members, rows, levels): by today's rule, then by the lasting one."""
        members = jax.vmap(_forward, (0, None, None))
        return jnp.vstack([members(self.averaged, z, old) for old in (0.0, 1.0)])


def _forward(weights: MemberWeights, z: Array, old: Array | float) -> Array:
    """One member's quantiles, (rows, levels)."""
    return _layers(weights, z, old)[-1]


def _layers(weights: MemberWeights, z: Array, old: Array | float) -> list[Array]:
    """The outputs of one member's two hidden layers, and then its quantiles.

    Old rows get biases of their own, so that a changed rule does not blur today's.
    """
    width = len(weights.second)
    first, second, shift, last = jnp.split(weights.biases, [width, 2 * width, 3 * width])
    first += OLD * old * shift
    mixed = product(z, weights.first)
    early = jax.nn.silu(mixed[:, :width] + first)
    late = jax.nn.silu(product(early, weights.second) + second)
    return [early, late, product(late, weights.last) + last + mixed[:, width:]]


def _pinball(quantiles: Array, y: Array) -> Array:
    """The mean pinball loss over rows and levels, with its slope smoothed near the kink."""
    error = y - quantiles
    slope = np.array(LEVELS, np.float32) - 0.5 + jnp.clip(error / SMOOTHING, -0.5, 0.5)
    return jnp.mean(jax.lax.stop_gradient(slope) * error)
