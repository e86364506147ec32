"""Measures of quantile forecasts. `quantiles` is (rows, levels), and the target (rows,)."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from clearjax.metrics.regression import kept_rows


def pinball_loss(
    target: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The mean over rows and levels of max(τ e, (τ - 1) e), with e = target - quantile.

    The mask, (rows,), says which rows count.

    >>> float(pinball_loss([1.0], [[0.0, 3.0]], levels=[0.25, 0.75]))
    0.375
    """
    return _by_level(target, quantiles, levels, mask).mean()


def crps(
    target: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The continuous ranked probability score: twice the pinball loss, integrated over the levels.

    Each level stands for those nearer to it than to another, so few levels give a rough value.
    Arguments as for `pinball_loss`. With the median alone it is the mean absolute error.

    >>> float(crps([1.0], [[3.0]], levels=[0.5]))
    2.0
    """
    losses, levels = _by_level(target, quantiles, levels, mask), jnp.asarray(levels)
    order = jnp.argsort(levels)
    edges = jnp.hstack([0, (levels[order][1:] + levels[order][:-1]) / 2, 1])
    return 2 * jnp.sum(jnp.diff(edges) * losses[order])


def _by_level(
    target: ArrayLike, quantiles: ArrayLike, levels: ArrayLike, mask: ArrayLike | None
) -> Array:
    target, quantiles, levels = map(jnp.asarray, (target, quantiles, levels))
    chex.assert_rank([target, levels], 1)
    chex.assert_shape(quantiles, (len(target), len(levels)))
    keep, target, quantiles = kept_rows(mask, jnp.tile(target[:, None], len(levels)), quantiles)
    error = target - quantiles
    return jnp.mean(jnp.maximum(levels * error, (levels - 1) * error), axis=0, where=keep)
