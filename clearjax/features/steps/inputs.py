"""Features from a table's inputs, at the row's time and at others."""

from collections.abc import Iterable

import numpy as np

from clearjax.features import summaries
from clearjax.features.known import Known
from clearjax.features.layout import Input, Layout
from clearjax.features.steps.base import GAPS, Feature, FeatureStep
from clearjax.features.summaries import STRETCHES, filled

# With more inputs than the first, each gets two changes; with more than the second, none.
FEW_INPUTS, MANY_INPUTS = 9, 45
ALL_CHANGES = (
    *(*STRETCHES, "day"),
    *("last cycle", "like days", "last like weekday", "days with similar inputs"),
    *("last value", "mean of the last cycle"),
)
MAIN_CHANGES = ("within 8", "last cycle")
OBSERVED_AT = ("last cycle", "last value", "mean of the last cycle")


class OwnInputs(FeatureStep):
    """The row's own inputs, but for the mean targets of its text. A missing one stays missing."""

    name = "inputs"

    def features(self, layout: Layout) -> list[Feature]:
        return [Feature(each.name, each.source) for each in layout.ahead if not each.from_target]

    def __call__(self, known: Known) -> np.ndarray:
        return known.inputs[:, ~_from_target(known)]


class TextMeans(FeatureStep):
    """For each text column, the mean target of the earlier rows with this row's value."""

    name = "text_means"

    def features(self, layout: Layout) -> list[Feature]:
        return [Feature(each.name, each.source, True) for each in layout.ahead if each.from_target]

    def __call__(self, known: Known) -> np.ndarray:
        return known.inputs[:, _from_target(known)]


class Neighbours(FeatureStep):
    """Each input's means over the hours around the row; where those are unknown, its own value."""

    name = "neighbours"

    def features(self, layout: Layout) -> list[Feature]:
        return _each(STRETCHES, [each for each in layout.ahead if not each.from_target])

    def __call__(self, known: Known) -> np.ndarray:
        near, own = summaries.neighbours(known), ~_from_target(known)
        return np.hstack([filled(near[name], known.inputs)[:, own] for name in STRETCHES])

    def reach(self, layout: Layout) -> int:
        return -summaries.AROUND[0] * layout.clock.hour


class LikelyInputs(FeatureStep):
    """How many of the row's inputs are missing; then each input, or what is usual in its place."""

    name = "likely_inputs"

    def features(self, layout: Layout) -> list[Feature]:
        inputs = [Feature(each.name, each.source, each.from_target) for each in layout.ahead]
        return [Feature("missing inputs", GAPS), *inputs]

    def __call__(self, known: Known) -> np.ndarray:
        missing = np.isnan(known.inputs).sum(axis=1)
        return np.column_stack([missing, summaries.likely_inputs(known)])

    def reach(self, layout: Layout) -> int:
        return (summaries.CYCLES + 1) * layout.clock.cycle


class InputChanges(FeatureStep):
    """How each input differs at other times: nearby, in earlier cycles, and before the cut-off."""

    name = "input_changes"

    def features(self, layout: Layout) -> list[Feature]:
        return _each([f"change to {name}" for name in self._changes(layout)], layout.ahead)

    def __call__(self, known: Known) -> np.ndarray:
        columns, now = known.layout.ahead_columns, summaries.likely_inputs(known)
        others = summaries.neighbours(known) | {
            name: values[:, columns] for name, values in _of_the_past(known).items()
        }
        changes = [filled(others[name] - now, 0) for name in self._changes(known.layout)]
        return np.hstack([np.empty((len(known), 0)), *changes])

    def reach(self, layout: Layout) -> int:
        return (summaries.CYCLES + 1) * layout.clock.cycle

    def _changes(self, layout: Layout) -> tuple[str, ...]:
        count = sum(not each.late for each in layout.ahead)  # those may never come
        if count <= FEW_INPUTS:
            return ALL_CHANGES
        return MAIN_CHANGES if count <= MANY_INPUTS else ()


class ObservedInputs(FeatureStep):
    """The inputs that are known only for the past, from before the cut-off."""

    name = "observed_inputs"

    def features(self, layout: Layout) -> list[Feature]:
        return _each(OBSERVED_AT, layout.observed)

    def __call__(self, known: Known) -> np.ndarray:
        past, columns = _of_the_past(known), known.layout.observed_columns
        return np.hstack([filled(past[name][:, columns], 0) for name in OBSERVED_AT])

    def reach(self, layout: Layout) -> int:
        return (summaries.CYCLES + 1) * layout.clock.cycle


def _from_target(known: Known) -> np.ndarray:
    return np.array([each.from_target for each in known.layout.ahead], bool)


def _of_the_past(known: Known) -> summaries.ByName:
    return summaries.seasonal(known) | summaries.recent(known).means


def _each(kinds: Iterable[str], inputs: list[Input]) -> list[Feature]:
    return [
        Feature(f"{each.name}: {kind}", each.source, each.from_target)
        for kind in kinds
        for each in inputs
    ]
