"""CLeaR's gate for one head: a threshold that sorts rows into two buffers."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.rows import Examples, concatenate
from clearjax.nets.buffers import Buffer


class GateState(NamedTuple):
    threshold: Array
    novel: Buffer
    familiar: Buffer

    def examples(self) -> Examples:
        return concatenate(self.novel.examples(), self.familiar.examples())


class Gate(struct.PyTreeNode):
    """Opens after `level` novel rows or, if periodic, after `level` rows of any kind."""

    threshold_factor: float
    level: int
    periodic: bool
    familiar_capacity: int = struct.field(pytree_node=False)
    novel_capacity: int = struct.field(pytree_node=False)

    def start(self, error: Array, features: int, outputs: int) -> GateState:
        return GateState(
            jnp.float32(self.threshold_factor * error),
            Buffer.empty(self.novel_capacity, features, outputs),
            Buffer.empty(self.familiar_capacity, features, outputs),
        )

    def restart(self, state: GateState, error: Array) -> GateState:
        threshold = jnp.where(jnp.isfinite(error), self.threshold_factor * error, state.threshold)
        return GateState(jnp.float32(threshold), state.novel.emptied(), state.familiar.emptied())

    def is_open(self, state: GateState) -> Array:
        return self._fill(state) >= self.level

    def open_after(self, state: GateState, novel: Array, mask: Array) -> Array:
        """For each row of a window: would the gate be open once the rows up to it are in?"""
        return self._fill(state) + jnp.cumsum(mask & (novel | self.periodic)) >= self.level

    def _fill(self, state: GateState) -> Array:
        return state.novel.seen + jnp.where(self.periodic, state.familiar.seen, 0)
