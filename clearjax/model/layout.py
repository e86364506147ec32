"""What warm-up fixes of a forecast model: its columns, its clock and its features."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.features.clock import Clock, Span
from clearjax.features.columns import Frame
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale
from clearjax.features.timeline import SITE_MARKS, Timeline
from clearjax.features.wind import Wind
from clearjax.model.options import Outlook
from clearjax.model.schedule import Schedule
from clearjax.tables.labelled import Labelled

MOST_STEPS = 20_000  # in the horizon and the gap together
MOST_PEERS, MOST_PEER_FEATURES = 12, 72


class Layout(NamedTuple):
    outlook: Outlook
    clock: Clock
    pipeline: Pipeline
    wind: Wind
    scale: Scale
    sites: int  # in warm-up
    target: tuple[float, float]  # its mean and deviation then

    @classmethod
    def fit(
        cls, outlook: Outlook, clock: Clock, rows: Labelled, sites: int, counters: bool
    ) -> Self:
        horizon, gap = outlook.spans
        step = Span(clock.step)
        if horizon.seconds < 0.9 * clock.step:
            raise InputError(f"--horizon={horizon} is shorter than the rows' step of {step}")
        if clock.count(horizon) + clock.count(gap) > MOST_STEPS:
            raise InputError(f"--horizon and --gap span more than {MOST_STEPS:,} steps of {step}")
        frame = rows.features.drop(columns=outlook.group or [])
        pipeline = Pipeline.fit(frame, len(frame), counters=counters)
        centre, spread = target = np.nanmean(rows.target), np.nanstd(rows.target) or 1.0
        x = pipeline.learning(frame, (rows.target - centre) / spread)[1]
        wind = Wind.find(pipeline, x, outlook.observed)
        return cls(outlook, clock, pipeline, wind, Scale.fit(wind.apply(x)), sites, target)

    def values(self, frame: Frame, y: np.ndarray) -> tuple[Self, np.ndarray]:
        """The layout after these rows, and their columns of a history."""
        pipeline, x = self.pipeline.learning(frame, (y - self.target[0]) / self.target[1])
        for name, categories in self.pipeline.categories.items():
            if (
                categories is not None
            ):  # no text is an unknown value here, not a category of its own
                x[np.ix_(pd.isna(frame[name]), np.array(self.pipeline.sources) == name)] = np.nan
        x = self.wind.apply(x)
        return self._replace(pipeline=pipeline), np.column_stack([y, self.scale.apply(x)])

    def end_of(self, issue: int) -> int:
        """The slot after the last one of a forecast that starts at this one."""
        end = self.clock.after(self.clock.instants(np.array([issue]))[0], self.outlook.spans[0])
        return max(issue + 1, self.clock.first_from(end))

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.clock, *map(self.clock.count, self.outlook.spans))

    @property
    def sources(self) -> list[str]:
        """The table's column behind each input."""
        return self.wind.sources(self.pipeline.sources)

    @property
    def timeline(self) -> Timeline:
        observed = set(map(plain, self.outlook.observed))
        past = np.array([plain(name) in observed for name in self.sources], bool)
        ahead = 1 + np.flatnonzero(~past)
        few = 1 < self.sites <= MOST_PEERS and self.sites * len(ahead) <= MOST_PEER_FEATURES
        marks = SITE_MARKS * bool(self.outlook.group)
        return Timeline(self.clock, ahead, 1 + np.flatnonzero(past), marks, self.sites * few)
