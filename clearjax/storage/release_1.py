"""Opens estimators that release 1 pickled.

Such a pickle holds the model as objects, and names each one's class by its module of that time.
Here those objects become the bytes of the file that release 1 would have saved, which is what
later pickles hold. The loader of saved models does the rest.
"""

import importlib
import sys
from collections import namedtuple
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.storage import checkpoint

# Release 1's named tuples and their fields, by module.
TUPLES = {
    "buffers": {"Buffer": "x y seen"},
    "data.scaling": {"Scale": "centre spread limit", "Scaling": "x y"},
    "tables.encoding": {"Encoding": "categories"},
    "learners.base": {"Counts": "updates steps diverged"},
    "learners.calibrated": {
        "CalibratedState": "model calibration",
        "Calibration": "edges margins typical_error issued row",
    },
    "learners.clear": {"ClearState": "key row weights memory gates counts"},
    "learners.frozen": {"FrozenState": "weights tracked counts"},
    "learners.gate": {"GateState": "threshold novel familiar"},
    "learners.standard": {"Standard": "centre spread"},
    "learners.recommended.basis": {"Basis": "directions offsets group"},
    "learners.recommended.blend": {"Blend": "agreement gap"},
    "learners.recommended.companion": {"Companion": "weights averaged moments steps"},
    "learners.recommended.ridge": {"Total": "value lost"},
    "learners.recommended.learner": {
        "Inputs": "x y basis emphasis",
        "Fit": "lasting_sums recent_sums strength coefficients companion reservoir recent_blend "
        "companion_blend lowest highest",
        "RecommendedState": "key row inputs fit pending counts",
    },
    "strategies.anchor": {"Anchor": "weights importance"},
    "strategies.replay": {"Reservoir": "x labels ticket"},
}
PLAIN_FIELDS = ("columns", "drop_counters", "named", "rows_learned", "rows_skipped", "job")

_fields_in_release_1: dict[type, list[str]] = {}


def restore_names() -> None:
    """Gives each named tuple of release 1 a class under its old name.

    Nothing is replaced. A name that is still in use keeps today's class, which pickle fills by
    position, so that class must keep its number of fields or take another name.
    """
    for path, tuples in TUPLES.items():
        module = _module(f"clearjax.{path}")
        for name, fields in tuples.items():
            if not hasattr(module, name):
                setattr(module, name, namedtuple(name, fields))
            _fields_in_release_1[getattr(module, name)] = fields.split()


class Recipe:
    """A model's method, seed and warm-up. Pickle sets them as attributes."""


class Fitted(NamedTuple):
    """What a model had from the end of its warm-up on."""

    encoding: Any
    left_out: dict[str, str]
    scaling: Any
    state: Any


class PickledModel(bytearray):
    """Release 1's model, as the bytes of its file. Pickle makes it empty, and then fills it."""

    def __setstate__(self, model: dict[str, Any]) -> None:
        details = {name: model[name] for name in PLAIN_FIELDS}
        details |= {"recipe": vars(model["recipe"]), "settings": vars(model["settings"])}
        parts = {"times": model["times"]}
        if fitted := model["fitted"]:
            (categories,) = fitted.encoding
            details |= {"encoding": list(categories.items()), "left_out": fitted.left_out}
            parts |= {"scaling": fitted.scaling, "state": fitted.state}
        elif model["collected"]:
            frame, target = model["collected"]
            columns = tuple(_as_array(frame[name]) for name in model["columns"])
            parts |= {"target": target, "collected": columns}
        self.extend(checkpoint.encode(_named_arrays(parts), details, version=1))


def _module(name: str) -> ModuleType:
    """Today's module of this name, or else a new and empty one."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not name.startswith(str(error.name)):
            raise
        return sys.modules.setdefault(name, ModuleType(name))


def _named_arrays(node: Any, path: tuple[str, ...] = ()) -> dict[str, Any]:
    """Each array under its path, as format 1 named it."""
    if isinstance(node, tuple):
        own_names = getattr(node, "_fields", range(len(node)))
        node = dict(zip(_fields_in_release_1.get(type(node), own_names), node, strict=True))
    if node is None:
        return {}
    if not isinstance(node, dict):
        return {"/".join(path): node}
    arrays: dict[str, Any] = {}
    for name, child in node.items():
        arrays |= _named_arrays(child, (*path, str(name)))
    return arrays


def _as_array(column: pd.Series) -> np.ndarray:
    if column.dtype == float:
        return column.to_numpy()
    return np.array(column.fillna("").tolist(), str)
