"""The measures of a model that learned from a stream."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from clearjax.metrics.regression import mse, ratio


def prediction_error(
    target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """MSE of the final model; the rows, or the mask, are those of the evaluation phase."""
    return mse(target, prediction, mask)


def fitting_error(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """MSE of the final model; the rows, or the mask, are those of warm-up and update."""
    return mse(target, prediction, mask)


def forgetting_ratio(before: ArrayLike, after: ArrayLike) -> Array:
    """How far the error on the warm-up rows rose, as a share of its value after warm-up."""
    # Compared, not clipped: fused with a mean's division, x - x need not come out as zero.
    return ratio(jnp.where(jnp.less_equal(after, before), 0, jnp.subtract(after, before)), before)


def backward_transfer(errors: ArrayLike) -> Array:
    """The mean fall in an old block's error between learning it and the end.

    `errors[i, j]` is the error on block j after learning block i. Negative means forgetting.
    """
    errors = jnp.asarray(errors)
    chex.assert_rank(errors, 2)
    earlier = len(errors) - 1
    return jnp.mean(jnp.diagonal(errors)[:earlier] - errors[-1, :earlier])
