"""A distribution as its quantiles at fixed levels, and what follows from those."""

import functools
from statistics import NormalDist

import numpy as np

from clearjax.core.errors import InputError

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MEDIAN = LEVELS.index(0.5)
EVEN = tuple((np.arange(100) + 0.5) / 100)  # the mean is that of the quantiles at these
MOST_LEVELS = 999
WILDEST_SCORE = 3


def probits(levels: tuple[float, ...]) -> np.ndarray:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def at_levels(
    quantiles: np.ndarray, wanted: tuple[float, ...], given: tuple[float, ...] = LEVELS
) -> np.ndarray:
    """Straight lines in probit space, which is exact for a normal distribution."""
    left, share = _places(wanted, given)
    return quantiles[:, left] + share * (quantiles[:, left + 1] - quantiles[:, left])


def at_scores(quantiles: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """As `at_levels`, but each row has its own, as normal scores; (rows, any)."""
    known = probits(LEVELS)
    left = np.searchsorted(known[1:-1], scores, side="right")
    slopes = np.take_along_axis(np.diff(quantiles) / np.diff(known), left, axis=1)
    return np.take_along_axis(quantiles, left, axis=1) + slopes * (scores - known[left])


def scores_of(quantiles: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The reverse, for one value a row. On a flat stretch, as at a bound, it takes the middle."""
    known, rows = probits(LEVELS), np.arange(len(y))
    below, up_to = (quantiles < y[:, None]).sum(axis=1), (quantiles <= y[:, None]).sum(axis=1)
    left = np.clip(below - 1, 0, len(LEVELS) - 2)
    low, high = quantiles[rows, left], quantiles[rows, left + 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = known[left] + (y - low) / (high - low) * np.diff(known)[left]
    flat = up_to - below > 1
    if flat.any():
        edges = np.array([0, *LEVELS[1:-1], 1])
        scores[flat] = probits(tuple((edges[below[flat]] + edges[up_to[flat] - 1]) / 2))
    return np.clip(scores, -WILDEST_SCORE, WILDEST_SCORE)


def widths_of(quantiles: np.ndarray) -> np.ndarray:
    """The deviation of a normal distribution with each row's 80% interval."""
    low, high = LEVELS.index(0.1), LEVELS.index(0.9)
    return (quantiles[:, high] - quantiles[:, low]) / (2 * NormalDist().inv_cdf(0.9))


@functools.cache
def mean_weights() -> np.ndarray:
    return at_levels(np.eye(len(LEVELS)), EVEN).mean(axis=1)


def through_interval(
    prediction: np.ndarray, bounds: np.ndarray, coverage: float, shape: np.ndarray | None = None
) -> np.ndarray:
    """Quantiles whose interval of that coverage is `bounds`, (rows, 2).

    Each side is stretched from `shape`, or from a normal distribution around the prediction.
    """
    shape = prediction[:, None] + probits(LEVELS) if shape is None else shape
    median = shape[:, [MEDIAN]]
    reach = np.abs(at_levels(shape, central(coverage)) - median)
    centre = np.clip(median, bounds[:, :1], bounds[:, 1:])
    stretch = np.abs(bounds - centre) / np.maximum(reach, 1e-12)
    return centre + (shape - median) * np.where(shape < median, stretch[:, :1], stretch[:, 1:])


def central(coverage: float) -> tuple[float, float]:
    return round((1 - coverage) / 2, 12), round((1 + coverage) / 2, 12)


def parse_levels(given: object) -> tuple[float, ...]:
    """Levels between 0 and 1, or one whole number for so many even ones."""
    try:
        values = np.atleast_1d(np.asarray(given, float))
    except ValueError:
        values = np.array([np.nan])
    if values.shape == (1,) and 1 <= values[0] <= MOST_LEVELS and not values[0] % 1:
        values = np.arange(1, values[0] + 1) / (values[0] + 1)
    values = values.round(9)
    if len(values) > MOST_LEVELS or not ((values > 0) & (values < 1)).all():
        raise InputError(
            f"--quantiles looks like 0.05,0.5,0.95, or is a count up to {MOST_LEVELS} such as 99"
        )
    return tuple(np.unique(values).tolist())


def column_of(level: float) -> str:
    return f"q{np.format_float_positional(level)}"


@functools.lru_cache(maxsize=32)
def _places(wanted: tuple[float, ...], given: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    here, known = probits(wanted), probits(given)
    left = np.clip(np.searchsorted(known, here, side="right") - 1, 0, len(known) - 2)
    return left, (here - known[left]) / (known[left + 1] - known[left])
