"""A sweep's axes. Commas part their values, so a value that is a list is written 32x16x4."""

from collections.abc import Iterable, Mapping
from typing import Any

from clearjax.core.errors import InputError
from clearjax.core.options import Options
from clearjax.evaluation.scenario import Scenario
from clearjax.settings import Settings

Grid = dict[str, list[Any]]
Cell = tuple[tuple[str, Any], ...]  # one value for each axis that a method reads


def parse_grid(entries: Iterable[str]) -> Grid:
    """In one spelling, so that 1e-3 and 0.001 are the same cell."""
    grid: Grid = {}
    for entry in entries:
        name, _, values = entry.lstrip("-").partition("=")
        if not values:
            raise InputError(f"--grid looks like FLAG=V1,V2,..., not {entry!r}")
        group = next((group for group in (Settings, Scenario) if name in group.names()), None)
        if group is None:
            raise InputError(f"--grid takes a method's setting or a condition, not {name!r}")
        typed = [_typed(group, name, value.strip()) for value in values.split(",")]
        grid[name] = list(dict.fromkeys([*grid.get(name, []), *map(spelled, typed)]))
    return dict(sorted(grid.items()))


def spelled(value: Any) -> Any:
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else value


def with_cell(options: Mapping[str, Any], cell: Cell) -> dict[str, Any]:
    """The options, with the cell's value for those that it has."""
    return dict(options) | {
        name: value.split("x") if isinstance(options[name], tuple | list) else value
        for name, value in cell
        if name in options
    }


def _typed(group: type[Options], name: str, text: str) -> Any:
    return getattr(group.pick(with_cell(vars(group()), ((name, text),))), name)
