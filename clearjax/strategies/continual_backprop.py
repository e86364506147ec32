"""Continual backpropagation (Dohare et al. 2024, Nature 632), as in the paper's Algorithm 1."""

from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.core import random
from clearjax.core.component import setting
from clearjax.core.errors import InputError
from clearjax.nets.layers import ByLayer, Layer
from clearjax.strategies.base import Strategy


class HiddenUnits(NamedTuple):
    """What is known of one hidden layer's units."""

    utility: Array  # (units,)
    age: Array  # (units,), in steps
    due: Array  # replacements that have accrued


class ContinualBackprop(Strategy[None, dict[str, HiddenUnits]]):
    """Now and then replaces a hidden layer's least useful mature unit, at most one in a step.

    Utility is the running mean of |output| × Σ |outgoing weights|. A new unit has Kaiming-uniform
    incoming weights; its bias, its outgoing weights and the optimiser's moments of all are zero.
    """

    replacement_rate: float = setting(
        1e-4, "Share of mature units that a step replaces.", at_least=0, at_most=1
    )
    utility_decay: float = setting(0.99, "Decay of a unit's utility.", at_least=0, below=1)
    maturity_steps: int = setting(100, "Steps for which a new unit is safe.", at_least=0)

    def before_steps(self, layers: ByLayer) -> dict[str, HiddenUnits]:
        kept = {}
        for name, _ in _chain(layers):
            zeros = jnp.zeros(layers[name].weights["kernel"].shape[1], jnp.float32)
            kept[name] = HiddenUnits(zeros, zeros.astype(jnp.int32), jnp.float32(0))
        return kept

    def after_step(
        self, kept: dict[str, HiddenUnits], layers: ByLayer, key: Array
    ) -> tuple[dict[str, HiddenUnits], ByLayer]:
        chain = _chain(layers)
        for (name, following), own_key in zip(chain, random.split(key, len(chain)), strict=True):
            kept[name], replaced = self._chosen(kept[name], layers[following])
            fan_in = len(layers[name].weights["kernel"])
            fresh = (6 / fan_in) ** 0.5 * (2 * random.uniform(own_key, (fan_in, 1)) - 1)
            _reset(layers[name], "kernel", replaced, fresh)
            if "bias" in layers[name].weights:
                _reset(layers[name], "bias", replaced, 0)
            _reset(layers[following], "kernel", replaced[:, None], 0)
        return kept, layers

    def _chosen(self, units: HiddenUnits, following: Layer) -> tuple[HiddenUnits, Array]:
        """The units after a step, and a mask of the one to replace, if any."""
        assert following.inputs is not None
        outgoing = jnp.abs(following.weights["kernel"]).sum(axis=1)
        contribution = jnp.abs(following.inputs).mean(axis=0) * outgoing
        utility = self.utility_decay * units.utility + (1 - self.utility_decay) * contribution
        age = units.age + 1
        mature = age > self.maturity_steps
        due = units.due + self.replacement_rate * mature.sum()
        least = jnp.argmin(jnp.where(mature, utility, jnp.inf))
        replaces = (due >= 1) & mature.any()
        replaced = replaces & (jnp.arange(len(age)) == least)
        due = jnp.where(replaces, due - 1, due)
        return HiddenUnits(
            jnp.where(replaced, 0, utility), jnp.where(replaced, 0, age), due
        ), replaced


def _reset(layer: Layer, name: str, where: Array, value: Array | float) -> None:
    layer.weights[name] = jnp.where(where, value, layer.weights[name])
    layer.moments[name] = [jnp.where(where, 0, moment) for moment in layer.moments[name]]


def _chain(layers: ByLayer) -> list[tuple[str, str]]:
    """The name of each hidden dense layer, with that of the next."""
    dense = {name: layer.inputs for name, layer in layers.items() if layer.inputs is not None}
    pairs = list(pairwise(dense))
    fits = [
        dense[after].shape[1:] == layers[name].weights["kernel"].shape[1:] for name, after in pairs
    ]
    if not pairs or not all(fits):
        raise InputError("continual backprop needs two or more dense layers, each feeding the next")
    return pairs
