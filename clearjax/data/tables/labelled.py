"""A table's rows for learning: those with a target, in time order if there is a time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError, Notify
from clearjax.data.tables import checks
from clearjax.data.tables.options import Columns
from clearjax.data.tables.table import Table


class Labelled(NamedTuple):
    features: pd.DataFrame
    target: np.ndarray
    times: np.ndarray  # (rows, keys); no keys without a time column
    lines: np.ndarray
    left_out: dict[str, str]  # columns, and why

    def only(self, rows: np.ndarray | slice) -> "Labelled":
        arrays = (part[rows] for part in (self.target, self.times, self.lines))
        return Labelled(self.features.iloc[rows], *arrays, self.left_out)  # type: ignore[call-arg,arg-type]


def labelled_rows(table: Table, columns: Columns, notify: Notify) -> Labelled:
    target, time = table.find(columns.target), [table.find(name) for name in columns.time]
    names = list(dict.fromkeys(map(table.find, columns.features)))
    if target in names + time:
        raise InputError(f"{target!r} is the target, so it cannot be a feature or the time too")
    left_out = {}
    if not names:
        others = [name for name in table.columns if name not in (target, *time)]
        hint = "" if time else "; --time orders rows by it"
        left_out = {name: f"dates or times{hint}" for name in others if table.holds_times(name)}
        names = [name for name in others if name not in left_out]
    if not names:
        raise InputError(f"{table.name} has no column that could be a feature")

    y, keys = table.numbers(target), table.time_keys(time) if time else np.empty((len(table), 0))
    features = pd.DataFrame({name: table.values(name) for name in names}, copy=False)
    notify(table.describe())
    timed = np.isfinite(keys).all(axis=1)
    order = np.flatnonzero(timed)
    if time:
        order = order[np.lexsort(keys[order].T[::-1])]
        moved = bool((np.diff(order) < 0).any())
        notify(f"  time: {checks.describe_times(keys[order], moved=moved)}")
    order = order[np.isfinite(y[order])]
    report_skipped(
        {"without a time": int(np.sum(~timed)), "without a target": timed.sum() - len(order)},
        notify,
    )
    return Labelled(features, y, keys, table.lines, left_out).only(order)


def report_skipped(counts: dict[str, int], notify: Notify) -> None:
    if skipped := [f"{count:,} row(s) {why}" for why, count in counts.items() if count]:
        notify(f"  skipped: {', '.join(skipped)}")
