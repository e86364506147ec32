"""The calibration of a forecast's quantiles: its groups of rows, and the sizes of its steps.

Corrections are in units of a forecast's own width. A row is in three groups: all rows, its stretch
of lead times, and the quarter that its median's size falls into.
"""

from typing import NamedTuple

import numpy as np

from clearjax.core.quantiles import LEVELS, probits, widths_of
from clearjax.learners.calibration import Calibration, edge_levels

STRETCHES, BANDS = 12, 4
KINDS = np.array([1, STRETCHES, BANDS])  # how many groups there are of each kind
RATES = np.repeat([0.02, 0.005, 0.01], KINDS)
EDGE_RATE = 0.05
FIRST_WIDENING = 1.2  # a young model is too sure of itself

_PROBITS = probits(LEVELS)
# Newton's step for a normal distribution. The median moves slowly, as its noise costs accuracy.
_NEWTON = np.minimum(np.sqrt(2 * np.pi) * np.exp(_PROBITS**2 / 2), 15)
_GAINS = _NEWTON * np.minimum(0.3 + np.abs(_PROBITS), 1)


def first_calibration() -> Calibration:
    corrections = np.zeros((KINDS.sum(), len(LEVELS)))
    corrections[0] = (FIRST_WIDENING - 1) * _PROBITS
    return Calibration(probits(tuple(edge_levels(BANDS).tolist())), corrections)


class RawQuantiles(NamedTuple):
    """A learner's quantiles, and what sorts their rows into groups."""

    values: np.ndarray  # (rows, levels)
    lead: np.ndarray  # as a share of the horizon
    size: np.ndarray  # the median, in its site's deviations

    def only(self, rows: np.ndarray | slice) -> "RawQuantiles":
        return RawQuantiles(*(part[rows] for part in self))

    def calibrated(self, calibration: Calibration) -> np.ndarray:
        width = widths_of(self.values)
        corrections = calibration.corrections[self._groups(calibration)].sum(axis=1)
        return np.sort(self.values + width[:, None] * corrections, axis=1)

    def judge(
        self, calibration: Calibration, issued: np.ndarray, y: np.ndarray, overlap: float
    ) -> Calibration:
        """The calibration after one period's targets, and the quantiles issued for them.

        The `overlap` is how many periods a forecast spans. Their misses are alike and are seen
        late, so they count less: by that much as a shift, and by its root as a change of width.
        """
        # A target that lies on a bound, as its quantile does, is no miss.
        slopes = np.where(y[:, None] == issued, 0, np.array(LEVELS) - (y[:, None] < issued))
        if overlap > 1:
            shift = (slopes + slopes[:, ::-1]) / 2
            slopes = shift / overlap + (slopes - shift) / np.sqrt(overlap)
        members = (self._groups(calibration)[:, :, None] == np.arange(KINDS.sum())).any(axis=1)
        # By each group's usual share of the rows, so that every row counts alike.
        expected = np.maximum(len(y) / np.repeat(KINDS, KINDS), 1)
        steps = (RATES / expected)[:, None] * _GAINS
        return calibration.corrected(members, slopes, steps).following(self.size, EDGE_RATE)

    def _groups(self, calibration: Calibration) -> np.ndarray:
        stretch = np.minimum(self.lead * STRETCHES, STRETCHES - 1).astype(int)
        band = calibration.band(self.size)
        return np.column_stack([np.zeros_like(band), 1 + stretch, 1 + STRETCHES + band])
