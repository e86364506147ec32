"""From a table's rows to those of a forecast model's history."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from clearjax.core.stored import Stored
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale
from clearjax.model.fit import Retime
from clearjax.model.journal import restored_rows, stored_rows
from clearjax.model.schedule import Schedule
from clearjax.tables.labelled import Observations


@dataclass(frozen=True)
class HistoryInputs:
    """A history holds its inputs standardised as in warm-up, and its targets as they came.

    Sparse inputs stay as they came too, since warm-up may not show their scale.

    A text value is coded by its mean target. That of a row leaves out every target that a forecast
    of the row's period might not have known.
    """

    scale: Scale
    target_mean: float
    target_deviation: float
    uncounted: Observations = field(default_factory=Observations.none)  # not in the means yet

    @classmethod
    def fit(cls, pipeline: Pipeline, schedule: Schedule, rows: Observations) -> Self:
        mean, deviation = float(np.nanmean(rows.target)), float(np.nanstd(rows.target) or 1)
        unscaled = cls(Scale.identity(len(pipeline.layout.inputs)), mean, deviation)
        x = unscaled._encoded(pipeline, schedule, rows)[2]
        sparse = [column - 1 for column in pipeline.sparse]
        x[:, sparse] = 0  # which leaves them as they come
        scale = Scale.fit(x)
        scale.limit[sparse] = np.finfo(np.float32).max
        return replace(unscaled, scale=scale)

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        scale, uncounted = Scale(**stored["scale"]), restored_rows(stored["uncounted"])
        return cls(scale, stored["target_mean"], stored["target_deviation"], uncounted)

    def stored(self) -> Stored:
        return vars(self) | {
            "scale": self.scale._asdict(),
            "uncounted": stored_rows(self.uncounted),
        }

    def retimed(self, converted: Retime) -> Self:
        return replace(self, uncounted=self.uncounted.retimed(converted))

    def values(
        self, pipeline: Pipeline, schedule: Schedule, rows: Observations
    ) -> tuple[Self, Pipeline, np.ndarray]:
        """Itself and the pipeline after these rows; and their columns of a history."""
        inputs, pipeline, x = self._encoded(pipeline, schedule, rows)
        sources = np.array([each.source for each in pipeline.layout.inputs])
        for name, values in pipeline.encoding.categories.items():
            if values is not None:  # here missing text is unknown, and no value of its own
                x[np.ix_(pd.isna(rows.features[name]), sources == name)] = np.nan
        return inputs, pipeline, np.column_stack([rows.target, self.scale.apply(x)])

    def _encoded(
        self, pipeline: Pipeline, schedule: Schedule, rows: Observations
    ) -> tuple[Self, Pipeline, np.ndarray]:
        encoding, clock = pipeline.encoding, schedule.clock
        if not encoding.means:
            return self, pipeline, pipeline.inputs(rows.features, len(rows))
        text = replace(rows, features=rows.features[list(encoding.means)]).only(rows.has_target)
        queue = self.uncounted.followed_by(text)
        queue = queue.only(np.argsort(queue.times.ravel(), kind="stable"))
        slots = clock.slots(queue.times.ravel())[0]
        y = (queue.target - self.target_mean) / self.target_deviation

        periods = clock.periods(clock.slots(rows.times[:, 0])[0])
        x = np.empty((len(rows), len(encoding.inputs)))
        counted, kept = 0, (encoding, 0)
        for period in np.unique(periods).tolist():
            cutoff = clock.period_start(period) - schedule.horizon - schedule.gap
            known = slice(counted, int(np.searchsorted(slots, cutoff)))
            if known.stop > counted:
                encoding, counted = encoding.counting(queue.features[known], y[known]), known.stop
            own = periods == period
            x[own] = encoding.encode(rows.features[own], int(own.sum()))
            if rows.has_target[own].any():  # rows of the future must not move the means on
                kept = encoding, counted
        encoding, counted = kept
        after = replace(self, uncounted=queue.only(slice(counted, None)))
        return after, replace(pipeline, encoding=encoding), pipeline.wind.apply(x)
