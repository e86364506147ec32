"""The daily jobs: a model learns from a table, and predicts for one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import write_frame
from clearjax.core.notices import Notify, SuspectDataWarning
from clearjax.core.quantiles import column_of
from clearjax.data import remarks
from clearjax.model import reading, versions
from clearjax.model.file import encode_model, load_model
from clearjax.model.forecasts import OUTPUTS
from clearjax.model.model import Learned, LiveModel
from clearjax.model.options import JobOptions
from clearjax.model.reading import Data
from clearjax.tables.labelled import Observations, warn_of_rows
from clearjax.tables.table import Table
from clearjax.tables.zones import as_text


class Update(NamedTuple):
    """What learning from a table did."""

    model: LiveModel
    rows: int  # new targets
    corrected: int
    held: int
    findings: list[str]  # why rows were held back
    scores: dict[str, float]  # of the new rows' forecasts
    changed: bool  # whether the model is worth saving


class Predictions(NamedTuple):
    """A model's outputs for some rows."""

    model: LiveModel
    table: Table | None  # None for the rows up to the horizon
    rows: Observations
    outputs: pd.DataFrame

    def key_columns(self, time: Sequence[str] = ()) -> list[str]:
        """The table's time and group columns. By default, the model's time if the table has it."""
        assert self.table is not None
        usual = [name for name in self.model.table.columns.time if self.table.matches(name)]
        return [
            self.table.find(name) for name in (*(time or usual), self.model.setup.group) if name
        ]


def learn_file(path: Path, data: Path, job: JobOptions, notify: Notify) -> Update:
    """Creates the model or continues it. Without news, the file stays as it is."""
    with versions.alone_with(path, notify):
        update = learn_table(load_model(path, notify) if path.exists() else None, data, job, notify)
        if update.changed:
            versions.replace(path, encode_model(update.model))
    return update


def learn_table(model: LiveModel | None, data: Data, job: JobOptions, notify: Notify) -> Update:
    if model is None:
        model, table, rows = reading.first_table(data, job, notify)
    else:
        model, table, rows = reading.next_table(model, data, job, notify)
    reading.warn_of_unused_settings(model.setup, job, notify)
    model.setup.spec.require_stream(model.setup.method)
    learned = model.learn(rows, notify, accept=job.screen.accept, scored=True)
    if table.assumed and learned.corrected:
        raise InputError(
            f"{table.name}: {table.assumed}, but then {learned.corrected:,} row(s) would replace "
            "others. Pass --timezone with the zone of the times that have no offset"
        )
    _remark_on(learned, model, notify)
    findings = [finding.describe(model.table.columns.target) for finding in learned.findings]
    for finding in findings:
        notify(SuspectDataWarning(finding))
    today, model = datetime.now(UTC).date(), learned.model
    screen = model.screen.noting([f"{today}, {table.name}: {finding}" for finding in findings])
    return Update(
        replace(model, screen=screen),
        learned.new,
        learned.corrected,
        learned.held,
        findings,
        learned.track.scores(),
        changed=bool(learned.held or (len(learned.rows) and model.rows_learned)),
    )


def predict_file(
    path: Path,
    data: Path | None,
    out: Path,
    levels: tuple[float, ...],
    job: JobOptions,
    notify: Notify,
) -> int:
    """Writes CSV, and returns how many rows."""
    sources = [source for source in (path, data) if source and source.exists()]
    if out.exists() and any(out.samefile(source) for source in sources):
        raise InputError("--out would overwrite the model or the data")
    if out.suffix.lower() in (".xlsx", ".parquet", ".gz", ".tsv"):
        raise InputError("--out is written as CSV; give it a name that ends in .csv")
    predictions = predict_table(load_model(path, notify), data, levels, job, notify)
    keys = pd.DataFrame(_written_keys(predictions, job.columns.time), predictions.outputs.index)
    write_frame(out, pd.concat([keys, predictions.outputs], axis=1))
    return len(keys)


def predict_table(
    model: LiveModel, data: Data | None, levels: tuple[float, ...], job: JobOptions, notify: Notify
) -> Predictions:
    """For each row of the table or, without one, for the rows up to the horizon."""
    model, table = reading.with_bounds(model, job), None
    if data is None:
        rows = model.current.coming_rows()
    else:
        model, table, rows = reading.table_to_predict(model, data, job, notify)
    values = np.full((len(rows), len(OUTPUTS) + len(levels)), np.nan)
    placed = np.isfinite(rows.times).all(axis=1)
    if placed.any():
        forecast = model.predict(rows.only(placed), notify)
        values[placed] = np.hstack([forecast.outputs, forecast.at(levels, model.limits.likely)])
    warn_of_rows(~placed, rows.lines, "lack a time or a site and stay empty", notify)
    if not model.fit:
        notify(f"The fit is provisional until the model has {model.warmup_needs}.")
    outputs = pd.DataFrame(values, columns=[*OUTPUTS, *map(column_of, levels)])
    return Predictions(model, table, rows, outputs)


def _written_keys(predictions: Predictions, time: Sequence[str]) -> dict[str, Any]:
    model, table, rows, _ = predictions
    if table is not None:
        return {name: table.written(name) for name in predictions.key_columns(time)}
    times = as_text(rows.times[:, 0], model.table.zone, model.table.has_offsets)
    keys: dict[str, Any] = {model.table.columns.time[0]: times}
    if model.setup.group:
        keys[model.setup.group] = rows.features[model.setup.group].array
    return keys


def _remark_on(learned: Learned, before: LiveModel, notify: Notify) -> None:
    """On the rows that were learned, and on the columns once warm-up has fixed them."""
    rows, fit = learned.rows, learned.model.fit
    remarks.on_markers(rows, before.table.columns.target, notify)
    if fit and not before.fit:
        remarks.on_pipeline(fit.pipeline, rows, notify)
    if not before.setup.options.reads_time:
        remarks.on_seasons(learned.times, learned.track.target - learned.track.prediction, notify)
