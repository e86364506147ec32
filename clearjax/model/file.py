"""A model in use, plain or forecasting, as one checkpoint file."""

import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.features.clock import Clock
from clearjax.features.columns import is_numeric
from clearjax.features.history import History
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale, Scaling
from clearjax.features.sites import Sites
from clearjax.features.wind import Wind
from clearjax.methods import Spec, specify
from clearjax.model.blend import Blend
from clearjax.model.calibration import Calibration
from clearjax.model.engine import MethodEngine
from clearjax.model.fit import Fitted
from clearjax.model.forecast_model import ForecastModel
from clearjax.model.journal import Journal
from clearjax.model.layout import Layout
from clearjax.model.model import LiveModel
from clearjax.model.options import Outlook, Recipe
from clearjax.model.progress import Progress
from clearjax.runtime.deployed import Deployed
from clearjax.storage import checkpoint, migrations, schema
from clearjax.storage.checkpoint import Checkpoint
from clearjax.tables.labelled import Labelled

Model = LiveModel | ForecastModel
Stored = dict[str, Any]

FIELDS = ("columns", "drop_counters", "named", "rows_learned", "rows_skipped", "job")
FIELDS_OF_A_KIND = ("timezone", "warmup", "first_format")


def save_model(model: Model, path: Path) -> None:
    write_atomically(path, encode_model(model))


def load_model(path: Path) -> Model:
    return decode_model(checkpoint.load(path))


def encode_model(model: Model) -> bytes:
    details = {"recipe": asdict(model.recipe), "outlook": asdict(model.outlook)}
    details |= model.spec._asdict() | {
        n: getattr(model, n) for n in FIELDS + FIELDS_OF_A_KIND if hasattr(model, n)
    }
    more, arrays = _of_plain(model) if isinstance(model, LiveModel) else _of_forecast(model)
    watch = model.watch
    more["watch"] = {
        "sites": [*watch.sites.names.values()],
        "held_rows": watch.held_rows,
        "log": watch.log,
    }
    arrays |= {"limits": model.limits, "watch/pasts": watch.pasts, "watch/track": watch.track}
    return checkpoint.encode(arrays, details | more)


def decode_model(stored: Checkpoint) -> Model:
    details = stored.details
    if not isinstance(details, dict) or "recipe" not in details:
        raise InputError(f"{stored.path} is a file from a run, not a saved model")
    recipe, outlook = Recipe.pick(details["recipe"]), Outlook.pick(details.get("outlook", {}))
    if stored.format == 1:
        then = migrations.spec_1(recipe.method, details["settings"])
    else:
        then = Spec(**{name: details[name] for name in Spec._fields if name in details})
    spec = specify(then.learner, then.settings, then.plugin)
    if then.code and then.code != spec.code:
        warnings.warn(f"The code of {then.learner} has changed since it was saved.", stacklevel=2)
    fields: Stored = {
        name: details[name] for name in FIELDS + FIELDS_OF_A_KIND if name in details
    } | {"outlook": outlook}
    fields["limits"] = tuple(stored.arrays.get("limits", (-np.inf, np.inf)))
    model: Model
    if outlook.horizon:
        model = _forecast(ForecastModel(recipe, spec, **fields), stored, then)
    else:
        model = _plain(LiveModel(recipe, spec, **fields), stored, then)
    if watch := details.get("watch"):
        sites = Sites.of(watch["sites"], np.zeros((len(watch["sites"]), 4)))
        arrays = {name: stored.arrays[f"watch/{name}"] for name in ("pasts", "track")}
        model.watch = model.watch._replace(**watch | arrays | {"sites": sites})
    return model


def _of_plain(model: LiveModel) -> tuple[Stored, Stored]:
    if not (fitted := model.fitted):
        return {}, {"times": model.times} | (_of_rows(*model.collected) if model.collected else {})
    parts = {"scaling": fitted.scaling, "journal": fitted.journal, "state": fitted.learner.state}
    parts |= {"anchor": fitted.anchor.state} if fitted.anchor else {}
    arrays = {"times": model.times, "sites": fitted.sites.sums} | _named(parts)
    return _of_pipeline(fitted.pipeline) | {"sites": [*fitted.sites.names.values()]}, arrays


def _plain(model: LiveModel, stored: Checkpoint, then: Spec) -> LiveModel:
    details, arrays = stored.details, stored.arrays
    model.times, model.first_format = arrays["times"], model.first_format or stored.format == 1
    if "encoding" in details:
        width = len((pipeline := _pipeline(details)).sources)
        anchor = {
            n.replace("anchor", "state", 1): a for n, a in arrays.items() if n.startswith("anchor")
        }
        model.fitted = Fitted(
            pipeline,
            schema.restore(stored, "scaling", Scaling.identity(width, 1)),
            model.outlook.group,
            Sites.of(details.get("sites", ()), arrays.get("sites")),
            _learner(stored, then, model.spec, width),
            _part(Journal, "journal", arrays) if "journal/x" in arrays else Journal.empty(width),
            _learner(stored._replace(arrays=anchor), then, model.spec, width) if anchor else None,
        )
    elif "target" in arrays:
        model.collected = _frame(arrays, model.columns), arrays["target"]
    return model


def _of_forecast(model: ForecastModel) -> tuple[Stored, Stored]:
    arrays = schema.named(model.blend, "blend")
    if not (progress := model.fitted):
        if rows := model.collected:
            arrays |= _of_rows(rows.features[model.columns], rows.target) | {"times": rows.times}
        return {}, arrays
    _, clock, pipeline, wind, scale, first_sites, target = progress.layout
    engine = cast(MethodEngine, progress.engine)
    details = _of_pipeline(pipeline) | {"clock": clock._asdict(), "wind": wind._asdict()}
    details |= {"first_sites": first_sites, "sites": [*progress.sites.names.values()]}
    details |= {"now": progress.now, "features": engine.features, "target": target}
    arrays |= {"sites": progress.sites.sums, "pending": progress.pending}
    parts = {"scaling": scale, "history": progress.history, "calibration": progress.calibration}
    return details, arrays | _named(parts | {"state": engine.deployed.state})


def _forecast(model: ForecastModel, stored: Checkpoint, then: Spec) -> ForecastModel:
    details, arrays = stored.details, stored.arrays

    part = partial(_part, arrays=arrays)
    model.blend = part(Blend, "blend")
    if "target" in arrays:
        frame, y = _frame(arrays, model.columns), arrays["target"]
        model.collected = Labelled(frame, y, arrays["times"], np.zeros(len(y), int), {})
    elif "clock" in details:
        columns = _pipeline(details), Wind(**details["wind"]), part(Scale, "scaling")
        layout = Layout(
            model.outlook,
            Clock(**details["clock"]),
            *columns,
            details["first_sites"],
            details["target"],
        )
        learner = _learner(stored, then, model.spec, details["features"])
        model.fitted = Progress(
            layout,
            model.recipe.seed,
            model.limits,
            Sites.of(details["sites"], arrays["sites"]),
            part(History, "history"),
            arrays["pending"],
            details["now"],
            MethodEngine(model.spec, details["features"], learner),
            part(Calibration, "calibration"),
        )
    return model


def _named(parts: Stored) -> Stored:
    return {
        n: array for name, part in parts.items() for n, array in schema.named(part, name).items()
    }


def _part(kind: Any, name: str, arrays: Stored) -> Any:
    return kind(*(arrays[f"{name}/{field}"] for field in kind._fields))


def _learner(stored: Checkpoint, then: Spec, spec: Spec, features: int) -> Deployed:
    learner = spec.build(features, 1)
    like = schema.state_shapes(learner, features, 1)
    return Deployed.resume(learner, schema.restore_state(stored, then, like))


def _of_pipeline(pipeline: Pipeline) -> Stored:
    return {
        "encoding": list(pipeline.categories.items()),
        "left_out": pipeline.left_out,
        "means": pipeline.means,
    }


def _pipeline(details: Stored) -> Pipeline:
    return Pipeline(dict(details["encoding"]), details["left_out"], details.get("means", {}))


def _of_rows(frame: pd.DataFrame, y: np.ndarray) -> Stored:
    columns = [
        column.to_numpy() if is_numeric(column) else np.array(column.fillna("").tolist(), str)
        for _, column in frame.items()
    ]
    return {"target": y} | {f"collected/{place}": column for place, column in enumerate(columns)}


def _frame(arrays: Stored, names: list[str]) -> pd.DataFrame:
    def restored(array: np.ndarray) -> pd.Series:
        if array.dtype == float:
            return pd.Series(array)
        return pd.Series(array, dtype="string").mask(array == "")

    columns = {name: restored(arrays[f"collected/{place}"]) for place, name in enumerate(names)}
    return pd.DataFrame(columns, range(len(arrays["target"])))
