"""From a table with `--issued` to rows, of which each time and site may have one for every run."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.model.options import ForecastOptions
from clearjax.tables import checks, labelled
from clearjax.tables.cells import FrameColumn
from clearjax.tables.issues import ISSUED
from clearjax.tables.labelled import Observations, site_codes
from clearjax.tables.reshaping.shape import names_in
from clearjax.tables.table import Table

ROUNDING = 1e-6  # targets that differ by less than this share are the same


def with_absent_columns(
    table: Table, options: ForecastOptions, targets: Sequence[str], inputs: Collection[str]
) -> Table:
    """Runs and targets may come in files of their own, which lack each other's columns."""
    of_runs = [name for name in inputs if name not in (*options.observed, options.group)]
    parts = [*names_in(options.issued, table), *of_runs], [*targets, *options.observed]
    absent = [name for part in parts if not any(map(table.matches, part)) for name in part]
    empty = FrameColumn(pd.Series(np.nan, range(len(table))))
    return table.with_columns(dict.fromkeys(absent, empty)) if absent else table


def distinct_runs(rows: Observations, table: Table, group: str, duplicates: str) -> Observations:
    """In the order of time, site and issue, with one target for all runs of a time and site."""
    issued = rows.features[ISSUED].to_numpy()
    # A row without an issue time repeats no run. Those come last, in the file's order.
    issued = np.where(np.isnan(issued), 1e15 + np.arange(len(rows)), issued)
    sites = site_codes(rows.features, group)
    order = np.lexsort([issued, sites, rows.times[:, 0]])
    by_run = replace(rows, times=np.column_stack([rows.times, sites, issued])).only(order)
    if duplicates == "refuse" and (again := checks.repeats(by_run.times)).any():
        first, second = by_run.lines[again.argmax() - 1 :][:2]
        raise InputError(
            f"{table.name}: lines {first:,} and {second:,} have the same time and run. "
            "If they are of different sites, pass --group; or else --duplicates=last or mean"
        )
    by_run = labelled.without_repeats(by_run, table, group, duplicates)
    moments = np.cumsum(~checks.repeats(by_run.times[:, :2]))
    targets = pd.Series(by_run.target).groupby(moments)
    last = targets.transform("last").to_numpy()
    differs = np.abs(by_run.target - last) > ROUNDING * np.abs(last)
    if differs.any() and duplicates == "refuse":
        row = differs.argmax()
        other = np.flatnonzero((moments == moments[row]) & by_run.has_target)[-1]
        raise InputError(
            f"{table.name}: lines {by_run.lines[row]:,} and {by_run.lines[other]:,} are runs for "
            f"one time, but have the targets {by_run.target[row]:.10g} and {last[row]:.10g}. If "
            "they are of different sites, pass --group; or else --duplicates=last or mean"
        )
    if differs.any() and duplicates == "mean":
        last = np.where(np.isin(moments, moments[differs]), targets.transform("mean"), last)
    return replace(by_run, times=by_run.times[:, :1], target=last)


def first_of_each(rows: Observations, group: str) -> np.ndarray:
    """The places of the first row of each time and site, and of all that lack either."""
    moments = pd.DataFrame({0: rows.times[:, 0], 1: site_codes(rows.features, group)})
    return np.flatnonzero(~moments.duplicated() | moments[0].isna())
