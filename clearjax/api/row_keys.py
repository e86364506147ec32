"""The columns that say which time and site each forecast is for, as the user's tables have them."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import pandas as pd

from clearjax.model.model import LiveModel
from clearjax.model.table_format import TableFormat
from clearjax.tables.cells import FrameColumn
from clearjax.tables.labelled import Observations
from clearjax.tables.table import Table
from clearjax.tables.zones import utc_offsets

TIME_UNIT = pd.DatetimeIndex(["2000-01-01 00:00:00"]).unit  # that of times which pandas reads


def written_keys(
    model: LiveModel, table: Table | None, rows: Observations, time: Sequence[str] = ()
) -> pd.DataFrame:
    """For a file. `time` names other columns of the table to take in place of the model's."""
    if table is None or (model.table.makes_times and not time):
        return _own_keys(model, rows, model.table.time_columns)
    columns = {name: table.written(name) for name in _names(model, table, time)}
    return pd.DataFrame(columns, range(len(rows)))


def typed_keys(
    model: LiveModel, table: Table | None, rows: Observations, data: pd.DataFrame | None
) -> pd.DataFrame:
    """For a data frame: those of `data`, with its index if the rows are still its own."""
    if table is None or data is None or model.table.makes_times:
        return _own_keys(model, rows, lambda instants: _typed_times(model.table, instants))
    names = _names(model, table)
    if len(rows) == len(data):
        return data[[name for name in names if name in data]]
    return pd.DataFrame({name: cast(FrameColumn, table.column(name)).series for name in names})


def _names(model: LiveModel, table: Table, time: Sequence[str] = ()) -> list[str]:
    usual = [name for name in model.table.columns.time if table.matches(name)]
    return [table.find(name) for name in (*(time or usual), *model.table.site_keys)]


def _own_keys(
    model: LiveModel, rows: Observations, times: Callable[[np.ndarray], pd.DataFrame]
) -> pd.DataFrame:
    """From the rows alone. Those without a time or a site stay empty."""
    placed = np.flatnonzero(np.isfinite(rows.times[:, 0]))
    parts = [times(rows.times[placed, 0])]
    if model.setup.group:
        parts.append(model.table.site_columns(rows.features[model.setup.group].iloc[placed]))
    return pd.concat(parts, axis=1).set_axis(placed).reindex(range(len(rows)))


def _typed_times(written: TableFormat, instants: np.ndarray) -> pd.DataFrame:
    """Labels, or else times, which have a zone if the model's had offsets."""
    if written.labels:
        return written.labels.typed(instants, written.zone)
    instants = instants.astype(np.int64)
    if written.has_offsets:
        times = pd.to_datetime(instants, unit="s", utc=True).tz_convert(written.zone or "UTC")
    else:
        times = pd.to_datetime(instants + utc_offsets(instants, written.zone), unit="s")
    return pd.DataFrame({written.columns.time[0]: times.as_unit(TIME_UNIT)})
