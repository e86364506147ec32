"""A file's columns as numbers, text or times. What is unclear is refused, never guessed."""

import copy
import difflib
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notice, Notify
from clearjax.core.text import plain
from clearjax.tables import numbers, stamps, zones
from clearjax.tables.cells import Column, MadeColumn
from clearjax.tables.delimited import SEPARATORS
from clearjax.tables.files import file_cells, frame_cells
from clearjax.tables.forms import matches
from clearjax.tables.numbers import Numerals
from clearjax.tables.options import Spelling

# Up to this share of unreadable cells in a column of numbers is a glitch, not its spelling.
MOST_STRAY = 0.01
FEW_CODES = 32
SAMPLED, SAMPLED_TIMES = 10_000, 50  # cells that show what a column holds
OF_TIMES = ("clock", "zones", "offsets", "instants")  # what `timing` settles beside the spelling


class Table:
    """A file or a data frame, whose columns are read when they are asked for.

    `known_names` are columns that the file should have; they tell the header from titles.
    `earlier` is the `known_spelling` of earlier files from this source. It settles what is open.
    """

    def __init__(
        self,
        source: Path | pd.DataFrame,
        known_names: Collection[str],
        spelling: Spelling,
        earlier: Mapping[str, Any] | None = None,
    ) -> None:
        self.earlier = dict(earlier or {})
        before = Spelling.pick(self.earlier)
        kept = {
            n: getattr(spelling, n) or getattr(before, n) for n in ("encoding", "timezone", "sheet")
        }
        markers = tuple(dict.fromkeys(before.missing + spelling.missing))
        spelling = replace(spelling, missing=markers, **kept)
        self.spelling = spelling
        self._given_zone = zones.standard_name(spelling.timezone) if spelling.timezone else ""
        if isinstance(source, Path):
            self.name = source.name
            self._read = file_cells(source, known_names, spelling.encoding, spelling.sheet)
        else:
            self.name = "the data frame"
            self._read = frame_cells(source)
        self.columns = list(self._read.columns)
        self.lines = self._read.lines
        self.left_out = self._read.left_out
        self.time_columns = {c for name in self.earlier.get("time", ()) for c in self.matches(name)}
        self.settled: dict[str, Any] = {}  # what this file has shown of its spelling
        self.remarks: dict[str, Notice] = {}
        self.assumed = ""  # of a time zone, where the times' form has changed
        self.key_columns: frozenset[str] = frozenset()  # further ones that place a row
        self.instants: np.ndarray | None = None  # of its rows, if reshaping has worked them out
        self.source: Table | None = None  # as it came, if it has been reshaped
        self._presence: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def zone(self) -> str:
        return zone_of(self.known_spelling())

    def rearranged(self, rows: np.ndarray, names: Collection[str] | None = None) -> Self:
        """With these rows, which may repeat, and only the named columns."""
        names = self.columns if names is None else names
        table = self._with({name: self.column(name).rearranged(rows) for name in names})
        table.lines = self.lines[rows]
        table.instants = None if self.instants is None else self.instants[rows]
        return table

    def with_columns(self, columns: Mapping[str, Column]) -> Self:
        return self._with({**self._read.columns, **columns})

    def _with(self, columns: dict[str, Column]) -> Self:
        """The copy shares what is settled and remarked."""
        table = copy.copy(self)
        table.source = self if self.source is None else self.source
        table._read, table.columns = self._read._replace(columns=columns), list(columns)
        table._presence = {}
        return table

    def report(self, notify: Notify) -> None:
        """Says what was read. Call it after reading the columns, which may add remarks."""
        separator, encoding = self._read.separator, self._read.encoding
        source = self if self.source is None else self.source
        summary = f"{self.name}: {len(source):,} rows, {len(source.columns)} columns"
        if separator:
            summary += f", {encoding}, separated by {SEPARATORS[separator]}"
        if self.settled.get("decimal") == "comma":
            summary += ", decimal commas"
        ignored = [f"{count:,} {what}" for what, count in self._read.ignored.items() if count]
        if ignored:
            summary += f"; passed over {', '.join(ignored)}"
        if len(self) != len(source):
            summary += f"; reshaped into {len(self):,} rows"
        for notice in (summary, *self.remarks.values()):
            notify(notice)
        if self.assumed:
            notify(DataWarning(f"{self.assumed}; --timezone names another zone"))

    def known_spelling(self) -> dict[str, Any]:
        """What is known of this source's spelling, once the columns have been read."""
        before = asdict(Spelling.pick(self.earlier))
        before |= {name: self.earlier[name] for name in OF_TIMES if name in self.earlier}
        given = {name: getattr(self.spelling, name) for name in Spelling.names()}
        if self._given_zone != self.spelling.timezone:
            given["standard_zone"] = self._given_zone
        return before | self.settled | {n: value for n, value in given.items() if value != "auto"}

    def matches(self, name: str) -> list[str]:
        """The columns that a name may mean."""
        if name in self._read.columns:
            return [name]
        return [column for column in self.columns if plain(column) == plain(name)]

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(f"{self.name}: {name!r} could be {' or '.join(map(repr, found))}")
        if not found and name in self.left_out:
            raise InputError(f"{self.name}: column {name!r} holds {self.left_out[name]}")
        if not found:
            near = difflib.get_close_matches(name, self.columns, 1)
            listed = ", ".join(c[:40] for c in self.columns[:20])
            if len(self.columns) > 20:
                listed += ", …"
            hint = f"did you mean {near[0]!r}?" if near else f"it has {listed}"
            if whole := [c for c in self.columns if plain(name) in map(plain, c.split(","))]:
                hint = f"in a list, a name with a comma needs double quotes: '\"{whole[0]}\"'"
            raise InputError(f"{self.name} has no column {name!r}; {hint}")
        return found[0]

    def column(self, name: str) -> Column:
        return self._read.columns[self.find(name)]

    def written(self, name: str) -> Any:
        """A pandas array of the cells as text."""
        return pd.array(self.column(name).text.cells, dtype="string[pyarrow]")

    def text(self, name: str) -> pd.Series:
        """A column as text, without the cells that say that they are missing."""
        return pd.Series(self.written(name)).where(self.present(name))

    def sites(self, name: str) -> pd.Series:
        """A column as names, in which the number 7.0 is 7."""
        return pd.Series(self.written(name)).replace("", None)

    def present(self, name: str) -> np.ndarray:
        """Which cells do not say that they are missing."""
        if name not in self._presence:
            missing = numbers.is_missing(self.column(name).text, self.spelling.missing)
            self._presence[name] = ~missing
        return self._presence[name]

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats; NaN where a value is missing or infinite."""
        column = self.column(name)
        if column.kind == "number":
            values = np.asarray(pc.cast(column.typed, pa.float64(), safe=False))
        else:
            values = self._read_numbers(self.find(name))
        usable = np.isfinite(values)
        if self.spelling.missing and not isinstance(column, MadeColumn):
            usable &= ~np.isin(values, numbers.marker_values(self.spelling.missing))
        return np.where(usable, values, np.nan)

    def values(self, name: str, text: bool | None = None) -> pd.Series:
        """A column as text or as numbers; by default as its cells suggest."""
        if text is None:
            text = not self.holds_numbers(name)
        return self.text(name) if text else pd.Series(self.numbers(name))

    def holds_numbers(self, name: str) -> bool:
        """Whether most cells are numbers, so that a stray word is noticed, and are no codes."""
        name, column = self.find(name), self.column(name)
        if column.kind != "text":
            return column.kind == "number"
        sample = self._numerals(name, np.flatnonzero(self.present(name))[:SAMPLED])
        size, words = len(sample.text), sample.words.sum()
        if words > size / 2:
            return False
        if name in self.time_columns or sample.text.having(r"^-\d+$|^-?[\d.,]*[.,]\d+$").any():
            return True
        if matches(sample.text.cells, r"^0\d+$").any():
            return False
        few = len(sample.text.cells.unique()) <= min(FEW_CODES, size / 2)
        lettered = sample.text.having(r"^\d+\pL+\d*$|^\pL+\d+$").sum() > MOST_STRAY * size
        return not (words and (few or lettered))

    def holds_times(self, name: str) -> bool:
        column = self.column(name)
        if column.kind != "text":
            return column.kind == "time"
        sample = np.flatnonzero(self.present(name))[:SAMPLED_TIMES]
        return stamps.look_like_times(column.text.take(sample))

    def refusal(self, name: str, row: int, problem: str) -> InputError:
        """The error that names a cell and what is wrong with it."""
        cell = self.written(name)[row][:40]
        return InputError(
            f"{self.name}, line {self.lines[row]:,}, column {name!r}: {cell!r} {problem}"
        )

    def _read_numbers(self, name: str) -> np.ndarray:
        rows = self._spelled_rows(name)
        numerals = self._numerals(name, rows)
        stray = numerals.words
        if 0 < stray.sum() / len(self) <= MOST_STRAY:
            problem = f"is not a number; {stray.sum():,} such cell(s) are taken as missing"
            self.remarks[name] = DataWarning(str(self.refusal(name, rows[stray][0], problem)))
            rows = rows[~stray]
            numerals = self._numerals(name, rows)
        stored = self.column(name).stored
        values = np.full(len(self), np.nan) if stored is None else stored.copy()
        values[rows] = numerals.floats(self._decimal_of(name, rows, numerals))
        return values

    def _spelled_rows(self, name: str) -> np.ndarray:
        """The rows whose value is there as text. A stored number is never read again."""
        stored = self.column(name).stored
        if stored is None:
            return np.flatnonzero(self.present(name))
        return np.flatnonzero(self.present(name) & np.isnan(stored))

    def _numerals(self, name: str, rows: np.ndarray) -> Numerals:
        text = self.column(name).text.take(rows)
        if name in self.time_columns:
            text = text.replace(stamps.NUMBERED_HOUR, r"\1")
        return Numerals(text)

    def _decimal_of(self, name: str, rows: np.ndarray, numerals: Numerals) -> str:
        """The decimal mark of a column, whose `rows` hold the `numerals`."""
        given = self.spelling.decimal
        marks = list(numbers.DECIMAL_MARKS) if given == "auto" else [given]
        possible = [mark for mark in marks if mark in numerals.decimals]
        if not possible:
            likeliest = max((numerals.readable[mark] for mark in marks), key=np.sum)
            row = rows[~likeliest][0]
            fix = f"if it marks a missing value, pass --missing={self.written(name)[row][:40]}"
            if given != "auto":
                fix += f"; the decimal mark is taken to be a {given}"
            raise self.refusal(name, row, f"is not a number; {fix}")
        if len(possible) == 1:
            self.settled["decimal"] = possible[0]
            return possible[0]
        commas, points = numerals.text.having(","), numerals.text.having(r"\.")
        if not (commas.any() or points.any()):
            return "point"
        # 1,234 or 1.234: the other columns may show which mark this file uses.
        if len(self._shown_decimals) == 1:
            return next(iter(self._shown_decimals))
        if self.earlier.get("decimal", "auto") != "auto":
            return self.earlier["decimal"]
        # Semicolons hint at decimal commas; so do points that only the longer numbers have.
        separator = self._read.separator
        doubtful = separator == ";" or (separator not in ("", ",") and not points.all())
        if not commas.any() and not doubtful:
            return "point"
        fix = "pass --decimal=point or --decimal=comma"
        row = rows[commas | points][0]
        raise self.refusal(name, row, f"could have a decimal or a thousands mark; {fix}")

    @cached_property
    def _shown_decimals(self) -> set[str]:
        """The decimal marks that some column leaves no doubt about."""
        if self.source is not None:
            return self.source._shown_decimals
        spelled = [name for name in self.columns if self.column(name).kind == "text"]
        possible = (self._numerals(name, self._spelled_rows(name)).decimals for name in spelled)
        return {marks[0] for marks in possible if len(marks) == 1}


def zone_of(spelling: Mapping[str, Any]) -> str:
    """The time zone that was given or, failing that, the one that the files suggested.

    A model of release 2 lacks the standard name, and counts +0530 as +05:00 until its next table.
    """
    return spelling.get("standard_zone") or spelling.get("timezone") or spelling.get("clock", "")
