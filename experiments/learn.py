"""Creates a model or continues it on new rows, and reports its error before it learned them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.data.tables import checks, labelled
from clearjax.data.tables.cells import plain
from clearjax.data.tables.labelled import Labelled
from clearjax.data.tables.options import Columns, Spelling
from clearjax.data.tables.table import Table
from clearjax.evaluation.scores import score_forecast
from clearjax.serving.model import LiveModel, Recipe
from clearjax.serving.model_file import load_model, save_model
from clearjax.settings import Settings
from clearjax.study.summary import number


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file; it is created if it does not exist.")
    data: str = option("", "The table to learn from.")


def learn(call: Call) -> int:
    backend.configure()
    path, data = call.path("model"), call.path("data")
    with _alone_with(path):
        model = load_model(path) if path.exists() else None
        options = _continued(model, call.options) if model else call.options
        columns = Columns.pick(options)
        if not columns.target:
            raise InputError("--target is needed")
        table = Table(
            data, [columns.target], Spelling.pick(call.options), model.job if model else {}
        )
        wanted = replace(columns, features=tuple(model.needed_columns)) if model else columns
        rows = _new_rows(labelled.labelled_rows(table, wanted, notify), model, table)
        if not len(rows.target):
            say("No new rows with a target. Nothing was changed.")
            return 0
        labelled.warn_of_markers(rows, columns.target, notify)

        if model is None:
            recipe, settings = Recipe.pick(options), Settings.pick(options)
            model = LiveModel(
                recipe, settings, list(rows.features), drop_counters=not columns.features
            )
        else:
            rows = rows._replace(features=rows.features.set_axis(model.needed_columns, axis=1))
        report = _learn(model, rows)
        model.job = asdict(columns) | table.habits()
        save_model(model, path)
    say("\n".join([*report, f"Saved {path}"]))
    return 0


@contextmanager
def _alone_with(path: Path) -> Iterator[None]:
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


def _continued(model: LiveModel, given: dict[str, Any]) -> dict[str, Any]:
    """The options that the model remembers. None of them may change."""
    remembered = {name: value for name, value in model.job.items() if value}
    fixed = asdict(model.recipe) | asdict(model.settings) | {"features": model.columns} | remembered
    for group in (Recipe, Settings, Columns):
        for name in given.keys() & fixed.keys() & set(group.names()):
            new, old = (_words(getattr(group.pick(options), name)) for options in (given, fixed))
            if sorted(new) != sorted(old) if name == "features" else new != old:
                raise InputError(f"this model has --{name}={','.join(old)}; it cannot be changed")
    return given | remembered


def _words(value: Any) -> list[str]:
    return [plain(str(part)) for part in (value if isinstance(value, tuple) else [value])]


def _new_rows(rows: Labelled, model: LiveModel | None, table: Table) -> Labelled:
    if not rows.times.size:
        return rows
    if (repeated := checks.repeats(rows.times)).any():
        second = int(np.argmax(repeated))
        raise InputError(
            f"{table.name}: lines {rows.lines[second - 1]:,} and {rows.lines[second]:,} have "
            "the same time. If more columns tell them apart, name them all, as in --time=dteday,hr"
        )
    if model is None or not model.times.size:
        return rows
    if model.times.shape[1] != rows.times.shape[1]:
        raise InputError(f"{table.name} writes its times in another form than the model's rows did")
    known = pd.MultiIndex.from_arrays(rows.times.T).isin(pd.MultiIndex.from_arrays(model.times.T))
    labelled.report_skipped({"already learned": int(known.sum())}, notify)
    return rows.only(~known)


def _learn(model: LiveModel, rows: Labelled) -> list[str]:
    was_fixed = model.fitted is not None
    forecast = model.predict(rows.features) if model.rows_learned else None
    taken, one_by_one = model.learn(rows.features, rows.target)
    forecast = one_by_one if forecast is None else forecast
    model.times = (
        np.vstack([model.times, rows.times[taken]]) if model.times.size else rows.times[taken]
    )

    if model.fitted and not was_fixed:
        encoding, left_out = model.fitted[:2]
        labelled.report_columns(encoding, rows.left_out | left_out, notify)
        sample = rows.only(np.flatnonzero(taken)[: model.recipe.warmup])
        for warning in checks.leak_warnings(
            encoding.apply(sample.features), sample.target, encoding.sources
        ):
            notify(warning)
    if not taken.all():
        emptiest = rows.features[model.needed_columns][~taken].isna().sum().idxmax()
        labelled.report_skipped(
            {f"with a missing feature, most often {emptiest!r}": int((~taken).sum())}, notify
        )

    report = [f"Learned {taken.sum():,} rows; {model.rows_learned:,} in all."]
    if not model.fitted:
        report.append(f"The fit is provisional until the model has {model.recipe.warmup:,} rows.")
    if scores := score_forecast(rows.target, forecast[:, 0], bounds=tuple(forecast.T[1:])):
        shown = {"MSE": "mse", "MAE": "mae", "R²": "r2", "interval coverage": "interval_coverage"}
        measures = ", ".join(f"{label} {number(scores[name])}" for label, name in shown.items())
        report.append(f"On {scores['rows']:,} new rows, before it learned them: {measures}")
    return report


main = Command("learn", __doc__, (Files, Columns, Spelling, Recipe, Settings), learn)

if __name__ == "__main__":
    sys.exit(main())
