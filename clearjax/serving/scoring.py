"""Every regression measure for a table of predictions made by any tool."""

from pathlib import Path

import numpy as np

from clearjax.core.errors import InputError, Notify
from clearjax.data.tables.checks import marker_warnings
from clearjax.data.tables.options import Spelling
from clearjax.data.tables.table import Table
from clearjax.evaluation.scores import score_forecast


def score_table(
    data: Path, names: list[str], spelling: Spelling, notify: Notify
) -> dict[str, float]:
    """`names` are the columns of the target, the prediction and, if there is one, the reference."""
    table = Table(data, names, spelling)
    columns = np.stack([table.numbers(name) for name in names])
    notify(table.describe())
    for warning in marker_warnings(dict(zip(names, columns, strict=True)), table.lines):
        notify(warning)
    target, prediction, *reference = columns[:, np.isfinite(columns).all(axis=0)]
    if not target.size:
        raise InputError(f"{table.name} has no row with a value in each of {', '.join(names)}")
    # Taken from one of its values, the mean of a constant target is exactly that constant.
    mean = np.full_like(target, target[0] + np.mean(target - target[0]))
    scores = score_forecast(target, prediction, reference[0] if reference else mean)
    return scores | {"skipped_rows": len(table) - len(target)}
