"""The daily job that learns: from a model and a table to a newer model."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, SuspectDataWarning
from clearjax.data import remarks
from clearjax.model import versions
from clearjax.model.file import Model, encode_model, load_model
from clearjax.model.forecast_model import ForecastModel
from clearjax.model.journal import KEPT
from clearjax.model.model import LiveModel
from clearjax.model.options import Intent, Limits
from clearjax.model.reading import Data, Given, in_step_with
from clearjax.model.setup import continued, new_model, read_rows
from clearjax.model.watch import score_track
from clearjax.tables import labelled
from clearjax.tables.labelled import Labelled
from clearjax.tables.options import Columns


class Learned(NamedTuple):
    model: Model
    rows: int
    corrected: int
    held: int
    findings: list[str]  # why rows were held back
    scores: dict[str, float]  # on the new rows, before they were learned
    changed: bool = False


def learn_file(path: Path, data: Path, given: Given, notify: Notify) -> Learned:
    """Creates the model or continues it. Without news, the file stays as it is."""
    with versions.alone_with(path, notify):
        learned = learn_table(load_model(path) if path.exists() else None, data, given, notify)
        if learned.changed:
            versions.replace(path, encode_model(learned.model))
    return learned


def learn_table(model: Model | None, data: Data, given: Given, notify: Notify) -> Learned:
    """The given model is left as it is."""
    table, rows = read_rows(model, data, given, notify)
    model = in_step_with(table, model) if model else new_model(table, rows, given)
    model.spec.require_stream(model.recipe.method)
    model.limits = Limits.pick(given).limits if "bounds" in given else model.limits
    intent, columns = Intent.pick(model.job | dict(given)), Columns.pick(continued(model, given))
    model.job = model.job | asdict(columns) | {"duplicates": intent.duplicates}
    if isinstance(model, LiveModel):
        learned = _learn_rows(model, rows, intent.accept, notify)
    else:
        learned = _learn_forecasts(model, rows, intent.accept, notify)
    if table.assumed and learned.corrected:
        raise InputError(
            f"{table.name}: {table.assumed}, but then {learned.corrected:,} row(s) would replace "
            "others. Pass --timezone with the zone of the times that have no offset"
        )
    for finding in learned.findings:
        notify(SuspectDataWarning(finding))
    today = datetime.now(UTC).date()
    model.watch = model.watch.noting(
        [f"{today}, {table.name}: {each}" for each in learned.findings]
    )
    return learned._replace(changed=learned.changed or any(learned[1:4]))


def _learn_rows(model: LiveModel, rows: Labelled, accept: bool, notify: Notify) -> Learned:
    known, target, was_fixed = (
        model.has_learned(rows.features, rows.times),
        model.job["target"],
        model.fitted,
    )
    again, rows = rows.only(known), rows.only(~known)
    # A provisional fit cannot predict with numbers that have just turned out to be codes.
    asked = model.rows_learned and len(rows.target) and not model.turns_to_text(rows.features)
    forecast = model.predict(model.watch.without_wild(rows.features)) if asked else None
    corrected, old, doubts = (
        model.correct(again.features, again.target, again.times, accept)
        if known.any()
        else (0, 0, [])
    )
    labelled.report_skipped({"already learned": int(known.sum()) - corrected}, notify)
    if old:
        notify(f"  {old:,} of them are too old to correct: the window is the last {KEPT:,} rows")
    taken, one_by_one, findings = model.learn(rows.features, rows.target, rows.times, accept)
    forecast = one_by_one if forecast is None else forecast
    remarks.on_markers(rows.only(taken), target, notify)
    if model.fitted and not was_fixed:
        remarks.on_columns(model.fitted.pipeline, rows.only(taken), notify)
    remarks.on_seasons(rows.times[taken], (rows.target - forecast[:, 0])[taken], notify)
    words = [
        f.describe(target, part.lines)
        for part, found in ((again, doubts), (rows, findings))
        for f in found
    ]
    held = int(np.sum(~taken)) + sum(len(doubt.rows) for doubt in doubts)
    scores = score_track(np.column_stack([rows.target, forecast])[taken])
    return Learned(model, int(taken.sum()), corrected, held, words, scores)


def _learn_forecasts(model: ForecastModel, rows: Labelled, accept: bool, notify: Notify) -> Learned:
    was_fixed = model.fitted
    count, corrected, held, findings, issued = model.learn(rows, notify, accept)
    if not findings:
        remarks.on_markers(rows, model.job["target"], notify)
    if model.fitted and not was_fixed:
        model.remark_on_layout(rows, notify)
    track = [np.column_stack([each.y, model.outputs(each.quantiles)]) for each in issued]
    early_inputs = bool(model.rows_learned and np.isnan(rows.target).any() and rows.features.size)
    scores = score_track(np.vstack([np.empty((0, 4)), *track]))
    return Learned(model, count, corrected, held, findings, scores, early_inputs)
