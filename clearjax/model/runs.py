"""The runs of a model's inputs, such as weather forecasts, and which of them were out when.

The journal keeps one row for each time and site, with the last run before that time, which any
later cut-off knows. Whatever lies ahead of a cut-off is read from the runs here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from clearjax.core.notices import DataWarning, Notify
from clearjax.model import keys
from clearjax.model.setup import Setup
from clearjax.tables.checks import repeats
from clearjax.tables.issues import ISSUED
from clearjax.tables.labelled import Observations, site_codes


@dataclass(frozen=True)
class Runs:
    """Rows without a target, in the order of their time, site and `ISSUED`."""

    rows: Observations = field(default_factory=Observations.none)
    group: str = ""

    @classmethod
    def of(cls, rows: Observations, setup: Setup, notify: Notify) -> Self:
        """Those among a table's rows, with only the inputs that are known ahead."""
        if not len(rows):
            return cls(group=setup.group)
        ahead = [
            n for n in rows.features if n not in (*setup.options.observed, setup.group, ISSUED)
        ]
        issued, times = rows.features[ISSUED].to_numpy(), rows.times[:, 0]
        has_inputs = rows.features[ahead].notna().any(axis=1).to_numpy() & np.isfinite(times)
        if (undated := has_inputs & np.isnan(issued)).any():
            fault = f"have inputs but no {setup.options.issued!r}, so those inputs are not used"
            line = rows.lines[undated.argmax()]
            notify(DataWarning(f"{undated.sum():,} row(s) {fault}; see line {line:,}"))
        if (late := has_inputs & (issued > times)).any():
            remark = f"{late.sum():,} row(s) were issued after their time; no forecast reads those"
            notify(DataWarning(remark) if late.sum() > has_inputs.sum() / 2 else f"  {remark}")
        features = rows.features.assign(**dict.fromkeys(setup.options.observed, np.nan))
        rows = replace(rows, features=features[list(rows.features)], target=np.nan * rows.target)
        return cls(rows.only(has_inputs & (issued <= times)), setup.group)._in_order()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def issued(self) -> np.ndarray:
        return self.rows.features[ISSUED].to_numpy() if len(self) else np.empty(0)

    def only(self, rows: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows.only(rows))

    def between(self, first: float, end: float = np.inf) -> Self:
        """Those for the times from one instant to before another."""
        return self.only(slice(*np.searchsorted(self.rows.times.ravel(), [first, end])))

    def with_runs(self, new: Self) -> tuple[Self, np.ndarray]:
        """With more, whose cells replace those of the same run; and the times that it changes."""
        if not (len(self) and len(new)):
            return (new if len(new) else self), new.rows.times.ravel()
        columns = list(dict.fromkeys([*self.rows.features, *new.rows.features]))
        old, rows = (_with_columns(each.rows, columns) for each in (self, new))
        ours, theirs = np.split(replace(self, rows=old.followed_by(rows))._keys(), [len(old)])
        places = keys.places(theirs, ours)
        changed = np.zeros(len(rows), bool)
        for before, after in rows.beside(old, places).values():
            changed |= (after.notna() & ~after.eq(before).fillna(False)).to_numpy(bool)
        kept = old.only(~np.isin(np.arange(len(old)), places[changed]))
        both = kept.followed_by(rows.filled_from(old, places).only(changed))
        return replace(self, rows=both)._in_order(), rows.times[changed, 0]

    def completed(self) -> Observations:
        """Each run, with any cell that it lacks from the latest earlier one that has it."""
        if not len(self):
            return self.rows
        moments = np.cumsum(~repeats(self._keys()[:, :2]))
        return replace(self.rows, features=self.rows.features.groupby(moments).ffill())

    def latest(self, cutoff: float = np.inf) -> Observations:
        """A row for each time and site that had a run by this instant."""
        out = self.only(self.issued <= cutoff)
        if not len(out):
            return out.rows
        return out.completed().only(np.append(~repeats(out._keys()[:, :2])[1:], True))

    def beside(self, rows: Observations) -> Observations:
        """Rows of `measured`, each with the inputs of its last run."""
        if not len(rows):
            return rows
        latest = self.between(rows.times[0, 0], rows.times[-1, 0] + 1).latest()
        if not len(latest):
            return rows
        return rows.filled_from(latest, places_among(rows, latest, self.group))

    def among(self, rows: Observations) -> Observations:
        """Rows of `measured` and these runs together, as a table would give them."""
        both = _with_columns(rows, [*rows.features, ISSUED]).followed_by(self.rows)
        return replace(self, rows=both)._in_order().rows

    def lacks(self, rows: Observations) -> np.ndarray:
        return places_among(rows, self.rows, self.group) < 0

    def equals(self, other: Self) -> bool:
        return len(self) == len(other) and not len(self.with_runs(other)[1])

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray]) -> Self:
        if not len(self):
            return self
        features = self.rows.features.assign(**{ISSUED: converted(self.issued[:, None])})
        return replace(
            self, rows=replace(self.rows.retimed(converted), features=features)
        )._in_order()

    def _keys(self) -> np.ndarray:
        sites = site_codes(self.rows.features, self.group)
        return np.column_stack([self.rows.times, sites, self.issued])

    def _in_order(self) -> Self:
        return self.only(keys.in_order(self._keys())) if len(self) else self


NO_RUNS = Runs()


def measured(rows: Observations, setup: Setup) -> Observations:
    """Of rows in time order, one for each time and site, with only what belongs to no run."""
    if not len(rows):
        return rows
    sites = site_codes(rows.features, setup.group)
    first = ~repeats(np.column_stack([rows.times, sites]))
    moments, own = np.cumsum(first), [*setup.options.observed, setup.group]
    features = rows.features.drop(columns=ISSUED)
    kept = features[[name for name in features if name in own]].groupby(moments).last()
    features = kept.reindex(range(1, moments[-1] + 1), columns=features.columns)
    target = pd.Series(rows.target).groupby(moments).last().to_numpy()
    return replace(rows.only(first), features=features.reset_index(drop=True), target=target)


def places_among(rows: Observations, among: Observations, group: str) -> np.ndarray:
    """That of each row's time and site among others, or -1."""
    if not (len(rows) and len(among)):
        return np.full(len(rows), -1)
    names = pd.concat([each.features[[group] if group else []] for each in (rows, among)])
    both = np.column_stack([np.vstack([rows.times, among.times]), site_codes(names, group)])
    return keys.places(both[: len(rows)], both[len(rows) :])


def _with_columns(rows: Observations, columns: list[str]) -> Observations:
    return replace(rows, features=rows.features.reindex(columns=columns))
