"""A user's table as a series of several channels, from which windows are cut."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notify
from clearjax.data import remarks, suspects
from clearjax.data.options import DataOptions
from clearjax.features.clock import Clock
from clearjax.tables import checks, labelled, timing
from clearjax.tables.table import Table


class Channels(NamedTuple):
    """Columns of numbers in time order and in their own units. The targets come first."""

    values: np.ndarray  # (rows, channels); NaN where missing
    names: tuple[str, ...]
    targets: int  # how many
    lines: np.ndarray  # of the file
    instants: np.ndarray | None = None  # if the time columns give dates
    zone: str = ""

    def first(self, rows: int) -> "Channels":
        instants = None if self.instants is None else self.instants[:rows]
        return self._replace(values=self.values[:rows], lines=self.lines[:rows], instants=instants)

    def clock(self) -> Clock | None:
        if self.instants is None:
            return None
        return Clock.fit(self.instants, np.zeros(len(self.instants), int), self.zone, "")


def read_channels(path: Path, options: DataOptions, notify: Notify) -> Channels:
    """The targets and the features. Each defaults to all columns of numbers."""
    listed = [name.strip() for name in next(csv.reader([options.target], skipinitialspace=True))]
    table = Table(path, [*listed, *options.time], options)
    time = [table.find(name) for name in options.time]
    table.time_columns = set(time)
    numeric = [name for name in table.columns if name not in time and _is_channel(table, name)]
    named = [options.target] if options.target and table.matches(options.target) else listed
    targets = list(dict.fromkeys(map(table.find, named))) or numeric
    features = [table.find(name) for name in options.features] or numeric
    names = tuple(dict.fromkeys([*targets, *features]))
    if not targets:
        raise InputError(f"{table.name} has no column of numbers")
    if both := set(names) & set(time):
        raise InputError(f"{min(both)!r} is the time, so it cannot be a channel too")
    values = np.column_stack([table.numbers(name) for name in names])

    dated = bool(time) and timing.written(table, time).wall is not None
    keys = np.arange(len(table))[:, None]
    if time:
        keys = timing.instants(table, time)[:, None] if dated else timing.time_keys(table, time)
    table.report(notify)
    timed = np.flatnonzero(np.isfinite(keys).all(axis=1))
    order = timed[np.lexsort(keys[timed].T[::-1])]
    if time:
        moved = bool((np.diff(order) < 0).any())
        notify(f"  time: {checks.describe_times(keys[order], np.zeros(len(order)), moved=moved)}")
    labelled.report_skipped({"without a time": len(table) - len(order)}, notify)
    _remark_on_columns(table, names, len(targets), time, notify)
    instants = keys[order, 0] if dated else None
    return Channels(values[order], names, len(targets), table.lines[order], instants, table.zone)


def _is_channel(table: Table, name: str) -> bool:
    filled = bool(table.present(name).any())
    return filled and table.holds_numbers(name) and not table.holds_times(name)


def _remark_on_columns(
    table: Table, names: tuple[str, ...], targets: int, time: list[str], notify: Notify
) -> None:
    notify(f"  targets: {remarks.listed(names[:targets])}")
    if names[targets:]:
        notify(f"  further channels: {remarks.listed(names[targets:])}")
    others = [name for name in table.columns if name not in (*names, *time)]
    if others:
        notify(f"  left out: {remarks.listed(others)}")
    dates = [name for name in others if table.holds_times(name)]
    if dates and not time:
        notify(f"Hint: --time={dates[0]} orders the rows and gives each window its calendar.")


def warn_of_oddities(channels: Channels, clock: Clock | None, notify: Notify) -> None:
    """Of what a model in service would screen, and windows take as it is."""
    lines = channels.lines
    for warning in checks.marker_warnings(
        dict(zip(channels.names, channels.values.T, strict=True)), lines
    ):
        notify(warning)
    wild = suspects.wild_rows(channels.values)
    if wild.any():
        found = f"{wild.sum():,} row(s) have a wild value, first on line {lines[wild][0]:,}"
        notify(DataWarning(f"{found}; with --lookback they count in the scale and in the scores"))
    if clock and channels.instants is not None:
        uneven = np.diff(clock.slots(channels.instants)[0]) != 1
        if uneven.any():
            found = f"{uneven.sum():,} row(s) follow a gap or repeat a time"
            where = f"first on line {lines[1:][uneven][0]:,}"
            notify(DataWarning(f"{found}, {where}; a window counts rows as they come"))
