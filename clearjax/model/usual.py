"""What is usual at a site: each column's mean, and the pattern of the calendar around that."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from clearjax.features.clock import MONTH, Clock, Span, weekdays
from clearjax.features.history import History
from clearjax.tables.zones import DAY

HOLIDAY = 7  # as a weekday
YEAR = 365.2425  # days


def site_means(past: History, sites: np.ndarray) -> np.ndarray:
    """(sites, columns). NaN where a site has never had a value."""
    return pd.DataFrame(past.values).groupby(past.sites).mean().reindex(sites).to_numpy()


def usual_past(past: History, clock: Clock) -> np.ndarray:
    """Its values if each were its site's mean plus the pattern of the day, week and year."""
    usual = np.where(np.isnan(past.values), np.nan, site_means(past, past.sites))
    for length, turns, places in _seasons(clock, past.slots):
        rest = past.values - usual
        # Around a moving mean, so that a trend or a shift of the level is no pattern.
        swings = rest - _moving_means(History(past.keys, rest), length)
        usual += _pattern(swings, past.sites, turns, places)
    return usual


def _seasons(clock: Clock, slots: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each season: its length in slots, and each slot's turn of it and place in it."""
    days, seconds = np.divmod(clock.wall(slots), DAY)
    if clock.step < DAY:
        yield clock.day, days, seconds
    if clock.step < 7 * DAY:
        weekday = np.where(clock.is_holiday(days), HOLIDAY, weekdays(days))
        yield round(7 * DAY / clock.step), (days + 3) // 7, weekday * DAY + seconds
    if Span(clock.step).months:
        yield clock.cycle, *np.divmod(slots, clock.cycle)
    elif clock.step >= DAY:
        years, day = np.divmod(days, YEAR)
        yield round(12 * MONTH / clock.step), years, np.minimum(day // 7, 51)


def _moving_means(rows: History, length: int) -> np.ndarray:
    """Over so many slots around each row, or the nearest such span within its site's rows."""
    keys = pd.Series(rows.keys).groupby(rows.sites)
    first, end = keys.transform("min").to_numpy(), keys.transform("max").to_numpy() + 1
    starts = np.maximum(np.minimum(rows.keys - length // 2, end - length), first)
    spans = np.searchsorted(rows.keys, [starts, starts + length])

    def sums(values: np.ndarray) -> np.ndarray:
        return np.diff(np.pad(values.cumsum(axis=0), [(1, 0), (0, 0)])[spans], axis=0)[0]

    return sums(np.nan_to_num(rows.values)) / np.maximum(1, sums(~np.isnan(rows.values)))


def _pattern(
    values: np.ndarray, sites: np.ndarray, turns: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """The mean at each row's site and place, shrunk as far as chance would explain it."""
    cells = pd.DataFrame(values).groupby([sites, places, turns]).mean().groupby(level=[0, 1])
    counts = cells.count()
    means = cells.mean().where(counts > 1)  # what has happened once is no pattern
    noise = cells.var().groupby(level=0).transform("mean") / counts
    signal = (means**2 - noise).groupby(level=0).transform("mean").clip(lower=0)
    shrunk = (means * signal / (signal + noise)).fillna(0)
    return shrunk.reindex(pd.MultiIndex.from_arrays([sites, places])).to_numpy()
