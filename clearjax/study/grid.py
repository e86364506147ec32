"""A sweep's axes. Commas part their values, so a value that is a list is written 32x16x4.

An axis is NAME, for every method that reads it, or METHOD:NAME. `--set` is an axis of one value.
"""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.options import Options
from clearjax.core.unused import unused_option
from clearjax.methods import METHODS, Spec
from clearjax.metrics.regression import KEYS, MEASURES
from clearjax.protocols.base import Protocol
from clearjax.settings import Settings
from clearjax.study.search import parse_range

Grid = dict[str, list[Any]]  # by axis


def parse_grid(
    entries: Iterable[str],
    fixed: Iterable[str],
    specs: Mapping[str, Spec],
    conditions: type[Options],
    notify: Notify,
) -> Grid:
    """From `--grid` and `--set`, in one spelling, so that 1e-3 and 0.001 are the same cell."""
    grid: Grid = {}
    for flag, entry in [*(("grid", e) for e in entries), *(("set", e) for e in fixed)]:
        match = re.fullmatch(r"(?:(.+?):|-*)(\w+)=(.+)", entry.strip())
        if not match or (flag == "set" and not match[1]):
            form = "METHOD:NAME=VALUE" if flag == "set" else "FLAG=V1,V2,... or METHOD:NAME=V1,V2"
            raise InputError(f"--{flag} looks like {form}, not {entry!r}")
        method, name, values = match.groups()
        if method in METHODS and method not in specs:
            notify(unused_option(f"{flag}={entry}", f"without {method} among the --methods"))
            continue
        if method and method not in specs:
            known = ", ".join(specs)
            raise InputError(f"--{flag}={entry}: {method!r} is not among the --methods: {known}")
        axis = f"{method}:{name}" if method else name
        texts = [values] if flag == "set" else values.split(",")
        typed = partial(_typed, method, name, specs, conditions)
        entries_of_axis = [
            parse_range(text, typed) or typed(text) for text in map(str.strip, texts)
        ]
        grid[axis] = list(dict.fromkeys([*grid.get(axis, []), *entries_of_axis]))
    return dict(sorted(grid.items()))


def column_of(axis: str, protocol: type[Protocol]) -> str:
    """An axis's column of results: its bare name, unless results have that column already."""
    name = axis.rpartition(":")[2]
    taken = (*KEYS, *protocol.measures.columns, *MEASURES, *protocol.Conditions.names())
    return axis if name in taken else name


def columns_of(grid: Grid, protocol: type[Protocol]) -> Grid:
    """Each axis's column of results, and its values."""
    columns: Grid = {}
    for axis, values in grid.items():
        column = column_of(axis, protocol)
        columns[column] = list(dict.fromkeys([*columns.get(column, []), *values]))
    return columns


def own_axes(grid: Grid, method: str) -> list[str]:
    return [axis for axis in grid if axis.rpartition(":")[0] == method]


def spelled(value: Any) -> Any:
    """A setting's value as a grid writes it."""
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else value


def with_settings(spec: Spec, cell: Iterable[tuple[str, Any]]) -> Spec:
    """The spec with these values of a grid, each by its column."""
    values = {c.rpartition(":")[2]: value for c, value in cell}
    if not values:
        return spec
    return spec.changed({n: _split(spec.settings[spec.name_of(n)], v) for n, v in values.items()})


def _split(default: Any, value: Any) -> Any:
    return re.split("[x,]", value) if isinstance(default, tuple | list) else value


def _typed(
    method: str | None, name: str, specs: Mapping[str, Spec], conditions: type[Options], text: str
) -> Any:
    # A plug-in's setting keeps its own type and limits, even if one of ours has its name.
    users = [m for m, spec in specs.items() if spec.code and name in spec.settings]
    if users and not method and name not in conditions.names():
        method = users[0]
    for group in () if method else (conditions, Settings):
        if name in group.names():
            picked = group.pick({name: _split(getattr(group(), name), text)})
            return spelled(getattr(picked, name))
    owner = method or next((m for m, spec in specs.items() if name in spec.settings), None)
    if owner is None:
        hint = "a model's own parameter is written METHOD:NAME"
        raise InputError(f"--grid takes a method's setting or a condition, not {name!r}; {hint}")
    spec = specs[owner]
    return spelled(with_settings(spec, [(f"{owner}:{name}", text)]).settings[spec.name_of(name)])
