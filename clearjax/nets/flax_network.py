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
from jax.extend.core import get_opaque_trace_state

from clearjax.core.conformance import shaped
from clearjax.core.rows import Examples, in_batches
from clearjax.core.user_code import BrokenContract
from clearjax.nets.networks import Loss, matmul

# Rows whose own gradients are held at once.
GRADIENT_BATCH = 50


def as_vector(parameters: Any) -> Array:
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(parameters)])


class FlaxNetwork(struct.PyTreeNode):
    """A Linen module from (rows, features) to (rows, outputs), as an `AnyNetwork`."""

    module: nn.Module = struct.field(pytree_node=False)
    features: int = struct.field(pytree_node=False)
    outputs: int = struct.field(pytree_node=False)

    def init(self, key: Array) -> Array:
        return as_vector(_first_parameters(self, key)).astype(jnp.float32)

    def __call__(self, weights: Array, x: Array) -> Array:
        output = self._apply(weights, x, "__call__")
        if isinstance(output, Array) and output.ndim == 1:
            output = output[:, None]
        return shaped((len(x), self.outputs), output, type(self.module).__call__, "an output")

    def encode(self, weights: Array, x: Array) -> Array:
        if not hasattr(self.module, "encode"):
            raise BrokenContract(type(self.module).__call__, "needs a method `encode` beside it")
        return self._apply(weights, x, "encode")

    def activations(self, weights: Array, x: Array) -> list[Array]:
        """What each `nn.Dense` after the first one reads, if that has a row for each of `x`."""
        inputs, trace = [], get_opaque_trace_state()

        def note(method: Any, arguments: Any, keywords: Any, context: Any) -> Any:
            is_dense = isinstance(context.module, nn.Dense) and context.method_name == "__call__"
            # No value may leave a scan or another transformation inside the module.
            if is_dense and arguments and get_opaque_trace_state() == trace:
                inputs.append(arguments[0])
            return method(*arguments, **keywords)

        with nn.intercept_methods(note):
            self(weights, x)
        return [each for each in inputs[1:] if each.ndim == 2 and len(each) == len(x)]

    def parameters(self, weights: Array) -> Any:
        leaves, structure = jax.tree.flatten(_shapes(self))
        parts = jnp.split(weights, np.cumsum([leaf.size for leaf in leaves])[:-1])
        pairs = zip(parts, leaves, strict=True)
        return jax.tree.unflatten(structure, [part.reshape(leaf.shape) for part, leaf in pairs])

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

    def _apply(self, weights: Array, x: Array, method: str) -> Any:
        with jax.default_matmul_precision("highest"):
            return self.module.apply({"params": self.parameters(weights)}, x, method=method)


def _first_parameters(network: FlaxNetwork, key: Array) -> Any:
    variables = network.module.init(key, jnp.zeros((1, network.features), jnp.float32))
    if list(variables) != ["params"]:
        found = ", ".join(variables) or "nothing"
        problem = f"must have `params` and no other collection; it has {found}"
        raise BrokenContract(type(network.module).__call__, problem)
    return variables["params"]


@functools.lru_cache(maxsize=64)
def _shapes(network: FlaxNetwork) -> Any:
    return jax.eval_shape(_first_parameters, network, np.zeros(2, np.uint32))
