"""The errors of forecasts that were made before their rows were learned, by group of rows."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS, MEDIAN

# Of a histogram, in volatilities. The bins are 13% wide, and even near 0.
EDGES = 0.01 * np.sinh(np.linspace(-8, 8, 129))
LARGEST = 10  # errors are capped, lest one marker decide the blend for weeks
FEWEST = 5  # errors that give quantiles
DOUBT = 500  # errors at which half of their median is taken for a bias


class Errors(NamedTuple):
    """Fading sums, in units of each row's volatility."""

    of_members: np.ndarray  # (members, groups), absolute
    counts: np.ndarray  # (groups, bins) of their blend's

    @classmethod
    def none(cls, members: int, groups: int) -> Self:
        return cls(np.zeros((members, groups)), np.zeros((groups, len(EDGES) - 1)))

    def after(
        self, groups: np.ndarray, of_members: np.ndarray, of_blend: np.ndarray, half_life: float
    ) -> "Errors":
        """With a period's: (rows,), (members, rows) and (rows,). The half-life is in periods."""
        faded = Errors(*(0.5 ** (1 / half_life) * sums for sums in self))
        np.add.at(faded.of_members.T, groups, np.minimum(np.abs(of_members.T), LARGEST))
        np.add.at(faded.counts, (groups, np.searchsorted(EDGES[1:-1], of_blend)), 1)
        return faded

    def typical(self, groups: np.ndarray) -> np.ndarray:
        """The best member's mean in each of these groups, which must have had an error."""
        return self.of_members.min(axis=0)[groups] / self.counts.sum(axis=1)[groups]

    def quantiles(self) -> np.ndarray:
        """(groups, `LEVELS`); NaN for a group with too few errors."""
        below = np.pad(self.counts.cumsum(axis=1), [(0, 0), (1, 0)])
        found = np.array([np.interp(own[-1] * np.array(LEVELS), own, EDGES) for own in below])
        count = below[:, -1:]
        chance = found[:, [MEDIAN]] * DOUBT / (count + DOUBT)
        return np.where(count >= FEWEST, found - chance, np.nan)
