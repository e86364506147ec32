"""Models of scikit-learn, of River and of their kind: their parameters, copies and calls."""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from clearjax.core.options import is_plain

SEEDS = ("random_state", "seed")


class OnlineModel(Protocol):
    """A model that learns from batches of rows, as scikit-learn's do."""

    def partial_fit(self, x: np.ndarray, y: np.ndarray, /) -> object: ...

    def predict(self, x: np.ndarray, /) -> object: ...


@dataclass
class RowByRow:
    """Makes an `OnlineModel` of one with `learn_one` and `predict_one`, as River's are.

    It gets each row as a dict by the columns' positions.
    """

    model: Any

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        for row, target in zip(x.tolist(), y.tolist(), strict=True):
            self.model.learn_one(_keyed(row), _keyed(target))

    def predict(self, x: np.ndarray) -> list[Any]:
        return [_listed(self.model.predict_one(_keyed(row))) for row in x.tolist()]


def is_model(thing: object) -> bool:
    by_batch = hasattr(thing, "partial_fit") and hasattr(thing, "predict")
    by_row = hasattr(thing, "learn_one") and hasattr(thing, "predict_one")
    return by_batch or by_row


def online(model: Any) -> OnlineModel:
    return model if hasattr(model, "partial_fit") else RowByRow(model)


def parameters(model: Any) -> dict[str, Any]:
    """The parameters that a flag can set. The seed is not among them: it is the unit's."""
    every = _parameters(model).items()
    return {name: value for name, value in every if is_plain(value) and not _is_seed(name)}


def copied(model: Any, changes: dict[str, Any], seed: int) -> Any:
    """An untrained copy, as far as the model's library can make one."""
    changes, members = dict(changes), members_with_seeds(model)
    for name, value in _parameters(model).items():
        if _is_seed(name):
            changes[name] = seed
        elif name in members:
            changes[name] = _with_own_seeds(value, [seed, *name.encode()])
    if hasattr(model, "get_params"):
        from sklearn.base import clone

        return clone(model).set_params(**changes)
    if hasattr(model, "_get_params"):
        return _river_copy(model, changes)
    held = _parameters(model)
    if held.keys() == inspect.signature(type(model)).parameters.keys():
        return type(model)(**copy.deepcopy(held | changes))  # its __init__ may use the seed
    model = copy.deepcopy(model)
    vars(model).update(changes)
    return model


def members_with_seeds(model: Any) -> list[str]:
    """The parameters that hold whole models with seeds, as the members of River's ensembles do.

    scikit-learn lists the parameters of such models among those of the outer one.
    """
    if hasattr(model, "get_params"):
        return []
    return [name for name, value in _parameters(model).items() if _holds_seed(value)]


def _lists_parameters(value: Any) -> bool:
    lists = hasattr(value, "get_params") or hasattr(value, "_get_params")
    return lists and not inspect.isclass(value)


def _holds_seed(value: Any) -> bool:
    if _lists_parameters(value):
        return any(_is_seed(name) or _holds_seed(v) for name, v in _parameters(value).items())
    if type(value) is dict:
        return any(map(_holds_seed, value.values()))
    return type(value) in (list, tuple) and any(map(_holds_seed, value))


def _with_own_seeds(value: Any, place: list[int]) -> Any:
    """Each model in it as a copy with a seed from its place, so that no two members are twins."""
    if _lists_parameters(value):
        return copied(value, {}, int(np.random.default_rng(place).integers(2**31)))
    if type(value) is dict:
        return dict(zip(value, _with_own_seeds(list(value.values()), place), strict=True))
    if type(value) in (list, tuple):
        return type(value)(_with_own_seeds(each, [*place, i]) for i, each in enumerate(value, 1))
    return value


def _keyed(values: Any) -> Any:
    return dict(enumerate(values)) if isinstance(values, list) else values


def _listed(values: Any) -> Any:
    return [values[key] for key in sorted(values)] if isinstance(values, dict) else values


def _is_seed(name: str) -> bool:
    return name.rpartition("__")[2] in SEEDS


def _parameters(model: Any) -> dict[str, Any]:
    """Every parameter, as scikit-learn or River lists them, or else as `__init__` names them."""
    if hasattr(model, "get_params"):
        return model.get_params()
    if hasattr(model, "_get_params"):
        return dict(_flat(model._get_params()))
    names = inspect.signature(type(model)).parameters
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def _flat(nested: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """River's nested parameters under scikit-learn's names, such as `optimizer__lr`.

    River gives a part as its class and parameters, and a pipeline's step as a dict.
    """
    for name, value in nested.items():
        inner = value[1] if _is_part(value) else value
        if isinstance(inner, dict):
            yield from _flat(inner, f"{prefix}{name}__")
        else:
            yield f"{prefix}{name}", value


def _is_part(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and inspect.isclass(value[0])


def _river_copy(model: Any, changes: dict[str, Any]) -> Any:
    return model.clone(_nested_with(changes, model._get_params()))


def _nested_with(
    changes: dict[str, Any], nested: dict[str, Any], prefix: str = ""
) -> dict[str, Any]:
    """River's nested parameters, with the changes that name them as `_flat` does."""
    changed: dict[str, Any] = {}
    for name, value in nested.items():
        if _is_part(value):
            kind, inner = value
            changed[name] = kind, _nested_with(changes, inner, f"{prefix}{name}__")
        elif isinstance(value, dict):
            changed[name] = _nested_with(changes, value, f"{prefix}{name}__")
        else:
            changed[name] = changes.get(prefix + name, value)
    return changed
