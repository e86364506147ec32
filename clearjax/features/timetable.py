"""The times of the week at which each site has a target: working days, or opening hours."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.history import NEVER, History, keys_of, sites_and_slots
from clearjax.tables.zones import DAY, HOUR

WEEK = 7 * DAY
WEEKS_READ = 8  # before a site's last target
CHANCE = 0.01  # that random gaps leave so many times of the week empty in every one of those weeks
FEWEST_HOLIDAYS = 2  # without a target, which show that a site closes on them
LONGEST_CLOSURE = 14  # days


class Timetable(NamedTuple):
    """When each site is open. One that shows no clear pattern, or is new, always is."""

    clock: Clock
    regular: np.ndarray  # the sites that keep to some times of the week
    times: np.ndarray  # those times, as keys of the site and the step within the week
    off_on_holidays: np.ndarray  # sites

    @classmethod
    def always(cls, clock: Clock) -> Self:
        none = np.empty(0, np.int64)
        return cls(clock, none, none, none)

    @classmethod
    def of(cls, history: History, clock: Clock) -> Self:
        keys = history.keys[~np.isnan(history.values[:, 0])]
        if clock.step > DAY or WEEK % clock.step or not len(keys):
            return cls.always(clock)
        sites, slots = sites_and_slots(keys)
        week, size = WEEK // clock.step, sites.max() + 1
        firsts, lasts = np.full(size, NEVER), np.full(size, -NEVER)
        np.minimum.at(firsts, sites, slots)
        np.maximum.at(lasts, sites, slots)

        # Whole weeks only, so that every time of the week has had as many chances.
        weeks = np.clip((lasts - firsts + 1) // week, 0, WEEKS_READ)
        lately = slots > (lasts - WEEKS_READ * week)[sites]
        times = np.unique(keys_of(sites[lately], _in_week(clock, slots[lately])))
        open_times = np.bincount(sites_and_slots(times)[0], minlength=size)
        chances = open_times * weeks
        found = np.bincount(sites[slots > (lasts - weeks * week)[sites]], minlength=size)
        missed = (chances - found + 1) / (chances + 2)
        # By Markov's inequality, which holds too for gaps that come in runs.
        clear = (weeks > 1) & (week * missed**weeks < CHANCE * (week - open_times))
        weekly = cls.always(clock)._replace(regular=np.flatnonzero(clear), times=times)
        return weekly._replace(off_on_holidays=weekly._closing_on_holidays(keys, firsts, lasts))

    def is_open(self, sites: np.ndarray, slots: np.ndarray) -> np.ndarray:
        sites, slots = np.broadcast_arrays(sites, slots)
        closed = np.isin(sites, self.regular)
        if closed.any():
            closed &= ~np.isin(keys_of(sites, _in_week(self.clock, slots)), self.times)
        if len(self.off_on_holidays):
            on_holiday = self.clock.is_holiday(self.clock.wall(slots) // DAY)
            closed |= on_holiday & np.isin(sites, self.off_on_holidays)
        return ~closed

    def next_open(self, sites: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Each site's first open slot from this one on."""
        slots = slots.copy()
        ahead = np.arange(LONGEST_CLOSURE * self.clock.day)
        closed = np.flatnonzero(~self.is_open(sites, slots))
        keys, index = np.unique(keys_of(sites, slots)[closed], return_inverse=True)
        if len(keys):
            own, first = sites_and_slots(keys[:, None])
            slots[closed] += self.is_open(own, first + ahead).argmax(axis=1)[index]
        return slots

    def _closing_on_holidays(
        self, keys: np.ndarray, firsts: np.ndarray, lasts: np.ndarray
    ) -> np.ndarray:
        """The sites that had no target on any holiday on which they would have been open."""
        if not self.clock.holidays:
            return np.empty(0, np.int64)
        sites, slots = sites_and_slots(keys)
        days = self.clock.wall(slots) // DAY
        worked = sites[self.clock.is_holiday(days)]
        others = np.setdiff1d(sites, worked)[:, None]
        distinct = np.unique(slots)
        every = np.arange(distinct[0], distinct[-1], self.clock.hour)
        on_holidays = every[self.clock.is_holiday(self.clock.wall(every) // DAY)]
        due = (firsts[others] < on_holidays) & (on_holidays < lasts[others])
        row, column = np.nonzero(due & self.is_open(others, on_holidays))
        missed = np.unique(keys_of(others[row, 0], self.clock.wall(on_holidays[column]) // DAY))
        # In an outage the days around a holiday are empty too.
        had = keys_of(sites, days)
        around = [np.isin(missed[:, None] + way * np.arange(1, 6), had) for way in (-1, 1)]
        missed = missed[around[0].any(axis=1) & around[1].any(axis=1)]
        found, counts = np.unique(sites_and_slots(missed)[0], return_counts=True)
        return found[counts >= FEWEST_HOLIDAYS]


def _in_week(clock: Clock, slots: np.ndarray) -> np.ndarray:
    if clock.step > HOUR:  # the grid itself says whether it follows the wall clock
        return slots % (WEEK // clock.step)
    return clock.wall(slots).astype(np.int64) % WEEK // clock.step
