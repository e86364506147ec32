"""From what is known of some rows to their forecast: the panel's blend, calibrated and widened."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from clearjax.core.quantiles import LEVELS, MEDIAN, at_levels, central, probits, widths_of
from clearjax.core.stored import Stored
from clearjax.experts.blend import JUDGED
from clearjax.experts.panel import Advice, Panel
from clearjax.experts.pretrained import PRETRAINED
from clearjax.features.history import sites_and_slots
from clearjax.features.known import Known
from clearjax.learners.calibration import Calibration
from clearjax.model.counts import Tally, with_zeros
from clearjax.model.drift import Drift
from clearjax.model.errors import RecentErrors
from clearjax.model.forecasts import Forecast, Limits, Members
from clearjax.model.options import Bounds
from clearjax.model.quantiles import RawQuantiles, first_calibration
from clearjax.model.trials import Trials
from clearjax.model.widening import Widening, shifts

LEAST_WIDENING = 1.25  # a smaller factor is mostly chance, and is left to the calibration
FINE_COUNT = 3  # the width from which a count is as good as continuous
WIDENING_SHARE, FULL_PERIOD = 0.067, 24  # of the weight, for a period of so many rows or more


@dataclass(frozen=True)
class Issuer:
    """A panel, and the corrections of its quantiles that its own misses have taught."""

    panel: Panel
    coverage: float
    tally: Tally | None  # None in a model from before counts got whole quantiles
    overlap: float  # the periods that a forecast spans; 1 in such a model
    calibration: Calibration = field(default_factory=first_calibration)
    widening: Widening = field(default_factory=Widening.none)
    drift: Drift = field(default_factory=Drift.none)

    def forecast(self, known: Known, advice: Advice, limits: Limits) -> Forecast:
        return self._finished(known, advice, self._calibrated(known, advice, limits.given), limits)

    def guessed(self, guesses: list[Known], advice: Advice, limits: Limits) -> Forecast:
        """For rows that lack an input: the mixture of their forecasts with guesses at it."""
        each = [
            self._calibrated(known, self.panel.reconsidered(advice, known), limits.given)
            for known in guesses
        ]
        mean = np.mean(each, axis=0)
        median, doubt = mean[:, [MEDIAN]], np.std(each, axis=0, ddof=1)[:, [MEDIAN]]
        # The variances of the panel's error and of the guesses add up.
        sides = np.hypot(mean - median, doubt * probits(LEVELS))
        mixture = limits.given.clip(median + np.sign(probits(LEVELS)) * sides)
        return self._finished(guesses[0], advice, mixture, limits)

    def raw(self, known: Known, advice: Advice) -> RawQuantiles:
        values = advice.blended
        size = (values[:, MEDIAN] - known.scale.centre) / known.scale.spread
        return RawQuantiles(values, self.lead_share(known.leads), size)

    def lead_share(self, slots_ahead: np.ndarray) -> np.ndarray:
        """As a share of the horizon."""
        assignment = self.panel.own.assignment
        return np.maximum(slots_ahead - assignment.gap, 0) / assignment.horizon

    def judged(self, trials: Trials) -> Self:
        """With the calibration and the widening after a period's forecasts."""
        quantiles, y = trials.entries.quantiles, trials.y
        if not np.isfinite(quantiles).all():
            return self
        share = WIDENING_SHARE * min(1, math.sqrt(len(np.unique(trials.keys)) / FULL_PERIOD))
        issued = RawQuantiles(quantiles, trials.lead, trials.size)
        weights = np.full(len(y), share / len(y))
        return replace(
            self,
            calibration=issued.judge(self.calibration, quantiles, y, self.overlap),
            widening=self.widening.judged(trials.entries.unwidened, y, weights),
        )

    def following(self, errors: RecentErrors, end: int) -> Self:
        """With the drift after the errors of a period that ended before this slot."""
        if self.tally is None:
            return self
        errors = errors.only(self._may_drift(sites_and_slots(errors.keys)[0], errors.widths))
        sites, slots = sites_and_slots(errors.keys)
        drift = self.drift.judged(sites, slots - errors.leads, errors.scores, end)
        return replace(self, drift=drift)

    def having_seen(self, sites: np.ndarray, targets: np.ndarray) -> Self:
        return replace(self, tally=self.tally.having_seen(sites, targets)) if self.tally else self

    def forgetting(self, sites: np.ndarray) -> Self:
        panel = replace(self.panel, blend=self.panel.blend.forgetting(sites))
        return replace(self, panel=panel, tally=self.tally and self.tally.forgetting(sites))

    def stored(self) -> Stored:
        return {
            "panel": self.panel.stored(),
            "tally": self.tally._asdict() if self.tally else None,
            "calibration": self.calibration._asdict(),
            "widening": self.widening._asdict(),
            "drift": self.drift._asdict(),
        }

    def restored(self, stored: Stored) -> Self:
        return replace(
            self,
            panel=self.panel.restored(stored["panel"]),
            tally=Tally(**stored["tally"]) if stored["tally"] else None,
            calibration=Calibration(**stored["calibration"]),
            widening=Widening(**stored["widening"]),
            drift=Drift(**stored["drift"]) if "drift" in stored else Drift.none(),
        )

    def _calibrated(self, known: Known, advice: Advice, bounds: Bounds) -> np.ndarray:
        quantiles = self.raw(known, advice).calibrated(self.calibration)
        if len(self.drift.ends):
            widths = widths_of(bounds.clip(quantiles))
            shifts = self.drift.shift(known.cutoffs) * self._may_drift(known.sites, widths)
            quantiles += (shifts * widths)[:, None]
        return bounds.clip(quantiles)

    def _may_drift(self, sites: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """The scores of small counts lean to one side even where their forecasts are right."""
        assert self.tally
        return ~self.tally.are_counts(sites) | (widths >= FINE_COUNT)

    def _finished(
        self, known: Known, advice: Advice, calibrated: np.ndarray, limits: Limits
    ) -> Forecast:
        interval = at_levels(calibrated, central(self.coverage))
        factor = self.widening.factor(self.coverage)
        added = shifts(interval, factor if factor >= LEAST_WIDENING else 1, self.coverage, LEVELS)
        wider = limits.given.clip(calibrated + added)
        whole = self.tally.are_counts(known.sites) if self.tally else None
        if whole is not None:
            wider[whole] = limits.given.clip(with_zeros(wider[whole], advice.only(whole)))
        judged = advice.quantiles[..., JUDGED].astype(np.float32)
        members = Members(tuple(self.panel.experts), judged, advice.shares, ())
        if PRETRAINED in self.panel.experts:
            members = members._replace(sides=_without_and_with_last(advice, wider))
        forecast = Forecast.of_quantiles(wider, self.coverage, limits.likely, whole)
        return forecast._replace(unwidened=interval, members=members)


def _without_and_with_last(advice: Advice, final: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles of the panel without its last expert, corrected alike; and that one's own."""
    shares = advice.shares[:, :-1] / advice.shares[:, :-1].sum(axis=1, keepdims=True)
    others = np.sort(Advice(advice.quantiles[:, :-1], shares).blended + final - advice.blended)
    last = advice.quantiles[:, -1]
    return others, np.where(np.isnan(last), others, last)
