"""CLeaR's gate for one head: a threshold that sorts rows into two buffers."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component, derived, setting
from clearjax.core.rows import Examples, concatenate
from clearjax.nets.buffers import Reservoir


class GateState(NamedTuple):
    threshold: Array
    novel: Reservoir
    familiar: Reservoir

    def examples(self) -> Examples:
        return concatenate(self.novel.examples(), self.familiar.examples())


class Gate(Component):
    """Opens on a full novelty buffer or, if periodic, after so many rows of any kind."""

    novelty_buffer: int = setting(1000, "Novel rows that trigger an update.", at_least=1)
    familiarity_buffer: int = setting(
        1000, "Familiar rows kept, as a uniform sample.", static=True, at_least=1
    )
    threshold_factor: float = setting(0.95, "The threshold over the last MSE.", at_least=0)
    gate: str = setting(
        "novelty",
        "Update on a full novelty buffer, or every gate_period rows.",
        choices=("novelty", "periodic"),
    )
    gate_period: int = setting(1000, "Rows between updates of the periodic gate.", at_least=1)
    novel_capacity: int = derived(0)

    @property
    def level(self) -> int:
        return self.gate_period if self.gate == "periodic" else self.novelty_buffer

    def sized(self) -> Self:
        # Rounded up, so that many levels share a shape and so a compilation.
        return self.replace(novel_capacity=self.level + -self.level % self.familiarity_buffer)

    def start(self, error: Array, features: int, outputs: int) -> GateState:
        return GateState(
            jnp.float32(self.threshold_factor * error),
            Reservoir.empty(self.novel_capacity, features, outputs),
            Reservoir.empty(self.familiarity_buffer, features, outputs),
        )

    def restart(self, state: GateState, error: Array) -> GateState:
        threshold = jnp.where(jnp.isfinite(error), self.threshold_factor * error, state.threshold)
        return GateState(jnp.float32(threshold), state.novel.emptied(), state.familiar.emptied())

    def is_open(self, state: GateState) -> Array:
        return self._fill(state) >= self.level

    def open_after(self, state: GateState, novel: Array, mask: Array) -> Array:
        """For each row of a window: would the gate be open once the rows up to it are in?"""
        counted = mask if self.gate == "periodic" else mask & novel
        return self._fill(state) + jnp.cumsum(counted) >= self.level

    def _fill(self, state: GateState) -> Array:
        return state.novel.seen + (state.familiar.seen if self.gate == "periodic" else 0)
