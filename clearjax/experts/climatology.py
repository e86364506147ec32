"""The recent targets' own distribution, which suits counts and series that are mostly noise."""

import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.experts.base import Expert
from clearjax.features.known import Known
from clearjax.tables.zones import DAY

DAYS, STEPS = 56, 224  # that it reads: the first of shorter steps, the second of all others
HALF_LIVES = 2  # in that time
FEWEST = 8  # targets


class Climatology(Expert):
    """Quantiles of the targets at the row's time of day, or of all longer steps, fading with age.

    Each is a target that has occurred, so the lower ones are 0 where most targets are.
    """

    name = "climatology"

    @property
    def first_weight(self) -> float:
        """Over years of long steps, few series keep their level."""
        return 0.1 if self.clock.step > DAY else 0.3

    @property
    def reach(self) -> int:
        clock = self.clock
        return (DAYS + 2) * clock.day if clock.day > 1 else STEPS

    def quantiles(self, known: Known) -> np.ndarray:
        clock = self.clock
        if clock.day > 1:
            cycles = clock.known_cycles(known.slots, known.cutoffs, DAYS)
            return fading_quantiles(known.targets(clock.cycles_back(known.slots, cycles)))
        origins, index = known.by_origin()
        targets = origins.targets(origins.cutoffs[:, None] - 1 - np.arange(STEPS))
        return fading_quantiles(targets)[index]


def fading_quantiles(values: np.ndarray) -> np.ndarray:
    """(rows, `LEVELS`) of each row's values, the latest first; NaN if too few are known."""
    count, known = values.shape[1], ~np.isnan(values)
    order = np.argsort(values, axis=1)
    weights = known * 0.5 ** (HALF_LIVES * np.arange(count) / count)
    below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    places = (below[:, None] < below[:, -1:, None] * np.array(LEVELS)[:, None]).sum(axis=2)
    quantiles = np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)
    return np.where(known.sum(axis=1, keepdims=True) >= FEWEST, quantiles, np.nan)
