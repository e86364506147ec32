"""Weekly rows whose sites stamp their weeks on different weekdays."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.text import name_of, plain
from clearjax.features.clock import Clock, weekdays
from clearjax.features.sites import Sites
from clearjax.tables.zones import DAY, from_wall, utc_offsets


class SiteWeeks(NamedTuple):
    """A model counts every site's week on one weekday, the latest in the first table.

    A stamp only ever moves to a later day, so no target is known before its time.
    """

    weekday: int
    of_sites: dict[str, int]  # by their plain names

    @classmethod
    def find(cls, instants: np.ndarray, names: pd.Series, timezone: str) -> Self | None:
        """None unless the rows are weekly."""
        sites, numbers = Sites.of().numbered(names)
        if len(instants) == len(sites.names):
            return None
        if Clock.fit(instants, numbers, timezone, "").step != 7 * DAY:
            return None
        weeks = cls(0, {}).having_seen(instants, names, timezone)
        return weeks._replace(weekday=max(weeks.of_sites.values()))

    @property
    def staggered(self) -> bool:
        return len({*self.of_sites.values()}) > 1

    def having_seen(self, instants: np.ndarray, names: pd.Series, timezone: str) -> Self:
        """With the commonest weekday of each new site."""
        placed = np.isfinite(instants)
        sites, numbers = Sites.of().numbered(names[placed])
        wall = instants[placed] + utc_offsets(instants[placed], timezone)
        counts = np.zeros((len(sites.names), 7), int)
        np.add.at(counts, (numbers, weekdays(wall // DAY).astype(int)), 1)
        found = dict(zip(sites.names, counts.argmax(axis=1).tolist(), strict=True))
        return self._replace(of_sites=found | self.of_sites)

    def aligned(self, instants: np.ndarray, names: pd.Series, timezone: str) -> np.ndarray:
        """From the sites' own stamps to the model's."""
        return _moved(instants, self._delays(names), timezone)

    def as_stamped(self, instants: np.ndarray, names: pd.Series, timezone: str) -> np.ndarray:
        return _moved(instants, -self._delays(names), timezone)

    def _delays(self, names: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(names)
        own = [self.of_sites.get(plain(name_of(name)), self.weekday) for name in distinct]
        return (self.weekday - np.array([*own, self.weekday])[codes]) % 7


def _moved(instants: np.ndarray, days: np.ndarray, timezone: str) -> np.ndarray:
    instants, rows = instants.copy(), (days != 0) & np.isfinite(instants)
    if rows.any():
        wall = instants[rows] + utc_offsets(instants[rows], timezone)
        instants[rows] = from_wall(wall + days[rows] * DAY, timezone)
    return instants
