"""The table at the end of a run: each measure's mean and spread over seeds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from clearjax.core.text import Best, number
from clearjax.learners.base import AUTOENCODER
from clearjax.protocols.base import Row


def group_by(rows: Sequence[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def defined_mean(values: Sequence[float]) -> float:
    defined = [value for value in values if np.isfinite(value)]
    return sum(defined) / len(defined) if defined else np.nan


def mark_best(lines: list[list[str]], column: int, values: Sequence[float]) -> None:
    """Marks the cells of a column with the lowest value, unless all values are the same."""
    finite = {value for value in values if np.isfinite(value)}
    if len(finite) < 2:
        return
    for line, value in zip(lines, values, strict=True):
        if value == min(finite):
            line[column] = Best(line[column])


def _plain_mean(rows: Sequence[Row], name: str) -> float:
    return float(np.mean([row.get(name, np.nan) for row in rows]))


def summary_table(
    rows: Sequence[Row],
    headings: Mapping[str, str],
    main: Sequence[str],
    grid: Sequence[str] = (),
    label: Callable[[str], str] = str,
    loss: Callable[[Sequence[Row], str], float] = _plain_mean,
    divergence: Callable[[Sequence[Row]], str] = lambda rows: "",
) -> list[list[str]]:
    """A header, then a line for each head, method and cell; the scored head first.

    `headings` names the columns. The `main` ones get their spread, and the line with the lowest
    `loss` is marked. `divergence` gives a line's remark, for its first measure.
    """
    keys, table = ("head", "method", *grid), []
    for (head,), same in sorted(group_by(rows, "head").items(), key=lambda g: AUTOENCODER in g[0]):
        groups = group_by(same, "method", *grid)
        lines = [
            [
                head,
                label(method),
                *("" if value is None else str(value) for value in cell),
                *_cells(group, headings, main, divergence(group)),
            ]
            for (method, *cell), group in groups.items()
        ]
        for column, name in enumerate(headings, len(keys)):
            if name in main:
                mark_best(lines, column, [loss(group, name) for group in groups.values()])
        table += lines
    return [[*keys, *headings.values()], *table]


def ablation_table(rows: Sequence[Row], label: Callable[[str], str] = str) -> list[list[str]]:
    """Each feature's generalised R², a column for each method."""
    groups = group_by(rows, "feature", "method")
    features, methods = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    lines = [
        [f, *(_cell(groups[f, method], "generalized_r2") for method in methods)] for f in features
    ]
    return [["feature", *map(label, methods)], *lines]


def _cells(rows: list[Row], names: Iterable[str], main: Sequence[str], remark: str) -> list[str]:
    first, *rest = (_cell(rows, name, name in main, count_undefined=not remark) for name in names)
    return [f"{first} ({remark})" if remark else first, *rest]


def _cell(rows: list[Row], name: str, spread: bool = False, count_undefined: bool = True) -> str:
    """A measure's mean as text. With several streams, each seed counts with its mean over them."""
    applicable = [row for row in rows if name in row]
    defined = [row for row in applicable if np.isfinite(row[name])]
    if not defined:
        return "undefined" if applicable else "n/a"
    seeds = [np.mean([row[name] for row in same]) for same in group_by(defined, "seed").values()]
    mean = float(np.mean([row[name] for row in defined]))
    text = number(mean)
    if name == "updates":
        text = f"{mean:.1f}"
    elif "r2" in name:
        text = f"{mean:.3f}"
    if spread and len(seeds) > 1:
        text += f" ± {number(float(np.std(seeds, ddof=1)), 2)}"
    left_out = len(applicable) - len(defined)
    return f"{text} ({left_out} undefined)" if left_out and count_undefined else text
