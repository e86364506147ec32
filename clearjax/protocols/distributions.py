"""Scores a learner's own distribution, for any protocol.

A protocol builds its learners with `Spec.build(..., calibrate=...)`, and takes their outputs to
the target's units with `learners.distribution.unscaled`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from clearjax.core.notices import Notify, ResultsWarning
from clearjax.core.options import Options, option
from clearjax.learners.base import OWN_BOUNDS, PREDICTOR, QUANTILES, SCALE, Learner
from clearjax.learners.composed import innermost
from clearjax.learners.distribution import UNNAMED, levels_of
from clearjax.metrics.distributions import gaussian_crps, gaussian_nll, quantile_nll
from clearjax.metrics.intervals import coverage
from clearjax.metrics.quantiles import crps
from clearjax.protocols.base import Row

GAUSSIAN_LEVELS = np.arange(1, 20) / 20  # at which a Gaussian's calibration is read


@dataclass(frozen=True, kw_only=True)
class DistributionOptions(Options):
    """A learner's own distribution"""

    calibrate: bool = option(
        False, "Give our calibrated intervals also to learners that have a distribution."
    )


class DistributionScores(NamedTuple):
    """What a distribution adds to a unit's results. Both are empty if there is none."""

    measures: dict[str, float]  # "nll", "crps" and, for a user's learner, "own_coverage"
    calibration: list[Row]  # each a "level", and the share "observed" at or below its quantile


def has_distribution(outputs: Mapping[str, Any]) -> bool:
    """Whether `score_distribution` has anything to score in these outputs, or to warn of."""
    return bool(outputs.keys() & {QUANTILES, SCALE, UNNAMED, *OWN_BOUNDS})


def score_distribution(
    learner: Learner, target: np.ndarray, outputs: Mapping[str, Any], nominal: float, notify: Notify
) -> DistributionScores:
    """Scores one lane's outputs on these rows, in float64.

    The quantiles count if there are any, else the scale. An interval alone stands for the normal
    distribution whose central share `nominal` it is.

    Args:
        learner: as `Spec.build` gave it.
        target: (rows, outputs).
        outputs: what `predict` gave for those rows, in the target's units.
        nominal: the method's setting `coverage`.
        notify: hears of quantiles that cannot be scored.
    """
    if UNNAMED in outputs:
        notify(
            ResultsWarning(
                f"The quantiles of {type(innermost(learner)).__name__} are not scored: they need "
                "one target, and a level in its quantile_levels for each column."
            )
        )
    bounds = [outputs[name] for name in OWN_BOUNDS if name in outputs]
    if not (bounds or QUANTILES in outputs or SCALE in outputs):
        return DistributionScores({}, [])

    with jax.enable_x64():
        if QUANTILES in outputs:
            levels = levels_of(learner)
            found = _of_quantiles(*_doubles(target[:, 0], outputs[QUANTILES], levels))
        elif SCALE in outputs:
            levels = GAUSSIAN_LEVELS
            found = _of_gaussian(*_doubles(target, outputs[PREDICTOR], outputs[SCALE], levels))
        else:
            levels = np.array([1 - nominal, 1 + nominal]) / 2
            found = _of_interval(*_doubles(target, *bounds, levels))
        scores, observed = jax.device_get(found)
        if bounds:
            scores["own_coverage"] = coverage(*_doubles(target, *bounds))
    pairs = zip(levels.round(6).tolist(), observed.tolist(), strict=True)
    return DistributionScores(
        {name: float(value) for name, value in scores.items()},
        [{"level": level, "observed": share} for level, share in pairs],
    )


def _doubles(*arrays: Any) -> list[np.ndarray]:
    return [np.asarray(array, float) for array in arrays]


Found = tuple[dict[str, Array], Array]  # the measures, and the share observed at each level


@jax.jit
def _of_quantiles(target: Array, quantiles: Array, levels: Array) -> Found:
    rising = jnp.sort(quantiles, axis=1)
    scores = {"nll": quantile_nll(target, rising, levels), "crps": crps(target, rising, levels)}
    return scores, _share_below(target[:, None, None], rising[:, None])


@jax.jit
def _of_gaussian(target: Array, mean: Array, scale: Array, levels: Array) -> Found:
    scores = {"nll": gaussian_nll(target, mean, scale), "crps": gaussian_crps(target, mean, scale)}
    quantiles = mean[..., None] + scale[..., None] * ndtri(levels)
    return scores, _share_below(target[..., None], quantiles)


@jax.jit
def _of_interval(target: Array, lower: Array, upper: Array, levels: Array) -> Found:
    scale = (upper - lower) / (2 * ndtri(levels[1]))
    return _of_gaussian(target, (lower + upper) / 2, scale, levels)


def _share_below(target: Array, quantiles: Array) -> Array:
    """For each level, from quantiles of (rows, outputs, levels). NaN if any of them is."""
    return jnp.where(jnp.isnan(quantiles), jnp.nan, target <= quantiles).mean(axis=(0, 1))
