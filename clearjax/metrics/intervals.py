"""Measures of prediction intervals, with the shapes and masks of the regression measures."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from clearjax.metrics.regression import kept_rows, mae


def coverage(
    target: ArrayLike, lower: ArrayLike, upper: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The share of targets inside their intervals, ends included.

    All three are (rows,) or (rows, outputs); the mask, (rows,), says which rows count.

    >>> float(coverage([1, 5], lower=[0, 0], upper=[1, 1]))
    0.5
    """
    keep, target, lower, upper = kept_rows(mask, target, lower, upper)
    return jnp.mean((lower <= target) & (target <= upper), where=keep, dtype=target.dtype)


def interval_width(lower: ArrayLike, upper: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """The mean width.

    Arguments as for `coverage`.

    >>> float(interval_width([0, 0], [1, 3]))
    2.0
    """
    return mae(lower, upper, mask)


def interval_score(
    target: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    nominal_coverage: ArrayLike,
    mask: ArrayLike | None = None,
) -> Array:
    """Winkler's score: the width, plus 2 / (1 - nominal coverage) × the distance of a miss.

    Arrays as for `coverage`.

    >>> float(interval_score([2], lower=[0], upper=[1], nominal_coverage=0.5))
    5.0
    """
    keep, target, lower, upper = kept_rows(mask, target, lower, upper)
    miss = jnp.maximum(lower - target, 0) + jnp.maximum(target - upper, 0)
    return jnp.mean(upper - lower + 2 / (1 - nominal_coverage) * miss, where=keep)
