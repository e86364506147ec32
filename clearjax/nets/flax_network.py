"""A user's Flax module as a network whose weights are one vector."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from jax import Array

from clearjax.core.conformance import shaped
from clearjax.core.errors import InputError
from clearjax.core.rows import Examples, front_first, in_batches, select
from clearjax.core.user_code import BrokenContract
from clearjax.nets.modules import NNX, Linen, Pass, Variables
from clearjax.nets.networks import Loss, matmul

# Rows whose own gradients are held at once.
GRADIENT_BATCH = 50


def as_vector(parameters: Any) -> Array:
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(parameters)])


class FlaxNetwork(struct.PyTreeNode):
    """A module from (rows, features) to (rows, outputs), as an `AnyNetwork`.

    The vector holds its parameters, and then its batch statistics if it has any.
    """

    module: nn.Module | NNX = struct.field(pytree_node=False)
    features: int = struct.field(pytree_node=False)
    outputs: int = struct.field(pytree_node=False)

    def first_variables(self, key: Array) -> Variables:
        return self._flax.init(key, jnp.zeros((1, self.features), jnp.float32))

    def run(self, variables: Variables, x: Array, key: Array | None = None) -> Pass:
        """With a key it is a pass of training: units drop out, and the statistics move."""
        done = self._apply(variables, x, key, "__call__")
        output = done.output
        if isinstance(output, Array) and output.ndim == 1:
            output = output[:, None]
        shaped((len(x), self.outputs), output, self._flax.kind.__call__, "an output")
        return done.replace(output=output)

    def require_rows(self, rows: int, setting: str) -> None:
        """Refuses batches of one row if it has batch statistics: they would erase the input."""
        if rows == 1 and self.has_statistics:
            raise InputError(f"batch statistics need several rows in a step; raise {setting}")

    @property
    def has_statistics(self) -> bool:
        return bool(jax.tree.leaves(_shapes(self).statistics))

    def init(self, key: Array) -> Array:
        return as_vector(self.first_variables(key)).astype(jnp.float32)

    def __call__(self, weights: Array, x: Array) -> Array:
        return self.run(self.variables(weights), x).output

    def in_training(self, weights: Array, batch: Examples, key: Array) -> tuple[Array, Array]:
        """The outputs of a pass of training, and the batch statistics after it, as a vector."""
        variables, x = self.variables(weights), batch.x
        if self.has_statistics:
            # Padding would count in the statistics, so real rows stand in for it, in turn.
            real = batch.weight > 0
            stand_ins = front_first(real)[jnp.arange(len(x)) % jnp.maximum(real.sum(), 1)]
            x = select(real, x, x[stand_ins])
        done = self.run(variables, x, key)
        return done.output, as_vector((jnp.zeros(0, weights.dtype), done.statistics))

    def encode(self, weights: Array, x: Array) -> Array:
        if not hasattr(self._flax.kind, "encode"):
            raise BrokenContract(self._flax.kind.__call__, "needs a method `encode` beside it")
        return self._apply(self.variables(weights), x, None, "encode").output

    def activations(self, weights: Array, x: Array) -> list[Array]:
        """What each dense layer after the first one reads, if that has a row for each of `x`."""
        inputs = self.run(self.variables(weights), x).inputs
        return [each for each in inputs[1:] if each.ndim == 2 and len(each) == len(x)]

    def variables(self, weights: Array) -> Variables:
        leaves, structure = jax.tree.flatten(_shapes(self))
        parts = jnp.split(weights, np.cumsum([leaf.size for leaf in leaves])[:-1])
        pairs = zip(parts, leaves, strict=True)
        own = jax.tree.unflatten(structure, [part.reshape(leaf.shape) for part, leaf in pairs])
        return Variables(own.parameters, jax.lax.stop_gradient(own.statistics))

    def parameters(self, weights: Array) -> Any:
        return self.variables(weights).parameters

    def mean_row_gradient(
        self,
        weights: Array,
        examples: Examples,
        row_loss: Loss,
        transform: Callable[[Array], Array],
    ) -> Array:
        def of_row(x: Array, y: Array) -> Array:
            return transform(jax.grad(lambda w: row_loss(self(w, x[None])[0], y))(weights))

        def add(total: Array, batch: Examples) -> tuple[Array, None]:
            # Padding is zeros, where a module's gradient need not be finite.
            rows = jnp.where(batch.weight[:, None] > 0, jax.vmap(of_row)(batch.x, batch.y), 0)
            return total + matmul(batch.weight, rows), None

        batches = in_batches(examples, GRADIENT_BATCH)
        total, _ = jax.lax.scan(add, jnp.zeros_like(weights), batches)
        return total / examples.weight.sum()

    @property
    def _flax(self) -> Linen | NNX:
        return Linen(self.module) if isinstance(self.module, nn.Module) else self.module

    def _apply(self, variables: Variables, x: Array, key: Array | None, method: str) -> Pass:
        with jax.default_matmul_precision("highest"):
            return self._flax.apply(variables, x, key, method)


@functools.lru_cache(maxsize=64)
def _shapes(network: FlaxNetwork) -> Variables:
    return jax.eval_shape(FlaxNetwork.first_variables, network, np.zeros(2, np.uint32))
