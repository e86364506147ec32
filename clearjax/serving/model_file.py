"""A live model as one checkpoint file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from clearjax.core.errors import InputError, NewerFormat
from clearjax.core.rows import make_rows
from clearjax.data.features.encoding import Encoding, is_numeric
from clearjax.data.features.scaling import Scaling
from clearjax.serving.model import Fitted, LiveModel, Recipe
from clearjax.settings import Settings
from clearjax.storage import checkpoint

FORMAT = 1
PLAIN_FIELDS = ("columns", "drop_counters", "named", "rows_learned", "rows_skipped", "job")


def save_model(model: LiveModel, path: Path) -> None:
    details = {
        "model_format": FORMAT,
        "recipe": asdict(model.recipe),
        "settings": asdict(model.settings),
        **{name: getattr(model, name) for name in PLAIN_FIELDS},
    }
    arrays: dict[str, Any] = {"times": model.times}
    if model.fitted:
        encoding, left_out, scaling, state = model.fitted
        details |= {"encoding": list(encoding.categories.items()), "left_out": left_out}
        arrays |= {"scaling": scaling, "state": state}
    elif model.collected:
        frame, y = model.collected
        arrays |= {"target": y, "collected": [_storable(frame[name]) for name in model.columns]}
    checkpoint.save(path, arrays, details)


def load_model(path: Path) -> LiveModel:
    stored = checkpoint.load(path)
    details, arrays = stored.details, stored.arrays
    if not isinstance(details, dict) or "model_format" not in details:
        raise InputError(f"{path} is a file from a run, not a saved model")
    if details["model_format"] > FORMAT:
        raise NewerFormat(path, details["model_format"])
    model = LiveModel(
        Recipe.pick(details["recipe"]),
        Settings.pick(details["settings"]),
        times=arrays["times"],
        **{name: details[name] for name in PLAIN_FIELDS},
    )
    if "encoding" in details:
        encoding = Encoding(dict(details["encoding"]))
        width = len(encoding.sources)
        rows, key = make_rows(np.zeros((2, width)), np.zeros((2, 1))), np.zeros(2, np.uint32)
        state = jax.eval_shape(model.learner(width).warm_up, key, rows)
        tree = stored.restore(
            {"times": model.times, "scaling": Scaling.identity(width, 1), "state": state}
        )
        model.fitted = Fitted(encoding, details["left_out"], tree["scaling"], tree["state"])
    elif "target" in arrays:
        columns = {
            name: _restored(arrays[f"collected/{i}"]) for i, name in enumerate(model.columns)
        }
        model.collected = pd.DataFrame(columns), arrays["target"]
    return model


def _storable(column: pd.Series) -> np.ndarray:
    return column.to_numpy() if is_numeric(column) else np.array(column.fillna("").tolist(), str)


def _restored(array: np.ndarray) -> pd.Series:
    if array.dtype == float:
        return pd.Series(array)
    return pd.Series(array, dtype="string").mask(array == "")
