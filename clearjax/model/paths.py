"""Joint scenarios of a forecast's rows, and totals as their sums."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.quantiles import central
from clearjax.features.sites import by_site
from clearjax.model.dependence import Dependence
from clearjax.model.forecasts import Forecast
from clearjax.model.model import LiveModel
from clearjax.model.options import Bounds
from clearjax.model.period_fit import PeriodFit
from clearjax.model.silence import silent_sites
from clearjax.tables.labelled import Observations

TOTAL_PATHS = 1000  # behind the quantiles of totals
MOST_DRAWN, MOST_SUMMED, MOST_WRITTEN = 500_000_000, 50_000_000, 10_000_000  # values


class TotalForecast(NamedTuple):
    """Forecasts of sums. One with a row that has no forecast is NaN."""

    prediction: np.ndarray
    sums: np.ndarray  # (totals, paths), each row in rising order

    def at(self, levels: tuple[float, ...]) -> np.ndarray:
        return self.sums[:, (np.array(levels) * self.sums.shape[1]).astype(int)]

    def outputs(self, coverage: float) -> np.ndarray:
        return np.column_stack([self.prediction, self.at(central(coverage))])


class Scenarios(NamedTuple):
    """A forecast's rows, and how their errors go together."""

    forecast: Forecast
    bounds: Bounds
    dependence: Dependence
    sites: np.ndarray  # each row's, among those of the dependence
    slots: np.ndarray
    seed: int

    @classmethod
    def of(cls, model: LiveModel, rows: Observations, forecast: Forecast, seed: int) -> Self:
        fit = period_fit(model)
        known, numbers = fit.sites.of_rows(rows.features, model.setup.group, len(rows))
        # By name, since new sites are numbered in the order of the rows.
        names = np.array(list(known.names))[numbers]
        _, firsts, sites = np.unique(names, return_index=True, return_inverse=True)
        dependence = Dependence.of(fit.errors, numbers[firsts], fit.clock.day)
        slots = fit.clock.slots(rows.times[:, 0])[0]
        return cls(forecast, model.limits.likely, dependence, sites, slots, seed)

    def paths(self, totals: np.ndarray, count: int) -> np.ndarray:
        """(totals, count), given the number of each row's total. A total may be one row."""
        sums = np.zeros((totals.max() + 1, count))
        for rows, values in self._by_slot(count):
            order = np.argsort(totals[rows], kind="stable")
            own, firsts = np.unique(totals[rows][order], return_index=True)
            sums[own] += np.add.reduceat(values[order], firsts)
        return sums

    def totals(self, totals: np.ndarray) -> TotalForecast:
        order = np.lexsort([self.sites, self.slots])
        prediction = np.bincount(totals[order], self.forecast.outputs[order, 0])
        return TotalForecast(prediction, np.sort(self.paths(totals, TOTAL_PATHS), axis=1))

    def _by_slot(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each slot's rows, and their values in each path."""
        slots, order = np.unique(self.slots), np.argsort(self.sites, kind="stable")
        random = np.random.default_rng([self.seed, int(slots[0]) + 2**40])
        draws = self.dependence.draws(slots, count, random)
        for places, errors in zip(by_site(self.slots[order]), draws, strict=True):
            rows = order[places]
            scores = _stratified(errors[self.sites[rows]])
            yield rows, self.forecast.only(rows).at_scores(scores, self.bounds)


def period_fit(model: LiveModel) -> PeriodFit:
    if not isinstance(model.current, PeriodFit):
        raise InputError("--paths and --by need a model that was made with --horizon")
    return model.current


def require_room(rows: int, totals: int, paths: int = 0) -> None:
    """For the quantiles of so many totals of so many rows, or else for their `paths`."""
    count, most = (paths, MOST_WRITTEN) if paths else (TOTAL_PATHS, MOST_SUMMED)
    for size, limit in ((totals, most), (rows, MOST_DRAWN)):
        if size * count > limit:
            advice = "fewer --paths or rows" if paths else "fewer rows at a time"
            raise InputError(
                f"{count:,} paths of {size:,} rows are over {limit:,} values; ask for {advice}"
            )


def left_out(
    model: LiveModel, rows: Observations, *, over_time: bool, over_sites: bool
) -> tuple[int, str, float]:
    """How many rows their totals lack, and the site and instant of the first.

    A sum over time needs each open time up to the horizon, and one over sites each site that had a
    target within a horizon or a cycle of the last.
    """
    fit = period_fit(model)
    known, numbers = fit.sites.of_rows(rows.features, model.setup.group, len(rows))
    slots = fit.clock.slots(rows.times[:, 0])[0]
    sites, span = np.unique(numbers), np.unique(slots)
    if over_time:
        end = min(
            max(span[-1] + 1, fit.schedule.end_of(span[0])), span[0] + MOST_WRITTEN // len(sites)
        )
        span = np.union1d(span, np.arange(span[0], end))
    if over_sites:
        recent = fit.history.slots >= fit.now - max(fit.schedule.horizon, fit.clock.cycle)
        reporting = fit.history.sites[recent & ~np.isnan(fit.history.values[:, 0])]
        sites = np.union1d(sites, np.setdiff1d(reporting, silent_sites(fit)))
    elif not over_time:
        return 0, "", np.nan
    lacking = np.broadcast_to(fit.timetable.is_open(sites, span[:, None]), (len(span), len(sites)))
    lacking = lacking.copy()
    lacking[np.searchsorted(span, slots), np.searchsorted(sites, numbers)] = False
    step, site = np.unravel_index(lacking.argmax(), lacking.shape)
    name = list(known.names.values())[sites[site]]
    return int(lacking.sum()), name, float(fit.clock.instants(span[[step]])[0])


def _stratified(errors: np.ndarray) -> np.ndarray:
    """In the same order, but with one of a row's paths in each equal share of the distribution."""
    from scipy.special import ndtr, ndtri

    count = errors.shape[1]
    ranks = np.empty(errors.shape)
    np.put_along_axis(ranks, np.argsort(errors, axis=1), np.arange(count), axis=1)
    # Its place within that share follows the error too, so that a lone path is no median.
    within = np.clip(count * ndtr(errors.astype(float)) % 1, 0.01, 0.99)
    return ndtri((ranks + within) / count)
