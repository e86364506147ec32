"""The fit of a model with a horizon: a history of its rows, and a panel that forecasts from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from clearjax.core.notices import Notify, ignore
from clearjax.core.stored import Stored
from clearjax.experts.base import Assignment
from clearjax.experts.panel import Panel
from clearjax.experts.pretrained import PRETRAINED, Pretrained
from clearjax.experts.trail import WeightTrail
from clearjax.features.clock import Clock
from clearjax.features.history import NEVER, History, keys_of
from clearjax.features.known import Known, Query
from clearjax.features.pipeline import Pipeline
from clearjax.features.sites import Sites
from clearjax.features.timetable import Timetable
from clearjax.model import period_forecasting, period_learning, period_warm_up
from clearjax.model.counts import Tally
from clearjax.model.errors import RecentErrors
from clearjax.model.fit import Fit, Judged, Retime, WarmUp
from clearjax.model.forecasts import Forecast, Limits
from clearjax.model.history_inputs import HistoryInputs
from clearjax.model.issuer import Issuer
from clearjax.model.members import new_panel
from clearjax.model.record import Record
from clearjax.model.runs import NO_RUNS, Runs
from clearjax.model.schedule import Schedule, clock_of, on_grid
from clearjax.model.setup import Setup
from clearjax.model.sizing import sized
from clearjax.tables.labelled import Observations
from clearjax.tables.zones import DAY

# What can be corrected: so many days or longer steps, but of a large table only the fewer.
WINDOW, SHORTEST_WINDOW, WINDOW_ROWS = 28, 8, 250_000


@dataclass(frozen=True, kw_only=True)
class PeriodFit(Fit):
    """A panel of experts on a history, whose quantiles are calibrated by lead and size."""

    inputs: HistoryInputs
    now: int  # the slot after the last target of any site
    pending: History  # the keys of the rows whose period has not ended
    issuer: Issuer
    errors: RecentErrors = field(default_factory=RecentErrors.none)
    # Those of the runs that it has been given for a forecast. They are not stored.
    ages: History = field(default_factory=lambda: History.empty(1))

    @classmethod
    def warm_up(cls, setup: Setup, rows: Observations) -> WarmUp:
        return period_warm_up.extent(setup, rows)

    @classmethod
    def needs(cls, setup: Setup, rows: Observations) -> str:
        return period_warm_up.in_words(setup, rows)

    @classmethod
    def window(cls, rows: Observations) -> int:
        times = rows.times[:, 0]
        with_target = pd.unique(times[rows.has_target])
        if not len(with_target):
            return 0

        def first_of_last(periods: int) -> int:
            by_days = with_target[-1] - periods * DAY
            by_steps = with_target[-periods - 1] if len(with_target) > periods else -np.inf
            return int(np.searchsorted(times, min(by_days, by_steps), side="right"))

        by_rows = min(len(rows) - WINDOW_ROWS, first_of_last(SHORTEST_WINDOW))
        return max(first_of_last(WINDOW), by_rows)

    @classmethod
    def start(cls, setup: Setup, rows: Observations, end: int | None, runs: Runs = NO_RUNS) -> Self:
        clock = clock_of(setup, rows)
        schedule = Schedule.of(setup, clock)
        rows = rows.only(slice(end))
        rows = rows.only(clock.slots(rows.times[:, 0])[1])
        sites, numbers = Sites.of().of_rows(rows.features, setup.group, len(rows))
        pipeline = period_warm_up.fit_pipeline(setup, clock, rows, sites)
        slots = clock.slots(rows.times[:, 0])[0]
        if setup.flexible:
            pipeline = pipeline.with_sparse(rows.features, keys_of(numbers, slots))
        inputs = HistoryInputs.fit(pipeline, schedule, rows)
        inputs, pipeline, values = inputs.values(pipeline, schedule, rows)
        history = pipeline.empty_history().with_rows(keys_of(numbers, slots), values)
        setup = sized(setup, pipeline)

        numbers, slots = numbers[rows.has_target], slots[rows.has_target]
        sites = sites.having_seen(numbers, rows.target[rows.has_target])[0]
        fit = cls(
            setup=setup,
            pipeline=pipeline.adopting(history, int(slots.max()) + 1),
            sites=sites,
            history=history,
            provisional=end is None,
            inputs=inputs,
            now=int(slots.max()) + 1,
            pending=History.empty(0),
            issuer=_new_issuer(setup, pipeline).having_seen(numbers, rows.target[rows.has_target]),
        )
        return fit._with_panel(period_learning.warmed_panel(fit, numbers, slots, runs))

    @property
    def clock(self) -> Clock:
        return self.pipeline.layout.clock

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.setup, self.clock)

    @cached_property
    def timetable(self) -> Timetable:
        if self.setup.flexible:
            return Timetable.of(self.history, self.clock)
        return Timetable.always(self.clock)

    @property
    def reach(self) -> int:
        """The slots of history that a site keeps."""
        read = max(self.pipeline.reach, self.issuer.panel.reach)
        return read + self.schedule.horizon + self.schedule.gap

    def weights(self) -> WeightTrail | None:
        panel = self.issuer.panel
        return panel.trail if len(panel.experts) > 1 else None

    def weights_by_lead(self) -> dict[str, np.ndarray]:
        """Each expert's weight at each lead of the horizon, as a mean over the sites."""
        panel = self.issuer.panel
        return dict(zip(panel.experts, panel.weights_by_lead().T, strict=True))

    def with_pretrained(self, setup: Setup) -> Self:
        """With the pretrained expert of another setup, or without one."""
        panel, source = self.issuer.panel, setup.options.pretrained
        expert = Pretrained(panel.own.assignment, source) if source else None
        return replace(self._with_panel(panel.with_last(PRETRAINED, expert)), setup=setup)

    def learned(
        self, rows: Observations, stop: int, limits: Limits, issued: Record, runs: Runs = NO_RUNS
    ) -> tuple["PeriodFit", Judged]:
        rows = self.on_grid(rows.only(slice(stop)), ignore)
        return period_learning.learned(self, rows, limits, issued, runs)

    def forecast(self, rows: Observations, limits: Limits, notify: Notify) -> Forecast:
        return period_forecasting.forecast(self, rows, limits, notify)

    def effects(self, limits: Limits) -> dict[str, float]:
        return period_forecasting.effects(self, limits)

    def retimed(self, setup: Setup, converted: Retime) -> Self:
        clock, moved = self.clock.retimed(setup.timezone, converted, self.history.slots)
        pipeline, panel = replace(self.pipeline, clock=clock), self.issuer.panel
        assignment = panel.own.assignment._replace(layout=pipeline.layout)
        drift = self.issuer.drift.moved(moved)
        return replace(
            self,
            issuer=replace(self.issuer, panel=panel.reassigned(assignment), drift=drift),
            setup=setup,
            pipeline=pipeline,
            inputs=self.inputs.retimed(converted),
            history=self.history.moved(moved),
            pending=self.pending.moved(moved),
            errors=self.errors.moved(moved),
            now=int(moved(np.array([self.now - 1]))[0]) + 1,
        )

    def on_grid(self, rows: Observations, notify: Notify) -> Observations:
        return on_grid(self.clock, rows, notify)

    def snapped(self, times: np.ndarray) -> np.ndarray:
        slots, on = self.clock.slots(times[:, 0])
        return np.where(on, self.clock.instants(slots), np.nan)[:, None]

    def worth_keeping(self, issued: Record) -> Record:
        if not len(issued):
            return issued
        keys = period_learning.Forecasts.of(issued, self).keys
        return issued.only(period_learning.has_its_turn(self, keys))

    def still_needed(self, issued: Record, first: np.ndarray | None) -> Record:
        slots = np.append(self.pending.slots, self.now)
        oldest = self.clock.instants(slots.min(keepdims=True)).astype(float)
        return issued.since(oldest if first is None else np.minimum(oldest, first))

    def covers(self, rows: Observations) -> np.ndarray:
        return period_forecasting.covers(self, rows)

    def recalls(self, rows: Observations) -> tuple[np.ndarray, np.ndarray]:
        sites = self.sites.of_rows(rows.features, self.setup.group, len(rows))[1]
        slots = self.clock.slots(rows.times[:, 0])[0]
        ends = self.history.origins(sites, np.full(len(rows), NEVER))
        too_old = (ends < NEVER) & (slots < ends - self.reach)
        targets = self.history.at(keys_of(sites, slots))[:, 0]
        return np.where(too_old, np.nan, targets), too_old

    def coming_rows(self, notify: Notify = ignore, *, staggered: bool = False) -> Observations:
        return period_forecasting.coming_rows(self, staggered, notify)

    def stored(self) -> Stored:
        return super().stored() | {
            "inputs": self.inputs.stored(),
            "now": self.now,
            "pending": self.pending._asdict(),
            "issuer": self.issuer.stored(),
            "errors": self.errors._asdict(),
        }

    @classmethod
    def _restored_parts(
        cls, stored: Stored, setup: Setup, pipeline: Pipeline, path: Path
    ) -> dict[str, Any]:
        return {
            "inputs": HistoryInputs.restored(stored["inputs"]),
            "now": stored["now"],
            "pending": History(**stored["pending"]),
            "issuer": _new_issuer(setup, pipeline, path).restored(stored["issuer"]),
            "errors": RecentErrors.none()._replace(**stored.get("errors", {})),
        }

    def placed(self, rows: Observations) -> tuple[Self, History]:
        """With these rows' sites and text values; and the rows, as a history would hold them."""
        sites, numbers = self.sites.of_rows(rows.features, self.setup.group, len(rows))
        inputs, pipeline, values = self.inputs.values(self.pipeline, self.schedule, rows)
        keys = keys_of(numbers, self.clock.slots(rows.times[:, 0])[0])
        return replace(self, sites=sites, inputs=inputs, pipeline=pipeline), History(keys, values)

    def known(self, query: Query) -> Known:
        known = self.pipeline.known(self.history, query, self.sites.scale(query.sites))
        known.ages = self.ages.at(keys_of(query.sites, query.slots))[:, 0]
        return known

    def _with_panel(self, panel: Panel) -> Self:
        return replace(self, issuer=replace(self.issuer, panel=panel))


def _new_issuer(setup: Setup, pipeline: Pipeline, path: Path = Path()) -> Issuer:
    schedule = Schedule.of(setup, pipeline.layout.clock)
    assignment = Assignment(pipeline.layout, schedule.horizon, schedule.gap)
    panel = new_panel(setup, pipeline, assignment, path)
    if not setup.flexible:
        return Issuer(panel, setup.coverage, tally=None, overlap=1)
    overlap = max(1, (schedule.horizon + schedule.gap) // schedule.clock.day)
    return Issuer(panel, setup.coverage, Tally.empty(), overlap)
