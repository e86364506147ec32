"""Keeps each quantile at its level by online gradient steps on the pinball loss.

The corrections are in units of a forecast's own width. One holds for all rows, one for each
stretch of lead times, and one for each quarter of the forecast's level.
"""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS, probits

LEADS, QUARTERS = 12, np.array([0.25, 0.5, 0.75])
RATES = np.repeat([0.02, 0.005, 0.01], [1, LEADS, 4])
EDGE_RATE = 0.05
FIRST_WIDENING = 1.2  # a young model is too sure of itself
_PROBITS = probits(LEVELS)
# Newton's step for a normal distribution. The median moves slowly, as its noise costs accuracy.
_GAINS = np.minimum(np.sqrt(2 * np.pi) * np.exp(_PROBITS**2 / 2), 15) * (0.3 + abs(_PROBITS)).clip(
    0, 1
)


class Calibration(NamedTuple):
    corrections: np.ndarray  # (parts, levels)
    edges: np.ndarray  # between the quarters

    @classmethod
    def start(cls) -> Self:
        corrections = np.zeros((len(RATES), len(LEVELS)))
        corrections[0] = (FIRST_WIDENING - 1) * _PROBITS
        return cls(corrections, probits(tuple(QUARTERS)))

    def apply(self, raw: np.ndarray, lead: np.ndarray, level: np.ndarray) -> np.ndarray:
        """`lead` is a share of the horizon, and `level` the median in its site's deviations."""
        width = (raw[:, [-3]] - raw[:, [2]]) / (2 * _PROBITS[-3])
        return np.sort(raw + width * self.corrections[self._parts(lead, level)].sum(axis=1), axis=1)

    def judged(
        self, issued: np.ndarray, lead: np.ndarray, level: np.ndarray, y: np.ndarray
    ) -> Self:
        """After one period. A target that lies on a bound, as its quantile does, is no miss."""
        slopes = np.where(y[:, None] == issued, 0, np.array(LEVELS) - (y[:, None] < issued))
        member = (self._parts(lead, level)[:, :, None] == np.arange(len(RATES))).any(axis=1)
        # By each part's usual share of the rows, so that every row counts alike.
        expected = np.maximum(len(y) / np.repeat([1, LEADS, 4], [1, LEADS, 4]), 1)
        steps = (RATES / expected)[:, None] * _GAINS * (member.T @ slopes)
        below = (level[:, None] <= self.edges).mean(axis=0)
        return type(self)(self.corrections + steps, self.edges + EDGE_RATE * (QUARTERS - below))

    def _parts(self, lead: np.ndarray, level: np.ndarray) -> np.ndarray:
        stretch = np.minimum(lead * LEADS, LEADS - 1).astype(int)
        quarter = (level[:, None] > self.edges).sum(axis=1)
        return np.column_stack([0 * stretch, 1 + stretch, 1 + LEADS + quarter])
