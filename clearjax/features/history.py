"""Rows by site and slot, for features that look at other times."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

SITE_BITS = 42
SITE = 2**SITE_BITS  # a key is site × SITE + slot
NEVER = SITE // 4  # a slot after all others


def keys_of(sites: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return sites.astype(np.int64) * SITE + slots


def sites_and_slots(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sites = (keys + SITE // 2) >> SITE_BITS
    return sites, keys - (sites << SITE_BITS)


class History(NamedTuple):
    """A table sorted by its keys. Column 0 is the target; NaN is missing."""

    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, columns: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, columns)))

    @property
    def sites(self) -> np.ndarray:
        return sites_and_slots(self.keys)[0]

    @property
    def slots(self) -> np.ndarray:
        return sites_and_slots(self.keys)[1]

    def at(self, keys: np.ndarray) -> np.ndarray:
        """The values of each key, on a new last axis."""
        if not len(self.keys):
            return np.full((*keys.shape, self.values.shape[1]), np.nan)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        values = self.values.take(places, axis=0)  # thrice as fast as an index
        values[self.keys[places] != keys] = np.nan
        return values

    def targets(self) -> Self:
        """Without the inputs."""
        return type(self)(self.keys, self.values[:, :1])

    def with_rows(self, keys: np.ndarray, values: np.ndarray) -> Self:
        """A new value replaces an old one, unless it is missing."""
        keys, first = np.unique(keys, return_index=True)
        values = np.where(np.isnan(values[first]), self.at(keys), values[first])
        places = np.searchsorted(self.keys, keys)
        new = np.searchsorted(self.keys, keys, side="right") == places
        merged = np.insert(self.values, places[new], values[new], axis=0)
        merged_keys = np.insert(self.keys, places[new], keys[new])
        merged[np.searchsorted(merged_keys, keys)] = values
        return type(self)(merged_keys, merged)

    def only(self, rows: np.ndarray) -> Self:
        return type(self)(self.keys[rows], self.values[rows])

    def moved(self, slot_of: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With each row in another slot."""
        keys = keys_of(self.sites, slot_of(self.slots))
        return self.empty(self.values.shape[1]).with_rows(keys, self.values)

    def origins(self, sites: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """The slot after each site's last target before its cut-off; the cut-off if it has none."""
        known = np.append(-SITE, self.keys[~np.isnan(self.values[:, 0])])
        last = known[np.searchsorted(known, keys_of(sites, cutoffs)) - 1] - sites * SITE
        return np.where(last > -SITE // 2, last + 1, cutoffs)
