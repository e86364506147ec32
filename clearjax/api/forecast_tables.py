"""The table that answers a job: its keys beside its outputs, and as a Parquet file."""

import contextlib
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from clearjax.api.row_keys import TIME_UNIT, typed_keys, written_keys
from clearjax.core.errors import InputError
from clearjax.model.explaining import Explanation
from clearjax.model.model import LiveModel
from clearjax.tables import timing
from clearjax.tables.labelled import Observations
from clearjax.tables.table import Table
from clearjax.tables.zones import utc_offsets

BASE, CALENDAR, PAST, PREDICTION = "base", "calendar", "past", "prediction"


def beside(keys: pd.DataFrame, outputs: pd.DataFrame) -> pd.DataFrame:
    """With the index of the keys."""
    keys = keys.set_axis(_apart(keys.columns, outputs.columns), axis=1)
    return pd.concat([keys.reset_index(drop=True), outputs], axis=1).set_axis(keys.index)


def explanation_table(parts: Explanation, prediction: np.ndarray) -> pd.DataFrame:
    names = _apart(parts.inputs, (BASE, CALENDAR, PAST, PREDICTION))
    inputs = dict(zip(names, parts.inputs.values(), strict=True))
    ours = {CALENDAR: parts.calendar, PAST: parts.past, PREDICTION: prediction}
    return pd.DataFrame({BASE: parts.base, **inputs, **ours})


def parquet_keys(
    model: LiveModel, table: Table | None, rows: Observations, time: Sequence[str]
) -> pd.DataFrame:
    """As `written_keys`, but times are no text."""
    if table is None or (rows.timed and not time):
        return typed_keys(model, None, rows, None)
    keys = written_keys(model, table, rows, time)
    for name in time or model.table.columns.time:
        with contextlib.suppress(InputError):  # a column to copy need hold no times
            if not (table.holds_numbers(name := table.find(name)) or model.table.labels):
                keys[name] = _times(table, name)
    return keys


def _times(table: Table, name: str) -> pd.DatetimeIndex:
    instants = timing.instants(table, [name])
    times = pd.to_datetime(instants, unit="s").as_unit(TIME_UNIT)
    if table.known_spelling().get("offsets"):
        return times.tz_localize("UTC").tz_convert(table.zone or "UTC")
    return times + pd.to_timedelta(utc_offsets(np.nan_to_num(instants), table.zone), unit="s")


def _apart(names: Iterable[str], ours: Collection[str]) -> list[str]:
    """The user's names, with a mark on each that is one of ours too."""
    marked = list(names)
    for place, name in enumerate(marked):
        if name in ours:
            while name in ours or name in marked:
                name += " (data)"
            marked[place] = name
    return marked
