"""The daily jobs: from a model's file and a table to a newer model, or to forecasts."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from clearjax.core.errors import InputError, Notify
from clearjax.core.files import write_csv
from clearjax.core.text import plain
from clearjax.data import remarks
from clearjax.data.tables import checks, labelled
from clearjax.data.tables.labelled import Labelled
from clearjax.data.tables.options import Columns, Spelling
from clearjax.data.tables.table import Table
from clearjax.evaluation.scores import score_forecast
from clearjax.methods import Spec, specify
from clearjax.serving.model import OUTPUTS, LiveModel, Recipe
from clearjax.serving.model_file import load_model, save_model
from clearjax.settings import Settings


class Learned(NamedTuple):
    model: LiveModel
    rows: int
    scores: dict[str, float]  # on the new rows, before they were learned


def learn_table(path: Path, data: Path, given: Mapping[str, Any], notify: Notify) -> Learned | None:
    """Creates the model or continues it. Without new rows, changes nothing and returns None."""
    with _alone_with(path, notify):
        model = load_model(path) if path.exists() else None
        options = _continued(model, given) if model else given
        columns = Columns.pick(options)
        if not columns.target:
            raise InputError("--target is needed")
        table = Table(data, [columns.target], Spelling.pick(given), model.job if model else {})
        wanted = replace(columns, features=tuple(model.needed_columns)) if model else columns
        rows = labelled.labelled_rows(table, wanted, notify)
        _refuse_repeats(rows, table)
        if model is None:
            recipe = Recipe.pick(options)
            spec = _specified(recipe.method, options)
            model = LiveModel(recipe, spec, list(rows.features), drop_counters=not columns.features)
        known = model.has_learned(rows.times)
        labelled.report_skipped({"already learned": int(known.sum())}, notify)
        rows = rows._replace(features=rows.features.set_axis(model.needed_columns, axis=1))
        if known.all():
            return None
        remarks.on_markers(rows.only(~known), columns.target, notify)
        learned = _learn(model, rows.only(~known), notify)
        model.job = asdict(columns) | table.known_spelling()
        save_model(model, path)
    return learned


def predict_table(
    path: Path, data: Path, out: Path, given: Mapping[str, Any], notify: Notify
) -> int:
    """Writes a row of CSV for each row of the table, and returns how many."""
    if out.exists() and any(out.samefile(source) for source in (path, data)):
        raise InputError("--out would overwrite the model or the data")
    if out.suffix.lower() in (".xlsx", ".parquet", ".gz", ".tsv"):
        raise InputError("--out is written as CSV; give it a name that ends in .csv")
    model = load_model(path)
    categories = model.current().pipeline.categories
    table = Table(data, categories, Spelling.pick(given), model.job)
    columns = {n: table.text(n) if values else table.numbers(n) for n, values in categories.items()}
    outputs = model.predict(pd.DataFrame(columns))
    notify(table.describe())

    usual = [name for name in model.job.get("time", ()) if table.matches(name)]
    kept = [table.find(name) for name in Columns.pick(given).time or usual]
    cells = np.ma.masked_invalid(outputs.T).tolist()
    write_csv(out, [[*kept, *OUTPUTS], *zip(*map(table.as_written, kept), *cells, strict=True)])

    if (lacking := np.isnan(outputs[:, 0])).any():
        first = table.lines[np.argmax(lacking)]
        notify(f"Warning: {lacking.sum():,} rows lack a feature and stay empty; see line {first:,}")
    if not model.fitted:
        notify(f"The fit is provisional until the model has {model.recipe.warmup:,} rows.")
    return len(table)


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


def _specified(method: str, given: Mapping[str, Any]) -> Spec:
    spec = specify(method, {n: v for n, v in vars(Settings.pick(given)).items() if n in given})
    return _with_set(spec, method, given)


def _with_set(spec: Spec, method: str, given: Mapping[str, Any]) -> Spec:
    for entry in given.get("set", ()):
        name, equals, value = entry.removeprefix(f"{method}:").partition("=")
        if not equals or ":" in name:
            raise InputError(f"--set looks like {method}:NAME=VALUE, not {entry!r}")
        listed = isinstance(spec.settings[spec.name_of(name)], tuple)
        spec = spec.changed({name: re.split("[x,]", value) if listed else value})
    return spec


def _continued(model: LiveModel, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the model remembers. None of them may change."""
    remembered = {name: value for name, value in model.job.items() if value}
    fixed = asdict(model.recipe) | model.spec.settings | {"features": model.columns} | remembered
    for group in (Recipe, Settings, Columns):
        for name in given.keys() & fixed.keys() & set(group.names()):
            new, old = (_words(getattr(group.pick(options), name)) for options in (given, fixed))
            if sorted(new) != sorted(old) if name == "features" else new != old:
                raise InputError(f"this model has --{name}={','.join(old)}; it cannot be changed")
    if _with_set(model.spec, model.recipe.method, given) != model.spec:
        raise InputError("this model's settings cannot be changed")
    return {**given, **remembered}


def _words(value: Any) -> list[str]:
    return [plain(str(part)) for part in (value if isinstance(value, tuple) else [value])]


def _refuse_repeats(rows: Labelled, table: Table) -> None:
    if rows.times.size and (repeated := checks.repeats(rows.times)).any():
        second = int(np.argmax(repeated))
        raise InputError(
            f"{table.name}: lines {rows.lines[second - 1]:,} and {rows.lines[second]:,} have "
            "the same time. If more columns tell them apart, name them all, as in --time=dteday,hr"
        )


def _learn(model: LiveModel, rows: Labelled, notify: Notify) -> Learned:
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
    scores = score_forecast(rows.target, forecast[:, 0], bounds=tuple(forecast.T[1:]))
    return Learned(model, int(taken.sum()), scores)
