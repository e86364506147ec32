"""The forecasts of a period that has ended, and what a model learns from how they did."""

import math
from typing import NamedTuple

import jax
import numpy as np

from clearjax.core.quantiles import MEDIAN
from clearjax.features import summaries
from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of, sites_and_slots
from clearjax.learners.blend import Blend
from clearjax.learners.calibration import Calibration
from clearjax.model.forecasts import Track
from clearjax.model.keys import are_last
from clearjax.model.quantiles import RawQuantiles
from clearjax.model.record import Entries
from clearjax.model.widening import Widening

BLEND_HALF_LIFE = 60  # periods
WIDENING_SHARE, FULL_PERIOD = 0.067, 24  # of the weight, for a period of so many rows or more
NAIVE_CYCLES = 8


class Trials(NamedTuple):
    """Forecasts in the order of their issue, beside their targets."""

    keys: np.ndarray  # of their rows in a history
    cutoffs: np.ndarray
    lead: np.ndarray  # as in `RawQuantiles`
    size: np.ndarray
    entries: Entries
    y: np.ndarray

    def only(self, rows: np.ndarray) -> "Trials":
        return jax.tree.map(lambda column: column[rows], self)

    def followed_by(self, more: "Trials") -> "Trials":
        return jax.tree.map(lambda *columns: np.concatenate(columns), self, more)

    def last(self) -> "Trials":
        """Each row's last forecast, which is the one that counts."""
        return self.only(are_last(self.keys[:, None]))

    def calibrated(
        self, calibration: Calibration, widening: Widening
    ) -> tuple[Calibration, Widening]:
        """A row's earlier forecasts within the horizon count too, or long leads would get none."""
        own = self.only(are_last(self.keys[:, None]) | (self.lead < 1))
        quantiles, y = own.entries.quantiles, own.y
        if not np.isfinite(quantiles).all():
            return calibration, widening
        share = WIDENING_SHARE * min(1, math.sqrt(len(np.unique(own.keys)) / FULL_PERIOD))
        return (
            RawQuantiles(quantiles, own.lead, own.size).judge(calibration, quantiles, y),
            widening.judged(own.entries.unwidened, y, np.full(len(y), share / len(y))),
        )

    def blended(self, blend: Blend, spread: np.ndarray) -> Blend:
        """By its members' medians, in their sites' deviations."""
        own, theirs = self.entries.quantiles[:, MEDIAN], self.entries.expert
        both = np.isfinite(own + theirs)
        if not both.any():
            return blend
        own, theirs, y = ((values / spread)[both] for values in (own, theirs, self.y))
        return blend.judged(own, theirs, y, BLEND_HALF_LIFE * len(y))

    def track(self, history: History, clock: Clock, usual: np.ndarray) -> Track:
        """Its naive forecast is the latest target at the row's time of the cycle, else `usual`."""
        sites, slots = sites_and_slots(self.keys)
        earlier = clock.cycles_back(slots, clock.known_cycles(slots, self.cutoffs, NAIVE_CYCLES))
        naive = summaries.filled(*history.at(keys_of(sites[:, None], earlier))[..., 0].T, usual)
        return Track.of(self.y, self.entries.outputs, naive, ~np.isnan(self.entries.issued))
