"""Streams that live on the device, and give their rows a block at a time."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.rows import Rows, take
from clearjax.data.slowly_changing import SlowlyChanging


class RowSource(struct.PyTreeNode):
    """One lane's stream, in the units that a learner gets. Each of its rows is one step.

    `start` is traced and `size` is not. A block may reach past the stream's end: the loop masks
    those rows, which need only be finite.
    """

    def block(self, start: Array, size: int) -> Rows:
        """The rows of so many steps from `start` on."""
        raise NotImplementedError

    def targets(self, start: Array, size: int) -> Array:
        """What the predictions for that block's `ahead` are scored against, (size, outputs).

        A row with NaN is not scored.
        """
        rows = self.block(start, size)
        return rows.y if rows.y.shape[1] else rows.x


class StoredRows(RowSource):
    """A recorded stream, held whole."""

    x: Array
    y: Array
    mask: Array

    def block(self, start: Array, size: int) -> Rows:
        steps = jnp.minimum(start + jnp.arange(size), len(self.x) - 1)
        x, y, mask = take((self.x, self.y, self.mask), steps)
        return Rows(x, y, mask, x)


class GeneratedRows(RowSource):
    """A stream that is made as it is read."""

    problem: SlowlyChanging

    def block(self, start: Array, size: int) -> Rows:
        x, y = self.problem.rows(start + jnp.arange(size))
        return Rows(x, y, jnp.ones(size, bool), x)
