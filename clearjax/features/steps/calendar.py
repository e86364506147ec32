"""Features of a row's time."""

from typing import ClassVar

import numpy as np

from clearjax.features.clock import Clock, weekdays
from clearjax.features.known import Known
from clearjax.features.layout import Layout
from clearjax.features.steps.base import CALENDAR, Feature, FeatureStep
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


class Lead(FeatureStep):
    """How far the row lies beyond its cut-off."""

    name = "lead"

    def features(self, layout: Layout) -> list[Feature]:
        return [Feature("lead time", CALENDAR)]

    def __call__(self, known: Known) -> np.ndarray:
        return np.log1p(known.leads * 24 / known.layout.clock.cycle)[:, None]


def _waves(name: str, turns: np.ndarray, count: int) -> dict[str, np.ndarray]:
    return {
        f"{name}: {wave.__name__} {harmonic}": wave(2 * np.pi * turns * harmonic)
        for wave in (np.sin, np.cos)
        for harmonic in range(1, count + 1)
    }
