"""From a column for each site or time to a row for each."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from clearjax.tables import stamps
from clearjax.tables.cells import FrameColumn, MadeColumn, limit_cells
from clearjax.tables.forms import STRING, Text
from clearjax.tables.periods.base import MONTH_NAMES
from clearjax.tables.periods.of_year import is_label
from clearjax.tables.table import Table

NUMBERED = re.compile(rf"(?i)([^\W\d]*)[ _]?\d+ ?(?:a|{stamps.AGAIN})?")
CLOCK_START = re.compile(r"\d\d?[:.h]\d\d")


def stacked_numbers(table: Table, names: Sequence[str]) -> np.ndarray:
    """Line by line. A column that the table lacks is empty."""
    empty = np.full(len(table), np.nan)
    return np.column_stack([table.numbers(n) if table.matches(n) else empty for n in names]).ravel()


def stacked(table: Table, names: Sequence[str], key: str, target: str) -> Table:
    """With a row for each cell of the named columns: its name in `key`, its number in `target`."""
    gone = {column for name in names for column in table.matches(name)}
    others = [name for name in table.columns if name not in gone]
    limit_cells(len(table) * len(names), len(others) + 2)
    values = stacked_numbers(table, names)
    rows = np.repeat(np.arange(len(table)), len(names))
    keys = pd.Series(names, dtype="string").take(np.tile(np.arange(len(names)), len(table)))
    made = {key: FrameColumn(keys.reset_index(drop=True)), target: MadeColumn(pd.Series(values))}
    return table.rearranged(rows, others).with_columns(made)


def times_in_header(table: Table, taken: Collection[str] = ()) -> list[str]:
    """The columns whose names are dates, clock times or periods; failing those, numbered ones."""
    names = [name for name in table.columns if name not in taken]
    if times := [name for name in names if _is_time(name)]:
        return times
    letters = {name: match[1] for name in names if (match := NUMBERED.fullmatch(name))}
    usual = Counter(letters.values()).most_common(1)
    return [name for name in letters if letters[name] == usual[0][0]]


def _is_time(name: str) -> bool:
    if not any(map(str.isdigit, name)):
        return name.title() in MONTH_NAMES or name.lower().rstrip(".") in (*stamps.MONTHS, "sept")
    if CLOCK_START.match(name) or is_label(name):
        return True
    return stamps.look_like_times(Text(pa.array([name], STRING)))
