"""The measures of a model that learned from a stream."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from clearjax.metrics.regression import mse, ratio


def prediction_error(
    target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """MSE of the final model; the rows, or the mask, are those of the evaluation phase.

    Arguments as for `mse`.

    >>> float(prediction_error([1, 2], [9, 4], mask=[False, True]))
    4.0
    """
    return mse(target, prediction, mask)


def fitting_error(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """MSE of the final model; the rows, or the mask, are those of warm-up and update.

    Arguments as for `mse`.

    >>> float(fitting_error([1, 2], [2, 9], mask=[True, False]))
    1.0
    """
    return mse(target, prediction, mask)


def forgetting_ratio(before: ArrayLike, after: ArrayLike) -> Array:
    """How far the error on the warm-up rows rose, as a share of its value after warm-up.

    `before` and `after` are that error at the ends of warm-up and update, in any one shape.

    >>> float(forgetting_ratio(2.0, 3.0))
    0.5
    """
    # Compared, not clipped: fused with a mean's division, x - x need not come out as zero.
    return ratio(jnp.where(jnp.less_equal(after, before), 0, jnp.subtract(after, before)), before)


def backward_transfer(errors: ArrayLike) -> Array:
    """The mean fall in an old block's error between learning it and the end.

    `errors[i, j]` is the error on block j after learning block i. Negative means forgetting.

    >>> float(backward_transfer([[1, 9], [4, 2]]))
    -3.0
    """
    errors = jnp.asarray(errors)
    chex.assert_rank(errors, 2)
    earlier = len(errors) - 1
    return jnp.mean(jnp.diagonal(errors)[:earlier] - errors[-1, :earlier])


def recovery_time(errors: ArrayLike, usual: ArrayLike, window: int, margin: float = 1.2) -> Array:
    """The rows that pass before a `window` of `errors` is within `margin` × that of `usual`.

    Both have one error for each of the same rows. If no window is, it is the number of rows.

    >>> int(recovery_time([9, 5, 1, 1], usual=[1, 1, 1, 1], window=2))
    2
    """
    errors, usual = jnp.asarray(errors, float), jnp.asarray(usual, float)
    chex.assert_rank(errors, 1)
    chex.assert_equal_shape([errors, usual])
    own, allowed = (
        jnp.convolve(each, jnp.ones(window), "valid", precision="highest")
        for each in (errors, usual)
    )
    within = own <= margin * allowed
    return jnp.where(within.any(), jnp.argmax(within), len(errors))
