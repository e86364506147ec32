"""The daily jobs: a model learns from a table, and predicts for one."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.api.forecast_tables import beside, explanation_table, parquet_keys
from clearjax.api.joint import Joint, JointRequest
from clearjax.api.row_keys import written_keys
from clearjax.core.errors import InputError
from clearjax.core.files import write_frame, write_parquet
from clearjax.core.notices import ForecastWarning, Notify
from clearjax.core.quantiles import column_of
from clearjax.data import remarks
from clearjax.model import reading, versions
from clearjax.model.explaining import Explainer
from clearjax.model.file import encode_model, load_model
from clearjax.model.findings import tell_of
from clearjax.model.forecasts import OUTPUTS, Forecast
from clearjax.model.model import Learned, LiveModel
from clearjax.model.options import JobOptions
from clearjax.model.reading import Data
from clearjax.model.record import Record
from clearjax.model.record_file import add_to_record, read_record, remove_record
from clearjax.model.setup import is_expert
from clearjax.tables.labelled import Observations, warn_of_rows
from clearjax.tables.table import Table


class Update(NamedTuple):
    """What learning from a table did."""

    model: LiveModel
    rows: int  # new targets
    corrected: int
    held: int
    released: int  # targets that had waited
    findings: list[str]  # what was suspect
    scores: dict[str, float]  # of the new rows' forecasts
    origins: dict[str, int]  # how many of those were issued, and how many replayed
    failed: int  # new rows whose forecast was no number
    changed: bool  # whether the model is worth saving


class Predictions(NamedTuple):
    """A model's outputs for some rows."""

    model: LiveModel
    table: Table | None  # None for the rows up to the horizon
    rows: Observations
    outputs: pd.DataFrame
    record: Record  # of those whose targets have yet to come
    failed: int  # rows for which the model gave no number
    joint: Joint | None = None  # if the outputs are totals or paths


def learn_file(path: Path, data: Path | None, job: JobOptions, notify: Notify) -> Update:
    """Creates the model or continues it. Without news, the file stays as it is."""
    with versions.alone_with(path, notify):
        versions.warn_if_gone(path, notify)
        model = open_model(path, notify) if path.exists() else None
        update = learn_table(model, data, job, notify)
        if update.changed:
            if model is None:
                remove_record(path)
            versions.replace(path, encode_model(update.model))
    return update


def open_model(path: Path, notify: Notify) -> LiveModel:
    """With the forecasts that are recorded beside it."""
    model = _load(path, notify)
    return model.with_record(read_record(path, model, notify))


def learn_table(
    model: LiveModel | None, data: Data | None, job: JobOptions, notify: Notify
) -> Update:
    """Without a table, it only takes the job's options: `accept` releases the rows that wait."""
    stored, table = model, None
    if data is not None and model is None:
        model, table, rows = reading.first_table(data, job, notify)
    elif data is not None and model is not None:
        model, table, rows = reading.next_table(model, data, job, notify)
    elif model is not None and job.given & reading.CHANGEABLE:
        model, rows = reading.with_options(model, job, notify), Observations.none()
    else:
        raise InputError("--data is needed")
    reading.warn_of_unused_settings(model.setup, job, notify)
    if not (model.setup.options.horizon and is_expert(model.setup.spec)):
        model.setup.spec.require_stream(model.setup.method)
    learned = model.learn(rows, notify, accept=job.screen.accept, scored=True)
    if table is not None and table.assumed and learned.corrected:
        raise InputError(
            f"{table.name}: {table.assumed}, but then {learned.corrected:,} row(s) would replace "
            "others. Pass --timezone with the zone of the times that have no offset"
        )
    _remark_on(learned, model, notify)
    screened, track, after = learned.screened, learned.track, learned.model
    findings = tell_of(screened.findings, model.table.columns.target, notify)
    source = f"{datetime.now(UTC).date()}, {table.name if table else 'no table'}"
    after = replace(after, log=after.log.noting([f"{source}: {text}" for text in findings]))
    failed = learned.failed
    if failed:
        cause = f"{model.setup.method} gave no finite number"
        notify(ForecastWarning(f"{failed:,} new row(s) had no forecast, since {cause}"))
    changed = bool(len(learned.rows) and after.rows_learned)
    changed |= not after.quarantine.equals(model.quarantine)
    changed |= not after.runs.equals(model.runs)
    if lines := after.table.log:  # those of a step that has not ended are news too
        changed |= not (stored and stored.table.log and lines.equals(stored.table.log))
    if stored is not None:
        changed |= (stored.setup.options, stored.bounds) != (after.setup.options, after.bounds)
    return Update(
        model=after,
        rows=learned.new,
        corrected=learned.corrected,
        held=screened.held,
        released=screened.released,
        findings=findings,
        scores=track.scores(),
        origins=track.origins(),
        failed=failed,
        changed=changed,
    )


def predict_file(
    path: Path,
    data: Path | None,
    out: Path,
    levels: tuple[float, ...],
    job: JobOptions,
    notify: Notify,
    *,
    record: bool = True,
    request: JointRequest | None = None,
    explain: bool = False,
) -> Predictions:
    """Writes CSV or Parquet, and records the forecasts beside the model."""
    sources = [source for source in (path, data) if source and source.exists()]
    if out.exists() and any(out.samefile(source) for source in sources):
        raise InputError("--out would overwrite the model or the data")
    if out.suffix.lower() in (".xlsx", ".gz", ".tsv"):
        raise InputError("--out is written as CSV or Parquet; end its name in .csv or .parquet")
    is_parquet = out.suffix.lower() == ".parquet"
    keys_of, write = (parquet_keys, write_parquet) if is_parquet else (written_keys, write_frame)
    model = _load(path, notify)
    predictions = predict_table(
        model, data, levels, job, notify, record=record, request=request, explain=explain
    )
    keys = keys_of(predictions.model, predictions.table, predictions.rows, job.columns.time)
    if predictions.joint:
        keys = predictions.joint.keys(keys, predictions.model, None)
    write(out, beside(keys, predictions.outputs))
    if len(predictions.record):
        add_to_record(path, predictions.model, predictions.record, notify)
    return predictions


def predict_table(
    model: LiveModel,
    data: Data | None,
    levels: tuple[float, ...],
    job: JobOptions,
    notify: Notify,
    *,
    record: bool,
    request: JointRequest | None = None,
    explain: bool = False,
) -> Predictions:
    """For each row of the table or, without one, for the rows up to the horizon.

    With `explain`, the outputs are the prediction and its parts.
    """
    model, table = reading.with_bounds(model, job), None
    if data is None:
        rows = reading.coming_rows(model, notify)
    else:
        model, table, rows = reading.table_to_predict(model, data, job, notify)
    joint = Joint.of(request, model, table, rows, notify) if request else None
    values = np.full((len(rows), len(OUTPUTS) + len(levels)), np.nan)
    placed, issued = np.isfinite(rows.times).all(axis=1), Record()
    if explain and not placed.any():
        raise InputError("there is no row to forecast")
    explainer = Explainer.of(model, rows.only(placed)) if explain else None
    if placed.any():
        forecast, findings = model.predict(rows.only(placed), notify)
        tell_of(findings, model.table.columns.target, notify)
        values[placed] = np.hstack([forecast.outputs, forecast.at(levels, model.limits.likely)])
        if record:
            issued = _record_of(model, table, rows.only(placed), forecast, notify)
    warn_of_rows(~placed, rows.lines, "lack a time or a site and stay empty", notify)
    if not model.fit:
        notify(f"The fit is provisional until the model has {model.warmup_needs}.")
    outputs = pd.DataFrame(values, columns=[*OUTPUTS, *map(column_of, levels)])
    failed = int(np.sum(placed & ~np.isfinite(values).all(axis=1)))
    if explainer:
        prediction = values[placed, 0]
        outputs = explanation_table(explainer.explanation(prediction), prediction)
        outputs = outputs.set_axis(np.flatnonzero(placed)).reindex(range(len(rows)))
        outputs = joint.summed(outputs) if joint else outputs
    elif joint:
        outputs = joint.outputs(model, rows, forecast, levels, notify)
    rows = reading.as_stamped(model, rows)
    return Predictions(model, table, rows, outputs, issued, failed, joint)


def _record_of(
    model: LiveModel, table: Table | None, rows: Observations, forecast: Forecast, notify: Notify
) -> Record:
    if table is not None and not rows.timed:
        try:
            rows = replace(rows, times=reading.times_to_record(model, table))
        except InputError as error:
            notify(f"The forecasts are not recorded, so learn will replay them: {error}")
    return (
        model.record_of(rows, forecast, datetime.now(UTC).timestamp()) if rows.timed else Record()
    )


def _load(path: Path, notify: Notify) -> LiveModel:
    with versions.pointing_to_undo(path):
        return load_model(path, notify)


def _remark_on(learned: Learned, before: LiveModel, notify: Notify) -> None:
    """On the rows that were learned, and on the columns once warm-up has fixed them."""
    rows, fit = learned.rows, learned.model.fit
    remarks.on_markers(rows, before.table.columns.target, notify)
    if fit and not before.fit:
        remarks.on_pipeline(fit.pipeline, rows, notify)
    elif fit and before.fit:
        remarks.on_new_inputs(fit.pipeline, before.fit.pipeline, notify)
    if not before.setup.options.reads_time:
        remarks.on_seasons(learned.times, learned.track.target - learned.track.prediction, notify)
