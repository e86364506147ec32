"""Which rows `--by` sums into one total."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import ForecastWarning
from clearjax.core.options import Options, option
from clearjax.core.text import name_of, plain
from clearjax.features.sites import Sites
from clearjax.model.model import LiveModel
from clearjax.model.paths import left_out
from clearjax.tables.labelled import Observations
from clearjax.tables.table import Table

TIME, NOTHING = "time", "none"  # what --by takes beside the names of columns


@dataclass(frozen=True, kw_only=True)
class TotalOptions(Options):
    """Totals"""

    by: tuple[str, ...] = option(
        (),
        "Sum over all but these columns: time gives all sites' total at each time, a site's column "
        "its total up to the horizon, and none one total.",
    )


@dataclass(frozen=True, kw_only=True)
class PathOptions(Options):
    """Paths"""

    paths: int = option(
        0, "Write so many joint scenarios, as path and value.", at_least=0, at_most=100_000
    )
    seed: int = option(0, "The seed of the paths, and of those behind totals.", at_least=0)


class Grouping(NamedTuple):
    """What tells the totals of some rows apart."""

    timed: bool  # whether the time does
    labels: pd.DataFrame  # and each row's other columns, as text
    over_sites: bool  # whether a total may hold several sites
    of_time: frozenset[str]  # the labels that are parts of the time, such as its date

    @classmethod
    def of(
        cls,
        by: str | Sequence[str],
        model: LiveModel,
        rows: Observations,
        table: Table | None,
        places: np.ndarray,
    ) -> Self:
        """A column is a key of the sites, in the table, part of a period's label, or fixed by site.

        `places` are those of the rows in the table.
        """
        time, keys = ({*map(plain, n)} for n in (model.table.columns.time, model.table.site_keys))
        others = {*map(plain, model.table.header), *keys} - time
        if isinstance(by, str):
            by = [by] if plain(by) in others | time else by.split(",")
        names = {plain(str(name)): str(name) for name in by if name != ""}
        words = names.keys() & {TIME, NOTHING} - others  # a column of such a name comes first
        timed = TIME in words or time <= names.keys()
        meant = words | time if timed else words
        labels = pd.DataFrame(index=range(len(rows)))
        for name in (name for form, name in names.items() if form not in meant):
            if plain(name) == plain(model.table.columns.target):
                raise InputError(f"--by names the columns to keep, and {name!r} is the target")
            column = _column(name, model, rows, table, places)
            if column.isna().any():
                line = rows.lines[column.isna().argmax()]
                raise InputError(f"--by={name}: the row on line {line:,} has no {column.name!r}")
            labels[column.name] = column.to_numpy(object)
        of_time = frozenset(name for name in labels if plain(name) in time)
        return cls(timed, labels, not keys <= names.keys(), of_time)

    def numbers(self, slots: np.ndarray, issues: np.ndarray | int = 0) -> np.ndarray:
        """Each row's total. They are in the order of issue, time and labels."""
        parts = [issues + np.zeros(len(slots), int), slots * self.timed]
        for name, column in self.labels.items():
            codes, values = pd.factorize(column)
            ranks = np.unique([*map(plain, values)], return_inverse=True)[1][codes]
            if name in self.of_time:  # as text, 01-SEP would come before 28-AUG
                parts.append(
                    pd.Series(slots).groupby([parts[0], ranks]).transform("min").to_numpy()
                )
            parts.append(ranks)
        return (
            pd.DataFrame(dict(enumerate(parts))).groupby([*range(len(parts))]).ngroup().to_numpy()
        )

    def kept(
        self, keys: pd.DataFrame, model: LiveModel, data: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """The rows' `keys` that a total keeps, and its labels, typed as in any `data`."""
        of_sites = {*map(plain, model.table.site_keys)}
        kept = {
            name: keys[name].array for name in keys if self.timed and plain(name) not in of_sites
        }
        unshaped = data is not None and len(data) == len(keys) and not model.table.makes_times
        sources = [self.labels, cast(pd.DataFrame, data), keys] if unshaped else [self.labels, keys]
        columns = {plain(str(n)): column for source in sources for n, column in source.items()}
        kept |= {name: columns[plain(name)].array for name in self.labels}
        return pd.DataFrame(kept, range(len(keys)))

    def shortfall(self, model: LiveModel, rows: Observations) -> tuple[int, str]:
        """How many rows the totals of one forecast lack, and the first in words."""
        count, site, instant = left_out(
            model, rows, over_time=not self.timed, over_sites=self.over_sites
        )
        if not count:
            return 0, ""
        (time,) = model.table.as_text(np.array([instant]))
        return count, f"{site!r} at {time}" if site else time


def short_totals(count: int, first: str) -> ForecastWarning:
    return ForecastWarning(
        f"the totals are short of {count:,} row(s) that the table lacks, such as that of {first}"
    )


def _column(
    name: str, model: LiveModel, rows: Observations, table: Table | None, places: np.ndarray
) -> pd.Series:
    group = model.setup.group
    for key in model.table.site_keys:
        if plain(key) == plain(name):
            return model.table.site_columns(rows.features[group])[key]
    if table is not None and table.matches(name):
        return table.sites(name).take(places).rename(table.find(name))
    if model.table.labels:  # such as the date of numbered half hours
        for part, column in model.table.time_columns(rows.times[:, 0]).items():
            if plain(str(part)) == plain(name):
                return column
    learned = (model.journal.rows if len(model.journal.rows) else rows).features
    found = [column for column in learned if plain(column) == plain(name)]
    if found and group:
        sites, numbers = Sites.of().of_rows(learned, group, len(learned))
        values = learned[found[0]].map(name_of, na_action="ignore").groupby(numbers)
        wanted = sites.of_rows(rows.features, group, len(rows))[1]
        column = values.last().reindex(wanted).rename(found[0])
        if (values.nunique() <= 1).all() and column.notna().all():
            return column
    usual = ", ".join([TIME, *model.table.site_keys])
    raise InputError(
        f"--by={name}: it takes {usual}, a column of --data, an input that is fixed for each site, "
        f"or {NOTHING}"
    )
