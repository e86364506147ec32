"""The sites of a long table, and the scale of each one's target."""

import itertools
from collections.abc import Container, Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.core.text import name_of, plain
from clearjax.features.columns import Frame
from clearjax.features.scaling import LIMIT, NOISE, Scale

MOST_SITES = 100_000
MARKED_SITES = 16  # the first ones, whose numbers are features and so never pass to another
VACANT = "\0vacant "  # with its number, the name of a place that a site has left
IDLE_ROWS = 28  # equal targets at a site's start, which show that it was not running yet


class Sites(NamedTuple):
    """The sites' names, numbered as they came, and sums of their targets.

    A table without a group column has one site, whose name is empty.
    """

    names: dict[str, str]  # as first written, by their plain form, in the order of their numbers
    sums: np.ndarray  # (sites, 4): the first target; the count, sum and squares of distances to it

    @classmethod
    def of(cls, names: Iterable[str] = (), sums: np.ndarray | None = None) -> Self:
        by_plain = {plain(name): name for name in names}
        return cls(by_plain, np.zeros((len(by_plain), 4)) if sums is None else sums)

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls.of(stored["names"], stored["sums"])

    def stored(self) -> Stored:
        return {"names": list(self.names.values()), "sums": self.sums}

    @property
    def counts(self) -> np.ndarray:
        """How many targets each site has had."""
        return self.sums[:, 1]

    @property
    def vacant(self) -> np.ndarray:
        return np.array([name.startswith(VACANT) for name in self.names], bool)

    def vacating(self, sites: np.ndarray) -> Self:
        """Without these, whose numbers later sites take."""
        names = list(self.names.values())
        for site in sites.tolist():
            names[site] = f"{VACANT}{site}"
        return self.of(names, self.forgetting(sites).sums)

    def among(self, others: Container[str]) -> np.ndarray:
        """Which of them have one of these plain names."""
        return np.array([name in others for name in self.names], bool)

    def only(self, kept: np.ndarray) -> Self:
        """Those that are marked, numbered anew."""
        return self.of(itertools.compress(self.names.values(), kept), self.sums[kept])

    def of_rows(self, frame: Frame, group: str, rows: int) -> tuple[Self, np.ndarray]:
        """`numbered`, for the sites that a frame's group column names."""
        if group:
            return self.numbered(frame[group])
        return self if self.names else self.of([""]), np.zeros(rows, np.int64)

    def numbered(self, names: np.ndarray | pd.Series) -> tuple[Self, np.ndarray]:
        """With any new ones among these names, and the number of each."""
        codes, values = pd.factorize(names, use_na_sentinel=False)
        distinct = [*map(name_of, values)]
        new: dict[str, str] = {}
        for name in distinct:
            if plain(name) not in self.names:
                new.setdefault(plain(name), name)
        known = self._with(new) if new else self.names
        if len(known) > MOST_SITES:
            raise InputError(f"there are {len(known):,} sites; the limit is {MOST_SITES:,}")
        places = {key: place for place, key in enumerate(known)}
        numbers = np.array([places[plain(name)] for name in distinct], np.int64)[codes]
        sums = np.vstack([self.sums, np.zeros((len(known) - len(self.sums), 4))])
        return type(self)(known, sums), numbers

    def having_seen(self, sites: np.ndarray, y: np.ndarray) -> tuple[Self, Scale]:
        """The sites after these targets; and each row's scale, with its own target in it.

        A site that has been idle begins anew with its first other target.
        """
        after, running = self._running_sums(sites, y)
        _, count, _, squares = running.T
        first_other = (count > IDLE_ROWS) & (squares > 0) & (squares == (y - running[:, 0]) ** 2)
        for row in np.flatnonzero(first_other)[::-1]:
            own = row + np.flatnonzero(sites[row:] == sites[row])
            after, running[own] = after.forgetting(sites[[row]])._running_sums(sites[own], y[own])
        return after, _scale(running)

    def _with(self, new: dict[str, str]) -> dict[str, str]:
        """The names with new ones, which first take any vacant places."""
        names, waiting = list(self.names.items()), iter(new.items())
        vacant = np.flatnonzero(self.vacant)
        for place, name in zip(vacant[vacant >= MARKED_SITES].tolist(), waiting, strict=False):
            names[place] = name
        return dict([*names, *waiting])

    def _running_sums(self, sites: np.ndarray, y: np.ndarray) -> tuple[Self, np.ndarray]:
        sums = self.sums.copy()
        present, first_rows = np.unique(sites, return_index=True)
        new = self.counts[present] == 0
        sums[present[new], 0] = y[first_rows[new]]
        distance = y - sums[sites, 0]
        running = np.column_stack([np.zeros(len(y)), np.ones(len(y)), distance, distance**2])
        for rows in rows_by_site(sites):
            own = sites[rows[0]]
            running[rows[0]] += sums[own]
            running[rows] = np.cumsum(running[rows], axis=0)
            sums[own] = running[rows[-1]]
        return self._replace(sums=sums), running

    def idle_targets(self) -> np.ndarray:
        """The one target of each site that is idle, and NaN for the others."""
        first, count, _, squares = self.sums.T
        return np.where((count >= IDLE_ROWS) & (squares == 0), first, np.nan)

    def forgetting(self, sites: np.ndarray) -> Self:
        sums = self.sums.copy()
        sums[sites] = 0
        return self._replace(sums=sums)

    def with_scale(self, site: int, centre: float, spread: float) -> Self:
        """As if that site's targets had had this mean and deviation."""
        sums = self.sums.copy()
        sums[site] = centre, 1, 0, spread**2
        return self._replace(sums=sums)

    def scale(self, sites: np.ndarray) -> Scale:
        """A site without a target yet gets that of the median site."""
        seen, scale = self.counts > 0, _scale(self.sums)
        if seen.any() and not seen.all():
            scale = Scale(*(np.where(seen, part, np.median(part[seen])) for part in scale))
        return Scale(*(part[sites] for part in scale))


def rows_by_site(sites: np.ndarray) -> list[np.ndarray]:
    """The rows in their order, as a (rows, sites) array for all sites that have equally many."""
    order = np.argsort(sites, kind="stable")
    _, starts, counts = np.unique(sites[order], return_index=True, return_counts=True)
    return [
        order[np.arange(count)[:, None] + starts[counts == count]] for count in np.unique(counts)
    ]


def by_site(sites: np.ndarray) -> list[np.ndarray]:
    """The rows of each site that has some, in their order."""
    order = np.argsort(sites, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(sites[order])) + 1)[: len(sites)]


def _scale(sums: np.ndarray) -> Scale:
    first, count, total, squares = sums.T
    mean = total / np.maximum(count, 1)
    centre, spread = first + mean, np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    spread = np.where(spread > NOISE * np.abs(centre), spread, np.where(centre, np.abs(centre), 1))
    return Scale(centre, spread, np.full(len(sums), LIMIT))
