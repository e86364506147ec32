"""Every regression measure for a table of predictions made by any tool."""

import re
from pathlib import Path

import jax
import numpy as np

from clearjax import metrics
from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.protocols.phases.scores import score_forecast
from clearjax.tables.checks import marker_warnings
from clearjax.tables.options import Spelling
from clearjax.tables.table import Table


def score_table(
    data: Path, names: list[str], spelling: Spelling, notify: Notify
) -> dict[str, float]:
    """`names` are the columns of the target, the prediction and, if there is one, the reference.

    Columns such as q0.05 are quantiles.
    """
    table = Table(data, names, spelling)
    columns = np.stack([table.numbers(name) for name in names])
    levels = {n: float(n[1:]) for n in table.columns if re.fullmatch(r"q0\.\d*[1-9]\d*", n)}
    quantiles = np.array([table.numbers(name) for name in levels]).T
    table.report(notify)
    for warning in marker_warnings(dict(zip(names, columns, strict=True)), table.lines):
        notify(warning)
    target, prediction, *reference = columns[:, np.isfinite(columns).all(axis=0)]
    if not target.size:
        raise InputError(f"{table.name} has no row with a value in each of {', '.join(names)}")
    # Taken from one of its values, the mean of a constant target is exactly that constant.
    mean = np.full_like(target, target[0] + np.mean(target - target[0]))
    scores = score_forecast(target, prediction, reference[0] if reference else mean)
    if levels:
        y, complete = (
            columns[0],
            np.isfinite(columns).all(axis=0) & np.isfinite(quantiles).all(axis=1),
        )
        with jax.enable_x64():
            for measure in (metrics.pinball_loss, metrics.crps):
                scores[measure.__name__] = float(
                    measure(y, quantiles, np.array([*levels.values()]), complete)
                )
    return scores | {"skipped_rows": len(table) - len(target)}
