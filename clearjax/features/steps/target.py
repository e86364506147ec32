"""Features from the target's past, in the units in which the learner gets the target."""

import numpy as np

from clearjax.features import summaries
from clearjax.features.known import Known
from clearjax.features.layout import Layout
from clearjax.features.steps.base import PAST, Feature, FeatureStep
from clearjax.features.summaries import filled


class SeasonalTarget(FeatureStep):
    """The target at the row's time of earlier cycles, and an hour to each side in the last one."""

    name = "seasonal_target"

    def features(self, layout: Layout) -> list[Feature]:
        return _named(*summaries.SEASONAL_MEANS, "last cycle, 1 before", "last cycle, 1 after")

    def __call__(self, known: Known) -> np.ndarray:
        clock, means = known.layout.clock, summaries.seasonal(known)
        last = clock.cycles_back(known.slots, clock.known_cycles(known.slots, known.cutoffs, 1))
        beside = known.past(last + np.array([-1, 1]) * clock.hour)[..., 0]
        beside = filled(beside, means["last cycle"][:, :1])
        return _standardised(known, np.hstack([*(mean[:, :1] for mean in means.values()), beside]))

    def reach(self, layout: Layout) -> int:
        return (summaries.CYCLES + 1) * layout.clock.cycle


class RecentTarget(FeatureStep):
    """The target's last hours, day and weeks before the cut-off."""

    name = "recent_target"

    def features(self, layout: Layout) -> list[Feature]:
        return _named(*summaries.RECENT_MEANS, *summaries.EXTREMES)

    def __call__(self, known: Known) -> np.ndarray:
        recent = summaries.recent(known)
        means = [mean[:, :1] for mean in recent.means.values()]
        return _standardised(known, np.hstack([*means, recent.extremes]))

    def reach(self, layout: Layout) -> int:
        return summaries.RECENT_CYCLES * layout.clock.cycle


class TargetScale(FeatureStep):
    """How the target's recent level and spread differ from its site's lasting ones."""

    name = "target_scale"

    def features(self, layout: Layout) -> list[Feature]:
        return _named("shift of its level", "change of its spread")

    def __call__(self, known: Known) -> np.ndarray:
        shift = (summaries.centre(known) - known.scale.centre) / known.scale.spread
        spread = filled(summaries.recent(known).deviation / known.scale.spread, 1)
        return np.column_stack([shift, np.log(np.hypot(spread, 0.1))])

    def reach(self, layout: Layout) -> int:
        return summaries.RECENT_CYCLES * layout.clock.cycle


def _named(*names: str) -> list[Feature]:
    return [Feature(f"target: {name}", PAST) for name in names]


def _standardised(known: Known, values: np.ndarray) -> np.ndarray:
    values = filled(values, summaries.level(known)[:, None])
    return (values - summaries.centre(known)[:, None]) / known.scale.spread[:, None]
