"""From a user's options and a table to a model's rows, and to a new model."""

import re
from dataclasses import asdict, replace
from typing import Any

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.text import plain
from clearjax.methods import Spec, specify
from clearjax.model.file import Model
from clearjax.model.forecast_model import ForecastModel
from clearjax.model.model import LiveModel
from clearjax.model.options import Intent, Limits, Outlook, Recipe
from clearjax.model.reading import Data, Given, holds_text, next_table, remark_on_new_columns
from clearjax.settings import Settings
from clearjax.tables import labelled
from clearjax.tables.labelled import Labelled
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import Table


def read_rows(
    model: Model | None, data: Data, given: Given, notify: Notify
) -> tuple[Table, Labelled]:
    """In time order, with the columns named as the model has them."""
    options = continued(model, given) if model else dict(given)
    columns, outlook = Columns.pick(options), Outlook.pick(options)
    if not columns.target:
        raise InputError("--target is needed")
    if outlook.horizon and not columns.time:
        raise InputError("--horizon needs --time")
    table = (
        next_table(model, data, given)
        if model
        else Table(data, [columns.target], Spelling.pick(given))
    )
    if not model and columns.features:
        columns = replace(columns, features=columns.features + outlook.observed)
    known = holds_text(model) if model else None
    rows = labelled.labelled_rows(
        table, columns, notify, outlook.group, known=known, forecast=bool(outlook.horizon)
    )
    group, rule = (
        outlook.group and table.find(outlook.group),
        Intent.pick(options | dict(given)).duplicates,
    )
    rows = labelled.without_repeats(rows, table, group, rule)
    if model:
        remark_on_new_columns(model, table, notify)
    return table, rows._replace(
        features=rows.features.set_axis([*(known or rows.features)], axis=1)
    )


def new_model(table: Table, rows: Labelled, given: Given) -> Model:
    columns, outlook = Columns.pick(given), Outlook.pick(given)
    observed = tuple(map(table.find, outlook.observed))
    outlook = replace(outlook, group=outlook.group and table.find(outlook.group), observed=observed)
    recipe = Recipe.pick({"method": "forecaster"} | dict(given) if outlook.horizon else given)
    spec = specify(
        recipe.method, {n: v for n, v in vars(Settings.pick(given)).items() if n in given}
    )
    parts = recipe, _with_set(spec, recipe.method, given), list(rows.features)
    common: dict[str, Any] = {"outlook": outlook, "drop_counters": not columns.features}
    common |= {"limits": Limits.pick(given).limits, "job": asdict(columns) | table.known_spelling()}
    common["job"]["header"] = table.columns
    if not outlook.horizon:
        return LiveModel(*parts, **common)
    return ForecastModel(
        *parts, timezone=table.zone, warmup=recipe.warmup * ("warmup" in given), **common
    )


def continued(model: Model, given: Given) -> dict[str, Any]:
    """The options that the model remembers. None of them may change."""
    remembered = {name: value for name, value in model.job.items() if value} | asdict(model.outlook)
    fixed = asdict(model.recipe) | model.spec.settings | {"features": model.columns} | remembered
    fixed["features"] = [name for name in fixed["features"] if name != model.outlook.group]
    for group in (Recipe, Settings, Columns, Outlook, Spelling):
        names = ["timezone"] if group is Spelling else group.names()
        for name in given.keys() & fixed.keys() & set(names):
            sides = fixed | dict(given), fixed
            new, old = (_words(getattr(group.pick(options), name)) for options in sides)
            if sorted(new) != sorted(old) if name in ("features", "observed") else new != old:
                has = f"--{name}={','.join(old)}" if any(old) else f"no --{name}"
                raise InputError(f"this model has {has}; it cannot be changed")
    if _with_set(model.spec, model.recipe.method, given) != model.spec:
        raise InputError("this model's settings cannot be changed")
    return {**given, **remembered}


def _with_set(spec: Spec, method: str, given: Given) -> Spec:
    for entry in given.get("set", ()):
        name, equals, value = entry.removeprefix(f"{method}:").partition("=")
        if not equals or ":" in name:
            raise InputError(f"--set looks like {method}:NAME=VALUE, not {entry!r}")
        listed = isinstance(spec.settings[spec.name_of(name)], tuple)
        spec = spec.changed({name: re.split("[x,]", value) if listed else value})
    return spec


def _words(value: Any) -> list[str]:
    return [plain(str(part)) for part in (value if isinstance(value, tuple) else [value])]
