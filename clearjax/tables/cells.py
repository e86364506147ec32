"""What every format is read into: named columns of cells, within limits."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.tables.forms import STRING, Text, content_of

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 4 * 10**9, 2000, 2 * 10**8


class Column:
    """A column of trimmed text, in which an empty cell is ""."""

    kind: Literal["text", "number", "time", "boolean"] = "text"
    typed: pa.Array | None = None  # the values, unless they are text
    zone = ""  # of typed times

    def __init__(self, text: Text, stored: np.ndarray | None = None) -> None:
        self.text = text
        self.stored = stored  # Excel's numbers among the text; NaN elsewhere

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.text.take(rows), None if self.stored is None else self.stored[rows])

    def rearranged(self, rows: np.ndarray) -> "Column":
        """As `take`, for rows that may repeat or come in any order."""
        stored = None if self.stored is None else self.stored[rows]
        return Column(Text(self.text.cells.take(rows)), stored)


class FrameColumn(Column):
    """A data frame's column. It keeps its type, and becomes text only when that is asked for."""

    def __init__(self, series: pd.Series) -> None:
        series = series.infer_objects()
        if pd.api.types.infer_dtype(series) == "decimal":
            series = series.astype(float)
        self.series = series
        self.stored = None
        self.typed = _typed(series)
        if self.typed is None:
            return
        self.zone = getattr(self.typed.type, "tz", None) or ""
        if pa.types.is_integer(self.typed.type) or pa.types.is_floating(self.typed.type):
            self.kind = "number"
        elif self.typed.null_count < len(self.typed):  # or else it could stand for anything
            self.kind = "boolean" if pa.types.is_boolean(self.typed.type) else "time"

    @cached_property
    def text(self) -> Text:  # type: ignore[override]
        cells = _arrow(self.series if _is_native(self.series) else self.series.astype("string"))
        return Text(pc.utf8_trim_whitespace(cells.cast(STRING)).fill_null(""))

    def rearranged(self, rows: np.ndarray) -> Column:
        return type(self)(self.series.take(rows).reset_index(drop=True))


class MadeColumn(FrameColumn):
    """Numbers that have been read already."""


def _typed(series: pd.Series) -> pa.Array | None:
    if _is_native(series):
        return _arrow(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = _typed(series.cat.categories.to_series())
        if categories is not None:
            codes = series.cat.codes.to_numpy()
            return categories.take(pa.array(codes, mask=codes < 0))
    if isinstance(series.dtype, pd.PeriodDtype):
        label = str(pd.Period("2000-01-01", series.dt.freq))
        if ":" in label:
            return _arrow(series.dt.to_timestamp())
        if "-" in label:  # years and quarters are read by their labels, as in a file
            return _arrow(series.dt.to_timestamp()).cast(pa.date32())
    return None


def _is_native(series: pd.Series) -> bool:
    """Whether it holds booleans, numbers or times."""
    return series.dtype.kind in "biufM"


def _arrow(series: pd.Series) -> pa.Array:
    return pa.chunked_array(pa.array(series)).combine_chunks()


class Cells(NamedTuple):
    """A table as it was read, before its text is taken for numbers or times."""

    columns: dict[str, Column]
    lines: np.ndarray  # where each row stands in the file
    ignored: Counter[str]  # lines that were no rows, by kind
    separator: str = ""  # of a text file
    encoding: str = ""
    left_out: Mapping[str, str] = {}  # columns that are no features by default, and why


def named(names: Iterable[str], columns: Iterable[Column]) -> dict[str, Column]:
    """The columns by name, without copies and without those that have neither name nor cells."""
    found: dict[str, Column] = {}
    for position, (given, column) in enumerate(zip(names, columns, strict=True), 1):
        name = " ".join(given.split())
        if not name and not content_of(column.text.cells).size:
            continue
        if name in found and not found[name].text.cells.equals(column.text.cells):
            raise InputError(f"two different columns are named {name!r}; rename one")
        found[name or f"column {position}"] = column
    return found


def limit_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"its content is larger than the limit of {MAX_BYTES / 1e9:g} GB")


def limit_cells(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"it has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise InputError(f"it has more than the limit of {MAX_CELLS:,} cells")
