"""A table's rows for learning: those with a target, in time order if there is a time."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, ForecastWarning, Notify, ignore
from clearjax.core.text import name_of, plain
from clearjax.tables import checks, issues, timing
from clearjax.tables.options import Columns
from clearjax.tables.periods.base import Labels
from clearjax.tables.table import Table

KEYS_TRIED = 8  # columns of text, for those that name a site together


@dataclass(frozen=True)
class Observations:
    """Rows of a table: their inputs, target and time, and where they stand in the file."""

    features: pd.DataFrame  # float64 or text, with any group column
    target: np.ndarray  # NaN where it is not known
    times: np.ndarray  # (rows, keys); no keys without a time column
    lines: np.ndarray
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, and why

    @classmethod
    def none(cls) -> Self:
        return cls(pd.DataFrame(), np.empty(0), np.empty((0, 0)), np.empty(0, int))

    @classmethod
    def at(cls, times: np.ndarray, columns: Mapping[str, np.ndarray]) -> Self:
        """Rows without a target, which stand in no file."""
        count = len(times)
        frame = pd.DataFrame(columns, range(count))
        return cls(frame, np.full(count, np.nan), times, np.zeros(count, int))

    def __len__(self) -> int:
        return len(self.target)

    @property
    def timed(self) -> bool:
        return self.times.shape[1] > 0

    @property
    def has_target(self) -> np.ndarray:
        return np.isfinite(self.target)

    def only(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self  # a long table is not copied
        features = self.features.iloc[rows]
        return type(self)(
            features, self.target[rows], self.times[rows], self.lines[rows], self.left_out
        )

    def followed_by(self, more: Self) -> Self:
        """In `more`, a column that it lacks counts as empty."""
        if not (len(self) and len(more)):
            return more if len(more) else self
        later = more.features.reindex(columns=self.features.columns)
        columns = {name: joined_column(self.features[name], later[name]) for name in self.features}
        return type(self)(
            pd.DataFrame(columns, range(len(self) + len(more)), copy=False),
            np.concatenate([self.target, more.target]),
            np.concatenate([self.times, more.times]),
            np.concatenate([self.lines, more.lines]),
            more.left_out,
        )

    def filled_from(self, others: Self, places: np.ndarray) -> Self:
        """With each empty cell taken from the row of `others` at its place, unless that is -1."""
        columns = {}
        for name, (old, new) in self.beside(others, places).items():
            columns[name] = new.fillna(old)
        target = np.where(self.has_target, self.target, np.append(others.target, np.nan)[places])
        return replace(self, features=pd.DataFrame(columns, range(len(self))), target=target)

    def beside(self, others: Self, places: np.ndarray) -> dict[str, tuple[pd.Series, pd.Series]]:
        """For each column, the cells of `others` at those places and its own, in one type."""
        theirs = others.features.reindex(columns=self.features.columns)
        columns = {}
        for name in self.features:
            both = joined_column(theirs[name], self.features[name])
            old = both.take(places).reset_index(drop=True).where(places >= 0)
            columns[name] = old, both[len(others) :].reset_index(drop=True)
        return columns

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With one instant in the place of each time's keys."""
        if not (len(self) and self.timed):
            return self
        return replace(self, times=converted(self.times)[:, None])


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
    instants: bool = False,
    forecast: bool = False,
    late_inputs: bool = False,
    issued: Sequence[str] = (),
    labels: Labels | None = None,
) -> Observations:
    """The rows that have a target, in time order. The `group` column is one of the features.

    Args:
        known: the features that a model already has, and whether each is text.
        instants: gives each time as one key, its seconds from 1970 in UTC.
        forecast: does so too, keeps the rows without a target, and takes no part of the time as a
            feature.
        late_inputs: keeps a row without a target if it is the only one of its time and site.
        issued: the columns that tell a row's run. They give the feature `ISSUED`, and may hold the
            `labels` of the table's periods.
    """
    target = table.find(columns.target)
    time = [table.find(name) for name in columns.time]
    group = table.find(group) if group else ""
    table.time_columns = set(time)
    table.key_columns |= {*issued}
    left_out: dict[str, str] = {}
    if known is not None or columns.features:
        names = [table.find(name) for name in (columns.features if known is None else known)]
    else:
        names, left_out = _default_features(table, target, time, group, forecast)
    if group:
        names.append(group)
    if target in names + time:
        raise InputError(f"{target!r} is the target, so it cannot be a feature or the time too")
    if both := [name for name in issued if name in (target, *time, *names)]:
        raise InputError(f"{both[0]!r} tells the runs apart, so it can have no other part too")
    if not (names or forecast):
        hint = "; --horizon forecasts from its own past" if time else ""
        raise InputError(f"{table.name} has no column that could be a feature{hint}")

    y = table.numbers(target)
    sites = table.sites(group) if group else None
    if instants or forecast:
        keys = issues.row_times(table, time, issued, sites)[:, None]
    elif time:
        keys = timing.time_keys(table, time, sites)
    else:
        keys = np.empty((len(table), 0))
    is_text = {table.find(name): text for name, text in (known or {}).items()}
    values = {
        name: sites if name == group else table.values(name, is_text.get(name)) for name in names
    }
    if issued:
        values[issues.ISSUED] = issues.issue_times(table, issued, time, labels)
    features = pd.DataFrame(values, range(len(table)), copy=False)
    table.report(notify)
    rows = _in_order(Observations(features, y, keys, table.lines, left_out), group, notify)
    if forecast:
        return rows
    wanted = rows.has_target
    if late_inputs and rows.timed and not wanted.all():
        moments = pd.DataFrame(np.column_stack([rows.times, site_codes(rows.features, group)]))
        wanted = wanted | ~moments.duplicated(keep=False).to_numpy()
    return rows.only(wanted)


def _default_features(
    table: Table, target: str, time: list[str], group: str, forecast: bool
) -> tuple[list[str], dict[str, str]]:
    """Every column that can be one; and the others, with the reason."""
    taken = {target, group, *time, *table.key_columns}
    # The hour beside a date tells something; a forecast model has a calendar for that.
    parts = [] if forecast else [name for name in time[1:] if table.holds_numbers(name)]
    others = [name for name in table.columns if name not in taken or name in parts]
    reason = "dates or times" if time else "dates or times; --time orders rows by it"
    left_out = {name: reason for name in others if table.holds_times(name)}
    left_out |= {name: why for name, why in table.left_out.items() if name not in taken}
    return [name for name in others if name not in left_out], left_out


def _in_order(rows: Observations, group: str, notify: Notify) -> Observations:
    """By time and site, without those that lack either."""
    timed = np.isfinite(rows.times).all(axis=1)
    placed = timed & rows.features[group].notna().to_numpy() if group else timed
    order = np.flatnonzero(placed)
    moved = False
    if rows.timed:
        codes = site_codes(rows.features, group)
        order = order[np.lexsort([codes[order], *rows.times[order].T[::-1]])]
        moved = bool((np.diff(order) < 0).any())
        notify(f"  time: {checks.describe_times(rows.times[order], codes[order], moved=moved)}")
    skipped = {
        "without a time": np.sum(~timed),
        "without a site": np.sum(timed & ~placed),
        "without a target": np.sum(placed & ~rows.has_target)
        * (issues.ISSUED not in rows.features),
    }
    report_skipped(skipped, notify)
    return rows.only(order if moved else placed)


def site_codes(features: pd.DataFrame, group: str) -> np.ndarray:
    """In the order of the names, so that the order of a file's rows does not matter."""
    if not group:
        return np.zeros(len(features), int)
    codes, names = pd.factorize(features[group])
    return np.append(np.unique([*map(plain, names)], return_inverse=True)[1], -1)[codes]


def without_repeats(
    rows: Observations, table: Table, group: str, rule: str, notify: Notify = ignore
) -> Observations:
    """One row for each time and site: the file's last, or the mean of the numbers."""
    repeated = checks.repeats(np.column_stack([rows.times, site_codes(rows.features, group)]))
    if not (rows.timed and repeated.any()):
        return rows
    runs = "" if issues.ISSUED in rows.features else _advice_on_runs(rows, repeated, table, group)
    if runs and rule != "refuse":
        fault = "may take inputs that were not known yet when a forecast was due"
        notify(DataWarning(f"--duplicates={rule} {fault}. {runs}"))
    if rule == "refuse":
        second = int(np.argmax(repeated))
        lines = f"lines {rows.lines[second - 1]:,} and {rows.lines[second]:,}"
        if runs:
            log = "To add up a log, pass --step=1d --aggregate=sum"
            raise InputError(f"{table.name}: {lines} have the same time. {runs}. {log}")
        advice = _advice_on_repeats(rows, repeated, group)
        raise InputError(
            f"{table.name}: {lines} have the same time. {advice}. "
            "Or pass --duplicates=last or mean; to add up a log, --step=1d --aggregate=sum"
        )
    last = rows.only(np.append(~repeated[1:], True))
    if rule == "last":
        return last
    moment = np.cumsum(~repeated)
    means = rows.features.select_dtypes(float).groupby(moment).mean()
    features = last.features.assign(**{name: column.to_numpy() for name, column in means.items()})
    target = pd.Series(rows.target).groupby(moment).mean().to_numpy()
    return replace(last, features=features, target=target)


def _advice_on_runs(rows: Observations, repeated: np.ndarray, table: Table, group: str) -> str:
    """If a column of times tells the rows apart, alone or with some that name sites."""
    taken = {*table.time_columns, *table.key_columns, group}
    others = [name for name in table.columns if name not in taken]
    moments, places = np.cumsum(~repeated), np.searchsorted(table.lines, rows.lines)
    for name in (name for name in others if issues.may_tell_runs(table, name, rows.times)):
        runs = pd.factorize(table.written(name).take(places))[0]
        left = pd.DataFrame({0: moments, 1: runs}).groupby([0, 1]).ngroup().to_numpy()
        still = len(left) - left.max() - 1
        advice = (
            f"Column {name!r} tells them apart; if it says when each row's inputs became known, "
            f"as for weather runs, pass --issued={name} with --horizon"
        )
        if still <= repeated.sum() / 10:  # a clock change may leave some
            return advice
        if still < repeated.sum() and (keys := _site_keys(rows, left, group)):
            return f"{advice}, and --group={','.join(filter(None, [group, *keys]))} for the sites"
    return ""


def _site_keys(rows: Observations, numbers: np.ndarray, group: str) -> tuple[str, ...]:
    """Columns of few values that tell apart the rows which have the same number, if any do."""
    moments = pd.Series(numbers, rows.features.index)
    most = max(2, 2 * moments.value_counts().max()) * (
        rows.features[group].nunique() if group else 1
    )
    few = [name for name, c in rows.features.items() if name != group and c.nunique() <= most]
    text = [name for name in few if rows.features[name].dtype != float][:KEYS_TRIED]
    together = (keys for count in (2, 3) for keys in itertools.combinations(text, count))
    for keys in itertools.chain(zip(few), together):
        still = pd.concat([moments, rows.features[list(keys)]], axis=1).duplicated().sum()
        if still <= moments.duplicated().sum() / 10:  # a clock change may leave some
            return keys
    return ()


def _advice_on_repeats(rows: Observations, repeated: np.ndarray, group: str) -> str:
    if keys := _site_keys(rows, np.cumsum(~repeated), group):
        flag = f"--group={','.join(filter(None, [group, *keys]))}"
        if len(keys) == 1:
            return f"Column {keys[0]!r} tells them apart; if it names sites, pass {flag}"
        names = " and ".join(map(repr, keys))
        return f"Columns {names} tell them apart; if they name sites, pass {flag}"
    return (
        "If more columns tell them apart, name them all, as in --time=dteday,hr; "
        "for a clock change, pass --timezone"
    )


def report_skipped(counts: dict[str, int], notify: Notify) -> None:
    if skipped := [f"{count:,} row(s) {why}" for why, count in counts.items() if count]:
        notify(f"  skipped: {', '.join(skipped)}")


def warn_of_rows(which: np.ndarray, lines: np.ndarray, fault: str, notify: Notify) -> None:
    if which.any():
        line = lines[which.argmax()]
        notify(ForecastWarning(f"{which.sum():,} row(s) {fault}; see line {line:,}"))
