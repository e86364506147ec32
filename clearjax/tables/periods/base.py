"""What all labels of periods can do, and how bare numbers show which period they count."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.tables.table import Table

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
# What a column's name, or the letters in a label, call each period. The first that fits counts.
WORDS = {
    "quarter-hour": r"quarter ?hours?|qh|viertelstunde",
    "half-hour": r"half ?hours?|settlement ?period|sp",
    "hour": r"hours?|hourending|hrs?|he?|stunde|std|heure|hora|ora|uur",
    "half-year": r"half|halfyear|semester|s",
    "day": r"days?|d|doy|yday|dayofyear|julian|jday|tag|jour|d[ií]a",
    "week": r"weeks?|isoweek|yearweek|weekofyear|wk?|[kc]w|woche|semaine|semana",
    "month": r"months?|yearmonth|mo?|mm|mon|mnth|mth|monat|mois|mes",
    "quarter": r"quarters?|yearquarter|q|qtr|quartal|trimestre",
    "year": r"years?|yr|yyyy|fy|jahr|ann[ée]e|año|anno",
    "step": r"steps?|timestep|index|idx|t|n",
}
NUMBERED = re.compile(r"([^\W\d]*[ _]?)(\d{1,15})")


@dataclass(frozen=True)
class Labels(ABC):
    """How a table labels its periods. Each stands for the instant at which it starts."""

    unit: str
    names: Sequence[str]  # of the columns
    templates: Sequence[str]  # for `str.format`, one a column

    @abstractmethod
    def instants(self, table: Table) -> np.ndarray | None:
        """NaN where a label is missing or names no period; None if the table has plain dates."""

    @abstractmethod
    def _fields(self, instants: np.ndarray, zone: str) -> list[dict[str, Any]]:
        """What the templates take, for each instant."""

    @abstractmethod
    def end_of(self, instant: float, zone: str) -> float:
        """When the period ends that starts then."""

    @abstractmethod
    def instant_of(self, label: str, zone: str) -> float:
        """That of one label, with a comma between its columns; NaN if it is none."""

    @property
    def in_words(self) -> str:
        return f"{self.unit}s"

    def fault(self, table: Table) -> str:
        """What is wrong with a label that names no period."""
        return f"is no {self.unit}"

    def written(self, instants: np.ndarray, zone: str) -> pd.DataFrame:
        """The labels of the periods that hold these instants, as text."""
        distinct, places = np.unique(instants, return_inverse=True)
        fields = self._fields(distinct, zone)
        columns = {
            name: np.array([template.format(**each) for each in fields], object)[places]
            for name, template in zip(self.names, self.templates, strict=True)
        }
        return pd.DataFrame(columns)

    def typed(self, instants: np.ndarray, zone: str) -> pd.DataFrame:
        """For a data frame, in which a plain number is no text."""
        labels = self.written(instants, zone)
        numbers = [name for name in labels if labels[name].str.fullmatch(r"-?[1-9]\d*|0").all()]
        return labels.astype(dict.fromkeys(numbers, np.int64))


class Numbered(NamedTuple):
    """A column of whole numbers, which may follow some letters, as in SP07."""

    numbers: np.ndarray  # NaN where there is none
    letters: str
    template: str

    @classmethod
    def read(cls, table: Table, name: str) -> "Numbered":
        codes, cells = pd.factorize(table.text(name))
        found = [NUMBERED.fullmatch(cell) for cell in cells]
        letters = next((match[1] for match in found if match), "")
        width = max((len(m[2]) for m in found if m and m[2].startswith("0")), default=1)
        if not letters and table.holds_numbers(name):
            numbers = table.numbers(name)
        else:
            numbers = np.array([*(float(m[2]) if m else np.nan for m in found), np.nan])[codes]
        whole = np.where(numbers % 1 == 0, numbers, np.nan)
        return cls(whole, letters, f"{letters}{{number:0{width}}}")


def named_unit(name: str, units: Sequence[str]) -> str:
    """The one of these units that a word of the name stands for, or ""."""
    words = " ".join(re.findall(r"[^\W\d_]+", plain(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))
    fitting = (u for u in WORDS if u in units and re.search(rf"\b(?:{WORDS[u]})\b", words))
    return next(fitting, "")


def shown_unit(cycles: np.ndarray, numbers: np.ndarray, counts: Mapping[str, range]) -> list[str]:
    """The units that numbers may count, given how many of each a year or day can have.

    It is one alone if they run to its full count, and start again in a later one of the `cycles`.
    """
    highest = np.nanmax(numbers) + (np.nanmin(numbers) == 0)
    possible = [unit for unit, count in counts.items() if highest <= count[-1]]
    ended = numbers[cycles < np.nanmax(cycles)]
    reached = np.nanmax(ended, initial=0) + (np.nanmin(numbers) == 0)
    return [unit for unit in possible if reached in counts[unit]] or possible


def ambiguous(table: Table, name: str, units: Sequence[str]) -> InputError:
    flags = " or ".join(f"--period={unit}" for unit in units)
    kinds = " or ".join(f"{unit}s" for unit in units)
    return InputError(f"{table.name}: the numbers in {name!r} could be {kinds}; pass {flags}")


def date_fields(year: int, month: int, day: int = 1) -> dict[str, Any]:
    """Each spelling of a month's name is a field that is called like that of January."""
    names = {"January": MONTH_NAMES[month - 1], "Jan": MONTH_NAMES[month - 1][:3]}
    cases = {
        case(key): case(name) for key, name in names.items() for case in (str.upper, str.lower)
    }
    return {"year": year, "yy": year % 100, "month": month, "day": day} | names | cases
