"""Intervals and paired comparisons over independent units, such as seeds or streams."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

__all__ = [
    "Estimate",
    "holm",
    "interquartile_mean",
    "mean",
    "paired_difference",
    "probability_of_improvement",
    "wilcoxon",
]

# With fewer units a bootstrap is too narrow: at five it covers 83%, not 95%.
BOOTSTRAP_FROM = 20
RESAMPLES = 2000
# More would sharpen an interval little, and let in errors that go together over long spans.
MOST_COSINES = 20


class Estimate(NamedTuple):
    """A value with its interval. `low` and `high` are NaN when there are too few units for one.

    >>> mean([2, np.nan])
    Estimate(value=2.0, low=nan, high=nan, units=1, undefined=1)
    """

    value: float
    low: float
    high: float
    units: int
    undefined: int  # units left out because they were not finite

    def within(self, lowest: float, highest: float = np.inf) -> "Estimate":
        """With the interval cut to the values that the measure can take."""
        low, high = np.clip([self.low, self.high], lowest, highest).tolist()
        return self._replace(low=low, high=high)

    def exponentiated(self) -> "Estimate":
        """From an estimate of logarithms, that of the values themselves."""
        with np.errstate(over="ignore"):
            value, low, high = np.exp([self.value, self.low, self.high]).tolist()
        return self._replace(value=value, low=low, high=high)


def mean(values: ArrayLike, confidence: float = 0.95, seed: int = 0) -> Estimate:
    """The mean, with a t interval below 20 units, and a seeded bootstrap from there on.

    `values` has one number a unit, and `seed` is the bootstrap's.

    >>> np.round(mean([1, 2, 3, 4, 5])[:3], 2).tolist()
    [3.0, 1.04, 4.96]
    """
    return _trimmed_mean(values, 0, confidence, seed)


def interquartile_mean(values: ArrayLike, confidence: float = 0.95, seed: int = 0) -> Estimate:
    """The mean without the lowest and highest quarter. Its t interval is Tukey and McLaughlin's.

    Arguments as for `mean`.

    >>> interquartile_mean([1, 2, 3, 100]).value
    2.5
    """
    return _trimmed_mean(values, 0.25, confidence, seed)


def paired_difference(
    first: ArrayLike, second: ArrayLike, confidence: float = 0.95, seed: int = 0
) -> Estimate:
    """The mean of first - second.

    Both have one number a unit, in the same order. The rest is as for `mean`.

    >>> paired_difference([3, 5], [1, 1]).value
    3.0
    """
    return mean(_differences(first, second), confidence, seed)


def probability_of_improvement(first: ArrayLike, second: ArrayLike) -> float:
    """The share of pairs in which the first has the lower error; a tie counts half.

    >>> probability_of_improvement([1, 2], [3, 2])
    0.75
    """
    differences = _finite(_differences(first, second))
    return float(np.mean((1 - np.sign(differences)) / 2)) if differences.size else np.nan


def wilcoxon(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p-value of the signed-rank test. Below six pairs it cannot reach 0.05.

    >>> wilcoxon([1, 2, 3, 4, 5], [0, 0, 0, 0, 0])
    0.0625
    """
    from scipy import stats

    differences = _finite(_differences(first, second))
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value corrected for the number of tests.

    >>> holm([0.01, 0.5])
    [0.02, 0.5]
    """
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def serial_mean(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of a series in time order, with an interval that allows for correlated values."""
    from scipy.special import stdtrit  # Student's t, without the slow import of scipy.stats

    series = _finite(values)
    counts = len(series), np.size(values) - len(series)
    if len(series) < 2:
        return Estimate(float(series[0]) if series.size else np.nan, np.nan, np.nan, *counts)
    error, freedom = _serial_error(series)
    centre, reach = float(series.mean()), float(error * stdtrit(freedom, (1 + confidence) / 2))
    return Estimate(centre, centre - reach, centre + reach, *counts)


def diebold_mariano(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p-value for equal mean losses of two forecasts, each in time order."""
    from scipy.special import stdtr

    differences = _finite(_differences(first, second))
    if len(differences) < 2 or not differences.any():
        return 1.0
    error, freedom = _serial_error(differences)
    return float(2 * stdtr(freedom, -abs(differences.mean()) / error)) if error else 0.0


def _serial_error(series: np.ndarray) -> tuple[float, int]:
    """The standard error of a series' mean, and its degrees of freedom.

    The long-run variance is the mean square of the slowest cosine components, as many as Lazarus,
    Lewis, Stock and Watson (2018) advise. Newey and West's estimate rejects too often.
    """
    length = len(series)
    cosines = int(np.clip(0.4 * length ** (2 / 3), 1, MOST_COSINES))
    angles = np.pi * np.outer(np.arange(1, cosines + 1), np.arange(length) + 0.5) / length
    components = np.sqrt(2 / length) * np.cos(angles) @ (series - series.mean())
    return float(np.sqrt(np.mean(components**2) / length)), cosines


def _differences(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    if np.shape(first) != np.shape(second):
        raise ValueError(f"pairs need one shape, not {np.shape(first)} and {np.shape(second)}")
    return np.asarray(first, float) - np.asarray(second, float)


def _finite(values: ArrayLike) -> np.ndarray:
    flat = np.ravel(np.asarray(values, float))
    return flat[np.isfinite(flat)]


def _trimmed_mean(given: ArrayLike, trim: float, confidence: float, seed: int) -> Estimate:
    from scipy import stats

    values = np.sort(_finite(given))
    units, cut = len(values), int(trim * len(values))
    counts, kept = (units, np.size(given) - units), units - 2 * cut
    if units < 2:
        return Estimate(float(values[0]) if units else np.nan, np.nan, np.nan, *counts)

    def centre_and_error(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        winsorised = samples.clip(samples[..., [cut]], samples[..., [-cut - 1]])
        variance = winsorised.var(axis=-1) * units / (kept * (kept - 1))
        return samples[..., cut : units - cut].mean(axis=-1), np.sqrt(variance)

    centre, error = centre_and_error(values)
    tails = np.array([1 + confidence, 1 - confidence]) / 2
    reach = stats.t.ppf(tails, kept - 1)
    if units >= BOOTSTRAP_FROM and error:
        resampled = _bootstrap_t(values, centre_and_error, seed)
        # Mostly equal values give resamples without any spread, and so no finite bound.
        bounds = np.quantile(resampled, tails, method="nearest")
        reach = np.where(np.isfinite(bounds), bounds, reach)
    low, high = centre - reach * error
    return Estimate(float(centre), float(low), float(high), *counts)


def _bootstrap_t(
    values: np.ndarray, estimate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], seed: int
) -> np.ndarray:
    """Studentised, which covers better than percentiles of the estimate do."""
    random, centre, parts = np.random.default_rng(seed), estimate(values)[0], []
    for _ in range(10):  # in parts, to bound the memory
        centres, errors = estimate(np.sort(random.choice(values, (RESAMPLES // 10, len(values)))))
        with np.errstate(divide="ignore", invalid="ignore"):
            parts.append(np.where(centres == centre, 0, (centres - centre) / errors))
    return np.concatenate(parts)
