"""Tells the user which of a table's columns are used, and what looks wrong in them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clearjax.core.notices import Notify
from clearjax.features.pipeline import Pipeline
from clearjax.tables import checks
from clearjax.tables.labelled import Labelled
from clearjax.tables.times import seconds_of
from clearjax.tables.zones import DAY, HOUR

LACKING = "lack an input or have a wild one, and get a wider forecast from the rest"
FEWEST_FOR_SEASONS = 28
HINT = "the errors have a {} pattern. With --horizon=24h a model reads the calendar and the past"


def on_columns(pipeline: Pipeline, complete: Labelled, notify: Notify) -> None:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if names[20:] else "")

    used = [
        n if v is None else f"{n} (text, {len(v) or 'many'} values)"
        for n, v in pipeline.categories.items()
    ]
    notify(f"  features: {listed(used) or 'none'}")
    if left_out := complete.left_out | pipeline.left_out:
        notify(f"  left out: {listed([f'{name} ({why})' for name, why in left_out.items()])}")
    sample = complete.only(slice(5000))
    sample = sample.only(pipeline.complete(sample.features) & np.isfinite(sample.target))
    x = pipeline.encode(sample.features, rows=len(sample.target))
    for warning in checks.leak_warnings(x, sample.target, pipeline.sources):
        notify(warning)


def on_markers(rows: Labelled, target: str, notify: Notify) -> None:
    numeric = {name: c.to_numpy() for name, c in rows.features.select_dtypes(float).items()}
    for warning in checks.marker_warnings({target: rows.target, **numeric}, rows.lines):
        notify(warning)


def on_seasons(times: np.ndarray, errors: np.ndarray, notify: Notify, hint: str = HINT) -> None:
    """Hints at a forecast model if the time of day or week explains much of the errors."""
    seconds = seconds_of(times) if times.size else None
    if seconds is None or (known := np.isfinite(errors)).sum() < FEWEST_FOR_SEASONS:
        return
    errors, seconds = errors[known] - errors[known].mean(), seconds[known]
    for name, part, count in (("daily", HOUR, 24), ("weekly", DAY, 7)):
        # One mean for each hour or day: neighbouring rows' errors are no independent evidence.
        means = pd.Series(errors).groupby(seconds // part).mean()
        groups = [own for _, own in means.groupby(means.index % count)]
        if len(groups) > 1 and len(means) >= 3 * len(groups) and means.std():
            explained = sum(len(own) * own.mean() ** 2 for own in groups) / np.sum(means**2)
            chance = (len(groups) - 1) / len(means)
            if explained > 0.05 + 3 * chance or explained > 0.8:
                notify(f"Hint: {hint.format(name)}.")
                return
