"""The table at the end of a run: each measure's mean and spread over seeds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearjax.core.text import number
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
MAIN_METRICS = ("prediction_error", "fitting_error", "forgetting_ratio")


def group_by(rows: Sequence[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def summary_table(rows: Sequence[Row], grid: Sequence[str] = ()) -> list[list[str]]:
    """A header, then a line for each head, method and cell; the scored head first."""
    keys = ("head", "method", *grid)
    groups = sorted(group_by(rows, *keys).items(), key=lambda item: item[0][0] == AUTOENCODER)
    lines = [[*map(str, key), *(_cell(group, name) for name in HEADINGS)] for key, group in groups]
    return [[*keys, *HEADINGS.values()], *lines]


def ablation_table(rows: Sequence[Row]) -> list[list[str]]:
    """Each feature's generalised R², a column for each method."""
    groups = group_by(rows, "feature", "method")
    features, methods = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    lines = [
        [f, *(_cell(groups[f, method], "generalized_r2") for method in methods)] for f in features
    ]
    return [["feature", *methods], *lines]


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
