"""Blocks of rows, as a learner receives them and as a network trains on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

Tree = TypeVar("Tree")
Numbers: TypeAlias = Any  # an array of JAX or of NumPy, for code that runs on both


class Rows(NamedTuple):
    """Consecutive rows of a stream. A learner skips those whose mask is false."""

    x: Array  # (rows, features)
    y: Array  # (rows, outputs); no outputs on a stream without a target
    mask: Array  # (rows,)
    # What to predict just before each row is learned: x itself, or a later row if labels are late.
    ahead: Array


def make_rows(
    x: ArrayLike, y: ArrayLike, *, ahead: ArrayLike | None = None, size: int | None = None
) -> Rows:
    """A block of rows for a learner. Those that are not finite are masked.

    Args:
        x: the inputs, (rows, features).
        y: the targets, (rows, outputs).
        ahead: what to predict before each row is learned, like `x`; by default `x` itself.
        size: pads the block with masked rows to this many, so that blocks share a compilation.

    >>> clearjax.make_rows([[1.0], [np.nan]], [[2.0], [3.0]], size=3).mask.tolist()
    [True, False, False]
    """
    if ahead is None:
        ahead = x
    rows = masked_rows(*(np.asarray(part, np.float32) for part in (x, y, ahead)))
    return padded(rows, size or len(rows.x))


def masked_rows(x: np.ndarray, y: np.ndarray, ahead: np.ndarray) -> Rows:
    """Rows on the host, masked where `x` or `y` is not finite. Such cells become zeros."""
    chex.assert_rank([x, y, ahead], 2)
    chex.assert_equal_shape_prefix([x, y, ahead], 1)
    mask = np.isfinite(x).all(axis=1) & np.isfinite(y).all(axis=1)
    x, y, ahead = (np.where(np.isfinite(part), part, 0) for part in (x, y, ahead))
    return Rows(x, y, mask, ahead)  # type: ignore[arg-type]


def padded(tree: Tree, size: int) -> Tree:
    """Arrays on the host, each with rows of zeros up to this size."""

    def grown(array: np.ndarray) -> np.ndarray:
        whole = np.zeros((size, *array.shape[1:]), array.dtype)
        whole[: len(array)] = array
        return whole

    return jax.tree.map(grown, tree)


def rounded_width(features: int) -> int:
    """The next of 8, 16, 24, 32, 48, 64, 96 and so on that holds so many columns."""
    step = max(8, 2 ** (int(features - 1).bit_length() - 2))
    return features + -features % step


def widened(x: np.ndarray, columns: int) -> np.ndarray:
    """An array on the host, with columns of zeros up to this many."""
    if x.shape[-1] == columns:
        return x
    whole = np.zeros((*x.shape[:-1], columns), x.dtype)
    whole[..., : x.shape[-1]] = x
    return whole


class Examples(NamedTuple):
    """Inputs and targets in no order. A weight is how many rows one stands for; 0 is padding.

    >>> int(clearjax.Examples(np.ones((3, 2)), np.ones((3, 1)), np.array([1, 2, 0])).count())
    2
    """

    x: Array  # (rows, features)
    y: Array  # (rows, outputs)
    weight: Array  # (rows,)

    def count(self) -> Array:  # type: ignore[override]
        """The number of rows that are no padding."""
        return jnp.sum(self.weight > 0)

    def only(self, keep: Array) -> Self:
        """The same rows, with those not to keep turned into padding."""
        return self._replace(weight=jnp.where(keep, self.weight, 0))


def take(tree: Tree, index: Array | slice) -> Tree:
    """The same rows of every array in a pytree."""
    if isinstance(index, slice):
        return jax.tree.map(lambda leaf: leaf[index], tree)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], tree)


def concatenate(*trees: Tree) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def concatenate_on_host(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def pad(tree: Tree, before: int, after: int) -> Tree:
    """Adds rows of zeros."""
    return jax.tree.map(lambda a: jnp.pad(a, [(before, after)] + [(0, 0)] * (a.ndim - 1)), tree)


def in_batches(examples: Examples, size: int) -> Examples:
    """Pads and reshapes to (batches, size, ...)."""
    padded = pad(examples, 0, -len(examples.weight) % size)
    return jax.tree.map(lambda a: a.reshape(len(a) // size, size, *a.shape[1:]), padded)


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """Chooses between two pytrees by one flag, or row by row."""

    def choose(first: Array, second: Array) -> Array:
        trailing = (1,) * (jnp.ndim(first) - condition.ndim)
        return jnp.where(condition.reshape(*condition.shape, *trailing), first, second)

    return jax.tree.map(choose, if_true, if_false)


def front_first(keep: Array) -> Array:
    """The order that brings the kept rows to the front and leaves both parts in sequence."""
    return jnp.argsort(~keep, stable=True)
