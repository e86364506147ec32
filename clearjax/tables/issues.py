"""A table whose inputs come in runs: when each run was issued."""

import copy
from collections.abc import Sequence

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.tables import timing
from clearjax.tables.periods.base import Labels
from clearjax.tables.table import SAMPLED, Table
from clearjax.tables.times import is_unix, seconds_of
from clearjax.tables.zones import DAY, HOUR, from_wall, utc_offsets

ISSUED = "(issued)"  # among the features of rows, the instant of each one's run; NaN without one
NEAR = 366 * DAY


def row_times(
    table: Table, time: Sequence[str], issued: Sequence[str], sites: pd.Series | None
) -> np.ndarray:
    """As `timing.instants`. Only within a site's run does a repeated hour show a clock change."""
    if not issued:
        return timing.instants(table, time, sites)
    parts = [*map(table.sites, issued), *([] if sites is None else [sites])]
    frame = pd.concat(parts, axis=1, ignore_index=True)
    runs = frame.groupby(list(frame), dropna=False).ngroup()
    instants = timing.instants(table, time, runs)
    if table.instants is not None or table.known_spelling().get("offsets") or not table.zone:
        return instants
    # A run that begins amid the repeated hour, and goes on, has its lone times in the second pass.
    own = np.nan_to_num(instants)
    twice = utc_offsets(own, table.zone) - utc_offsets(own + HOUR, table.zone) == HOUR
    if not twice.any():
        return instants
    first_other = pd.Series(instants).where(~twice).groupby(runs).transform("min").to_numpy()
    has_second = pd.MultiIndex.from_arrays([runs, own + HOUR]).isin(
        pd.MultiIndex.from_arrays([runs, own])
    )
    return instants + HOUR * (twice & (first_other > own) & ~has_second)


def may_tell_runs(table: Table, name: str, times: np.ndarray) -> bool:
    """Whether a column holds dates. Numbers such as 2024030112 must lie near these sort keys."""
    spelled = table.holds_times(name)
    if not (spelled or table.holds_numbers(name)):
        return False
    sample = table.rearranged(np.flatnonzero(table.present(name))[:SAMPLED], [name])
    sample.settled, sample.remarks = dict(table.settled), {}
    try:
        wall = _written(sample, [name]).wall
    except InputError:  # such as dates whose order is open
        return spelled
    if spelled or wall is None or not np.isfinite(wall).any():
        return spelled and wall is not None
    own = seconds_of(times)
    return own is not None and bool(own.min() - NEAR < np.nanmedian(wall) < own.max() + NEAR)


def issue_times(
    table: Table, issued: Sequence[str], time: Sequence[str], labels: Labels | None
) -> np.ndarray:
    """On the clock of the table's own times, which must have been read."""
    if not table.present(table.find(issued[0])).any():
        return np.full(len(table), np.nan)
    if labels and len(issued) == 1 and table.column(issued[0]).kind != "time":
        codes, values = pd.factorize(table.text(issued[0]))
        instants = np.array([*(labels.instant_of(v, table.zone) for v in values), np.nan])[codes]
        if not np.isnan(instants[codes >= 0]).any():
            return instants
    read = _written(table, issued)
    flag = f"--issued={','.join(issued)}"
    if read.wall is None:
        where = "" if read.fault is None else f"; see line {table.lines[read.fault]:,}"
        raise InputError(f"{table.name}: {flag} does not give dates and times{where}")
    offsets = read.offsets
    if is_unix(read.keys) and not table.holds_times(issued[0]) and table.holds_times(time[0]):
        offsets = np.zeros(len(table))
    stated = ~np.isnan(offsets)
    if stated.any() and not (table.spelling.timezone or table.known_spelling().get("offsets")):
        raise InputError(
            f"{table.name}: {flag} has a time zone and --time has none, so it is open which runs "
            "were out. Pass --timezone with the zone of --time, such as UTC"
        )
    instants, local = read.wall - offsets, ~stated & ~np.isnan(read.wall)
    instants[local] = from_wall(read.wall[local], table.zone)
    return instants


def _written(table: Table, issued: Sequence[str]) -> timing.Written:
    """The order of day and month is that of the table's times, unless the issues show another."""
    own = copy.copy(table)
    own.settled, own.time_columns = {}, set()
    own.earlier = table.earlier | {"date_order": table.known_spelling()["date_order"]}
    read = timing.written(own, issued)
    if "date_order" in own.settled and table.known_spelling()["date_order"] == "auto":
        table.settled["date_order"] = own.settled["date_order"]
    return read
