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


def average_error(errors: ArrayLike) -> Array:
    """The final error, averaged over the tasks: Lopez-Paz and Ranzato's (2017) ACC, for errors.

    `errors[i, j]` is the error on task j after learning task i.

    >>> float(average_error([[1, 9], [4, 2]]))
    3.0
    """
    return jnp.mean(_square(errors)[-1])


def forward_transfer(errors: ArrayLike, untrained: ArrayLike) -> Array:
    """How far the earlier tasks lowered a task's error before it came (Lopez-Paz and Ranzato 2017).

    It is the mean of `untrained[j] - errors[j - 1, j]` over all tasks but the first, where
    `untrained` has each task's error before any learning. Positive is good.

    >>> float(forward_transfer([[1, 9], [4, 2]], untrained=[5, 10]))
    1.0
    """
    errors, untrained = _square(errors), jnp.asarray(untrained)
    chex.assert_shape(untrained, (len(errors),))
    return jnp.mean(untrained[1:] - jnp.diagonal(errors, offset=1))


def task_forgetting(errors: ArrayLike) -> Array:
    """The rise from a task's lowest earlier error to its final one (Chaudhry et al. 2018).

    It is the mean over all tasks but the last. As in that paper, a task has errors only from its
    own turn on, so the entries above the diagonal do not count.

    >>> float(task_forgetting([[3, 0, 9], [1, 2, 9], [4, 3, 2]]))
    2.0
    """
    errors = _square(errors)
    earlier = errors[:-1, :-1]
    learned = jnp.tri(len(earlier), dtype=bool)
    return jnp.mean(errors[-1, :-1] - jnp.where(learned, earlier, jnp.inf).min(axis=0))


def _square(errors: ArrayLike) -> Array:
    errors = jnp.asarray(errors)
    chex.assert_shape(errors, (len(errors), len(errors)))
    return errors
