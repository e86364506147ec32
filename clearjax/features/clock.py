"""Time as a grid of numbered slots, and the calendar of each."""

import functools
import math
import re
from collections.abc import Callable
from datetime import date, datetime
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.tables.zones import DAY, HOUR, from_wall, utc_offsets

if TYPE_CHECKING:
    from holidays import HolidayBase

MONTH = 2_629_746  # seconds, on average
UNITS = {"s": 1, "min": 60, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": MONTH, "y": 12 * MONTH}
UNITS["q"] = 3 * MONTH
JITTER = 0.1  # of a step: a logger's stamp may be this far off its slot


class Span(NamedTuple):
    """A length of time, or so many steps of any clock. Whole days and months go by the calendar."""

    seconds: int
    steps: int = 0

    @classmethod
    def parse(cls, text: str, name: str) -> Self:
        if re.fullmatch(r"[0-9]{1,9}", text.strip()):
            return cls(0, int(text))
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
        if not (match and match[2] in UNITS):
            raise InputError(
                f"--{name} looks like 15min, 24h, 7d or 1mo, or counts steps; not {text!r}"
            )
        return cls(round(float(match[1]) * UNITS[match[2]]))

    @property
    def months(self) -> int:
        return 0 if self.seconds % MONTH else self.seconds // MONTH

    def __str__(self) -> str:
        name = next(n for n in ("mo", "d", "h", "min", "s") if not self.seconds % UNITS[n])
        return f"{self.seconds // UNITS[name]}{name}" if self.seconds else str(self.steps)


class Clock(NamedTuple):
    """A regular grid of times: slot n is at `phase + n × step`.

    Instants are seconds from 1970 in UTC.
    """

    step: int
    phase: int
    timezone: str = ""
    holidays: str = ""
    local: bool = False  # whether the grid follows the wall clock through its changes
    # Whether the place's own weekend and de facto holidays count. Release 2 learned without them.
    customs: bool = False

    @classmethod
    def fit(cls, instants: np.ndarray, sites: np.ndarray, timezone: str, holidays: str) -> Self:
        """The commonest step within a site."""
        order = np.lexsort((instants, sites))
        steps = np.diff(instants[order])[np.diff(sites[order]) == 0]
        steps = steps[steps >= 1]
        if not steps.size:
            raise InputError("two times of one site are needed to tell the step")
        usual = _commonest(steps)
        for unit in (MONTH, DAY, HOUR, 60, 1):  # past a month's length, a clock change or jitter
            count = round(usual / unit)
            if count and abs(count * unit - usual) <= 0.085 * unit:
                break
        return cls(max(1, count) * unit, 0, timezone, holidays, customs=True).aligned(instants)

    def aligned(self, instants: np.ndarray) -> Self:
        """Longer steps follow the wall clock, unless they fall on round hours only in UTC."""
        wall = instants + utc_offsets(instants, self.timezone)
        fits = [np.mean(times % self.step == 0) for times in (wall, instants)]
        clock = self._replace(local=bool(self.step > HOUR and fits[0] >= fits[1]))
        offsets = np.round(clock._position(instants) % self.step)
        return clock._replace(phase=int(_commonest(offsets)))

    def retimed(
        self, timezone: str, converted: Callable[[np.ndarray], np.ndarray], slots: np.ndarray
    ) -> tuple[Self, Callable[[np.ndarray], np.ndarray]]:
        """The clock of another zone, given how our times, (rows, 1), become instants there.

        `slots` are some that are in use. It also gives the function from our slots to its own.
        """

        def instants(slots: np.ndarray) -> np.ndarray:
            return converted(self.instants(slots)[:, None])

        clock = self._replace(timezone=timezone).aligned(instants(slots))
        return clock, lambda slots: clock.slots(instants(slots))[0]

    @property
    def day(self) -> int:
        """Slots in a day, and 1 for longer steps."""
        return max(1, round(DAY / self.step))

    @property
    def hour(self) -> int:
        """Slots in an hour, and 1 for longer steps."""
        return max(1, self.day // 24)

    @property
    def cycle(self) -> int:
        """Slots in the shortest season: a day, or for longer steps a week or a year."""
        season = DAY if self.step < DAY else 7 * DAY if self.step < 7 * DAY else 12 * MONTH
        return max(1, round(season / self.step))

    def length(self, span: Span) -> int:
        """In seconds, with days and months as long as on average."""
        return span.seconds + span.steps * self.step

    def count(self, span: Span) -> int:
        """The most slots that a span can hold."""
        seconds = self.length(span)
        if span.months and not Span(self.step).months:  # they may be longer than on average
            spare_days = 1 if span.months > 1 else 0
            seconds = (math.ceil(seconds / DAY) + spare_days) * DAY
        return math.ceil(seconds / self.step)

    def slots(self, instants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest slot of each, and whether it is on the grid."""
        position = (self._position(instants) - self.phase) / self.step
        slots = np.floor(position + 0.5)
        return slots.astype(np.int64), np.abs(position - slots) <= JITTER

    def first_from(self, instant: float) -> int:
        position = self._position(np.array([instant]))[0]
        if self.local:
            position -= self._late_start(instant)
        return int(np.ceil((position - self.phase) / self.step))

    def wall(self, slots: np.ndarray) -> np.ndarray:
        """What the local clock shows, in seconds from 1970."""
        seconds = self.phase + slots * self.step
        if Span(self.step).months:
            months, rest = np.divmod(seconds, MONTH)
            first, following = (_month_start(m) for m in (months, months + 1))
            # A stamp in the last days of its month stands for the month's end.
            seconds = np.where(rest >= 27 * DAY, following - DAY + rest % DAY, first + rest)
        return seconds if self.local else seconds + utc_offsets(seconds, self.timezone)

    def instants(self, slots: np.ndarray) -> np.ndarray:
        if self.local or Span(self.step).months:
            return self.from_wall(self.wall(slots))
        return self.phase + slots * self.step

    def after(self, instant: float, span: Span, times: int = 1) -> float:
        """Days and months keep the local time of day, so one may have 23 or 25 hours."""
        if span.steps:
            slot = self.first_from(instant) + times * span.steps
            return float(self.instants(np.array([slot]))[0])
        if span.seconds % DAY and not span.months:
            return instant + times * span.seconds
        wall = instant + utc_offsets(np.array([instant]), self.timezone) - self._late_start(instant)
        if not span.months:
            return float(self.from_wall(wall + times * span.seconds)[0])
        month = _month(wall)
        start = _month_start(month)
        first, last = (_month_start(month + times * span.months + more) for more in (0, 1))
        rest = np.minimum(wall - start, last - first - DAY + wall % DAY)
        return float(self.from_wall(first + rest)[0])

    def periods(self, slots: np.ndarray) -> np.ndarray:
        """A model learns a period at a time: a local day, or one longer step."""
        return self.wall(slots) // DAY if self.step < DAY else slots

    def period_start(self, period: int) -> int:
        if self.step >= DAY:
            return period
        return self.first_from(self.from_wall(np.array([period * DAY]))[0])

    def cycles_back(self, slots: np.ndarray, cycles: np.ndarray) -> np.ndarray:
        """The slots at the same local time, so many cycles earlier; (rows, cycles)."""
        if self.step >= DAY:
            return slots[:, None] - cycles * self.cycle
        earlier = slots[:, None] - np.round(cycles * DAY / self.step).astype(np.int64)
        if self.local or not self.timezone:
            return earlier
        error = self.wall(slots)[:, None] - cycles * DAY - self.wall(earlier)
        return earlier + np.round(error / self.step).astype(np.int64)

    def known_cycles(self, slots: np.ndarray, cutoffs: np.ndarray | int, count: int) -> np.ndarray:
        """How many cycles back the latest `count` before the cut-off lie; (rows, count)."""
        return (slots - cutoffs)[:, None] // self.cycle + 1 + np.arange(count)

    def days_of(self, slots: np.ndarray) -> np.ndarray:
        """The day on which each long step begins. A stamp at a month's end closes its step."""
        wall, months = self.wall(slots), Span(self.step).months
        if not months:
            return (wall // DAY).astype(np.int64)
        earlier = months - 1 if self.phase % MONTH >= 27 * DAY else 0
        return _month_start(_month(wall) - earlier) // DAY

    def is_holiday(self, days: np.ndarray) -> np.ndarray:
        if not self.holidays:
            return np.zeros(days.shape, bool)
        return _is_among(days, lambda year: holidays_of(self.holidays, year, self.customs))

    def is_moving_holiday(self, days: np.ndarray) -> np.ndarray:
        return _is_among(days, lambda year: moving_holidays(self.holidays, year))

    def is_day_off(self, days: np.ndarray) -> np.ndarray:
        if self.holidays and self.customs:
            return _is_among(days, lambda year: days_off(self.holidays, year))
        return (weekdays(days) >= 5) | self.is_holiday(days)

    def _late_start(self, instant: float) -> int:
        """The seconds that the clock skips from midnight, if a day starts so at this instant."""
        before, now = utc_offsets(np.array([instant - 1, instant]), self.timezone)
        return int(now - before) if now > before and (instant + before) % DAY == 0 else 0

    def _position(self, instants: np.ndarray) -> np.ndarray:
        if not (self.local or Span(self.step).months):
            return instants
        wall = instants + utc_offsets(instants, self.timezone)
        if not Span(self.step).months:
            return wall
        month = _month(wall)
        return month * MONTH + np.minimum(wall - _month_start(month), 27 * DAY + wall % DAY)

    def from_wall(self, wall: np.ndarray) -> np.ndarray:
        return from_wall(wall, self.timezone)


def weekdays(days: np.ndarray) -> np.ndarray:
    """For days from 1970. Monday is 0."""
    return (days + 3) % 7


@functools.cache
def holidays_of(place: str, year: int, de_facto: bool = False) -> list[int]:
    """As days from 1970. A place is a country (DE), its part (AU-VIC) or a market (NYSE)."""
    return _days(list(_calendar(place, [year], de_facto)))


@functools.cache
def moving_holidays(place: str, year: int) -> list[int]:
    """Those that go by the moon: in a year to either side they are over a week from this date."""
    calendar = _calendar(place, [year - 1, year, year + 1], de_facto=True)
    moving = []
    for day in [day for day in calendar if day.year == year]:
        for name in calendar.get_list(day):
            others = calendar.get_named(name, lookup="exact")
            years_apart = np.array([(other - day).days for other in others]) / 365.25
            in_place = np.abs(years_apart[:, None] - [-1, 1]).min(axis=0) <= 7 / 365.25
            if len({other.year for other in others}) == 3 and not in_place.all():
                moving.append(day)
    return _days(moving)


def is_easter(days: np.ndarray) -> np.ndarray:
    """The Sunday, by the Western rule. It moves trade and travel where it is no holiday too."""
    return _is_among(days, _easter)


@functools.cache
def _easter(year: int) -> list[int]:
    return _days([pd.offsets.Easter().rollforward(datetime(year, 1, 1)).date()])


@functools.cache
def days_off(place: str, year: int) -> list[int]:
    """Holidays and the place's own weekends, without those that are worked in exchange."""
    calendar = _calendar(place, [year - 1, year, year + 1], de_facto=True)
    dates = np.arange(f"{year:04}", f"{year + 1:04}", dtype="datetime64[D]").tolist()
    return _days([day for day in dates if not calendar.is_working_day(day)])


def _calendar(place: str, years: list[int], de_facto: bool) -> "HolidayBase":
    """Names are taken in any case."""
    import holidays

    code, _, part = place.partition("-")
    markets = holidays.list_supported_financial()
    of_place = holidays.financial_holidays if code.upper() in markets else holidays.country_holidays
    try:
        whole = of_place(code.upper())
        names = [*whole.subdivisions, *whole.subdivisions_aliases]
        part = next((name for name in names if name.casefold() == part.casefold()), part.upper())
        categories = [whole.default_category]
        if de_facto and "de_facto" in whole.supported_categories:
            categories.append("de_facto")
        return type(whole)(subdiv=part or None, years=years, categories=categories)
    except NotImplementedError as error:
        raise InputError(f"--holidays looks like DE, AU-VIC or NYSE. {error}") from None


def _days(dates: list[date]) -> list[int]:
    return np.array(dates, "datetime64[D]").astype(int).tolist()


def _is_among(days: np.ndarray, days_of_year: Callable[[int], list[int]]) -> np.ndarray:
    if not days.size:
        return np.zeros(days.shape, bool)
    first, last = (1970 + int(day // 365.25) for day in (days.min(), days.max()))
    years = range(max(2, first - 1), last + 2)
    return np.isin(days, [day for year in years for day in days_of_year(year)])


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _month(wall: np.ndarray) -> np.ndarray:
    return wall.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _month_start(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
