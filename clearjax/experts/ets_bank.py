"""A bank of exponential smoothing filters, each a level, a damped trend and a season.

Every estimate is a mean with exponentially fading weights, divided by the sum of those weights. So
it needs no starting value, and a missing value merely has no weight. Series run along the last
axis, and what is estimated at a time depends on nothing later.
"""

from typing import NamedTuple

import numpy as np

from clearjax.features.clock import Clock

NEGLIGIBLE = 1e-100  # a weight
PARTIAL = 1e-3  # the weight of a value that is measured from less than a whole season
OUTLIER = 1.5  # mean errors; a value that is further off weighs less
MOST_GROWTH = 1.0  # of a logarithm, past the greatest so far
# Half-lives of the seasons, in their own lengths.
WHOLE, STEADY, DAILY, WEEKLY = 1.5, 26, 10, 6
# Speeds, as places in `half_lives`.
LATEST, FASTEST, FAST, MEDIUM, SLOW, SLOWER, SLOWEST, NEVER = range(8)


def half_lives(memory: int) -> np.ndarray:
    """Of each speed, in steps, for filters that have `memory` steps to settle."""
    return np.array([0, *np.geomspace(1, memory / 3, SLOWEST), 1e9])


class Form(NamedTuple):
    """How a filter goes on from its level. Each member is a speed."""

    level: int
    slope: tuple[int, int] | None = None  # it follows the line through these two levels
    towards: int | None = None  # or it returns to this one
    damping: int = NEVER  # the half-life of either movement


FORMS = (
    *(Form(speed) for speed in (LATEST, FASTEST, FAST, MEDIUM, SLOWER)),
    Form(LATEST, towards=MEDIUM, damping=FASTEST),
    Form(LATEST, towards=SLOW, damping=FAST),
    Form(FASTEST, towards=SLOWER, damping=MEDIUM),
    Form(FAST, towards=SLOWEST, damping=SLOW),
    *(Form(speed, slope=(SLOWER, SLOWEST)) for speed in (LATEST, FAST, MEDIUM)),
    Form(FASTEST, slope=(FAST, MEDIUM), damping=MEDIUM),
    Form(FAST, slope=(MEDIUM, SLOW), damping=SLOWER),
)


class Season(NamedTuple):
    """For each time, what is expected of its place in the season from then on."""

    values: np.ndarray
    length: int

    def earlier(self) -> np.ndarray:
        """What was expected of each time."""
        return _lagged(self.values, self.length)

    def ahead(self, series: np.ndarray, origins: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """What is expected at these leads, given all before the origins."""
        times = origins + leads % self.length - self.length
        return np.where(times >= 0, self.values[series, np.maximum(times, 0)], np.nan)


class Bank:
    """The filters of some series, (series, times), started at each of `origins`.

    There is one for each of `FORMS` and each view of a series: less one of its seasons or none,
    as it is and in logarithms. An origin is the first time of its `series` that is unknown.
    """

    def __init__(
        self, values: np.ndarray, clock: Clock, memory: int, series: np.ndarray, origins: np.ndarray
    ) -> None:
        self._half_lives = half_lives(memory)
        self._series, self._origins = series, origins
        self._seasons: list[list[Season]] = []
        logarithms = np.log(np.where(values > 0, values, np.nan))
        self._ceilings = np.fmax.accumulate(logarithms, axis=1)[series, origins - 1] + MOST_GROWTH
        adjusted = []
        for scaled in (values, logarithms):
            for seasons in _seasons(scaled, clock):
                self._seasons.append(seasons)
                adjusted.append(scaled - sum(season.earlier() for season in seasons))
        self._levels, self._trends = self._started(np.stack(adjusted), clock.cycle)

    def forecasts(self, starts: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """(rows, starts, filters), for each row's lead and its `starts` among the origins.

        Where a view has no value yet, the plain series stands in. Without that, they are NaN.
        """
        series, origins = self._series[starts], self._origins[starts]
        seasonal = np.zeros((*starts.shape, len(self._seasons)))
        for view, seasons in enumerate(self._seasons):
            for season in seasons:
                seasonal[..., view] += season.ahead(series, origins, leads[:, None])

        rates = np.log(0.5) / self._half_lives[[form.damping for form in FORMS]]
        steps = np.expm1(rates * (leads[:, None] + 1)) / np.expm1(rates)  # a geometric sum
        forecasts = self._trends[starts]
        forecasts *= steps[:, None, None]
        forecasts += self._levels[starts]
        forecasts += seasonal[..., None]
        logarithms = forecasts[:, :, len(self._seasons) // 2 :]
        np.minimum(logarithms, self._ceilings[starts, None, None], out=logarithms)
        np.exp(logarithms, out=logarithms)

        rows, places, views = np.nonzero(np.isnan(forecasts[..., 0]))
        forecasts[rows, places, views] = forecasts[rows, places, 0]
        return forecasts.reshape(*starts.shape, -1)

    def _started(self, adjusted: np.ndarray, cycle: int) -> tuple[np.ndarray, np.ndarray]:
        """Each filter's level and its change in the first step; (origins, views, forms)."""
        means, times = self._means(adjusted, cycle)
        levels, trends = [], []
        for form in FORMS:
            level, trend = means[form.level], np.zeros_like(means[0])
            if form.slope is not None:
                near, far = form.slope
                apart = times[near] - times[far]
                trend = np.where(apart > 1e-6, (means[near] - means[far]) / apart, 0)
                level = level + trend * (self._origins[:, None] - 1 - times[form.level])
            elif form.towards is not None:
                share = 1 - 0.5 ** (1 / self._half_lives[form.damping])
                trend = share * (means[form.towards] - level)
            levels.append(level)
            trends.append(trend)
        return np.stack(levels, axis=-1), np.stack(trends, axis=-1)

    def _means(self, adjusted: np.ndarray, cycle: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The levels at each speed, and the times that they stand for; (speeds, origins, views)."""
        known = ~np.isnan(adjusted)
        times = np.maximum.accumulate(np.where(known, np.arange(known.shape[-1]), 0), axis=-1)
        latest = np.take_along_axis(adjusted, times, axis=-1)
        terms = np.stack([np.ones(known.shape), np.where(np.isnan(latest), 0, latest), times])
        # Through a long gap all other weights fade to 0, and the latest value must remain.
        weights = np.where(known, 1, np.where(np.isnan(latest), 0, NEGLIGIBLE))
        total, summed = faded(weights * terms[:2], self._half_lives[FAST])
        weights *= _trust(adjusted - _lagged(summed / total, 1), 24 * cycle)
        terms *= weights

        last = np.arange(len(adjusted)), self._series[:, None], self._origins[:, None] - 1
        places = np.ravel_multi_index(last, adjusted.shape)
        means, mean_times = [latest.take(places)], [times.take(places)]
        for half_life in self._half_lives[FASTEST:NEVER]:
            total, summed, timed = faded(terms, half_life).reshape(3, -1).take(places, axis=1)
            means.append(summed / total)
            mean_times.append(timed / total)
        return means, mean_times


def _seasons(values: np.ndarray, clock: Clock) -> list[list[Season]]:
    """The seasons of each view, which add up. The first view has none."""
    cycle = clock.cycle
    if cycle == 1:
        return [[]]
    if clock.day == 1:
        # With its level left in, a season is right from its first cycle on, and carries a trend.
        whole = _season(values, np.ones(values.shape), cycle, WHOLE)
        return [[], [whole], [_pattern(values, cycle, STEADY)]]
    daily = _pattern(values, cycle, DAILY)
    return [[], [daily], [daily, _pattern(values - daily.earlier(), 7 * cycle, WEEKLY)]]


def _season(values: np.ndarray, weights: np.ndarray, length: int, half_life: float) -> Season:
    """The mean at each place. Its half-life is in seasons, of which the series hold whole ones."""
    terms = np.where(np.isnan(values), 0, np.stack([weights, weights * values]))
    by_place = terms.reshape(2, len(values), -1, length).swapaxes(2, 3)
    total, summed = faded(by_place, half_life)
    return Season((summed / total).swapaxes(1, 2).reshape(values.shape), length)


def _pattern(values: np.ndarray, length: int, half_life: float) -> Season:
    """A season of deviations, each from the mean of the `length` values that end with it."""
    known = ~np.isnan(values)
    sums = np.cumsum(np.stack([known, np.where(known, values, 0)]), axis=-1)
    count, summed = sums - _lagged(sums, length, fill=0)
    deviations = values - summed / count
    weights = np.where(_lagged(sums[0], length - 1, fill=0) > 0, 1, PARTIAL)
    errors = deviations - _season(deviations, weights, length, half_life).earlier()
    return _season(deviations, weights * _trust(errors, 8 * length), length, half_life)


def _trust(errors: np.ndarray, half_life: float) -> np.ndarray:
    """Huber's weights: 1, or less for an error that is far larger than the recent ones."""
    sizes, known = np.abs(errors), ~np.isnan(errors)
    total, summed = faded(np.stack([known, np.where(known, sizes, 0)]), half_life)
    return np.fmin(1, OUTLIER * summed / (total * sizes))


def faded(terms: np.ndarray, half_life: float) -> np.ndarray:
    """Running sums in which each term halves with every half-life of its age.

    They solve sums[t] - decay × sums[t - 1] = terms[t]. A banded solver is as fast at that as
    `scipy.signal`, which takes a second to import.
    """
    from scipy.linalg.lapack import dtbtrs

    length = terms.shape[-1]
    bands = np.full((2, length), -(0.5 ** (1 / half_life)), order="F")
    sums, _ = dtbtrs(bands, terms.reshape(-1, length).T, uplo="L", diag="U")
    return sums.T.reshape(terms.shape)


def _lagged(values: np.ndarray, steps: int, fill: float = np.nan) -> np.ndarray:
    lagged = np.full(values.shape, fill, float)
    lagged[..., steps:] = values[..., :-steps]
    return lagged
