"""The one step from a table as it comes to one with a row for each time and site."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning
from clearjax.core.stored import Stored
from clearjax.core.text import plain
from clearjax.tables import timing, zones
from clearjax.tables.cells import FrameColumn
from clearjax.tables.options import Columns
from clearjax.tables.periods import labels as periods
from clearjax.tables.periods.base import Labels
from clearjax.tables.reshaping.keys import as_list, listed, site_names
from clearjax.tables.reshaping.stacking import CLOCK_START, stacked, times_in_header
from clearjax.tables.table import Table

SITE, SLOT = "site", "interval"  # the columns that take the names of stacked ones
BESIDE_TIMES = "beside the header's times; --features takes it"
NUMBERED_NAME = re.compile(r"[^\W\d]+ ?\d+")  # such as x1, which is likelier an input than a time
FEWEST_FOR_HINT = 4  # times in a header


@dataclass(frozen=True)
class Reshaping:
    """What a model's first table showed of its shape. By default, tables stay as they are."""

    stacked: Sequence[str] = ()  # several targets, or the parts of a day in a wide header
    key: str = ""  # the column that takes the names of stacked ones
    wide: bool = False
    labels: Labels | None = None

    @classmethod
    def find(
        cls, table: Table, columns: Columns, group: str, *, wide: bool, period: str, dated: bool
    ) -> tuple[Self, tuple[str, ...]]:
        """With the keys of a site. Unless times must be `dated`, numbers only order the rows."""
        self = cls._of_wide(table, columns, group) if wide else cls._of_targets(table, columns)
        own = [self.key] if self.key and not wide else []
        named = [name for name in names_in(group, table) if plain(name) not in own]
        keys = (*dict.fromkeys(map(table.find, named)), *own)
        if wide:
            table = self._stacked_times(table, columns, keys, learning=True)
        if columns.time:
            time = [table.find(name) for name in self._time(columns)]
            self = replace(self, labels=periods.find_labels(table, time, period, bare=dated))
        return self, keys

    def applied(
        self, table: Table, columns: Columns, keys: Sequence[str], *, learning: bool
    ) -> Table:
        """With the target and the sites' names in one column each, and `instants` for labels."""
        time = self._time(columns)
        if self.wide:
            table = self._stacked_times(table, columns, keys, learning=learning)
        elif self.stacked and (learning or not table.matches(self.key)):
            if learning:
                self._check_targets(table)
            table = stacked(table, self.stacked, self.key, columns.target)
        if len(keys) > 1:
            names = site_names([table.sites(key) for key in keys])
            table = table.with_columns({as_list(keys): FrameColumn(names)})
            table.key_columns |= {*map(table.find, keys)}
        if self.wide and table.matches(self.key):
            return self._timed_by_header(table, time, columns.target, keys)
        if self.labels and all(map(table.matches, time)):
            table.instants = periods.labelled_instants(self.labels, table)
        return table

    def stored(self) -> Stored:
        return vars(self) | {"labels": periods.stored(self.labels) if self.labels else None}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        labels = periods.restored(stored["labels"]) if stored.get("labels") else None
        return replace(cls(**stored), labels=labels)

    @classmethod
    def _of_targets(cls, table: Table, columns: Columns) -> Self:
        targets = names_in(columns.target, table)
        if len(targets) == 1:
            if not table.matches(targets[0]):
                _point_to_wide(table, columns)
            return cls()
        return cls(tuple(dict.fromkeys(map(table.find, targets))), _unused(SITE, table))

    @classmethod
    def _of_wide(cls, table: Table, columns: Columns, group: str) -> Self:
        if table.matches(columns.target):
            raise InputError(
                f"{table.name} has a column {columns.target!r}; with --wide, --target is a new "
                "name for the values"
            )
        clocks = any(map(CLOCK_START.match, table.columns))
        if len(columns.time) == 1 and not (clocks or table.matches(columns.time[0])):
            if len(table) > 1 and not group:
                raise InputError(
                    f"{table.name} has no column {columns.time[0]!r}, so its header holds the "
                    "times, and each row is a site. Pass --group with the column that names it"
                )
            return cls(key=columns.time[0], wide=True)
        taken = [table.find(name) for name in (*columns.time, *names_in(group, table))]
        return cls(tuple(times_in_header(table, taken)), _unused(SLOT, table), wide=True)

    def _time(self, columns: Columns) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*columns.time, self.key])) if self.wide else columns.time

    def _check_targets(self, table: Table) -> None:
        absent = [name for name in self.stacked if not table.matches(name)]
        if len(absent) == len(self.stacked):
            table.find(absent[0])
        if absent:
            names = ", ".join(map(repr, absent[:5]))
            table.remarks["targets"] = DataWarning(f"{table.name} lacks the target(s) {names}")

    def _stacked_times(
        self, table: Table, columns: Columns, keys: Sequence[str], *, learning: bool
    ) -> Table:
        """A table to predict may have a row for each time, or only the dates."""
        if not learning and table.matches(self.key):
            return table
        named = (*columns.time, *keys, *columns.features)
        taken = [column for name in named for column in table.matches(name)]
        header: Sequence[str] = times_in_header(table, taken)
        if not (header or learning):
            wall = timing.written(table, columns.time).wall
            if wall is None or (wall % zones.DAY > 0).any():
                return table
            header = self.stacked
        if not header:
            raise InputError(f"{table.name}: --wide needs a header of clock times or dates")
        others = {name: BESIDE_TIMES for name in table.columns if name not in (*header, *taken)}
        table = stacked(table, header, self.key, columns.target)
        table.left_out = {**table.left_out, **others}
        table.key_columns |= {self.key}
        if not learning:
            return table
        # A line without any value may bring the inputs of its times.
        filled = np.isfinite(table.numbers(columns.target)).reshape(-1, len(header))
        return table.rearranged(np.flatnonzero(filled | ~filled.any(axis=1, keepdims=True)))

    def _timed_by_header(
        self, table: Table, time: Sequence[str], target: str, keys: Sequence[str]
    ) -> Table:
        """A header has room for the longest day. On others, its spare cells are no rows."""
        filled = np.ones(len(table), bool)
        if self.key in table.key_columns:  # or else it came with a row for each time
            filled = np.isfinite(table.numbers(target))
        sites = table.sites(as_list(keys)) if keys else None
        instants = periods.labelled_instants(self.labels, table, filled) if self.labels else None
        table.instants = timing.instants(table, time, sites) if instants is None else instants
        codes = np.zeros(len(table), int) if sites is None else pd.factorize(sites)[0]
        spare = np.isnan(table.instants) | zones.repeated(table.instants, codes)
        return table.rearranged(np.flatnonzero(filled | ~spare))


def names_in(value: str, table: Table) -> list[str]:
    """A flag's value that names a column whole, comma and all, is that column."""
    return [value] if value and table.matches(value) else listed(value)


def _unused(name: str, table: Table) -> str:
    while table.matches(name):
        name += "_"
    return name


def _point_to_wide(table: Table, columns: Columns) -> None:
    header = times_in_header(table)
    if len(header) >= FEWEST_FOR_HINT and not NUMBERED_NAME.fullmatch(header[0]):
        raise InputError(
            f"{table.name} has no column {columns.target!r}. If {header[0]!r} to {header[-1]!r} "
            "are the times of its values, pass --wide"
        )
