"""Rules that anyone can do in their head: the latest target at the same place of a season."""

import math

import numpy as np

from clearjax.core.quantiles import LEVELS, MEDIAN, probits
from clearjax.experts.base import Expert
from clearjax.features.clock import MONTH, Clock, Span
from clearjax.features.known import Known
from clearjax.tables.zones import DAY

WEEK = 7 * DAY
SEARCHED, SEARCHED_YEARS = 8, 2
TRIED_AT_ONCE = 16  # seasons
ERRORS = 56  # one for each day, or longer step


class Rule(Expert):
    """Its median is the latest known target a whole number of seasons before the row.

    The other quantiles lie evenly around it, as far as the rule has lately been off at the row's
    time of day when it looked equally far back.
    """

    @classmethod
    def season(cls, clock: Clock) -> int:
        """In seconds, and at least a step."""
        raise NotImplementedError

    @property
    def first_weight(self) -> float:
        """A rule is seldom the best, and then it soon shows."""
        return 0.03

    @property
    def reach(self) -> int:
        clock, horizon, gap = self.clock, self.assignment.horizon, self.assignment.gap
        season = math.ceil(self.season(clock) / clock.step)
        errors = (ERRORS + 1) * clock.day + season + horizon + gap
        return max((self._searched + 1) * season + clock.hour, errors)

    def quantiles(self, known: Known) -> np.ndarray:
        return np.vstack([self._quantiles(part) for part in known.in_parts()])

    @property
    def _searched(self) -> int:
        """How many seasons back it looks for a target: a few, or a few days' worth."""
        return SEARCHED * max(1, DAY // self.season(self.clock))

    def _quantiles(self, known: Known) -> np.ndarray:
        values, distances = self._latest(known)
        day = self.clock.day
        times = known.slots[:, None] - day * (known.leads[:, None] // day + 1 + np.arange(ERRORS))
        sources = times - distances[:, None]
        errors = known.targets(times) - known.targets(sources)
        errors[sources < known.cutoffs[:, None] - self.reach] = np.nan
        return around(values, errors, known.scale.spread)

    def _latest(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value by the rule, or NaN, and how many slots before the row that lies."""
        clock = self.clock
        values, distances = np.full(len(known), np.nan), np.zeros(len(known), np.int64)
        # This may be a season too few, but past a change of the clock it is the right one.
        nearest = np.maximum(1, known.leads * clock.step // self.season(clock))
        for first in range(0, self._searched + 1, TRIED_AT_ONCE):
            rows = np.flatnonzero(np.isnan(values))
            if not len(rows):
                break
            further = np.arange(first, min(first + TRIED_AT_ONCE, self._searched + 1))
            times = self._seasons_back(known.slots[rows], nearest[rows, None] + further)
            targets = known.only(rows).targets(times)
            latest = np.arange(len(rows)), np.isnan(targets).argmin(axis=1)
            values[rows] = targets[latest]
            distances[rows] = known.slots[rows] - times[latest]
        return values, distances

    def _seasons_back(self, slots: np.ndarray, seasons: np.ndarray) -> np.ndarray:
        clock, season = self.clock, self.season(self.clock)
        if clock.step < DAY <= season:
            return clock.cycles_back(slots, seasons * (season // DAY))
        return slots[:, None] - np.round(seasons * season / clock.step).astype(np.int64)


class LastValue(Rule):
    """The latest target."""

    name = "persistence"

    @classmethod
    def season(cls, clock: Clock) -> int:
        return clock.step


class LastDay(Rule):
    """The latest target at the same local time of day."""

    name = "last_day"

    @classmethod
    def suits(cls, clock: Clock) -> bool:
        return clock.step < DAY

    @classmethod
    def season(cls, clock: Clock) -> int:
        return DAY


class LastWeek(Rule):
    """The latest target at the same local time of the week."""

    name = "last_week"

    @classmethod
    def suits(cls, clock: Clock) -> bool:
        return clock.step < WEEK

    @classmethod
    def season(cls, clock: Clock) -> int:
        return WEEK


class LastYear(Rule):
    """The latest target of the same month or, to keep the weekday, a multiple of 52 weeks back."""

    name = "last_year"

    @classmethod
    def suits(cls, clock: Clock) -> bool:
        return clock.step >= DAY

    @classmethod
    def season(cls, clock: Clock) -> int:
        year = 12 * MONTH if Span(clock.step).months else 52 * WEEK
        return max(year, clock.step)

    @property
    def _searched(self) -> int:
        """More would lengthen every site's history by years."""
        return SEARCHED_YEARS


RULES = (LastValue, LastDay, LastWeek, LastYear)


def around(medians: np.ndarray, errors: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Quantiles from each row's past errors or, if it has none, from the target's own spread."""
    offsets = even_quantiles(errors)
    untried = spreads[:, None] * probits(LEVELS)
    return medians[:, None] + np.where(np.isnan(offsets).any(axis=1)[:, None], untried, offsets)


def even_quantiles(errors: np.ndarray) -> np.ndarray:
    """(rows, `LEVELS`) of each row's next error, if either sign is as likely; NaN without errors.

    The next error exceeds the kth smallest of n sizes with probability 1 - k / (n + 1). Past the
    largest, sizes go on in proportion to k, so a few errors give a wide interval.
    """
    sizes = np.sort(np.column_stack([np.zeros(len(errors)), np.abs(errors)]), axis=1)
    counts = np.maximum(1, np.sum(~np.isnan(errors), axis=1, keepdims=True))
    ranks = (2 * np.array(LEVELS[MEDIAN + 1 :]) - 1) * (counts + 1)
    below = np.where(ranks < counts, ranks.astype(int), 0)
    above = np.where(ranks < counts, below + 1, counts)
    lower, upper = (np.take_along_axis(sizes, places, axis=1) for places in (below, above))
    reach = lower + (upper - lower) * (ranks - below) / (above - below)
    return np.column_stack([-reach[:, ::-1], np.zeros(len(errors)), reach])
