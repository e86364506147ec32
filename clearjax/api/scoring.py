"""Every regression measure for a table of predictions made by any tool."""

import re
from pathlib import Path

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.metrics.quantiles import enough_for_crps
from clearjax.metrics.regression import OURS
from clearjax.metrics.scoring import score_on_host, users_scores
from clearjax.tables.checks import marker_warnings
from clearjax.tables.options import Spelling
from clearjax.tables.reshaping.keys import listed
from clearjax.tables.reshaping.shape import names_in
from clearjax.tables.reshaping.stacking import stacked_numbers
from clearjax.tables.table import Table

QUANTILE_COLUMN = re.compile(r"q0\.\d*[1-9]\d*")
GENERALIZED = ("generalized_r2", "generalized_r2_mae", "generalized_r2_median_absolute_error")


def score_table(
    data: Path, names: list[str], spelling: Spelling, notify: Notify
) -> dict[str, float]:
    """The measures of a table's predictions, by name.

    `names` are the columns of the target, the prediction and, if there is one, the reference.
    Each may list a column for every site. Columns such as q0.05 are quantiles.
    """
    table = Table(data, [*names, *listed(names[0])], spelling)
    lists = [[*map(table.find, names_in(name, table))] for name in names]
    sites = len(lists[0])
    if any(len(each) != sites for each in lists):
        raise InputError("--prediction and --reference need a column for each one of --target")
    columns = np.stack([stacked_numbers(table, each) for each in lists])
    levels = {name: float(name[1:]) for name in table.columns if QUANTILE_COLUMN.fullmatch(name)}
    if levels and sites > 1:
        notify("The quantiles are not scored, since there are several targets.")
        levels = {}
    quantiles = np.array([table.numbers(name) for name in levels]).T
    table.report(notify)
    for warning in marker_warnings(
        dict(zip(names, columns, strict=True)), table.lines.repeat(sites)
    ):
        notify(warning)
    complete = np.isfinite(columns).all(axis=0)
    if not complete.any():
        raise InputError(f"{table.name} has no row with a value in each of {', '.join(names)}")
    target, prediction, *reference = columns[:, complete]
    # Taken from one of its values, the mean of a constant target is exactly that constant.
    mean = np.full_like(target, target[0] + np.mean(target - target[0]))
    found = score_on_host(target, prediction, reference=reference[0] if reference else mean)
    scores = {name: found[name] for name in OURS} | users_scores(target, prediction)
    scores |= {name: found[name] for name in GENERALIZED}
    if levels:
        quantiles, measures = quantiles[complete], ["pinball_loss"]
        if enough_for_crps(np.array(list(levels.values()))):
            measures.append("crps")
        else:
            notify("These quantiles are too few for a CRPS, which needs the deciles at least.")
        scores |= score_on_host(
            target,
            prediction,
            quantiles=quantiles,
            levels=list(levels.values()),
            mask=np.isfinite(quantiles).all(axis=1),
            measures=measures,
        )
    return {"rows": len(target)} | scores | {"skipped_rows": len(complete) - len(target)}
