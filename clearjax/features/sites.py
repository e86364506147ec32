"""The sites of a long table, and the scale of each one's target."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.text import name_of, plain
from clearjax.features.scaling import LIMIT, NOISE, Scale

MOST_SITES = 100_000


class Sites(NamedTuple):
    """A table without a group column has one site, whose name is empty."""

    names: dict[str, str]  # as first written, by their plain form, in the order of their numbers
    sums: np.ndarray  # (sites, 4): the first target; the count, sum and squares of distances to it

    @classmethod
    def of(cls, names: Iterable[str] = (), sums: np.ndarray | None = None) -> Self:
        return cls(
            {plain(name): name for name in names}, np.zeros((0, 4)) if sums is None else sums
        )

    def numbered(self, names: np.ndarray | pd.Series) -> tuple[Self, np.ndarray]:
        """With any new ones among these names, and the number of each."""
        codes, values = pd.factorize(names, use_na_sentinel=False)
        distinct = [*map(name_of, values)]
        known = dict(self.names)
        for name in distinct:
            known.setdefault(plain(name), name)
        if len(known) > MOST_SITES:
            raise InputError(f"there are {len(known):,} sites; the limit is {MOST_SITES:,}")
        places = {key: place for place, key in enumerate(known)}
        numbers = np.array([places[plain(name)] for name in distinct], np.int64)[codes]
        sums = np.vstack([self.sums, np.zeros((len(known) - len(self.sums), 4))])
        return type(self)(known, sums), numbers

    def having_seen(self, sites: np.ndarray, y: np.ndarray) -> tuple[Self, Scale]:
        """Also each row's scale, from its site's targets up to and with its own."""
        sums, running = self.sums.copy(), np.empty((len(y), 4))
        for rows in by_site(sites):
            own = sums[sites[rows[0]]]
            own[0] = own[0] if own[1] else y[rows[0]]
            powers = (y[rows, None] - own[0]) ** np.array([0, 0, 1, 2]) * [0, 1, 1, 1]
            running[rows] = np.cumsum(np.vstack([own, powers]), axis=0)[1:]
            own[:] = running[rows[-1]]
        return self._replace(sums=sums), _scale(running)

    def scale(self, sites: np.ndarray) -> Scale:
        """A site without a target yet gets that of the median site."""
        seen, scale = self.sums[:, 1] > 0, _scale(self.sums)
        if seen.any() and not seen.all():
            scale = Scale(*(np.where(seen, part, np.median(part[seen])) for part in scale))
        return Scale(*(part[sites] for part in scale))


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
