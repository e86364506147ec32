"""Which sites' targets are counts, so that their quantiles are whole numbers."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.experts.panel import Advice

FRACTIONS = 0.01  # the share that a count may have, as from values that someone filled in
TELLING = 8  # targets other than 0; a site with fewer is a count only if all sites together are


class Tally(NamedTuple):
    """For each site, how many of its targets were not 0, and how many were not whole."""

    nonzero: np.ndarray
    fractions: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0))

    def having_seen(self, sites: np.ndarray, targets: np.ndarray) -> Self:
        nonzero, fractions = self._for_sites(sites)
        return type(self)(
            nonzero + np.bincount(sites, targets != 0, len(nonzero)),
            fractions + np.bincount(sites, targets != np.round(targets), len(nonzero)),
        )

    def forgetting(self, sites: np.ndarray) -> Self:
        return type(self)(*(each * ~np.isin(np.arange(len(each)), sites) for each in self))

    def are_counts(self, sites: np.ndarray) -> np.ndarray:
        nonzero, fractions = (each[sites] for each in self._for_sites(sites))
        all_are = self.fractions.sum() < FRACTIONS * self.nonzero.sum()
        return (fractions <= FRACTIONS * nonzero) & ((nonzero >= TELLING) | all_are)

    def _for_sites(self, sites: np.ndarray) -> list[np.ndarray]:
        """With zeros for any new ones."""
        more = np.zeros(max(0, sites.max(initial=0) + 1 - len(self.nonzero)))
        return [np.append(each, more) for each in self]


def with_zeros(quantiles: np.ndarray, advice: Advice) -> np.ndarray:
    """Counts' quantiles, with 0 where most of the weight says 0. A mean of 0 and 3 would be 1."""
    votes = (advice.shares[..., None] * (advice.quantiles < 0.5)).sum(axis=1)
    return np.where(votes > 0.5, np.minimum(quantiles, 0), quantiles)
