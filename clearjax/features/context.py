"""Features of a row's time that need no target: the calendar, and its inputs' neighbours."""

from typing import NamedTuple

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of
from clearjax.tables.zones import DAY

HARMONICS = 4
AROUND = np.arange(-23, 24)  # hours, or longer steps
# Means over these stretches of it, beside the row's own value and the mean of its day.
STRETCHES = ((-1, -1), (1, 1), (-4, -2), (2, 4), (-8, 8))


class View(NamedTuple):
    """Rows to forecast, and what is known then. Each member has an entry for every row."""

    sites: np.ndarray
    slots: np.ndarray
    cutoffs: np.ndarray  # everything before is known
    issues: np.ndarray  # inputs that are known ahead are there from here
    ends: np.ndarray  # to before here

    def only(self, rows: np.ndarray | slice) -> "View":
        return View(*(part[rows] for part in self))


def weighted_means(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(rows, means, times) and (rows, times, columns) give (rows, means, columns), past any NaN."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (weights @ np.where(known, values, 0)) / (weights @ known.astype(float))


def filled(values: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(values), fallback, values)


def weekdays(days: np.ndarray) -> np.ndarray:
    """Monday is 0."""
    return (days + 3) % 7


def days_off(clock: Clock, days: np.ndarray) -> np.ndarray:
    return (weekdays(days) >= 5) | clock.is_holiday(days)


def calendar(clock: Clock, slots: np.ndarray, year: bool = True) -> np.ndarray:
    """(rows, features). A season shorter than the step is left out.

    The time of `year` suits only a model that goes on learning as it passes.
    """
    days, seconds = np.divmod(clock.wall(slots), DAY)
    parts = []
    if clock.step < DAY:
        parts += _waves(seconds / DAY, HARMONICS)
    if clock.step < 7 * DAY:
        parts += [weekdays(days)[:, None] == np.arange(7), days_off(clock, days)]
        parts += [clock.is_holiday(days[:, None] + np.arange(-1, 2))] * bool(clock.holidays)
    if year or clock.step >= 7 * DAY:
        parts += _waves(days / 365.2425, 2 if clock.step >= DAY else 1)
    return np.column_stack(parts).astype(float)


def neighbours(history: History, clock: Clock, view: View, columns: np.ndarray) -> np.ndarray:
    """(rows, kinds, columns): the value, the means of `STRETCHES` and the mean of the day."""
    times = view.slots[:, None] + AROUND * max(1, clock.day // 24)
    ahead = (view.issues[:, None] <= times) & (times < view.ends[:, None])
    stretches = [(first <= AROUND) & (last >= AROUND) for first, last in ((0, 0), *STRETCHES)]
    weights = np.empty((len(times), len(stretches) + 1, len(AROUND)))
    weights[:, :-1], weights[:, -1] = stretches, (days := clock.periods(times)) == days[:, [23]]
    weights *= (ahead | (times < view.cutoffs[:, None]))[:, None]
    return weighted_means(weights, history.at(keys_of(view.sites[:, None], times))[..., columns])


def _waves(turns: np.ndarray, count: int) -> list[np.ndarray]:
    angles = 2 * np.pi * turns[:, None] * np.arange(1, count + 1)
    return [np.sin(angles), np.cos(angles)]
