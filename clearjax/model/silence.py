"""Sites whose targets have stopped: they leave a forecast without a table, and later the model.

Silence is measured against the last target of any site, so a pause of all sites is none.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from clearjax.core.notices import ForecastWarning
from clearjax.features.history import NEVER, keys_of, sites_and_slots
from clearjax.tables.zones import DAY

if TYPE_CHECKING:
    from clearjax.model.period_fit import PeriodFit

# Days and steps, of which the longer counts. A season's site is kept for its next season.
SILENT, GONE = (14, 4), (400, 8)
PAUSES, PAUSE_FACTOR = 28, 3  # a silence must be so many times the longest of the latest pauses
SWEEP_EVERY = 28 * DAY
NAMED = 5  # sites in a message


def silent_sites(fit: "PeriodFit", least: tuple[int, int] = SILENT) -> np.ndarray:
    """Those without a target for long, the latest to stop first. A new site goes by its inputs."""
    if not (fit.setup.flexible and fit.setup.group):
        return np.empty(0, np.int64)
    clock, history, count = fit.clock, fit.history, len(fit.sites.names)
    has_target = ~np.isnan(history.values[:, 0])
    telling = history.only(has_target | ~np.isin(history.sites, history.sites[has_target]))
    sites, periods = sites_and_slots(
        np.unique(keys_of(telling.sites, clock.periods(telling.slots)))
    )
    lasts = np.full(count, -NEVER)
    np.maximum.at(lasts, sites, periods)
    pauses = pd.Series(periods).groupby(sites).diff()
    latest = pauses.where(pauses.groupby(sites).cumcount(ascending=False) < PAUSES)
    usual = latest.groupby(sites).max().reindex(range(count)).fillna(0).to_numpy()

    days, steps = least
    floor = max(math.ceil(days * DAY / max(DAY, clock.step)), steps, fit.schedule.gap // clock.day)
    silence = clock.periods(np.array([fit.now - 1])) - lasts
    silent = np.flatnonzero((silence > np.maximum(floor, PAUSE_FACTOR * usual)) & ~fit.sites.vacant)
    return silent[np.argsort(silence[silent], kind="stable")]


def left_out(fit: "PeriodFit", silent: np.ndarray) -> ForecastWarning:
    names = list(fit.sites.names.values())
    listed = ", ".join(repr(names[site]) for site in silent[:NAMED])
    return ForecastWarning(
        f"{len(silent):,} site(s) have gone silent, and are left out: {listed}"
        f"{', …' * (len(silent) > NAMED)}. To forecast one, give its rows in --data"
    )


def sweeps(fit: "PeriodFit", times: np.ndarray, has_target: np.ndarray) -> np.ndarray:
    """The places among new rows before which a model looks for sites that are gone.

    They follow from the times alone, and not from how the rows are cut into files.
    """
    if not (fit.setup.flexible and fit.setup.group):
        return np.empty(0, np.int64)
    own = np.append(fit.clock.instants(np.array([fit.now - 1])), times[has_target])
    rounds = np.maximum.accumulate(own // SWEEP_EVERY)
    return np.searchsorted(times, own[1:][np.diff(rounds) > 0])


def without_gone(fit: "PeriodFit") -> "PeriodFit":
    """The other sites keep their numbers, by which the networks know them."""
    gone = silent_sites(fit, GONE)
    if not len(gone):
        return fit
    return replace(
        fit,
        sites=fit.sites.vacating(gone),
        history=fit.history.only(~np.isin(fit.history.sites, gone)),
        errors=fit.errors.only(~np.isin(sites_and_slots(fit.errors.keys)[0], gone)),
        issuer=fit.issuer.forgetting(gone),
    )
