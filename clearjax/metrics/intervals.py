"""Measures of prediction intervals, with the shapes and masks of the regression measures."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from clearjax.metrics.regression import kept_rows, mae


def coverage(
    target: ArrayLike, lower: ArrayLike, upper: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The share of targets inside their intervals, ends included."""
    keep, target, lower, upper = kept_rows(mask, target, lower, upper)
    return jnp.mean((lower <= target) & (target <= upper), where=keep, dtype=target.dtype)


def interval_width(lower: ArrayLike, upper: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """The mean width."""
    return mae(lower, upper, mask)


def interval_score(
    target: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    nominal_coverage: ArrayLike,
    mask: ArrayLike | None = None,
) -> Array:
    """Winkler's score: the width, plus 2 / (1 - nominal coverage) × the distance of a miss."""
    keep, target, lower, upper = kept_rows(mask, target, lower, upper)
    miss = jnp.maximum(lower - target, 0) + jnp.maximum(target - upper, 0)
    return jnp.mean(upper - lower + 2 / (1 - nominal_coverage) * miss, where=keep)
