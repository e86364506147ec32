"""The online learner's own network, and how the probes read any network of it."""

import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jax import Array

from clearjax.nets.flax_network import FlaxNetwork, as_vector
from clearjax.nets.modules import Variables
from clearjax.nets.networks import product


class ReluNetwork(nn.Module):
    """ReLU layers and a linear one, with Kaiming-uniform weights and biases of zero."""

    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.widths:
            hidden = nn.Dense(width, kernel_init=nn.initializers.he_uniform(), dot_general=_product)
            x = nn.relu(hidden(x))
        linear_gain = nn.initializers.lecun_uniform()
        return nn.Dense(self.outputs, kernel_init=linear_gain, dot_general=_product)(x)


def _product(x: Array, kernel: Array, *_: object, **__: object) -> Array:
    """x @ kernel. For one row it is a sum, whose gradient fuses with the optimiser's step."""
    if len(x) == 1:
        return jnp.sum(x.T * kernel, axis=0, keepdims=True)
    return product(x, kernel)


class TrainedModule(struct.PyTreeNode):
    """A module with its variables, as a `ProbedNetwork`."""

    network: FlaxNetwork
    variables: Variables

    def weight_vector(self) -> Array:
        return as_vector(self.variables.parameters)

    def activations(self, x: Array) -> list[Array]:
        return self.network.activations(as_vector(self.variables), x)
