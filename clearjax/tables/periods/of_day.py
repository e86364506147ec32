"""A date beside the number of its half or quarter hour, counted from local midnight."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from clearjax.core.notices import DataWarning
from clearjax.tables import timing
from clearjax.tables.cells import FrameColumn
from clearjax.tables.options import Spelling
from clearjax.tables.periods import base
from clearjax.tables.periods.base import Labels, Numbered
from clearjax.tables.stamps import MOST
from clearjax.tables.table import Table
from clearjax.tables.zones import CLOCK_RULES, DAY, HOUR, from_wall, utc_offsets

SECONDS_IN = {"hour": HOUR, "half-hour": HOUR // 2, "quarter-hour": HOUR // 4}
COUNTS = {unit: range(23 * HOUR // s, 25 * HOUR // s + 1) for unit, s in SECONDS_IN.items()}
ISO_DATE = "{year}-{month:02}-{day:02}"
DATES_TRIED = 50


@dataclass(frozen=True)
class DayLabels(Labels):
    """The day of a clock change has more periods, or fewer."""

    first: int = 1  # the number of a day's first period
    typed_dates: bool = False  # whether a data frame held them as such, and not as text

    @classmethod
    def find(cls, table: Table, names: Sequence[str], unit: str) -> Self | None:
        """From a first table. None for plain hours, which are times in parts."""
        *dates, name = names
        if len(dates) not in (1, 3) or table.holds_times(name):
            return None
        read, midnights = Numbered.read(table, name), timing.written(table, dates).wall
        known = np.isfinite(read.numbers)
        if midnights is None or known.sum() <= MOST * table.present(name).sum():
            return None
        if (midnights % DAY > 0).any() or np.isnan(midnights).all():
            return None
        unit = unit or _unit(table, name, read, midnights)
        if unit not in SECONDS_IN:
            return None
        templates = [_date_template(table, date, midnights) for date in dates]
        column, first = table.column(dates[0]), int(np.nanmin(read.numbers) > 0)
        kind = pd.api.types.infer_dtype(column.series) if isinstance(column, FrameColumn) else ""
        typed = column.kind == "time" or kind == "date"
        return cls(unit, names, [*templates, read.template], first, typed)

    def instants(self, table: Table) -> np.ndarray:
        *dates, name = self.names
        midnights = timing.written(table, dates).wall
        if midnights is None:
            return np.full(len(table), np.nan)
        elapsed = (Numbered.read(table, name).numbers - self.first) * SECONDS_IN[self.unit]
        start, end = (from_wall(np.nan_to_num(midnights) + n, table.zone) for n in (0, DAY))
        if not table.zone:
            self._warn_of_short_days(table, midnights, elapsed)
        exists = (midnights % DAY == 0) & (elapsed >= 0) & (start + elapsed < end)
        return np.where(exists, start + elapsed, np.nan)

    def instant_of(self, label: str, zone: str) -> float:
        cells = label.split(",")
        if len(cells) != len(self.names):
            return np.nan
        frame = pd.DataFrame([cells], columns=self.names)
        earlier = {"date_order": "mdy" if self.templates[0].startswith("{month") else "dmy"}
        return float(self.instants(Table(frame, (), Spelling(timezone=zone), earlier))[0])

    def end_of(self, instant: float, zone: str) -> float:
        return instant + SECONDS_IN[self.unit]

    def fault(self, table: Table) -> str:
        if table.zone:
            return f"is no {self.unit} of that day in {table.zone}"
        return f"is no {self.unit} of that day; if the clocks change on it, pass --timezone"

    def typed(self, instants: np.ndarray, zone: str) -> pd.DataFrame:
        labels = super().typed(instants, zone)
        if self.typed_dates:
            labels[self.names[0]] = pd.to_datetime(labels[self.names[0]])
        return labels

    def _fields(self, instants: np.ndarray, zone: str) -> list[dict[str, Any]]:
        midnights = (instants + utc_offsets(instants, zone)) // DAY * DAY
        numbers = (instants - from_wall(midnights, zone)) // SECONDS_IN[self.unit] + self.first
        return [
            _fields_of(midnight) | {"number": int(number)}
            for midnight, number in zip(midnights, numbers, strict=True)
        ]

    def _warn_of_short_days(self, table: Table, midnights: np.ndarray, elapsed: np.ndarray) -> None:
        lengths = pd.Series(elapsed + SECONDS_IN[self.unit]).groupby(midnights).max()
        short = lengths.index[lengths == 23 * HOUR].to_numpy()
        if any((from_wall(short + DAY, z) - from_wall(short, z) < DAY).any() for z in CLOCK_RULES):
            table.remarks["spring"] = DataWarning(
                "a day has 23 hours, as at a clock change. Without --timezone, its later periods "
                "are taken to be an hour early"
            )


def _unit(table: Table, name: str, read: Numbered, midnights: np.ndarray) -> str:
    named = base.named_unit(f"{name} {read.letters}", list(SECONDS_IN))
    possible = base.shown_unit(midnights, read.numbers, COUNTS)
    clock = "hour" in possible and np.nanmin(read.numbers) == 0
    if named and (named != "hour" or "hour" in possible):
        return "" if named == "hour" else named
    if named or clock or not possible:
        return ""
    if possible == ["hour"] and "period" in name.lower():  # a market's word for shorter ones too
        possible = list(SECONDS_IN)
    if len(possible) > 1:
        raise base.ambiguous(table, name, possible)
    return "" if possible == ["hour"] else possible[0]


def _date_template(table: Table, name: str, midnights: np.ndarray) -> str:
    """The first that spells the column's dates as it does."""
    distinct, rows = np.unique(midnights, return_index=True)
    rows = rows[np.isfinite(distinct)][-DATES_TRIED:]
    cells, fields = table.written(name)[rows], [*map(_fields_of, midnights[rows])]
    fitting = (
        template
        for template in _date_templates(table.known_spelling()["date_order"])
        if all(template.format(**each) == cell for each, cell in zip(fields, cells, strict=True))
    )
    return next(fitting, ISO_DATE)


def _date_templates(usual_order: str) -> Iterator[str]:
    spellings = {
        "y": ("{year}", "{yy:02}"),
        "m": ("{month:02}", "{month}", "{Jan}", "{JAN}", "{January}"),
        "d": ("{day:02}", "{day}"),
    }
    for order in sorted(("ymd", "dmy", "mdy", "y", "m", "d"), key=lambda o: o != usual_order):
        for parts in itertools.product(*(spellings[part] for part in order)):
            yield from (mark.join(parts) for mark in ("-", "/", ".", " ", ""))


def _fields_of(midnight: float) -> dict[str, Any]:
    date = np.datetime64(int(midnight // DAY), "D").item()
    return base.date_fields(date.year, date.month, date.day)
