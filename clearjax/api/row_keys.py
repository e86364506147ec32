"""The columns that say which time and site each forecast is for, as the user's tables have them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clearjax.model.model import LiveModel
from clearjax.tables.labelled import Observations
from clearjax.tables.table import Table
from clearjax.tables.zones import as_text, utc_offsets

TIME_UNIT = pd.DatetimeIndex(["2000-01-01 00:00:00"]).unit  # that of times which pandas reads


def written_keys(
    model: LiveModel, table: Table | None, rows: Observations, time: Sequence[str] = ()
) -> pd.DataFrame:
    """For a file. `time` names other columns of the table to take in place of the model's."""
    if table is not None:
        columns = {name: table.written(name) for name in _names(model, table, time)}
        return pd.DataFrame(columns, range(len(rows)))
    times = as_text(rows.times[:, 0], model.table.zone, model.table.has_offsets)
    return _with_sites(model, rows, times)


def typed_keys(
    model: LiveModel, table: Table | None, rows: Observations, data: pd.DataFrame | None
) -> pd.DataFrame:
    """For a data frame: those of `data`, with its index, or else times with the model's zone."""
    if table is not None and data is not None:
        return data[[name for name in _names(model, table) if name in data]]
    instants, zone = rows.times[:, 0].astype(np.int64), model.table.zone
    if model.table.has_offsets:
        times = pd.to_datetime(instants, unit="s", utc=True).tz_convert(zone or "UTC")
    else:
        times = pd.to_datetime(instants + utc_offsets(instants, zone), unit="s")
    return _with_sites(model, rows, times.as_unit(TIME_UNIT))


def _names(model: LiveModel, table: Table, time: Sequence[str] = ()) -> list[str]:
    usual = [name for name in model.table.columns.time if table.matches(name)]
    return [table.find(name) for name in (*(time or usual), model.setup.group) if name]


def _with_sites(
    model: LiveModel, rows: Observations, times: list[str] | pd.DatetimeIndex
) -> pd.DataFrame:
    keys = pd.DataFrame({model.table.columns.time[0]: times})
    if model.setup.group:
        keys[model.setup.group] = rows.features[model.setup.group].tolist()
    return keys
