"""A file's columns as numbers, text or times. What is unclear is refused, never guessed."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.data.tables import numbers, times, zones
from clearjax.data.tables.cells import SEPARATORS, frame_cells, read_cells
from clearjax.data.tables.options import Spelling

# Up to this share of unreadable cells in a column of numbers is a glitch, not its spelling.
MOST_STRAY = 0.01


class Table:
    """`known_names` are columns that the file should have; they tell the header from titles.

    `earlier` is the spelling of earlier files from this source. It settles what is left open.
    """

    def __init__(
        self,
        source: Path | pd.DataFrame,
        known_names: Collection[str],
        spelling: Spelling,
        earlier: Mapping[str, Any] | None = None,
    ) -> None:
        self._earlier = Spelling.pick(earlier or {})
        markers = tuple(dict.fromkeys(self._earlier.missing + spelling.missing))
        encoding = spelling.encoding or self._earlier.encoding
        timezone = spelling.timezone or self._earlier.timezone
        self.spelling = replace(spelling, missing=markers, encoding=encoding, timezone=timezone)
        self.offset: float | None = None  # from UTC, if its times have one
        if timezone:
            zones.zone(timezone)
        if isinstance(source, Path):
            self.name, read = source.name, read_cells(source, known_names, encoding)
        else:
            self.name, read = "the data frame", frame_cells(source)
        self._cells, self.lines, self._separator, self._ignored, self._encoding = read
        self.columns = list(self._cells)
        self._shown: dict[str, str] = {}  # options of the spelling that this file has settled
        self._warnings: dict[str, str] = {}
        self._drop_units_row()

    def __len__(self) -> int:
        return len(self.lines)

    def describe(self) -> str:
        """What was read. Ask after reading the columns, which may add warnings."""
        separated = f", {self._encoding}, separated by {SEPARATORS.get(self._separator)}"
        layout = separated if self._separator else ""
        layout += ", decimal commas" if self._shown.get("decimal") == "comma" else ""
        ignored = ", ".join(f"{count:,} {what}" for what, count in self._ignored.items())
        size = f"{self.name}: {len(self):,} rows, {len(self.columns)} columns{layout}"
        size += f"; passed over {ignored}" if ignored else ""
        return "\n".join([size, *self._warnings.values()])

    def known_spelling(self) -> dict[str, Any]:
        """What is known of this source's spelling, once the columns have been read."""
        given = {
            n: v for n, v in vars(self.spelling).items() if v != "auto" and n in Spelling.names()
        }
        return asdict(self._earlier) | self._shown | given

    def matches(self, name: str) -> list[str]:
        return (
            [name] if name in self._cells else [c for c in self.columns if plain(c) == plain(name)]
        )

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(f"{self.name}: {name!r} could be {' or '.join(map(repr, found))}")
        if not found:
            near = difflib.get_close_matches(name, self.columns, 1)
            listed = ", ".join(c[:40] for c in self.columns[:20]) + ", …" * (len(self.columns) > 20)
            hint = f"did you mean {near[0]!r}?" if near else f"it has {listed}"
            raise InputError(f"{self.name} has no column {name!r}; {hint}")
        return found[0]

    def written(self, name: str) -> Any:
        """A pandas array of the cells as text."""
        cells = self._cells[self.find(name)].cast(pa.string()).fill_null("")
        return pd.Series(cells, dtype="string[pyarrow]").array

    def text(self, name: str) -> pd.Series:
        return pd.Series(self._present(self.find(name)), dtype="string[pyarrow]")

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing or infinite."""
        name = self.find(name)
        if self._is_typed(name):
            values = self._cells[name].cast(pa.float64(), safe=False).to_numpy()
        else:
            cells = numbers.bare(self._present(name))
            readable = {mark: numbers.readable(cells, mark) for mark in numbers.DECIMAL_MARKS}
            stray = ~(readable["point"] | readable["comma"])
            if 0 < stray.mean() <= MOST_STRAY:
                problem = f"is not a number; {stray.sum():,} such cell(s) are taken as missing"
                self._warnings[name] = (
                    f"Warning: {self._refusal(name, int(stray.argmax()), problem)}"
                )
                cells = pc.if_else(stray, None, cells)
                readable = {mark: fine | stray for mark, fine in readable.items()}
            values = numbers.to_floats(cells, self._decimal_of(name, cells, readable))
        marked = np.isin(values, numbers.marker_values(self.spelling.missing))
        return np.where(np.isfinite(values) & ~marked, values, np.nan)

    def values(self, name: str) -> pd.Series:
        """Numbers if most cells are, so that a stray word is noticed; otherwise text."""
        name = self.find(name)
        if not self._is_typed(name):
            cells = numbers.bare(self._present(name).drop_null()[:10_000])
            readable = numbers.readable(cells, "point") | numbers.readable(cells, "comma")
            if readable.sum() < len(cells) / 2:
                return self.text(name)
        return pd.Series(self.numbers(name))

    def holds_times(self, name: str) -> bool:
        return not self._is_typed(name) and times.look_like_times(self.text(name))

    def sites(self, name: str) -> pd.Series:
        """A column as names, in which the number 7.0 is 7."""
        return pd.Series(self.written(name)).replace("", None)

    def time_keys(self, names: Sequence[str], sites: pd.Series | None = None) -> np.ndarray:
        """Sort keys as (rows, keys); NaN where missing. A date and its clock are one key."""
        if self.spelling.timezone:
            return self.instants(names, sites)[:, None]
        keys, dated = self._keys(names)
        if (
            dated
            and self.offset is None
            and not keys[1:]
            and (again := zones.autumn_repeats(keys[0], sites)).any()
        ):
            # Squeezed into the hour's last second, they follow its first pass in their own order.
            within = keys[0] % zones.HOUR
            keys[0] = keys[0] + again * (zones.HOUR - 1 - within + within / zones.HOUR)
            line = self.lines[again.argmax()]
            self._warnings["clock change"] = (
                f"  line {line:,} starts the hour that a clock change repeats"
            )
        return np.column_stack(keys)

    def instants(self, names: Sequence[str], sites: pd.Series | None = None) -> np.ndarray:
        """Seconds from 1970 in UTC. Without an offset or a time zone, times stand as they are."""
        seconds = times.combined(*self._keys(names))
        if seconds is None:
            raise InputError(f"{self.name}: --time={','.join(names)} does not give dates")
        if self.offset is not None or not self.spelling.timezone:
            return seconds
        instants = zones.to_utc(seconds, self.spelling.timezone, sites)
        if (lost := np.isnan(instants) & ~np.isnan(seconds)).any():
            self._warnings["clock change"] = (
                f"Warning: {lost.sum():,} time(s) do not exist in {self.spelling.timezone}, as on "
                f"line {self.lines[lost.argmax()]:,}. Times without an offset are taken as local"
            )
        return instants

    def _keys(self, names: Sequence[str]) -> tuple[list[np.ndarray], bool]:
        """And whether the first is a date."""
        keys: list[np.ndarray] = []
        dates: list[int] = []
        clocks: list[np.ndarray] = []
        for name in map(self.find, names):
            if not self.holds_times(name) and self.values(name).dtype == float:
                keys.append(self.numbers(name))
                continue
            stamps = self._stamps(name, beside_date=bool(dates))
            dates += [len(keys)] * stamps.dated
            (keys if stamps.dated else clocks).append(stamps.seconds)
        if dates and clocks:
            keys[dates[0]] += clocks.pop(0)
        return keys + clocks, dates[:1] == [0]

    def _stamps(self, name: str, *, beside_date: bool) -> times.Stamps:
        # Each spelling once: a long table repeats it for every site.
        codes, texts = pd.factorize(self.text(name))
        order = self.spelling.date_order.removeprefix("auto")
        try:
            stamps = times.parse_times(
                pd.Series(texts), order, self._earlier.date_order, beside_date=beside_date
            )
        except times.BadTime as error:
            row = int(np.argmax(codes == error.position))
            raise self._refusal(name, row, "is no date or time") from None
        except InputError as error:
            raise InputError(f"{self.name}, column {name!r}: {error}") from None
        if stamps.order:
            self._shown["date_order"] = stamps.order
        self.offset = self.offset if stamps.offset is None else stamps.offset
        return stamps._replace(seconds=np.append(stamps.seconds, np.nan)[codes])

    def _is_typed(self, name: str) -> bool:
        return self._cells[name].type != pa.string()

    def _present(self, name: str) -> pa.ChunkedArray:
        return numbers.without_missing(self._cells[name].cast(pa.string()), self.spelling.missing)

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
            raise self._refusal(name, row, f"is not a number; {fix}")
        if len(possible) == 1:
            self._shown["decimal"] = possible[0]
            return possible[0]
        commas, points = numbers.has(cells, ","), numbers.has(cells, ".")
        if not (commas.any() or points.any()):
            return "point"
        # 1,234 or 1.234: the other columns may show which mark this file uses.
        if len(self._decimal_marks) == 1:
            return next(iter(self._decimal_marks))
        if self._earlier.decimal != "auto":
            return self._earlier.decimal
        # Semicolons hint at decimal commas; so do points that only the longer numbers have.
        doubtful = self._separator == ";" or (self._separator not in ("", ",") and not points.all())
        if not commas.any() and not doubtful:
            return "point"
        row = np.flatnonzero(cells.is_valid().to_numpy())[np.argmax(commas | points)]
        fix = "pass --decimal=point or --decimal=comma"
        raise self._refusal(name, row, f"could have a decimal or a thousands mark; {fix}")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        marks = set()
        for name in self.columns:
            cells = numbers.bare(self._present(name))
            possible = [m for m in numbers.DECIMAL_MARKS if numbers.readable(cells, m).all()]
            marks |= set(possible if len(possible) == 1 else ())
        return marks

    def _drop_units_row(self) -> None:
        """A row of units has words, and no number, where the rows after it have numbers."""

        def is_number(name: str) -> np.ndarray:
            cells = numbers.bare(
                numbers.without_missing(self._cells[name][:20], self.spelling.missing)
            )
            either = numbers.readable(cells, "point") | numbers.readable(cells, "comma")
            return np.where(cells.is_valid().to_numpy(), either, np.nan)

        if len(self) < 2 or any(map(self._is_typed, self.columns)):
            return
        kinds = np.array([is_number(name) for name in self.columns])
        numeric = (kinds[:, 1:] == 1).any(axis=1) & ~(kinds[:, 1:] == 0).any(axis=1)
        if (kinds[numeric, 0] == 0).any() and not (kinds[:, 0] == 1).any():
            self._cells = {name: cells[1:] for name, cells in self._cells.items()}
            self.lines = self.lines[1:]
            self._ignored["row of units"] = 1

    def _refusal(self, name: str, row: int, problem: str) -> InputError:
        cell = str(self._cells[name][row].as_py())[:40]
        return InputError(
            f"{self.name}, line {self.lines[row]:,}, column {name!r}: {cell!r} {problem}"
        )
