"""What a model knows of its columns of numbers, site by site."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.stored import Stored
from clearjax.data.suspects import SETTLED, Past
from clearjax.features.columns import is_numeric
from clearjax.features.sites import Sites, rows_by_site
from clearjax.model.options import Bounds
from clearjax.tables.labelled import Observations

TARGET = ""  # its name among the columns
ATOM = 0.02  # the share of targets at an end of their range that shows it to be a limit
CELLS_AT_ONCE = 1_000_000  # it bounds the memory


class Ranges(NamedTuple):
    """Each site's `Past` in every column, from the rows whose target was learned."""

    columns: list[str]  # the target, then the inputs
    group: str
    sites: Sites  # only their numbers
    pasts: np.ndarray  # (sites, the members of `Past`, columns)

    @classmethod
    def start(cls, inputs: Sequence[str], group: str) -> Self:
        pasts = np.empty((0, len(Past._fields), 1 + len(inputs)))
        return cls([TARGET, *inputs], group, Sites.of(), pasts)

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls(**stored)._replace(sites=Sites.of(stored["sites"]))

    def stored(self) -> Stored:
        return self._asdict() | {"sites": list(self.sites.names.values())}

    def after(self, rows: Observations) -> Self:
        """With more rows, in time order."""
        if not rows.has_target.any():
            return self
        rows = rows.only(rows.has_target)
        ranges, sites = self.with_sites(rows)
        values, pasts = self.values(rows), ranges.pasts.copy()
        for own, past in ranges._side_by_side(sites):
            past = past.after(values[own].reshape(len(own), -1))
            by_member = np.reshape(past, (len(past), -1, len(self.columns)))
            pasts[sites[own[0]]] = by_member.swapaxes(0, 1)
        return ranges._replace(pasts=pasts)

    def causes(self, values: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """The `Cause` of doubt in each of the next values, (rows, columns)."""
        causes = np.zeros(values.shape, np.int8)
        for own, past in self._side_by_side(sites):
            is_target = np.arange(len(past.low)) % len(self.columns) == 0
            found = past.causes(values[own].reshape(len(own), -1), is_target)
            causes[own] = found.reshape(*own.shape, -1)
        return causes

    def with_sites(self, rows: Observations) -> tuple[Self, np.ndarray]:
        """With any new sites of these rows; and each row's site."""
        sites, numbers = self.sites.of_rows(rows.features, self.group, len(rows))
        if len(sites.names) == len(self.pasts):
            return self, numbers
        new = np.tile(Past.empty(len(self.columns)), (len(sites.names) - len(self.pasts), 1, 1))
        return self._replace(sites=sites, pasts=np.vstack([self.pasts, new])), numbers

    def only(self, kept: np.ndarray) -> Self:
        """Of the sites that are marked."""
        if kept.all():
            return self
        return self._replace(sites=self.sites.only(kept), pasts=self.pasts[kept])

    def values(self, rows: Observations) -> np.ndarray:
        """(rows, columns); NaN for text."""
        values = np.full((len(rows), len(self.columns)), np.nan)
        values[:, 0] = rows.target
        for place, name in enumerate(self.columns[1:], 1):
            column = rows.features.get(name)
            if column is not None and is_numeric(column):
                values[:, place] = getattr(column, "values", column)  # quicker than a Series itself
        return values

    @property
    def by_site(self) -> Past:
        """With members of (sites, columns)."""
        return Past(*self.pasts.swapaxes(0, 1))

    @property
    def pooled(self) -> Past:
        """The ranges and counts of all sites together."""
        low = np.fmin.reduce(self.by_site.low, initial=np.nan)
        high = np.fmax.reduce(self.by_site.high, initial=np.nan)
        return Past(*self.pasts.sum(axis=0))._replace(low=low, high=high)

    def lending(self) -> Self:
        """A site that does not know a column's range yet gets that of all sites."""
        own, pooled = self.by_site, self.pooled
        young = own.changes < SETTLED
        if not (young & (pooled.changes >= SETTLED)).any():
            return self
        lent = own._replace(
            low=np.where(young, pooled.low, own.low),
            high=np.where(young, pooled.high, own.high),
            changes=np.where(young, np.minimum(pooled.changes, SETTLED), own.changes),
        )
        return self._replace(pasts=np.stack(lent, axis=1))

    def likely_bounds(self, given: Bounds) -> Bounds:
        """Where none is given: an end at which targets pile up, or 0 if none has been negative."""
        past, pooled = Past(*self.pasts[..., 0].T), self.pooled
        low, high, pile = pooled.low[0], pooled.high[0], max(10, ATOM * pooled.rows[0])
        floor = 0 if low >= 0 else -np.inf
        if pooled.changes[0] < SETTLED:  # a few values pile up by chance
            pile = np.inf
        if past.at_low[past.low == low].sum() >= pile:
            floor = low
        ceiling = high if past.at_high[past.high == high].sum() >= pile else np.inf
        floor, ceiling = np.where(np.isfinite(given), given, (floor, ceiling))
        return Bounds(floor, ceiling) if floor < ceiling else given

    def _side_by_side(self, sites: np.ndarray) -> Iterator[tuple[np.ndarray, Past]]:
        """The rows of sites that have equally many, (rows, sites); and all their columns' past."""
        for rows in rows_by_site(sites):
            width = max(1, CELLS_AT_ONCE // (len(rows) * len(self.columns)))
            for first in range(0, rows.shape[1], width):
                own = rows[:, first : first + width]
                pasts = self.pasts[sites[own[0]]].swapaxes(0, 1)
                yield own, Past(*pasts.reshape(len(pasts), -1))
