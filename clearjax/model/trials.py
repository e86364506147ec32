"""The forecasts of a period that has ended, beside their targets."""

from typing import NamedTuple

import jax
import numpy as np

from clearjax.features import summaries
from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of, sites_and_slots
from clearjax.model.forecasts import Track
from clearjax.model.keys import are_last
from clearjax.model.record import Entries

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
        """Each row's last forecast, which is the one that is scored."""
        return self.only(are_last(self.keys[:, None]))

    @property
    def telling(self) -> np.ndarray:
        """Those and a row's earlier ones within the horizon, or long leads would get none."""
        return are_last(self.keys[:, None]) | (self.lead < 1)

    def track(self, history: History, clock: Clock, usual: np.ndarray) -> Track:
        """Its naive forecast is the latest target at the row's time of the cycle, else `usual`."""
        sites, slots = sites_and_slots(self.keys)
        earlier = clock.cycles_back(slots, clock.known_cycles(slots, self.cutoffs, NAIVE_CYCLES))
        naive = summaries.filled(*history.at(keys_of(sites[:, None], earlier))[..., 0].T, usual)
        return Track.of(self.y, self.entries.outputs, naive, ~np.isnan(self.entries.issued))
