"""Measures of quantile forecasts. `quantiles` is (rows, levels), and the target (rows,)."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from clearjax.core.quantiles import EVEN
from clearjax.metrics.regression import kept_rows

WIDEST_GAP = 0.1


def pinball_loss(
    target: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The mean over rows and levels of max(τ e, (τ - 1) e), with e = target - quantile.

    The mask, (rows,), says which rows count.

    >>> float(pinball_loss([1.0], [[0.0, 3.0]], levels=[0.25, 0.75]))
    0.375
    """
    target, quantiles, levels = map(jnp.asarray, (target, quantiles, levels))
    chex.assert_rank([target, levels], 1)
    chex.assert_shape(quantiles, (len(target), len(levels)))
    keep, target, quantiles = kept_rows(mask, jnp.tile(target[:, None], len(levels)), quantiles)
    error = target - quantiles
    return jnp.mean(jnp.maximum(levels * error, (levels - 1) * error), axis=0, where=keep).mean()


def crps(
    target: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The continuous ranked probability score: twice the pinball loss, integrated over the levels.

    The integral takes 100 even levels. Between and beyond those given, quantiles follow straight
    lines in probit space, which is exact for a normal distribution; for another shape, give the
    deciles at least. Arguments as for `pinball_loss`. One level is a point forecast, whose score
    is its mean absolute error.

    >>> round(float(crps([1.0], [[3.0]], levels=[0.5])), 4)
    2.0
    """
    quantiles, levels = jnp.asarray(quantiles), jnp.asarray(levels)
    chex.assert_shape(quantiles, (None, len(levels)))
    if len(levels) == 1:
        return 2 * pinball_loss(target, quantiles, jnp.array([0.5]), mask)
    order, even = jnp.argsort(levels), jnp.asarray(EVEN)
    probits = ndtri(jnp.clip(levels[order], 1e-6, 1 - 1e-6))
    at_even = partial(jnp.interp, ndtri(even), probits, left="extrapolate", right="extrapolate")
    return 2 * pinball_loss(target, jax.vmap(at_even)(quantiles[:, order]), even, mask)


def quantile_loss_by_row(
    target: np.ndarray, quantiles: np.ndarray, levels: tuple[float, ...]
) -> np.ndarray:
    """Twice each row's mean pinball loss, on the host. At the `EVEN` levels it is the CRPS."""
    error = target[:, None] - quantiles
    return 2 * np.mean((np.array(levels) - (error < 0)) * error, axis=1)


def enough_for_crps(levels: ArrayLike) -> bool:
    """Whether they are as close as the deciles, so that the shape between them hardly matters."""
    gaps = np.diff(np.sort(levels), prepend=0, append=1)
    return bool(gaps.round(9).max() <= WIDEST_GAP)
