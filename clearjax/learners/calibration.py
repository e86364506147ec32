"""The one calibrator: quantile tracking, by group.

Each quantile has a correction for each group of rows. A miss moves it outward and a hit moves it
back, by online gradient steps on the pinball loss, so that misses settle at the quantile's rate in
every group (Gibbs and Candès 2021, arXiv:2106.00170, applied to the quantile itself).

`Calibrated` runs it on a device, a row at a time, for the two ends of an interval. A model with a
horizon runs it in NumPy, a period at a time, for all its quantiles.
"""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.rows import Numbers


class Calibration(NamedTuple):
    """The corrections of some groups, among which are bands of the predictions' size."""

    edges: Numbers  # (bands - 1,); they move so that all bands are equally common
    corrections: Numbers  # (groups, quantiles)

    def band(self, size: Numbers) -> Numbers:
        return (size[..., None] > self.edges).sum(axis=-1)

    def corrected(self, members: Numbers, slopes: Numbers, steps: Numbers) -> Self:
        """After the targets of some rows.

        Args:
            members: whether each row is in each group, (rows, groups).
            slopes: 1 for a miss, less the share that should be misses, (rows, quantiles).
            steps: their size, which broadcasts to (groups, quantiles).
        """
        totals = (members[:, :, None] * slopes[:, None, :]).sum(axis=0)
        return self._replace(corrections=self.corrections + steps * totals)

    def following(self, sizes: Numbers, step: Numbers) -> Self:
        """With the edges moved toward those of these predictions, (rows,)."""
        below = (sizes[:, None] <= self.edges).mean(axis=0, dtype=self.edges.dtype)
        return self._replace(edges=self.edges + step * (edge_levels(len(self.edges) + 1) - below))


def edge_levels(bands: int) -> np.ndarray:
    return np.arange(1, bands, dtype=np.float32) / bands
