"""Who has had the weight in a panel, over time."""

from typing import NamedTuple, Self

import numpy as np

MOST_POINTS = 256


class WeightTrail(NamedTuple):
    """The experts' shares, as means over sites and leads. The last point is the latest."""

    names: tuple[str, ...]
    times: np.ndarray  # instants
    shares: np.ndarray  # (times, experts)

    @classmethod
    def empty(cls, names: tuple[str, ...]) -> Self:
        return cls(names, np.empty(0), np.empty((0, len(names))))

    def with_point(self, time: float, shares: np.ndarray) -> Self:
        """A full trail drops the point whose neighbours are nearest for their age."""
        times, every = np.append(self.times, time), np.vstack([self.shares, shares])
        if len(times) > MOST_POINTS:
            gaps = (times[2:] - times[:-2]) / np.sqrt(np.abs(time - times[:-2]) + 1)
            kept = np.arange(len(times)) != 1 + gaps.argmin()
            times, every = times[kept], every[kept]
        return type(self)(self.names, times, every)
