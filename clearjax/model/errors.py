"""A model's recent errors as normal scores, from which its paths take their dependence."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import scores_of, widths_of
from clearjax.features.history import keys_of, sites_and_slots

DAYS, STEPS = 120, 365  # it goes back the longer of these
MOST_OF_A_SITE, MOST = 6144, 100_000


class RecentErrors(NamedTuple):
    """Where each target fell in its forecast, in the order in which they were judged."""

    keys: np.ndarray  # of their rows in a history
    leads: np.ndarray  # the slots from the forecast's cut-off
    scores: np.ndarray
    widths: np.ndarray  # of the forecasts, in the target's units

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0, np.int32), *np.empty((2, 0), np.float32))

    @classmethod
    def of(
        cls, keys: np.ndarray, cutoffs: np.ndarray, quantiles: np.ndarray, y: np.ndarray
    ) -> Self:
        """A forecast without a width, as of solar power at night, tells nothing."""
        telling = np.isfinite(y + quantiles.sum(axis=1)) & (widths_of(quantiles) > 0)
        leads = (sites_and_slots(keys)[1] - cutoffs).astype(np.int32)
        sizes = scores_of(quantiles[telling], y[telling]), widths_of(quantiles[telling])
        return cls(keys[telling], leads[telling], *np.array(sizes, np.float32))

    def only(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self))

    def followed_by(self, later: Self, sites: int, day: int) -> Self:
        """Without the oldest, for a model of so many sites and slots in a day."""
        if not len(later.keys):
            return self
        both = type(self)(*map(np.concatenate, zip(self, later, strict=True)))
        slots = sites_and_slots(both.keys)[1]
        recent = both.only(slots > slots[-1] - max(DAYS * day, STEPS))
        return recent.only(slice(-min(MOST_OF_A_SITE * sites, MOST), None))

    def moved(self, slot_of: Callable[[np.ndarray], np.ndarray]) -> Self:
        sites, slots = sites_and_slots(self.keys)
        return self._replace(keys=keys_of(sites, slot_of(slots))) if len(slots) else self
