"""Features of a row's time."""

import math
from typing import ClassVar

import numpy as np

from clearjax.features import months
from clearjax.features.clock import MONTH, Clock, is_easter, weekdays
from clearjax.features.known import Known
from clearjax.features.layout import Layout
from clearjax.features.steps.base import CALENDAR, PAST, Feature, FeatureStep
from clearjax.tables.zones import DAY

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAILY_HARMONICS = 4


class Calendar(FeatureStep):
    """The time of day, the weekday, holidays and the time of year, where the step shows them."""

    name = "calendar"
    has_year: ClassVar[bool] = True

    def features(self, layout: Layout) -> list[Feature]:
        names = self._columns(layout.clock, np.zeros(1, np.int64))
        return [Feature(name, CALENDAR) for name in names]

    def __call__(self, known: Known) -> np.ndarray:
        return np.column_stack(list(self._columns(known.layout.clock, known.slots).values()))

    def _columns(self, clock: Clock, slots: np.ndarray) -> dict[str, np.ndarray]:
        days, seconds = np.divmod(clock.wall(slots), DAY)
        columns: dict[str, np.ndarray] = {}
        if clock.step < DAY:
            columns |= _waves("time of day", seconds / DAY, DAILY_HARMONICS)
        if clock.step < 7 * DAY:
            weekday = weekdays(days)
            columns |= {name: weekday == number for number, name in enumerate(WEEKDAYS)}
            columns["day off"] = clock.is_day_off(days)
            if clock.holidays:
                columns["after a holiday"] = clock.is_holiday(days - 1)
                columns["holiday"] = clock.is_holiday(days)
                columns["before a holiday"] = clock.is_holiday(days + 1)
        if self.has_year or clock.step >= 7 * DAY:
            columns |= _waves("time of year", days / 365.2425, 2 if clock.step >= DAY else 1)
        return columns


class WeekCalendar(Calendar):
    """Without the time of year, which suits only a model that goes on learning as it passes."""

    name = "week_calendar"
    has_year = False


class MonthPlace(FeatureStep):
    """The effect that the day's place in its month has had in earlier months."""

    name = "month_place"

    def features(self, layout: Layout) -> list[Feature]:
        if layout.clock.step > DAY:
            return []
        return [Feature("target: at this place in the month", PAST)]

    def __call__(self, known: Known) -> np.ndarray:
        if known.layout.clock.step > DAY:
            return np.empty((len(known), 0))
        return (months.effects(known) / known.scale.spread)[:, None]

    def reach(self, layout: Layout) -> int:
        clock = layout.clock
        return (
            0
            if clock.step > DAY
            else math.ceil((7 * months.weeks_read(clock) + 2) * DAY / clock.step)
        )


class StepCalendar(FeatureStep):
    """The days that fall into a step longer than a day: working days, holidays and Easter.

    A stamp may stand for the start of its week or for the end, and people buy ahead of a holiday,
    so the steps to each side count too.
    """

    name = "step_calendar"

    def features(self, layout: Layout) -> list[Feature]:
        names = self._columns(layout.clock, np.zeros(1, np.int64))
        return [Feature(name, CALENDAR) for name in names]

    def __call__(self, known: Known) -> np.ndarray:
        columns = self._columns(known.layout.clock, known.slots)
        return np.column_stack([np.empty((len(known), 0)), *columns.values()])

    def _columns(self, clock: Clock, slots: np.ndarray) -> dict[str, np.ndarray]:
        if not DAY < clock.step < 12 * MONTH:
            return {}
        first, end = clock.days_of(np.array([slots.min() - clock.cycle - 1, slots.max() + 2]))
        days = np.arange(first, end)

        def count(marked: np.ndarray, shift: int = 0) -> np.ndarray:
            before = np.append(0, np.cumsum(marked))
            start, stop = (clock.days_of(slots + shift + more) - first for more in (0, 1))
            return before[stop] - before[start]

        columns = {}
        if clock.step < MONTH:
            opens_month = months.places(clock, days)[:, 0] == 1
            columns["a month begins"] = count(opens_month)
            columns["a month began in the step before"] = count(opens_month, -1)
        if clock.holidays or clock.step % (7 * DAY):
            working = ~clock.is_day_off(days)
            columns["working days"] = count(working)
            columns["working days, less a cycle before"] = count(working) - count(
                working, -clock.cycle
            )
        if clock.holidays:
            kinds = {
                "holidays": clock.is_holiday(days),
                "moving holidays": clock.is_moving_holiday(days),
                "Easter": is_easter(days),
            }
            for name, marked in kinds.items():
                columns[name] = count(marked)
                columns[f"{name} a cycle before"] = count(marked, -clock.cycle)
                if clock.step < MONTH:
                    columns[f"{name} in the step before"] = count(marked, -1)
                    columns[f"{name} in the step after"] = count(marked, 1)
        return columns


class Lead(FeatureStep):
    """How far the row lies beyond its cut-off."""

    name = "lead"

    def features(self, layout: Layout) -> list[Feature]:
        return [Feature("lead time", CALENDAR)]

    def __call__(self, known: Known) -> np.ndarray:
        return np.log1p(known.leads * 24 / known.layout.clock.cycle)[:, None]


class RunAge(FeatureStep):
    """How long before the row's time its inputs were issued; without a run, as for the lead."""

    name = "run_age"

    def features(self, layout: Layout) -> list[Feature]:
        return [Feature("age of the run", CALENDAR)]

    def __call__(self, known: Known) -> np.ndarray:
        ages = np.where(np.isnan(known.ages), known.leads, known.ages)
        return np.log1p(np.maximum(ages, 0) * 24 / known.layout.clock.cycle)[:, None]


def _waves(name: str, turns: np.ndarray, count: int) -> dict[str, np.ndarray]:
    return {
        f"{name}: {wave.__name__} {harmonic}": wave(2 * np.pi * turns * harmonic)
        for wave in (np.sin, np.cos)
        for harmonic in range(1, count + 1)
    }
