"""The La Haute Borne wind farm, which ships with the package."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np

from clearjax.core.errors import Notify
from clearjax.data.stream import Phases, Sizes, Stream
from clearjax.data.tables.options import Columns, Spelling

BUNDLED_FARM = Path(__file__).with_name("la_haute_borne.csv.gz")
TARGET = "power"
# In fewer rows a column can look constant or like a counter, and the reader leaves it out.
FEWEST_ROWS = 100


def bundled_farm(columns: Columns, sizes: Sizes, notify: Notify) -> Stream:
    """The file is known to be clean, so only a user's own choices need the table reader."""
    header, *lines = gzip.decompress(BUNDLED_FARM.read_bytes()).decode().splitlines()
    phases = Phases.fit(sizes, len(lines), BUNDLED_FARM.name)
    if columns != Columns() or phases.seen < FEWEST_ROWS:
        return as_table(columns, sizes, notify)
    _time, *features, _target = header.split(",")
    values = np.loadtxt((line.partition(",")[2] for line in lines[: phases.total]), delimiter=",")
    x, y = values[:, :-1].copy(), values[:, -1:].copy()
    return Stream(x, y, phases, tuple(features), TARGET)


def as_table(columns: Columns, sizes: Sizes, notify: Notify) -> Stream:
    from clearjax.data.table import table_stream
    from clearjax.data.tables.table import Table

    table = Table(BUNDLED_FARM, [TARGET], Spelling())
    columns = replace(columns, target=columns.target or TARGET)
    return table_stream(table, columns, sizes, notify if columns.features else lambda _: None)
