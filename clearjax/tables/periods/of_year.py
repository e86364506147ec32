"""Years and their parts: 2019, Q1 2019, Jan-98, 2019-W05, or a year beside a number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from clearjax.tables.periods import base
from clearjax.tables.periods.base import MONTH_NAMES, Labels
from clearjax.tables.stamps import MONTHS, MOST
from clearjax.tables.table import Table
from clearjax.tables.zones import DAY, from_wall, utc_offsets

MONTHS_IN = {"year": 12, "half-year": 6, "quarter": 3, "month": 1}
DAYS_IN = {"week": 7, "day": 1}
UNITS = (*MONTHS_IN, *DAYS_IN)
COUNTS = {"quarter": range(4, 5), "month": range(12, 13), "week": range(52, 54)}
COUNTS["day"] = range(365, 367)
LIKELY_YEARS = range(1500, 2200)
RECENT = 40  # two-digit years that all lie below this are of the 2000s

_JOINT = "\t"  # between the cells of two columns
_GAP = r"[-/_ ,'’\t]"
_MONTH = rf"(?P<month>{'|'.join([*MONTH_NAMES, 'sept', *MONTHS])})\.?"
_MARKED = r"(?P<mark>q|qtr|quarter|h|s|m|w|wk|week|[kc]w|d)[ .]?(?P<number>\d{1,3})"
_MARKED_AFTER = r"(?P<number>\d)(?P<mark>[qh])"
_YEAR, _ANY_YEAR = r"(?:fy ?)?(?P<year>\d{4})", r"(?:fy ?)?(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        _YEAR,
        rf"{_YEAR}{_GAP}*(?P<number>\d{{1,3}})",
        rf"(?P<number>\d{{1,3}})(?:{_GAP}+|\.){_YEAR}",
        *(rf"{_ANY_YEAR}(?:{_GAP}|[.:])*{part}" for part in (_MONTH, _MARKED, _MARKED_AFTER)),
        *(rf"{part}(?:{_GAP}|\.)*{_ANY_YEAR}" for part in (_MONTH, _MARKED_AFTER)),
        rf"{_MARKED}(?:{_GAP}|\.)+{_ANY_YEAR}",
    )
]


@dataclass(frozen=True)
class YearLabels(Labels):
    """Weeks are those of ISO 8601."""

    earliest: int = 1970  # a year of two digits lies in the hundred from this one on
    dtype: str = ""  # of a data frame's column of periods

    @classmethod
    def find(cls, table: Table, names: Sequence[str], unit: str, *, bare: bool) -> Self | None:
        """From a first table. Numbers that no letter explains count only if `bare`."""
        found = _parsed(table, names)[1]
        labels = [match for match in found if match]
        if not labels or len(labels) <= MOST * len(found):
            return None
        marked = _marked_unit(labels[0])
        years, numbers = np.array([(int(m["year"]), _number(m)) for m in labels]).T
        if labels[0].groupdict().get("month") and _are_days(labels):
            return None
        likely = len(labels[0]["year"]) == 2 or int(np.median(years)) in LIKELY_YEARS
        if not marked and not (bare and (likely or unit == "year")):
            return None
        unit = marked or _bare_unit(table, names, labels[0], years, numbers, unit)
        if not unit:
            return None
        # The lowest number shows whether there are leading zeros, and May shows too little.
        example = min(labels, key=lambda match: (_number(match) == 5, _number(match)))
        dtype = getattr(getattr(table.column(names[0]), "series", None), "dtype", "")
        periods = str(dtype) if isinstance(dtype, pd.PeriodDtype) else ""
        return cls(unit, names, _template(example).split(_JOINT), _earliest(years), periods)

    def instants(self, table: Table) -> np.ndarray | None:
        codes, found = _parsed(table, self.names)
        if not any(found) and len(self.names) == 1 and table.holds_times(self.names[0]):
            return None
        return np.append(self._instants(found, table.zone), np.nan)[codes]

    def instant_of(self, label: str, zone: str) -> float:
        return float(self._instants([_match(label.strip())], zone)[0])

    def end_of(self, instant: float, zone: str) -> float:
        years, numbers = self._places(np.array([instant]), zone)
        return float(from_wall(first_days(self.unit, years, numbers + 1) * DAY, zone)[0])

    def fault(self, table: Table) -> str:
        return "is no ISO week" if self.unit == "week" else super().fault(table)

    def typed(self, instants: np.ndarray, zone: str) -> pd.DataFrame:
        if self.dtype:
            return self.written(instants, zone).astype(self.dtype)
        return super().typed(instants, zone)

    def _instants(self, found: Sequence[re.Match[str] | None], zone: str) -> np.ndarray:
        parts = [(int(m["year"]), _number(m)) if m and self._fits(m) else (0, 0) for m in found]
        years, numbers = np.array(parts, int).reshape(-1, 2).T
        years = np.where(years < 100, self.earliest + (years - self.earliest) % 100, years)
        if self.unit == "year":
            numbers = np.array([bool(match and self._fits(match)) for match in found], int)
        days = first_days(self.unit, years, numbers)
        exists = (numbers > 0) & (days < first_days(self.unit, years + 1, 1))
        return np.where(exists, from_wall(days * DAY, zone), np.nan)

    def _fits(self, match: re.Match[str]) -> bool:
        if match.re is _SPELLINGS[0]:
            return self.unit == "year"
        if self.unit == "year":
            return _number(match) == (int(match["year"]) + 1) % 100
        return _marked_unit(match) in ("", self.unit)

    def _places(self, instants: np.ndarray, zone: str) -> tuple[np.ndarray, np.ndarray]:
        days = ((instants + utc_offsets(instants, zone)) // DAY).astype(np.int64)
        thursdays = days - (days + 3) % 7 + 3  # an ISO week belongs to the year of its Thursday
        dates = (thursdays if self.unit == "week" else days).astype("datetime64[D]")
        years = 1970 + dates.astype("datetime64[Y]").astype(int)
        return years, numbers_of(self.unit, years, days)

    def _fields(self, instants: np.ndarray, zone: str) -> list[dict[str, Any]]:
        years, numbers = self._places(instants, zone)
        if self.unit == "year":  # as in 2018-19
            numbers = (years + 1) % 100
        return [
            base.date_fields(year, number if self.unit == "month" else 1) | {"number": number}
            for year, number in zip(years.tolist(), numbers.tolist(), strict=True)
        ]


def first_days(unit: str, years: np.ndarray, numbers: np.ndarray | int) -> np.ndarray:
    """As days from 1970. A number may count on into later years."""
    months = 12 * (years - 1970) + MONTHS_IN.get(unit, 0) * (numbers - 1)
    days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    if unit == "week":  # the first holds 4 January
        days = days + 3 - (days + 6) % 7
    return days + DAYS_IN.get(unit, 0) * (numbers - 1)


def numbers_of(unit: str, years: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The reverse of `first_days`."""
    if unit in DAYS_IN:
        return (days - first_days(unit, years, 1)) // DAYS_IN[unit] + 1
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return (months - 12 * (years - 1970)) // MONTHS_IN[unit] + 1


def is_label(cell: str) -> bool:
    """Whether it is one that is not all digits."""
    return bool(_match(cell)) and not cell.isdigit()


def _parsed(table: Table, names: Sequence[str]) -> tuple[np.ndarray, list[re.Match[str] | None]]:
    """The place of each row among the distinct labels, or -1; and those."""
    first, *others = (table.text(name) for name in names)
    for column in others:
        first = first + _JOINT + column
    codes, cells = pd.factorize(first)
    return codes, [*map(_match, cells)]


def could_be_labels(table: Table, names: Sequence[str]) -> bool:
    """By the first few rows, which spares a long column of times the whole search."""
    if len(names) > 2 or any(table.column(name).kind == "time" for name in names):
        return False
    rows = np.flatnonzero(table.present(names[0]))[:20]
    cells = zip(*(table.written(name)[rows] for name in names), strict=True)
    return any(_match(_JOINT.join(parts)) for parts in cells)


def _match(cell: str) -> re.Match[str] | None:
    return next(filter(None, (spelling.fullmatch(cell) for spelling in _SPELLINGS)), None)


def _number(match: re.Match[str]) -> int:
    parts = match.groupdict()
    if "month" in parts:
        return MONTHS.index(parts["month"][:3].lower()) + 1
    return int(parts.get("number", 1))


def _marked_unit(match: re.Match[str]) -> str:
    parts = match.groupdict()
    if "month" in parts:
        return "month"
    mark = parts.get("mark", "").lower()
    return "half-year" if mark == "h" else base.named_unit(mark, UNITS)


def _bare_unit(
    table: Table,
    names: Sequence[str],
    example: re.Match[str],
    years: np.ndarray,
    numbers: np.ndarray,
    given: str,
) -> str:
    """What the numbers count; "" if they are no labels of this kind."""
    if example.re is _SPELLINGS[0]:
        is_step = base.named_unit(names[0], ["step"]) or not set(years) <= set(LIKELY_YEARS)
        return "year" if given == "year" or not (given or is_step) else ""
    name = names[-1] if example.re is _SPELLINGS[1] else names[0]
    if given:
        return given if given in UNITS else ""
    named = base.named_unit(name, UNITS[1:])
    if len(names) == 1:  # its digits tell more than a name such as "day" does
        digits, named = len(example["number"]), named.replace("day", "")
        if np.ptp(years) and np.array_equal(numbers, (years + 1) % 100):  # 2018-19, 2019-20
            return "year"
        if digits == 3:
            return "day" if 0 < numbers.min() <= numbers.max() <= 366 else ""
        if digits == 2 and named != "week" and np.mean(numbers <= 12) > MOST:
            return "month" if np.mean(numbers > 0) > MOST else ""
        if example[0].isdigit() and not named:  # such as a spreadsheet's day numbers
            return "week" if base.shown_unit(years, numbers, COUNTS) == ["week"] else ""
    possible = [named] if named else base.shown_unit(years, numbers, COUNTS)
    if len(possible) > 1:
        raise base.ambiguous(table, name, possible)
    return possible[0] if possible else ""


def _are_days(labels: Sequence[re.Match[str]]) -> bool:
    """Whether Jan-01, Jan-02 and so on are dates without a year."""
    years, months = np.array([(int(match["year"]), _number(match)) for match in labels]).T
    return years.max() <= 31 and np.sum(np.diff(years) != 0) > np.sum(np.diff(months) != 0)


def _earliest(years: np.ndarray) -> int:
    """Two-digit years begin after their widest gap, so that 69, 70 and 99, 00 both run on."""
    short = np.unique(years % 100)
    gaps = np.diff(short, prepend=short[-1] - 100)
    first = int(short[gaps.argmax()]) + (2000 if short[-1] < RECENT else 1900)
    return first - min(10, int(gaps.max()) // 2)


def _template(match: re.Match[str]) -> str:
    parts = match.groupdict()
    fields = {"year": "{year}" if len(parts["year"]) == 4 else "{yy:02}"}
    if "number" in parts:
        padded = parts["number"].startswith("0") or _JOINT not in match[0]
        fields["number"] = f"{{number:0{len(parts['number']) if padded else 1}}}"
    if name := parts.get("month"):
        key = "January" if len(name) > 3 and name.lower() != "sept" else "Jan"
        key = key.upper() if name.isupper() else key.lower() if name.islower() else key
        fields["month"] = f"{{{key}}}"
    text = match[0]
    for group in sorted(fields, key=match.start, reverse=True):
        text = text[: match.start(group)] + fields[group] + text[match.end(group) :]
    return text
