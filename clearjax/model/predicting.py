"""The daily job that predicts: from a model and a table to a row of forecasts for each row."""

import copy
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import write_csv
from clearjax.core.notices import Notify
from clearjax.core.quantiles import column_of, parse_levels
from clearjax.data.remarks import LACKING
from clearjax.features.pipeline import Pipeline
from clearjax.model.file import Model, load_model
from clearjax.model.fit import OUTPUTS
from clearjax.model.forecast_model import ForecastModel
from clearjax.model.issuing import coming_rows
from clearjax.model.model import LiveModel
from clearjax.model.options import Limits
from clearjax.model.reading import Data, Given, in_step_with, remark_on_new_columns
from clearjax.model.setup import continued
from clearjax.tables import timing
from clearjax.tables.labelled import Labelled, warn_of_rows
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import Table
from clearjax.tables.zones import as_text


def predict_file(path: Path, data: Path | None, out: Path, given: Given, notify: Notify) -> int:
    """Writes CSV, and returns how many rows."""
    if out.exists() and any(
        source and source.exists() and out.samefile(source) for source in (path, data)
    ):
        raise InputError("--out would overwrite the model or the data")
    if out.suffix.lower() in (".xlsx", ".parquet", ".gz", ".tsv"):
        raise InputError("--out is written as CSV; give it a name that ends in .csv")
    write_frame(out, frame := predict_table(load_model(path), data, given, notify))
    return len(frame)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """What is missing gets an empty cell."""
    cells = frame.astype(object).where(frame.notna(), None)
    write_csv(path, itertools.chain([frame.columns], cells.itertuples(index=False, name=None)))


def predict_table(model: Model, data: Data | None, given: Given, notify: Notify) -> pd.DataFrame:
    """The time and group columns as they were written, then the outputs."""
    levels, model = parse_levels(given.get("quantiles", ())), copy.copy(model)
    continued(model, {name: given[name] for name in given.keys() & {"timezone"}})
    model.limits = Limits.pick(given).limits if "bounds" in given else model.limits
    if isinstance(model, LiveModel):
        if data is None:
            raise InputError("--data is needed")
        keys, outputs = _predict_rows(model, data, given, levels, notify)
    else:
        model, keys, rows = (
            _coming(model) if data is None else _to_forecast(model, data, given, notify)
        )
        outputs = np.full((len(rows.target), len(OUTPUTS) + len(levels)), np.nan)
        if (placed := np.isfinite(rows.times[:, 0])).any():
            outputs[placed] = model.outputs(
                model.forecast(rows.only(placed), notify).quantiles, levels
            )
        warn_of_rows(~placed, rows.lines, "lack a time or a site and stay empty", notify)
    if not model.fitted:
        notify(f"The fit is provisional until the model has {model.warmup_needs}.")
    values = pd.DataFrame(outputs, columns=[*OUTPUTS, *map(column_of, levels)])
    return pd.concat([pd.DataFrame(keys, values.index), values], axis=1)


def _predict_rows(
    model: LiveModel, data: Data, given: Given, levels: tuple[float, ...], notify: Notify
) -> tuple[dict[str, Any], np.ndarray]:
    pipeline = model.current().pipeline
    table = Table(data, pipeline.categories, Spelling.pick(given), model.job)
    frame = model.watch.without_wild(_inputs(table, pipeline, model.outlook.group))
    outputs = model.predict(frame, levels)
    table.report(notify)
    remark_on_new_columns(model, table, notify)
    warn_of_rows(~pipeline.complete(frame), table.lines, LACKING, notify)
    usual = [name for name in model.job.get("time", ()) if table.matches(name)]
    return _keys(table, Columns.pick(given).time or usual, model.outlook.group), outputs


def _to_forecast(
    model: ForecastModel, data: Data, given: Given, notify: Notify
) -> tuple[ForecastModel, dict[str, Any], Labelled]:
    time, group = model.job["time"], model.outlook.group
    table = Table(data, time, Spelling.pick(given), model.job)
    frame = _inputs(table, model.current().layout.pipeline, group, model.outlook.observed)
    instants = timing.instants(table, time, frame[group] if group else None)
    instants = np.where(frame[group].isna(), np.nan, instants) if group else instants
    table.report(notify)
    remark_on_new_columns(model, table, notify)
    rows = Labelled(frame, np.full(len(table), np.nan), instants[:, None], table.lines, {})
    return in_step_with(table, model), _keys(table, Columns.pick(given).time or time, group), rows


def _coming(model: ForecastModel) -> tuple[ForecastModel, dict[str, Any], Labelled]:
    rows, group = coming_rows(model.current()), model.outlook.group
    keys = {model.job["time"][0]: as_text(rows.times[:, 0], model.timezone, model.job["offsets"])}
    return model, keys | ({group: rows.features[group].tolist()} if group else {}), rows


def _inputs(
    table: Table, pipeline: Pipeline, group: str, unread: tuple[str, ...] = ()
) -> pd.DataFrame:
    columns = {
        name: np.nan if name in unread else table.values(name, text=values is not None)
        for name, values in pipeline.categories.items()
    }
    return pd.DataFrame(columns | ({group: table.sites(group)} if group else {}), range(len(table)))


def _keys(table: Table, time: list[str] | tuple[str, ...], group: str) -> dict[str, Any]:
    return {table.find(name): table.written(name) for name in (*time, group) if name}
