"""Dense networks whose weights are one flat vector.

One vector makes Adam and every penalty a single kernel, and halves the time to compile.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from jax import Array

from clearjax.core import random
from clearjax.core.branching import one_kernel_on_cpu
from clearjax.core.rows import Examples

# The default is TF32 on recent GPUs and bfloat16 on TPUs.
matmul = partial(jnp.matmul, precision="highest")


def column_products(a: Array, b: Array) -> Array:
    """aᵀb. With the transpose folded in, a CPU splits the sum among its cores and the bits vary."""
    return matmul(jax.lax.optimization_barrier(a.T), b)


@jax.custom_vjp
def product(x: Array, kernel: Array) -> Array:
    """x @ kernel. Its gradient transposes first, which lets a CPU use its faster matmul."""
    return matmul(x, kernel)


def _product_forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return matmul(x, kernel), (x, kernel)


def _product_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    return matmul(gradient, kernel.T), column_products(x, gradient)


product.defvjp(_product_forward, _product_backward)

Layers = list[dict[str, Array]]
Loss = Callable[[Array, Array], Array]  # of a prediction and its target


class AnyNetwork(Protocol):
    """What training and strategies ask of an architecture; `Network` documents each."""

    def init(self, key: Array) -> Array: ...

    def __call__(self, weights: Array, x: Array) -> Array: ...

    def encode(self, weights: Array, x: Array) -> Array: ...

    def activations(self, weights: Array, x: Array) -> list[Array]: ...

    def parameters(self, weights: Array) -> Any: ...

    def mean_row_gradient(
        self,
        weights: Array,
        examples: Examples,
        row_loss: Loss,
        transform: Callable[[Array], Array],
    ) -> Array: ...


class MLP(nn.Module):
    """Leaky-ReLU layers. Returns the output and the input of every layer.

    `nudges` are zeros added to each layer's output, so that a gradient can be taken there.
    """

    widths: tuple[int, ...]
    linear_layers: tuple[int, ...]

    @nn.compact
    def __call__(
        self, x: Array, slope: float, nudges: Sequence[Array] | None = None
    ) -> tuple[Array, list[Array]]:
        inputs = []
        for index, width in enumerate(self.widths):
            inputs.append(x)
            dense = nn.Dense(
                width, dot_general=lambda x, k, *_, **__: product(x, k), name=str(index)
            )
            x = dense(x)
            if nudges is not None:
                x += nudges[index]
            if index not in self.linear_layers:
                x = nn.leaky_relu(x, slope)
        return x, inputs


class Network(struct.PyTreeNode):
    """A dense network: `widths` starts with the input; the last layer and the code are linear."""

    slope: float
    widths: tuple[int, ...] = struct.field(pytree_node=False)
    code_layer: int | None = struct.field(pytree_node=False, default=None)

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.widths))

    def init(self, key: Array) -> Array:
        """The first weights, (size,). They come from one draw, as each draw is slow to compile."""
        return random.normal(key, (self.size,)) * self.scales()

    def scales(self) -> np.ndarray:
        """The deviations of LeCun-normal kernels and zero biases."""
        scales = [
            np.repeat([fan_in**-0.5, 0], [fan_in * fan_out, fan_out])
            for fan_in, fan_out in pairwise(self.widths)
        ]
        return np.hstack(scales).astype(np.float32)

    def __call__(self, weights: Array, x: Array) -> Array:
        output, _ = self._forward(weights, x)
        return output

    def encode(self, weights: Array, x: Array) -> Array:
        """The output of the code layer."""
        assert self.code_layer is not None
        _, inputs = self._forward(weights, x)
        return inputs[self.code_layer + 1]

    def activations(self, weights: Array, x: Array) -> list[Array]:
        """The output of each hidden layer that has an activation, which the code has not."""
        _, inputs = self._forward(weights, x)
        return [output for layer, output in enumerate(inputs[1:]) if layer != self.code_layer]

    def parameters(self, weights: Array) -> Any:
        """The vector as a tree whose leaves are in its order, for optimisers that look at one."""
        return [(layer["kernel"], layer["bias"]) for layer in _cut(self.widths, weights)]

    def mean_row_gradient(
        self,
        weights: Array,
        examples: Examples,
        row_loss: Loss,
        transform: Callable[[Array], Array],
    ) -> Array:
        """The weighted mean over single rows of `transform(gradient of row_loss)`.

        One row's gradient of a kernel is the outer product of the layer's input and the gradient
        at its output. `transform` must be multiplicative (square, abs); the mean is then one
        matmul a layer, and no per-row Jacobian is ever held.
        """

        def total(nudges: list[Array]) -> tuple[Array, list[Array]]:
            output, inputs = self._forward(weights, examples.x, nudges)
            return jnp.sum(jax.vmap(row_loss)(output, examples.y)), inputs

        nudges = [jnp.zeros((len(examples.x), width), jnp.float32) for width in self.widths[1:]]
        at_outputs, inputs = jax.grad(total, has_aux=True)(nudges)
        share = (examples.weight / examples.weight.sum())[:, None]
        weighted = [share * transform(gradient) for gradient in at_outputs]
        return _flatten(
            [
                {"kernel": column_products(transform(x), gradient), "bias": gradient.sum(axis=0)}
                for x, gradient in zip(inputs, weighted, strict=True)
            ]
        )

    @jax.jit  # traced once for a shape, however many loops use it
    def _forward(self, weights: Array, x: Array, nudges: list[Array] | None = None) -> Any:
        chex.assert_shape(weights, (self.size,))
        chex.assert_shape(x, (None, self.widths[0]))
        linear = tuple({len(self.widths) - 2, self.code_layer} - {None})
        layers = _unflatten(self.widths, weights)
        variables = {"params": {str(index): layer for index, layer in enumerate(layers)}}
        return MLP(self.widths[1:], linear).apply(variables, x, self.slope, nudges)  # type: ignore[arg-type]


class Encoder(NamedTuple):
    """An autoencoder with its weights, of which only the code is used."""

    network: AnyNetwork
    weights: Array


def squared_error(prediction: Array, target: Array) -> Array:
    return jnp.square(prediction - target)


class Model(struct.PyTreeNode):
    """A network to train and its loss, behind a frozen encoder if it has one.

    `model(weights, x)` gives the outputs for raw rows. It is a pytree, so a memory can hold it.

    >>> clearjax.Model(lambda weights, x: x * weights)(2.0, np.ones((1, 1))).tolist()
    [[2.0]]
    """

    network: AnyNetwork
    encoder: Encoder | None = None
    loss: Loss = struct.field(pytree_node=False, default=squared_error)

    def inputs(self, x: Array) -> Array:
        """What the network reads for these raw rows."""
        if self.encoder is None:
            return x
        network, weights = self.encoder
        return network.encode(weights, x)

    def encoded(self, examples: Examples) -> Examples:
        return examples._replace(x=self.inputs(examples.x))

    def __call__(self, weights: Array, x: Array) -> Array:
        return self.network(weights, self.inputs(x))

    def row_loss(self, prediction: Array, target: Array) -> Array:
        """One row's loss. It goes in as a batch, so a loss may reduce over any axis or none."""
        return jnp.mean(self.loss(prediction[None], target[None]))

    def mean_loss(self, weights: Array, examples: Examples) -> Array:
        """The weighted mean loss on raw rows; 0 if there are none."""
        losses = jax.vmap(self.row_loss)(self(weights, examples.x), examples.y)
        return jnp.sum(examples.weight * losses) / jnp.maximum(examples.weight.sum(), 1e-30)


def _flatten(layers: Layers) -> Array:
    parts = [layer[name].ravel() for layer in layers for name in ("kernel", "bias")]
    # Fused with its neighbours, the concatenation compiles to a scalar loop on a CPU.
    return jax.lax.optimization_barrier(jnp.concatenate(jax.lax.optimization_barrier(parts)))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _unflatten(widths: tuple[int, ...], weights: Array) -> Layers:
    return one_kernel_on_cpu(partial(_cut, widths))(weights)


def _cut(widths: tuple[int, ...], weights: Array) -> Layers:
    """Each layer's kernel and bias, in the order in which the vector holds them."""
    layers = []
    start = 0
    for fan_in, fan_out in pairwise(widths):
        middle = start + fan_in * fan_out
        kernel = weights[start:middle].reshape(fan_in, fan_out)
        start = middle + fan_out
        layers.append({"kernel": kernel, "bias": weights[middle:start]})
    return layers


_unflatten.defvjp(
    lambda widths, weights: (_unflatten(widths, weights), None),
    lambda _widths, _saved, gradients: (_flatten(gradients),),
)
