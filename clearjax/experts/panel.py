"""A panel: experts that each forecast the same rows, and the blend of their quantiles."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.notices import ForecastWarning, Notify, ignore
from clearjax.core.quantiles import LEVELS, probits
from clearjax.core.stored import Stored
from clearjax.experts.base import Assignment, Expert, Period, Unavailable
from clearjax.experts.blend import Evidence, OnlineBlend, band_of, mixed
from clearjax.experts.trail import WeightTrail
from clearjax.features.known import Known

FIRST_SHARE = 0.5  # that the first expert starts with, at least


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
        prior = np.full(len(experts), (1 - FIRST_SHARE) / max(1, len(experts) - 1))
        prior[0] = FIRST_SHARE
        blend = OnlineBlend.start(prior / prior.sum())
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
        return self.blend.by_band()[band_of(np.arange(self.own.assignment.horizon))]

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
            "blend": self.blend._asdict(),
            "trail": {"times": self.trail.times, "shares": self.trail.shares},
        }

    def restored(self, stored: Stored) -> Self:
        experts = {
            name: expert.restored(stored["experts"][str(place)])
            for place, (name, expert) in enumerate(self.experts.items())
        }
        trail = WeightTrail(tuple(experts), **stored["trail"])
        return type(self)(experts, OnlineBlend(**stored["blend"]), trail)

    def _weighed(self, known: Known, quantiles: np.ndarray) -> Advice:
        awake = np.isfinite(quantiles).all(axis=2)
        if self.own.may_abstain:  # then a row that none forecasts gets what is usual at its site
            silent, scale = ~awake.any(axis=1), known.scale
            usual = scale.centre[silent, None] + scale.spread[silent, None] * probits(LEVELS)
            quantiles[silent, 0], awake[silent, 0] = usual, True
        leads = known.leads - self.own.assignment.gap
        return Advice(quantiles, self.blend.shares(known.sites, leads, awake))
