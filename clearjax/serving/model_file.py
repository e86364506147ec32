"""A live model as one checkpoint file."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.data.features.columns import is_numeric
from clearjax.data.features.pipeline import Pipeline
from clearjax.data.features.scaling import Scaling
from clearjax.methods import Spec, specify
from clearjax.serving.model import Fitted, LiveModel, Recipe
from clearjax.storage import checkpoint, migrations, schema

PLAIN_FIELDS = ("columns", "drop_counters", "named", "rows_learned", "rows_skipped", "job")


def encode_model(model: LiveModel) -> bytes:
    details = {"recipe": asdict(model.recipe), **model.spec._asdict()}
    details |= {name: getattr(model, name) for name in PLAIN_FIELDS}
    arrays: dict[str, Any] = {"times": model.times}
    if model.fitted:
        pipeline, scaling, state = model.fitted
        details |= {"encoding": list(pipeline.categories.items()), "left_out": pipeline.left_out}
        arrays |= schema.named(scaling, "scaling") | schema.named(state, "state")
    elif model.collected:
        frame, arrays["target"] = model.collected
        arrays |= schema.named([_storable(frame[name]) for name in model.columns], "collected")
    return checkpoint.encode(arrays, details)


def decode_model(stored: checkpoint.Checkpoint) -> LiveModel:
    details, arrays = stored.details, stored.arrays
    if not isinstance(details, dict) or "recipe" not in details:
        raise InputError(f"{stored.path} is a file from a run, not a saved model")
    recipe = Recipe.pick(details["recipe"])
    if stored.format == 1:
        then = migrations.spec_1(recipe.method, details["settings"])
    else:
        then = Spec(**{name: details[name] for name in Spec._fields if name in details})
    fields = {name: details[name] for name in PLAIN_FIELDS}
    model = LiveModel(
        recipe, specify(then.learner, then.settings, then.plugin), times=arrays["times"], **fields
    )
    if then.code and then.code != model.spec.code:
        warnings.warn(f"The code of {then.learner} has changed since it was saved.", stacklevel=2)
    if "encoding" in details:
        pipeline = Pipeline(dict(details["encoding"]), details["left_out"])
        width = len(pipeline.sources)
        scaling = schema.restore(stored, "scaling", Scaling.identity(width, 1))
        like = schema.state_shapes(model.spec.build(width, 1), width, 1)
        model.fitted = Fitted(pipeline, scaling, schema.restore_state(stored, then, like))
    elif "target" in arrays:
        columns = {n: _restored(arrays[f"collected/{i}"]) for i, n in enumerate(model.columns)}
        model.collected = pd.DataFrame(columns), arrays["target"]
    return model


def save_model(model: LiveModel, path: Path) -> None:
    write_atomically(path, encode_model(model))


def load_model(path: Path) -> LiveModel:
    return decode_model(checkpoint.load(path))


def _storable(column: pd.Series) -> np.ndarray:
    return column.to_numpy() if is_numeric(column) else np.array(column.fillna("").tolist(), str)


def _restored(array: np.ndarray) -> pd.Series:
    if array.dtype == float:
        return pd.Series(array)
    return pd.Series(array, dtype="string").mask(array == "")
