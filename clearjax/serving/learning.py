"""The daily job that learns: from a model and a table to a newer model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from clearjax.core.errors import Notify
from clearjax.data import remarks
from clearjax.data.tables import labelled
from clearjax.data.tables.labelled import Labelled
from clearjax.data.tables.options import Columns
from clearjax.evaluation.scores import score_forecast
from clearjax.forecasting.model import ForecastModel
from clearjax.forecasting.options import Limits
from clearjax.serving.model import LiveModel
from clearjax.serving.model_file import Model, load_model, save_model
from clearjax.serving.setup import Data, Given, continued, new_model, read_rows


class Learned(NamedTuple):
    model: Model
    rows: int
    scores: dict[str, float]  # on the new rows, before they were learned


def learn_file(path: Path, data: Path, given: Given, notify: Notify) -> Learned | None:
    """Creates the model or continues it. Without new rows, changes nothing and returns None."""
    with _alone_with(path, notify):
        if learned := learn_table(load_model(path) if path.exists() else None, data, given, notify):
            save_model(learned.model, path)
    return learned


def learn_table(model: Model | None, data: Data, given: Given, notify: Notify) -> Learned | None:
    table, rows = read_rows(model, data, given, notify)
    model = model or new_model(table, rows, given)
    model.spec.require_stream(model.recipe.method)
    model.limits = Limits.pick(given).limits if "bounds" in given else model.limits
    columns = Columns.pick(continued(model, given))
    if isinstance(model, LiveModel):
        learned = _learn_rows(model, rows, columns.target, notify)
    else:
        learned = _learn_forecasts(model, rows, columns.target, notify)
    spelling = {name: value for name, value in table.known_spelling().items() if value}
    model.job |= asdict(columns) | spelling
    return learned


def _learn_rows(model: LiveModel, rows: Labelled, target: str, notify: Notify) -> Learned | None:
    known = model.has_learned(rows.features, rows.times)
    labelled.report_skipped({"already learned": int(known.sum())}, notify)
    if known.all():
        return None
    remarks.on_markers(rows := rows.only(~known), target, notify)
    was_fixed = model.fitted is not None
    forecast = model.predict(rows.features) if model.rows_learned else None
    taken, one_by_one = model.learn(rows.features, rows.target, rows.times)
    forecast = one_by_one if forecast is None else forecast
    if model.fitted and not was_fixed:
        remarks.on_columns(model.fitted.pipeline, rows.only(taken), notify)
    if not taken.all():
        emptiest = rows.features[model.needed_columns][~taken].isna().sum().idxmax()
        why = f"with a missing feature, most often {emptiest!r}"
        labelled.report_skipped({why: int((~taken).sum())}, notify)
    remarks.on_seasons(rows.times, rows.target - forecast[:, 0], notify)
    scores = score_forecast(rows.target, forecast[:, 0], bounds=tuple(forecast.T[1:]))
    return Learned(model, int(taken.sum()), scores)


def _learn_forecasts(
    model: ForecastModel, rows: Labelled, target: str, notify: Notify
) -> Learned | None:
    remarks.on_markers(rows, target, notify)
    was_fixed = model.fitted is not None
    count, issued = model.learn(rows, notify)
    if model.fitted and not was_fixed:
        model.remark_on_layout(rows, notify)
    if not issued:
        has_inputs = (
            model.rows_learned and np.isnan(rows.target).any() and len(rows.features.columns)
        )
        return Learned(model, count, {}) if count or has_inputs else None
    y, quantiles = map(np.concatenate, zip(*issued, strict=True))
    prediction, *bounds = model.outputs(quantiles).T
    return Learned(model, count, score_forecast(y, prediction, bounds=tuple(bounds)))


@contextmanager
def _alone_with(path: Path, notify: Notify) -> Iterator[None]:
    """Makes a second job wait, or it would start from the old model and undo this one's update."""
    path = path.resolve()
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notify(f"Waiting for another job that is updating {path.name}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
