"""From a history and a view of it to the rows that a learner takes."""

from typing import NamedTuple

import numpy as np

from clearjax.features import context, past
from clearjax.features.clock import Clock
from clearjax.features.context import View, filled
from clearjax.features.history import History, keys_of
from clearjax.features.scaling import Scale
from clearjax.tables.zones import DAY

SITE_MARKS = 16  # the first sites get a 0/1 feature each
RICH_INPUTS = 9  # with more, each gets fewer features


class Features(NamedTuple):
    x: np.ndarray
    centre: np.ndarray  # the learner's target is (y - centre) / spread
    spread: np.ndarray
    leads: np.ndarray  # slots from the first one whose target is unknown


class Timeline(NamedTuple):
    """A history's columns are the target, then the inputs, standardised."""

    clock: Clock
    ahead: np.ndarray  # the columns that are known ahead
    observed: np.ndarray
    marks: int = 0
    peers: int = 0  # each row reads the inputs of so many sites, the first ones

    def features(self, history: History, view: View, sites: Scale) -> Features:
        """`sites` is the lasting scale of each row's target."""
        clock, spread = self.clock, sites.spread
        view = view._replace(cutoffs=history.origins(view.sites, view.cutoffs))
        near = context.neighbours(history, clock, view, self.ahead)
        seasonal = past.seasonal(history, clock, view, near[:, 0], self.ahead)
        recent = past.recent(history, clock, view)

        # With long steps there are few rows, too few to learn a trend from.
        centre = filled(recent.means[:, 1, 0], sites.centre) if clock.step >= DAY else sites.centre
        beside = filled(past.beside(history, clock, view), seasonal[:, :1, 0])
        target = np.hstack([seasonal[..., 0], beside, recent.means[..., 0], recent.extremes])
        level = filled(recent.level, centre)
        value, changes = self._inputs(
            near, seasonal[..., self.ahead], recent.means[..., self.ahead]
        )
        peers = history.at(keys_of(np.arange(self.peers), view.slots[:, None]))[..., self.ahead]
        observed = np.hstack([seasonal[:, :1], recent.means[:, :2]])[..., self.observed]
        leads = view.slots - view.cutoffs
        parts = [
            (filled(target, level[:, None]) - centre[:, None]) / spread[:, None],
            (centre - sites.centre) / spread,
            np.log(np.hypot(filled(recent.deviation / spread, 1), 0.1)),
            np.log1p(leads * 24 / clock.cycle),
            context.calendar(clock, view.slots),
            view.sites[:, None] == np.arange(self.marks),
            np.isnan(near[:, 0]).sum(axis=1),
            *(value, changes, filled(peers, value), filled(observed, 0)),
        ]
        x = np.hstack([part.reshape(len(leads), -1) for part in parts], dtype=np.float32)
        return Features(x, centre, spread, leads)

    def _inputs(
        self, near: np.ndarray, seasonal: np.ndarray, recent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each input, or if it is missing what is usual; and how it differs at other times."""
        value = filled(near[:, :1], filled(near[:, -2:-1], filled(seasonal[:, 1:2], 0)))
        others = np.hstack([near[:, -2:-1], seasonal[:, :1]])
        if len(self.ahead) <= RICH_INPUTS:
            others = np.hstack([near[:, 1:], seasonal[:, [0, 1, 2, -1]], recent[:, :2]])
        return value, filled(others - value, 0)[
            :, : None if len(self.ahead) <= 5 * RICH_INPUTS else 0
        ]
