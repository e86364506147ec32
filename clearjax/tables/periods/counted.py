"""Plain step numbers. A model needs times, so it counts them as days from a date of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clearjax.tables.periods import base
from clearjax.tables.periods.base import Labels, Numbered
from clearjax.tables.periods.of_day import SECONDS_IN
from clearjax.tables.periods.of_year import first_days, numbers_of
from clearjax.tables.stamps import MOST
from clearjax.tables.table import Table
from clearjax.tables.zones import DAY

FIRST_YEAR = np.array([2001])  # it starts on a Monday
START = int(first_days("day", FIRST_YEAR, 1)[0]) * DAY
NAMED = [unit for unit in base.WORDS if unit != "half-year"]  # the s of time_s is none
DATES_FROM = 20_000  # a spreadsheet's day numbers, 240113 and Unix times all lie above
FURTHEST = 2 * 10**11  # seconds from the start, within which the calendar has dates


@dataclass(frozen=True)
class StepLabels(Labels):
    """Another `unit` than "step" gives them the seasons of that period."""

    first: int = 1
    stride: int = 1

    @classmethod
    def find(cls, table: Table, names: Sequence[str], unit: str) -> Self | None:
        """From a first table. Numbers that may be dates are steps only if the user says so."""
        name, *others = names
        if others or table.column(name).kind == "time" or table.holds_times(name):
            return None
        read = Numbered.read(table, name)
        numbers = np.unique(read.numbers[np.isfinite(read.numbers)]).astype(np.int64)
        if np.isfinite(read.numbers).sum() <= MOST * table.present(name).sum():
            return None
        named = base.named_unit(f"{name} {read.letters}", NAMED)
        said = unit or read.letters or (named == "step" and numbers[0] < 10**5)
        if not said and numbers[len(numbers) // 10] >= DATES_FROM:  # a few may be faulty
            return None
        unit = unit or named or "step"
        stride = int(np.gcd.reduce(np.diff(numbers))) if unit == "step" else 1
        return cls(unit, names, [read.template], int(numbers[0]), stride or 1)

    def instants(self, table: Table) -> np.ndarray:
        return self._instants(Numbered.read(table, self.names[0]).numbers)

    def instant_of(self, label: str, zone: str) -> float:
        match = base.NUMBERED.fullmatch(label.strip())
        return float(self._instants(np.array([float(match[2]) if match else np.nan]))[0])

    def end_of(self, instant: float, zone: str) -> float:
        number = self._fields(np.array([instant]), zone)[0]["number"]
        return float(self._instants(np.array([number + self.stride]))[0])

    @property
    def in_words(self) -> str:
        return f"{self.unit} numbers, which the model counts as {self._period}s from 2001"

    def fault(self, table: Table) -> str:
        return f"is not among the steps {self.first}, {self.first + self.stride} and so on"

    @property
    def _period(self) -> str:
        return "day" if self.unit == "step" else self.unit

    def _instants(self, numbers: np.ndarray) -> np.ndarray:
        counts = (numbers - self.first) / self.stride
        exists = (counts % 1 == 0) & (np.abs(counts) < 10**9)
        counts = np.where(exists, counts, 0).astype(np.int64)
        if self.unit in SECONDS_IN:
            instants = START + counts * SECONDS_IN[self.unit]
        else:
            instants = first_days(self._period, FIRST_YEAR, counts + 1) * DAY
        return np.where(exists & (np.abs(instants - START) < FURTHEST), instants, np.nan)

    def _fields(self, instants: np.ndarray, zone: str) -> list[dict[str, Any]]:
        seconds = instants.astype(np.int64)
        if self.unit in SECONDS_IN:
            counts = (seconds - START) // SECONDS_IN[self.unit]
        else:
            counts = numbers_of(self._period, FIRST_YEAR, seconds // DAY) - 1
        return [{"number": self.first + count * self.stride} for count in counts.tolist()]
