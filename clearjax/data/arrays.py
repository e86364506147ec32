"""A data set from a user's arrays, or from a function that makes them for a seed."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.user_code import fingerprint
from clearjax.data.sources import DataOptions
from clearjax.data.stream import Phases, Sizes, Source, Stream

Dataset = Callable[[DataOptions, Notify], list[Source]]


def array_dataset(name: str, data: Any) -> Dataset:
    if callable(data) and _needs_two_arguments(data):
        # The inner form, which gives sources itself.
        return lambda *given: [source._replace(from_code=True) for source in data(*given)]

    def load(options: DataOptions, notify: Notify) -> list[Source]:
        stream = _Streams(name, data, options.sizes)
        first = stream(0)
        # Rounded, because the last bit of a sine differs between machines.
        content = (
            (data, np.float32(first.x[:24]).round(3)) if callable(data) else (first.x, first.y)
        )
        return [Source(name, fingerprint(content), stream, from_code=callable(data))]

    return load


def array_stream(x: Any, y: Any, sizes: Sizes, name: str) -> tuple[Stream, int]:
    """The stream, and how many rows were skipped because they are not finite."""
    try:
        inputs, target = np.asarray(x, float), np.asarray(y, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers: {error}") from None
    if inputs.ndim != 2 or target.ndim not in (1, 2) or len(inputs) != len(target):
        raise InputError(f"{name}: {misfit(inputs.shape, target.shape)}")
    columns = target[:, None] if target.ndim == 1 else target
    usable = np.isfinite(inputs).all(axis=1) & np.isfinite(columns).all(axis=1)
    phases = Phases.fit(sizes, int(usable.sum()), name)
    inputs, columns = (part[usable][: phases.total] for part in (inputs, columns))
    features = getattr(x, "columns", [f"x{index}" for index in range(inputs.shape[1])])
    label = str(getattr(y, "name", None) or "y")
    return Stream(inputs, columns, phases, tuple(map(str, features)), label), int(np.sum(~usable))


def misfit(x: tuple[int, ...], y: tuple[int, ...]) -> str:
    """Why arrays of these shapes are no stream."""
    for name, shape, columns in (("x", x, "features"), ("y", y, "outputs")):
        if len(shape) > 2:
            return (
                f"{name} has {len(shape)} axes, {shape}, and a stream has two: (rows, {columns}). "
                f"Flatten each row with {name}.reshape(len({name}), -1), or concatenate tasks"
            )
    if len(x) < 2:
        return (
            f"x has the shape {x}, and needs two axes: (rows, features). One feature is x[:, None]"
        )
    return f"x needs a row for each y; their shapes are {x}, {y}"


class _Streams:
    """A class and no closure, so that it can be sent to a worker without its cache."""

    def __init__(self, name: str, data: Any, sizes: Sizes) -> None:
        self.arguments = name, data, sizes
        self._cached = functools.lru_cache(maxsize=8)(self._make)

    def __call__(self, seed: int) -> Stream:
        return self._cached(seed if callable(self.arguments[1]) else 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.arguments

    def _make(self, seed: int) -> Stream:
        name, data, sizes = self.arguments
        pair = data(seed) if callable(data) else data
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            found = f", not one array of {pair.ndim} axes" if hasattr(pair, "ndim") else ""
            raise InputError(f"the data set {name} must be or give a pair (x, y){found}")
        return array_stream(pair[0], pair[1], sizes, name)[0]


def _needs_two_arguments(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return sum(each.default is each.empty for each in parameters) == 2
