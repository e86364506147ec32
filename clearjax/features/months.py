"""A day's place in its month, and what that place has done to the target in earlier months."""

import functools

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.known import Known
from clearjax.features.summaries import filled, medians, weighted_means
from clearjax.tables.zones import DAY

COUNTS = (
    *("day from the month's start", "day from the month's end"),
    *("working day from the month's start", "working day from the month's end"),
)
PLACES = 32  # of each count: 1 to 31, and 0 for a day that it passes over
POINTS = 8  # read in each day
MOST_RULES = 6  # places with an effect, for one site
SURE = 12  # an effect's square over its variance; by chance one of all the places rarely has it


def places(clock: Clock, days: np.ndarray) -> np.ndarray:
    """Each day's number by each of `COUNTS`, on a new last axis."""
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    first_day, table = _places_in(clock, months.min(), months.max())
    return table[days - first_day]


def weeks_read(clock: Clock) -> int:
    """A year of days or, since short steps have many rows, two months."""
    return 9 if clock.step < DAY else 53


def effects(known: Known) -> np.ndarray:
    """How far the target has stood out at each row's place in the month; 0 unless it clearly has.

    One column serves any rule, such as the 15th or the third working day, and is learned from all
    of them together.
    """
    clock, (origins, index) = known.layout.clock, known.by_origin()
    days, targets = _daily_targets(origins)
    weeks = np.where(clock.is_holiday(days), np.nan, targets).reshape(len(origins), -1, 7)
    weeks = weeks - medians(weeks, axis=2)[:, :, None]
    excess = (weeks - medians(weeks, axis=1)[:, None]).reshape(days.shape)
    table = _clear_effects(excess, _numbered(places(clock, days)))
    own = _numbered(places(clock, clock.wall(known.slots) // DAY))
    return table[index[:, None], own].sum(axis=1)


@functools.lru_cache(maxsize=8)
def _places_in(clock: Clock, first: np.datetime64, last: np.datetime64) -> tuple[int, np.ndarray]:
    """The first day of these months, and the places of all their days."""
    starts = np.arange(first, last + 2).astype("datetime64[D]").astype(np.int64)
    days = np.arange(starts[0], starts[-1])
    month, columns = np.searchsorted(starts, days, side="right") - 1, []
    for counted in (np.ones(len(days), bool), ~clock.is_day_off(days)):
        running = np.cumsum(counted)
        before = np.append(0, running)[starts - starts[0]]
        both_ways = running - before[month], before[month + 1] - running + 1
        columns += [np.where(counted, number, 0) for number in both_ways]
    return int(starts[0]), np.column_stack(columns)


def _numbered(places: np.ndarray) -> np.ndarray:
    """So that no two counts share a number."""
    return places + PLACES * np.arange(len(COUNTS))


def _daily_targets(origins: Known) -> tuple[np.ndarray, np.ndarray]:
    """The whole days before each cut-off, (origins, days), and their mean targets."""
    clock = origins.layout.clock
    today, seconds = np.divmod(clock.wall(origins.cutoffs), DAY)
    ages, points = 1 + np.arange(7 * weeks_read(clock)), min(POINTS, clock.day)
    starts = np.round(ages * DAY / clock.step).astype(np.int64)
    offsets = (np.arange(points) * clock.day // points - starts[:, None]).ravel()
    values = origins.targets((origins.cutoffs - seconds // clock.step)[:, None] + offsets)
    means = weighted_means(np.ones((1, 1, points)), values.reshape(-1, points, 1))
    return today[:, None] - ages, means.reshape(len(origins), -1)


def _clear_effects(excess: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(origins, numbered places), from (origins, days) and (origins, days, counts).

    The clearest place is taken first, and its effect taken out. So the first working day gets
    none of an effect of the first day, which it often is.
    """
    table = np.zeros((len(excess), PLACES * len(COUNTS)))
    origins, known = np.arange(len(excess)), ~np.isnan(excess)
    cells = (numbers + table.shape[1] * origins[:, None, None]).ravel()

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells, values.repeat(len(COUNTS)), table.size).reshape(table.shape)

    count, excess = sums(known), filled(excess, 0)
    count[:, ::PLACES] = 0
    for _ in range(MOST_RULES):
        mean = sums(excess) / np.maximum(count, 1)
        own = (sums(excess**2) - count * mean**2) / np.maximum(count - 1, 1)
        usual = np.sum(excess**2, axis=1) / np.maximum(known.sum(axis=1), 1)
        variance = np.maximum(own, usual[:, None]) + np.finfo(float).tiny
        clearness = np.where(count > 1, count, 0) * mean**2 / variance
        best = clearness.argmax(axis=1)
        effect = np.where(clearness[origins, best] > SURE, mean[origins, best], 0)
        if not effect.any():
            break
        table[origins, best] += effect
        at_best = known & (numbers[origins, :, best // PLACES] == best[:, None])
        excess = np.where(at_best, excess - effect[:, None], excess)
    return table
