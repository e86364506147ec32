"""The built-in probes of a network: how large its weights are, and how much of it is in use."""

from typing import Protocol

import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.scipy.special import entr

from clearjax.core.branching import unbatched_on_cpu
from clearjax.core.rows import Rows
from clearjax.nets.flax_network import FlaxNetwork, as_vector
from clearjax.nets.networks import Model

NETWORK_PROBES = ("weight_norm", "dead_units", "effective_rank")


class ProbedNetwork(Protocol):
    """A trained network as a pytree."""

    def weight_vector(self) -> Array:
        """All its weights and biases."""

    def activations(self, x: Array) -> list[Array]:
        """The output of each hidden layer, (rows, units), in order."""


class TrainedModel(struct.PyTreeNode):
    """A `Model` with its weights, as a `ProbedNetwork`. A frozen encoder is no part of it."""

    model: Model
    weights: Array

    def weight_vector(self) -> Array:
        network = self.model.network
        if isinstance(network, FlaxNetwork) and network.has_statistics:
            return as_vector(network.parameters(self.weights))
        return self.weights

    def activations(self, x: Array) -> list[Array]:
        return self.model.network.activations(self.weights, self.model.inputs(x))


def network_probes(network: ProbedNetwork, rows: Rows) -> dict[str, Array]:
    """Each of `NETWORK_PROBES`. A network without hidden layers has only the first."""
    readings = {"weight_norm": jnp.linalg.norm(network.weight_vector())}
    layers = [jnp.where(rows.mask[:, None], each, 0) for each in network.activations(rows.x)]
    if layers:
        readings |= {"dead_units": dead_units(layers), "effective_rank": effective_rank(layers[-1])}
    return readings


def dead_units(layers: list[Array]) -> Array:
    """The share of units whose output is above zero on no row."""
    highest = jnp.concatenate([layer.max(axis=0) for layer in layers])
    return jnp.where(jnp.isnan(highest), jnp.nan, highest <= 0).mean()


def effective_rank(matrix: Array) -> Array:
    """The exponential of the entropy of the singular values' shares (Roy and Vetterli, 2007)."""
    values = unbatched_on_cpu(jnp.linalg.svdvals)(matrix)
    return jnp.where(values.sum() == 0, 0, jnp.exp(entr(values / values.sum()).sum()))
