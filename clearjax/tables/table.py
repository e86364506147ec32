"""A file's columns as numbers, text or times. What is unclear is refused, never guessed."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notice, Notify
from clearjax.core.text import plain
from clearjax.tables import numbers, times, zones
from clearjax.tables.delimited import SEPARATORS
from clearjax.tables.files import file_cells, frame_cells
from clearjax.tables.options import Spelling

# Up to this share of unreadable cells in a column of numbers is a glitch, not its spelling.
MOST_STRAY = 0.01
FEW_CODES, SAMPLED = 32, 10_000
OF_TIMES = ("clock", "offsets", "instants")  # what `timing` settles beside the spelling


class Table:
    """`known_names` are columns that the file should have; they tell the header from titles.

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
        self.spelling = spelling = replace(spelling, missing=markers, **kept)
        if spelling.timezone:
            zones.zone(spelling.timezone)
        if isinstance(source, Path):
            self.name = source.name
            self._read = file_cells(source, known_names, spelling.encoding, spelling.sheet)
        else:
            self.name, self._read = "the data frame", frame_cells(source)
        self._cells, self.lines, self.left_out = (
            self._read.columns,
            self._read.lines,
            self._read.left_out,
        )
        self.columns = list(self._cells)
        self.time_columns = {c for name in self.earlier.get("time", ()) for c in self.matches(name)}
        self.settled: dict[str, Any] = {}  # what this file has shown of its spelling
        self.remarks: dict[str, Notice] = {}
        self.assumed = ""  # of a time zone, where the times' form has changed

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def zone(self) -> str:
        return zone_of(self.known_spelling())

    def report(self, notify: Notify) -> None:
        """Says what was read. Call it after reading the columns, which may add remarks."""
        separator, encoding = self._read.separator, self._read.encoding
        layout = f", {encoding}, separated by {SEPARATORS[separator]}" if separator else ""
        layout += ", decimal commas" if self.settled.get("decimal") == "comma" else ""
        ignored = ", ".join(f"{count:,} {what}" for what, count in (+self._read.ignored).items())
        size = f"{self.name}: {len(self):,} rows, {len(self.columns)} columns{layout}"
        size += f"; passed over {ignored}" if ignored else ""
        for notice in (size, *self.remarks.values()):
            notify(notice)
        if self.assumed:
            notify(DataWarning(f"{self.assumed}; --timezone names another zone"))

    def known_spelling(self) -> dict[str, Any]:
        """What is known of this source's spelling, once the columns have been read."""
        before = asdict(Spelling.pick(self.earlier))
        before |= {name: self.earlier[name] for name in OF_TIMES if name in self.earlier}
        given = {name: getattr(self.spelling, name) for name in Spelling.names()}
        return before | self.settled | {n: value for n, value in given.items() if value != "auto"}

    def matches(self, name: str) -> list[str]:
        return (
            [name] if name in self._cells else [c for c in self.columns if plain(c) == plain(name)]
        )

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(f"{self.name}: {name!r} could be {' or '.join(map(repr, found))}")
        if not found and name in self.left_out:
            raise InputError(f"{self.name}: column {name!r} holds {self.left_out[name]}")
        if not found:
            near = difflib.get_close_matches(name, self.columns, 1)
            listed = ", ".join(c[:40] for c in self.columns[:20]) + ", …" * (len(self.columns) > 20)
            hint = f"did you mean {near[0]!r}?" if near else f"it has {listed}"
            if whole := [c for c in self.columns if plain(name) in map(plain, c.split(","))]:
                hint = f"in a list, a name with a comma needs double quotes: '\"{whole[0]}\"'"
            raise InputError(f"{self.name} has no column {name!r}; {hint}")
        return found[0]

    def written(self, name: str) -> Any:
        """A pandas array of the cells as text."""
        cells = self._cells[self.find(name)].cast(pa.string()).fill_null("")
        return pd.Series(cells, dtype="string[pyarrow]").array

    def text(self, name: str) -> pd.Series:
        return pd.Series(self._present(self.find(name)), dtype="string[pyarrow]")

    def sites(self, name: str) -> pd.Series:
        """A column as names, in which the number 7.0 is 7."""
        return pd.Series(self.written(name)).replace("", None)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing or infinite."""
        if self._is_typed(name := self.find(name)):
            values = self._cells[name].cast(pa.float64(), safe=False).to_numpy()
        else:
            cells = self._spelled(name)
            readable = {mark: numbers.readable(cells, mark) for mark in numbers.DECIMAL_MARKS}
            stray = ~(readable["point"] | readable["comma"])
            if 0 < stray.mean() <= MOST_STRAY:
                problem = f"is not a number; {stray.sum():,} such cell(s) are taken as missing"
                self.remarks[name] = DataWarning(
                    str(self.refusal(name, int(stray.argmax()), problem))
                )
                cells = pc.if_else(stray, None, cells)
                readable = {mark: fine | stray for mark, fine in readable.items()}
            values = numbers.to_floats(cells, self._decimal_of(name, cells, readable))
            values = np.fmin(values, self._read.typed.get(name, np.nan))
        marked = np.isin(values, numbers.marker_values(self.spelling.missing))
        return np.where(np.isfinite(values) & ~marked, values, np.nan)

    def values(self, name: str, text: bool | None = None) -> pd.Series:
        """As text or as numbers; by default as the column's cells suggest."""
        text = not self.holds_numbers(name) if text is None else text
        return self.text(name) if text else pd.Series(self.numbers(name))

    def holds_numbers(self, name: str) -> bool:
        """If most cells do, so that a stray word is noticed; but not if they are codes."""
        if self._is_typed(name := self.find(name)):
            return True
        cells = self._bare(name).drop_null()[:SAMPLED]
        words = np.sum(~(numbers.readable(cells, "point") | numbers.readable(cells, "comma")))
        if 2 * words > len(cells) or name in self.time_columns:
            return 2 * words <= len(cells)

        def count(pattern: str) -> int:
            return int(pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py())

        if count(r"^-\d+$|^-?[\d.,]*[.,]\d+$"):
            return True
        few = len(pc.unique(cells)) <= min(FEW_CODES, len(cells) / 2)
        lettered = count(r"^\d+\pL+\d*$|^\pL+\d+$") > MOST_STRAY * len(cells)
        return not (count(r"^0\d+$") or (words and (few or lettered)))

    def holds_times(self, name: str) -> bool:
        return not self._is_typed(name) and times.look_like_times(self.text(name))

    def refusal(self, name: str, row: int, problem: str) -> InputError:
        cell = str(self._cells[name][row].as_py())[:40]
        return InputError(
            f"{self.name}, line {self.lines[row]:,}, column {name!r}: {cell!r} {problem}"
        )

    def _is_typed(self, name: str) -> bool:
        return self._cells[name].type != pa.string()

    def _present(self, name: str) -> pa.ChunkedArray:
        return numbers.without_missing(self._cells[name].cast(pa.string()), self.spelling.missing)

    def _bare(self, name: str) -> pa.ChunkedArray:
        cells = self._present(name)
        if name in self.time_columns:  # an hour, such as HE2 or 2B
            cells = pc.replace_substring_regex(
                cells, rf"(?i)^(?:he? ?)?(\d\d?) ?(?:a|{times.AGAIN})?$", r"\1"
            )
        return numbers.bare(cells)

    def _spelled(self, name: str) -> pa.ChunkedArray:
        """The numbers that were stored as text. A typed one is never read again."""
        typed = self._read.typed.get(name)
        return (
            self._bare(name)
            if typed is None
            else pc.if_else(np.isnan(typed), self._bare(name), None)
        )

    def _decimal_of(
        self, name: str, cells: pa.ChunkedArray, readable: dict[str, np.ndarray]
    ) -> str:
        given = self.spelling.decimal
        marks = list(numbers.DECIMAL_MARKS) if given == "auto" else [given]
        possible = [mark for mark in marks if readable[mark].all()]
        if not possible:
            row = int(np.argmin(max((readable[mark] for mark in marks), key=np.sum)))
            cell = self._cells[name][row].as_py()
            fix = f"if it marks a missing value, pass --missing={cell[:40]}"
            fix += "" if given == "auto" else f"; the decimal mark is taken to be a {given}"
            raise self.refusal(name, row, f"is not a number; {fix}")
        if len(possible) == 1:
            self.settled["decimal"] = possible[0]
            return possible[0]
        commas, points = numbers.has(cells, ","), numbers.has(cells, ".")
        if not (commas.any() or points.any()):
            return "point"
        # 1,234 or 1.234: the other columns may show which mark this file uses.
        if len(self._decimal_marks) == 1:
            return next(iter(self._decimal_marks))
        if self.earlier.get("decimal", "auto") != "auto":
            return self.earlier["decimal"]
        # Semicolons hint at decimal commas; so do points that only the longer numbers have.
        separator = self._read.separator
        doubtful = separator == ";" or (separator not in ("", ",") and not points.all())
        if not commas.any() and not doubtful:
            return "point"
        row = np.flatnonzero(cells.is_valid().to_numpy())[np.argmax(commas | points)]
        fix = "pass --decimal=point or --decimal=comma"
        raise self.refusal(name, row, f"could have a decimal or a thousands mark; {fix}")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        marks = set()
        for name in (name for name in self.columns if not self._is_typed(name)):
            cells = self._spelled(name)
            possible = [m for m in numbers.DECIMAL_MARKS if numbers.readable(cells, m).all()]
            marks |= set(possible if len(possible) == 1 else ())
        return marks


def zone_of(spelling: Mapping[str, Any]) -> str:
    """The time zone that was given or, failing that, the one that the files suggested."""
    return spelling.get("timezone") or spelling.get("clock", "")
