"""Follows a bias that many sites share, such as a trend too faint to be seen at any one of them.

It hardly matters to a site, but piles up in a total. So forecasts move by the sites' recent mean
error, in units of their own widths, as far as that has foretold the next ones.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

FEWEST_SITES = 16  # in a period; the mean error of fewer is mostly their own noise
RATE = 1 / 3  # the latest period's share of the recent mean error
KEPT, DOUBT = 0.98, 0.05  # what a period keeps of the regression's sums, and its ridge
PERIODS = 512  # how far back a forecast's cut-off may lie


class Drift(NamedTuple):
    """As it stood at the end of each recent period. Errors are normal scores, before any shift."""

    ends: np.ndarray  # the slot after each period
    recent: np.ndarray  # the mean error
    shifts: np.ndarray
    sums: np.ndarray  # of `recent` at a cut-off times the error that followed, and times itself

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0), np.empty(0), np.zeros(2))

    def shift(self, cutoffs: np.ndarray) -> np.ndarray:
        return self._at(self.shifts, cutoffs)

    def judged(self, sites: np.ndarray, cutoffs: np.ndarray, scores: np.ndarray, end: int) -> Self:
        """After the forecasts for a period that ended before this slot, which had their shifts."""
        if len(np.unique(sites)) < FEWEST_SITES or (len(self.ends) and end <= self.ends[-1]):
            return self
        errors, before = scores + self.shift(cutoffs), self._at(self.recent, cutoffs)
        sums = KEPT * self.sums + [np.mean(before * errors), np.mean(before**2)]
        recent = (1 - RATE) * self.recent[-1:].sum() + RATE * errors.mean()
        shift = np.clip(sums[0] / (sums[1] + DOUBT), 0, 1) * recent
        return type(self)(
            np.append(self.ends, end)[-PERIODS:],
            np.append(self.recent, recent)[-PERIODS:],
            np.append(self.shifts, shift)[-PERIODS:],
            sums,
        )

    def moved(self, slot_of: Callable[[np.ndarray], np.ndarray]) -> Self:
        return self._replace(ends=slot_of(self.ends - 1) + 1) if len(self.ends) else self

    def _at(self, values: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        return np.append(0, values)[np.searchsorted(self.ends, cutoffs, side="right")]
