"""A panel: experts that each forecast the same rows, and the blend of their quantiles."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.notices import ForecastWarning, Notify, ignore
from clearjax.core.quantiles import LEVELS, probits
from clearjax.core.stored import Stored
from clearjax.experts.base import Assignment, Expert, Period, Unavailable
from clearjax.experts.blend import JUDGED, Evidence, OnlineBlend, band_of, mixed
from clearjax.experts.trail import WeightTrail
from clearjax.features.known import Known


class Advice(NamedTuple):
    """What a panel's experts say of some rows, and how much each counts."""

    quantiles: np.ndarray  # (rows, experts, levels); NaN where one abstains
    shares: np.ndarray  # (rows, experts)

    @property
    def blended(self) -> np.ndarray:
        return mixed(self.quantiles, self.shares)

    def only(self, rows: np.ndarray | slice) -> "Advice":
        return Advice(self.quantiles[rows], self.shares[rows])


@dataclass(frozen=True)
class Panel:
    """The first expert is the method's own."""

    experts: dict[str, Expert]
    blend: OnlineBlend
    trail: WeightTrail

    @classmethod
    def of(cls, experts: dict[str, Expert]) -> Self:
        weights = np.array([expert.first_weight for expert in experts.values()])
        blend = OnlineBlend.start(weights / weights.sum())
        return cls(experts, blend, WeightTrail.empty(tuple(experts)))

    @property
    def own(self) -> Expert:
        return next(iter(self.experts.values()))

    @property
    def reach(self) -> int:
        return max(expert.reach for expert in self.experts.values())

    def advice(self, known: Known, notify: Notify = ignore, *, replay: bool = False) -> Advice:
        """In a `replay` of the past, an expert that is slow abstains."""
        quantiles = np.full((len(known), len(self.experts), len(LEVELS)), np.nan)
        for place, expert in enumerate(self.experts.values()):
            if replay and expert.is_slow:
                continue
            try:
                quantiles[:, place] = expert.quantiles(known)
            except Unavailable as error:
                notify(ForecastWarning(f"{error}. The forecast is our own alone"))
        return self._weighed(known, quantiles)

    def replayed(self, period: Period, rows: np.ndarray) -> Advice:
        """For some of a period's examples, before it has learned them."""
        quantiles = np.full((len(rows), len(self.experts), len(LEVELS)), np.nan)
        for place, expert in enumerate(self.experts.values()):
            if not expert.is_slow:
                quantiles[:, place] = expert.replayed(period, rows)
        return self._weighed(period.examples.only(rows), quantiles)

    def evidence(self, known: Known, advice: Advice, targets: np.ndarray) -> Evidence:
        bands, quantiles = self.bands(known.leads), advice.quantiles[..., JUDGED]
        return Evidence(known.sites, bands, quantiles, targets, known.scale.spread)

    def reconsidered(self, advice: Advice, known: Known) -> Advice:
        """For the same rows with other inputs."""
        quantiles = advice.quantiles.copy()
        for place, expert in enumerate(self.experts.values()):
            if expert.reads_inputs and not expert.is_slow:
                quantiles[:, place] = expert.quantiles(known)
        return self._weighed(known, quantiles)

    def judged(self, evidence: Evidence, time: float) -> Self:
        """With its weights after some rows of the period that ended at this instant."""
        if len(self.experts) == 1 or not len(evidence.targets):
            return self
        after = replace(self, blend=self.blend.judged(evidence))
        shares = after.weights_by_lead().mean(axis=0)
        return replace(after, trail=self.trail.with_point(time, shares))

    def weights_by_lead(self) -> np.ndarray:
        """(leads of the horizon, experts), as a mean over the sites."""
        slow = np.array([expert.is_slow for expert in self.experts.values()])
        leads = np.arange(self.own.assignment.horizon)
        return self.blend.by_band(self.blend.awake | slow)[band_of(leads)]

    def bands(self, slots_ahead: np.ndarray) -> np.ndarray:
        """The blend's, for rows so far beyond their cut-off. Past the horizon it is the last."""
        _, horizon, gap = self.own.assignment
        return band_of(np.minimum(slots_ahead - gap, horizon - 1))

    def learned(self, period: Period) -> Self:
        experts = {name: expert.learned(period) for name, expert in self.experts.items()}
        return replace(self, experts=experts)

    def warmed_up(self) -> Self:
        experts = {name: expert.warmed_up() for name, expert in self.experts.items()}
        return replace(self, experts=experts)

    def reassigned(self, assignment: Assignment) -> Self:
        experts = {name: each.changed(assignment=assignment) for name, each in self.experts.items()}
        return replace(self, experts=experts)

    def with_last(self, name: str, expert: Expert | None) -> Self:
        """With another expert under this name, or none. Its weight starts anew."""
        kept = {other: each for other, each in self.experts.items() if other != name}
        added = {name: expert} if expert else {}
        blend = self.blend.with_experts(len(kept), len(added))
        return type(self)(kept | added, blend, WeightTrail.empty((*kept, *added)))

    def stored(self) -> Stored:
        return {
            # By place, since a plug-in's name may be any text.
            "experts": {str(i): each.stored() for i, each in enumerate(self.experts.values())},
            "blend": self.blend.stored(),
            "trail": {"times": self.trail.times, "shares": self.trail.shares},
        }

    def restored(self, stored: Stored) -> Self:
        experts = {
            name: expert.restored(stored["experts"][str(place)])
            for place, (name, expert) in enumerate(self.experts.items())
        }
        trail = WeightTrail(tuple(experts), **stored["trail"])
        return type(self)(experts, OnlineBlend.restored(stored["blend"]), trail)

    def _weighed(self, known: Known, quantiles: np.ndarray) -> Advice:
        awake = np.isfinite(quantiles).all(axis=2)
        if self.own.may_abstain:  # then a row that none forecasts gets what is usual at its site
            silent, scale = ~awake.any(axis=1), known.scale
            usual = scale.centre[silent, None] + scale.spread[silent, None] * probits(LEVELS)
            quantiles[silent, 0], awake[silent, 0] = usual, True
        return Advice(quantiles, self.blend.shares(known.sites, self.bands(known.leads), awake))
