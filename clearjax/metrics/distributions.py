"""Measures of whole predictive distributions, with the shapes and masks of the other measures."""

import math

import chex
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from clearjax.metrics.regression import kept_rows

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def gaussian_nll(
    target: ArrayLike, mean: ArrayLike, scale: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The mean negative log density of normal distributions. NaN unless each scale is positive."""
    keep, target, mean, scale = kept_rows(mask, target, mean, scale)
    return jnp.mean(_normal_nll((target - mean) / scale, scale), where=keep)


def gaussian_crps(
    target: ArrayLike, mean: ArrayLike, scale: ArrayLike, mask: ArrayLike | None = None
) -> Array:
    """The mean CRPS of normal distributions, in closed form (Gneiting and Raftery, 2007).

    At a scale of zero it is the absolute error, and below that NaN.
    """
    keep, target, mean, scale = kept_rows(mask, target, mean, scale)
    error = target - mean
    z = error / jnp.where(scale > 0, scale, jnp.nan)
    density = jnp.exp(-_normal_nll(z, 1.0))
    each = error * (2 * ndtr(z) - 1) + scale * (2 * density - 1 / math.sqrt(math.pi))
    return jnp.mean(jnp.where(scale == 0, jnp.abs(error), each), where=keep)


def quantile_nll(target: Array, quantiles: Array, levels: Array) -> Array:
    """The mean negative log density of the distributions that `crps` reads into these quantiles.

    The target is (rows,), and `quantiles` (rows, levels) must rise along a row, as `levels` do.
    Each straight line in probit space is a piece of a normal distribution, whose scale is its
    slope. The outer two go on as the tails.
    """
    chex.assert_shape(quantiles, (len(target), len(levels)))
    rows, probits = jnp.arange(len(target)), ndtri(levels)
    piece = (quantiles[:, 1:-1] <= target[:, None]).sum(axis=1)
    start, end = quantiles[rows, piece], quantiles[rows, piece + 1]
    scale = (end - start) / jnp.diff(probits)[piece]
    return jnp.mean(_normal_nll(probits[piece] + (target - start) / scale, scale))


def _normal_nll(z: Array, scale: ArrayLike) -> Array:
    return LOG_ROOT_TWO_PI + jnp.log(scale) + jnp.square(z) / 2
