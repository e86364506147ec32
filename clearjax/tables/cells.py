"""What every format is read into: named columns of cells, within limits."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 4 * 10**9, 2000, 2 * 10**8


class Cells(NamedTuple):
    columns: dict[str, pa.ChunkedArray]  # trimmed text, or typed numbers
    lines: np.ndarray  # where each row stands in the file
    ignored: Counter[str]  # lines that were no rows, by kind
    separator: str = ""  # of a text file
    encoding: str = ""
    typed: Mapping[str, np.ndarray] = {}  # Excel's numbers among the text; NaN elsewhere
    left_out: Mapping[str, str] = {}  # columns that are no features by default, and why


def named(names: Iterable[str], columns: Iterable[pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    found: dict[str, pa.ChunkedArray] = {}
    for position, (given, column) in enumerate(zip(names, columns, strict=True), 1):
        name = " ".join(given.split())
        if not name and not pc.any(pc.not_equal(column.cast(pa.string()), "")).as_py():
            continue
        if name in found and not found[name].equals(column):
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
