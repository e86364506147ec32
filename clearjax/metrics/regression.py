"""Regression measures, each `metric(target, prediction, mask=None)`.

Target and prediction share one shape, (rows,) or (rows, outputs). The mask has one entry a row,
and a row that it leaves out has no effect on the value or its gradient, whatever it holds.
"""

from collections.abc import Callable

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Metric = Callable[..., Array]


def kept_rows(mask: ArrayLike | None, *arrays: ArrayLike) -> tuple[Array, ...]:
    """The mask and the arrays, all as (rows, outputs), with zeros in the rows left out."""
    values = [jnp.asarray(array) for array in arrays]
    chex.assert_equal_shape(values)
    chex.assert_rank(values[0], {1, 2})
    rows = len(values[0])
    keep = jnp.ones(rows, bool) if mask is None else jnp.asarray(mask, bool)
    chex.assert_shape(keep, (rows,))
    # Squares overflow in small integer and half-precision types.
    dtype = jnp.result_type(jnp.float32, *values)
    columns = [(value[:, None] if value.ndim == 1 else value).astype(dtype) for value in values]
    keep = jnp.broadcast_to(keep[:, None], columns[0].shape)
    return keep, *(jnp.where(keep, column, 0) for column in columns)


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """A quotient that is NaN where the denominator is zero."""
    defined = jnp.asarray(denominator) != 0
    return jnp.where(defined, numerator / jnp.where(defined, denominator, 1), jnp.nan)


def sse(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Sum of squared errors over rows and outputs.

    Target and prediction are (rows,) or (rows, outputs); the mask, (rows,), says which rows count.

    >>> float(sse([1, 2], [1, 4]))
    4.0
    """
    _, target, prediction = kept_rows(mask, target, prediction)
    return jnp.sum(jnp.square(target - prediction))


def mse(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Mean squared error over rows and outputs.

    Target and prediction are (rows,) or (rows, outputs); the mask, (rows,), says which rows count.

    >>> float(mse([1, 2, 3], [1, 4, np.nan], mask=[True, True, False]))
    2.0
    """
    keep, target, prediction = kept_rows(mask, target, prediction)
    return jnp.mean(jnp.square(target - prediction), where=keep)


def rmse(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Square root of the mean squared error.

    Arguments as for `mse`.

    >>> float(rmse([0, 0], [3, -3]))
    3.0
    """
    return jnp.sqrt(mse(target, prediction, mask))


def mae(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Mean absolute error over rows and outputs.

    Arguments as for `mse`.

    >>> float(mae([1, 2], [1, 4]))
    1.0
    """
    keep, target, prediction = kept_rows(mask, target, prediction)
    return jnp.mean(jnp.abs(target - prediction), where=keep)


def bias(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Mean of prediction minus target. Arguments as for `mse`."""
    keep, target, prediction = kept_rows(mask, target, prediction)
    return jnp.mean(prediction - target, where=keep)


def median_absolute_error(
    target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """Median absolute error of each output, averaged over the outputs.

    Arguments as for `mse`.

    >>> float(median_absolute_error([0, 0, 0], [1, 2, 99]))
    2.0
    """
    keep, target, prediction = kept_rows(mask, target, prediction)
    error = jnp.abs(target - prediction)
    if not error.size:
        return jnp.full((), jnp.nan)
    median = jnp.nanmedian(jnp.where(keep, error, jnp.nan), axis=0).mean()
    return jnp.where(jnp.isnan(error).any(), jnp.nan, median)


def r2(target: ArrayLike, prediction: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """1 - SSE(model) / SSE(each output's mean). Never clipped; NaN for a constant target.

    Arguments as for `mse`.

    >>> float(r2([1, 2, 3], [1, 2, 5]))
    -1.0
    """
    keep, values = kept_rows(mask, target)
    # Measured from one of its own values, a constant target is exactly zero in any precision.
    shifted = values - jnp.max(values, axis=0, where=keep, initial=-jnp.inf)
    centred = jnp.where(keep, shifted - jnp.mean(shifted, axis=0, where=keep), 0)
    return 1 - ratio(sse(target, prediction, mask), jnp.sum(jnp.square(centred)))


def generalized_r2(
    target: ArrayLike,
    prediction: ArrayLike,
    reference: ArrayLike,
    measure: Metric = mse,
    mask: ArrayLike | None = None,
) -> Array:
    """1 - measure(model) / measure(reference), given a simpler model's predictions.

    `reference` has the prediction's shape, and `measure` is any function like `mse`.

    >>> float(generalized_r2([0, 0], [1, 1], reference=[2, 2]))
    0.75
    """
    masked = () if mask is None else (mask,)
    return 1 - ratio(measure(target, prediction, *masked), measure(target, reference, *masked))


OURS: dict[str, Metric] = {
    "sse": sse,
    "mse": mse,
    "rmse": rmse,
    "mae": mae,
    "median_absolute_error": median_absolute_error,
    "r2": r2,
}
# What results report for the evaluation rows, beside the prediction error. Users add to it.
MEASURES = dict(OURS)

# The columns of the three phases' results, in their order. No user's measure may take their names.
KEYS = ("stream", "method", "seed", "head", "without", "feature")
COLUMNS = (
    *("prediction_error", "fitting_error", "forgetting_ratio", "warmup_before", "warmup_after"),
    *("prequential_error", "backward_transfer", "updates", "steps", "diverged", "state_bytes"),
    *OURS,
    "generalized_r2",
    *("interval_coverage", "interval_width", "interval_score", "evaluation_coverage"),
)


def users_measures() -> dict[str, Metric]:
    """Those that plug-ins have registered."""
    return {name: measure for name, measure in MEASURES.items() if measure is not OURS.get(name)}
