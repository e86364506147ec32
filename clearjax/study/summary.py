"""The table at the end of a run: each measure's mean and spread over seeds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearjax.core.text import Best, number
from clearjax.learners.base import AUTOENCODER
from clearjax.study.unit_files import Row

HEADINGS = {
    "prediction_error": "prediction error",
    "fitting_error": "fitting error",
    "forgetting_ratio": "forgetting ratio",
    "prequential_error": "prequential",
    "mae": "MAE",
    "r2": "R²",
    "generalized_r2": "gen. R²",
    "updates": "updates",
}
OPTIONAL = {"recovery_rows": "recovery rows"}
MAIN_METRICS = ("prediction_error", "fitting_error", "forgetting_ratio")


def group_by(rows: Sequence[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def mark_best(lines: list[list[str]], column: int, values: Sequence[float]) -> None:
    """The lowest of two values or more."""
    finite = [value for value in values if np.isfinite(value)]
    for line, value in zip(lines, values, strict=True) if len(set(finite)) > 1 else ():
        if value == min(finite):
            line[column] = Best(line[column])


def summary_table(
    rows: Sequence[Row], grid: Sequence[str] = (), label: Callable[[str], str] = str
) -> list[list[str]]:
    """A header, then a line for each head, method and cell; the scored head first."""
    keys, table = ("head", "method", *grid), []
    headings = HEADINGS | {n: h for n, h in OPTIONAL.items() if any(n in row for row in rows)}
    for (head,), same in sorted(group_by(rows, "head").items(), key=lambda g: AUTOENCODER in g[0]):
        groups = group_by(same, *keys[1:])
        lines = [
            [head, label(method), *("" if value is None else str(value) for value in cell)]
            + [_cell(group, name) for name in headings]
            for (method, *cell), group in groups.items()
        ]
        for column, name in enumerate(MAIN_METRICS, len(keys)):
            means = [np.mean([row.get(name, np.nan) for row in g]) for g in groups.values()]
            mark_best(lines, column, means)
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


def _cell(rows: list[Row], name: str) -> str:
    """With several streams, each seed counts with its mean over them."""
    applicable = [row for row in rows if name in row]
    defined = [row for row in applicable if np.isfinite(row[name])]
    if not defined:
        return "undefined" if applicable else "n/a"
    seeds = [np.mean([row[name] for row in same]) for same in group_by(defined, "seed").values()]
    mean = float(np.mean([row[name] for row in defined]))
    text = f"{mean:.1f}" if name == "updates" else f"{mean:.3f}" if "r2" in name else number(mean)
    if name in MAIN_METRICS and len(seeds) > 1:
        text += f" ± {number(float(np.std(seeds, ddof=1)), 2)}"
    left_out = len(applicable) - len(defined)
    return f"{text} ({left_out} undefined)" if left_out else text
