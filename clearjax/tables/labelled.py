"""A table's rows for learning: those with a target, in time order if there is a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import ForecastWarning, Notify
from clearjax.core.text import name_of, plain
from clearjax.tables import checks, timing
from clearjax.tables.options import Columns
from clearjax.tables.table import Table


class Labelled(NamedTuple):
    features: pd.DataFrame
    target: np.ndarray
    times: np.ndarray  # (rows, keys); no keys without a time column
    lines: np.ndarray
    left_out: dict[str, str]  # columns, and why

    def only(self, rows: np.ndarray | slice) -> "Labelled":
        arrays = (part[rows] for part in (self.target, self.times, self.lines))
        return Labelled(self.features.iloc[rows], *arrays, self.left_out)  # type: ignore[call-arg,arg-type]


def joined(old: Labelled, new: Labelled) -> Labelled:
    features = pd.DataFrame(
        {name: joined_column(old.features[name], new.features[name]) for name in old.features},
        range(len(old.target) + len(new.target)),
    )
    target, times, lines = map(np.concatenate, zip(old[1:4], new[1:4], strict=True))
    return Labelled(features, target, times, lines, new.left_out)


def joined_column(old: pd.Series, new: pd.Series) -> pd.Series:
    """A block in which a column is empty says nothing about its type."""
    if (old.dtype == float) != (new.dtype == float):
        numbers, text = (old, new) if old.dtype == float else (new, old)
        if text.notna().any() and (numbers % 1 > 0).any():
            raise InputError(f"column {old.name!r} holds numbers in some rows and text in others")
        if text.notna().any():  # codes, of which those with a letter came late
            old, new = (c.map(name_of, na_action="ignore") for c in (old, new))
        dtype = text.dtype if text.notna().any() else float
        old, new = old.astype(dtype), new.astype(dtype)
    return pd.concat([old, new], ignore_index=True)


def labelled_rows(
    table: Table,
    columns: Columns,
    notify: Notify,
    group: str = "",
    *,
    known: Mapping[str, bool | None] | None = None,
    forecast: bool = False,
) -> Labelled:
    """`known` are the features that a model already has, and whether each is text.

    The `group` column is one of the features.
    For a `forecast` the time is an instant, and rows without a target stay.
    """
    target, time = table.find(columns.target), [table.find(name) for name in columns.time]
    group, table.time_columns = group and table.find(group), {*time}
    names, left_out = list(columns.features if known is None else known), dict[str, str]()
    if known is None and not names:
        # The hour beside a date tells something; a forecast model has a calendar for that.
        parts = [name for name in time[1:] if table.holds_numbers(name) and not forecast]
        others = [name for name in table.columns if name not in {target, group, *time} - {*parts}]
        hint = "" if time else "; --time orders rows by it"
        left_out = {name: f"dates or times{hint}" for name in others if table.holds_times(name)}
        left_out |= {n: why for n, why in table.left_out.items() if n not in (target, group, *time)}
        names = [name for name in others if name not in left_out]
    is_text = {table.find(name): text for name, text in (known or {}).items()}
    names = [*map(table.find, names), *filter(None, [group])]
    if target in names + time:
        raise InputError(f"{target!r} is the target, so it cannot be a feature or the time too")
    if not (names or forecast):
        hint = "; --horizon forecasts from its own past" * bool(time)
        raise InputError(f"{table.name} has no column that could be a feature{hint}")

    y, sites = table.numbers(target), table.sites(group) if group else None
    if forecast:
        keys = timing.instants(table, time, sites)[:, None]
    else:
        keys = timing.time_keys(table, time, sites) if time else np.empty((len(table), 0))
    values = {
        name: sites if name == group else table.values(name, is_text.get(name)) for name in names
    }
    features = pd.DataFrame(values, range(len(table)), copy=False)
    table.report(notify)
    timed = np.isfinite(keys).all(axis=1)
    placed = timed if sites is None else timed & sites.notna().to_numpy()
    order = np.flatnonzero(placed)
    if time:
        codes = site_codes(features, group)
        order = order[np.lexsort([codes[order], *keys[order].T[::-1]])]
        moved = bool((np.diff(order) < 0).any())
        notify(f"  time: {checks.describe_times(keys[order], codes[order], moved=moved)}")
    skipped = {"without a time": np.sum(~timed), "without a site": np.sum(timed & ~placed)}
    report_skipped(skipped | {"without a target": np.isnan(y[order]).sum()}, notify)
    order = order if forecast else order[np.isfinite(y[order])]
    return Labelled(features, y, keys, table.lines, left_out).only(order)


def site_codes(features: pd.DataFrame, group: str) -> np.ndarray:
    """In the order of the names, so that the order of a file's rows does not matter."""
    if not group:
        return np.zeros(len(features), int)
    codes, names = pd.factorize(features[group])
    return np.append(np.unique([*map(plain, names)], return_inverse=True)[1], -1)[codes]


def without_repeats(rows: Labelled, table: Table, group: str, rule: str) -> Labelled:
    """One row for each time and site: the file's last, or the mean of the numbers."""
    keys = np.column_stack([rows.times, site_codes(rows.features, group)])
    if not (rows.times.size and (repeated := checks.repeats(keys)).any()):
        return rows
    if rule == "refuse":
        second = int(np.argmax(repeated))
        fix = "If more columns tell them apart, name them all, as in --time=dteday,hr"
        fix += "; for a clock change, pass --timezone"
        moments = pd.Series(np.cumsum(~repeated), rows.features.index)
        for name, column in rows.features.items() if not group else ():
            few = column.nunique() <= max(2, 2 * moments.value_counts().max())
            # A clock change may leave some repeats.
            if (
                few
                and pd.concat([moments, column], axis=1).duplicated().sum() <= repeated.sum() / 10
            ):
                fix = f"Column {name!r} tells them apart; if it names sites, pass --group={name}"
                break
        lines = f"lines {rows.lines[second - 1]:,} and {rows.lines[second]:,}"
        raise InputError(
            f"{table.name}: {lines} have the same time. {fix}. Or pass --duplicates=last or mean"
        )
    moment, last = np.cumsum(~repeated), rows.only(np.append(~repeated[1:], True))
    if rule == "last":
        return last
    means = rows.features.select_dtypes(float).groupby(moment).mean()
    features = last.features.assign(**{name: column.to_numpy() for name, column in means.items()})
    return last._replace(
        features=features, target=pd.Series(rows.target).groupby(moment).mean().to_numpy()
    )


def report_skipped(counts: dict[str, int], notify: Notify) -> None:
    if skipped := [f"{count:,} row(s) {why}" for why, count in counts.items() if count]:
        notify(f"  skipped: {', '.join(skipped)}")


def warn_of_rows(which: np.ndarray, lines: np.ndarray, fault: str, notify: Notify) -> None:
    if which.any():
        line = lines[which.argmax()]
        notify(ForecastWarning(f"{which.sum():,} row(s) {fault}; see line {line:,}"))
