"""Widens forecasts that miss far too often: after a break, or as their inputs are forecasts too.

The calibrator takes months to double an interval. This takes days. It keeps how far recent targets
lay from the middle of their interval, in half widths, and stretches the next intervals by the
factor that would have held their share of those: split conformal prediction with fading weights.
"""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import central, probits

FACTORS = np.geomspace(1, 1024, 161)


class Widening(NamedTuple):
    """The share of recent targets that an interval misses, stretched by each of `FACTORS`."""

    missed: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(len(FACTORS)))

    def factor(self, coverage: float, caution: float = 0) -> float:
        """At least 1, as narrowing is not urgent. `caution` is a share of the misses to spare."""
        allowed = 1 - coverage
        if self.missed[0] <= allowed:
            return 1.0
        return float(
            FACTORS[min(int(np.sum(self.missed > (1 - caution) * allowed)), len(FACTORS) - 1)]
        )

    def judged(self, interval: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """After some targets, which take those shares of the weight from the earlier ones.

        The intervals are as they were before any widening. One that is NaN counts as a hit.
        """
        lower, upper = interval.T
        with np.errstate(divide="ignore", invalid="ignore"):
            needed = np.abs(2 * y - lower - upper) / (upper - lower)
        needed[~np.isfinite(needed)] = 0  # no factor helps an interval without a width
        places = np.searchsorted(FACTORS * (1 + 1e-9), needed)
        beyond = np.bincount(places, weights, len(FACTORS) + 1)[:0:-1].cumsum()[::-1]
        return type(self)((1 - weights.sum()) * self.missed + beyond)


def shifts(
    interval: np.ndarray, factor: float, coverage: float, levels: tuple[float, ...]
) -> np.ndarray:
    """What to add to some rows' quantiles, (rows, levels), to stretch their intervals."""
    half_width = (interval[:, 1:] - interval[:, :1]) / 2
    return (factor - 1) * half_width * probits(levels) / probits(central(coverage))[1]
