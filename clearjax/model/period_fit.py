"""The fit of a model with a horizon: rows go into its history, and whole periods are learned.

A period is a local day, or one longer step. When it has ended, each of its rows becomes an example
with the features that a forecast of it would have had.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notice, Notify, ignore
from clearjax.core.quantiles import MEDIAN
from clearjax.core.stored import Stored
from clearjax.experts.base import Assignment, Period
from clearjax.experts.blend import Evidence
from clearjax.experts.panel import Advice, Panel
from clearjax.experts.pretrained import PRETRAINED, Pretrained
from clearjax.experts.trail import WeightTrail
from clearjax.features import summaries
from clearjax.features.clock import Clock
from clearjax.features.encoding import Encoding
from clearjax.features.history import NEVER, History, keys_of, sites_and_slots
from clearjax.features.known import AT_ONCE as PART
from clearjax.features.known import Known, Query
from clearjax.features.newcomers import Properties, lend
from clearjax.features.pipeline import Pipeline
from clearjax.features.sites import Sites
from clearjax.features.steps.base import PAST
from clearjax.features.steps.sites import MOST_PEERS
from clearjax.features.timetable import Timetable
from clearjax.model.counts import Tally
from clearjax.model.fit import SHUFFLED, Fit, Judged, Retime, WarmUp
from clearjax.model.forecast_warnings import warn_of_weak_rows
from clearjax.model.forecasts import Forecast, Limits
from clearjax.model.history_inputs import HistoryInputs
from clearjax.model.issuer import Issuer
from clearjax.model.members import new_panel
from clearjax.model.record import Entries, Record
from clearjax.model.schedule import FEWEST_EXAMPLES, Schedule, clock_of, on_grid
from clearjax.model.setup import Setup
from clearjax.model.sizing import sized
from clearjax.model.trials import Trials
from clearjax.tables.labelled import Observations
from clearjax.tables.zones import DAY

WARMUP_DAYS, WARMUP_STEPS = 14, 28  # the second for steps of a day or more
OPENING_DAYS = 21  # the longest warm-up of a series with opening hours
# What can be corrected: so many days or longer steps, but of a large table only the fewer.
WINDOW, SHORTEST_WINDOW, WINDOW_ROWS = 28, 8, 250_000
AT_ONCE = 200_000  # rows that are encoded together; it bounds the memory
GUESSES = 12  # at a missing input
# The sites whose issued forecasts are judged in a period take turns: so many, or more if short.
JUDGED_SITES, JUDGED_ROWS = 32, 768


class Forecasts(NamedTuple):
    """Entries of a record, with the keys that a history has for their rows."""

    keys: np.ndarray
    entries: Entries

    def only(self, rows: np.ndarray) -> "Forecasts":
        return Forecasts(self.keys[rows], self.entries.only(rows))


@dataclass(frozen=True, kw_only=True)
class PeriodFit(Fit):
    """A panel of experts on a history, whose quantiles are calibrated by lead and size."""

    inputs: HistoryInputs
    now: int  # the slot after the last target of any site
    pending: History  # the keys of the rows whose period has not ended
    issuer: Issuer

    @classmethod
    def warm_up(cls, setup: Setup, rows: Observations) -> WarmUp:
        if not _tells_its_step(setup, rows):
            return WarmUp(0, None)
        clock = clock_of(setup, rows)
        on_grid(clock, rows, ignore)  # which refuses rows without a regular step
        slots = clock.slots(rows.times[:, 0])[0]
        with_target, steps = np.unique(slots[rows.has_target]), _warmup_steps(setup, clock)
        if setup.flexible and not setup.warmup and clock.step < DAY:
            steps = min(steps, _opening_steps(with_target, clock) or steps)
        if len(with_target) < steps:
            return WarmUp(0, None)
        end = clock.period_start(int(clock.periods(with_target[steps - 1 : steps])[0]) + 1)
        return WarmUp(0, int(np.sum(slots < end)) if with_target[-1] + 1 >= end else None)

    @classmethod
    def needs(cls, setup: Setup, rows: Observations) -> str:
        if setup.warmup:
            return f"{setup.warmup:,} steps"
        if not _tells_its_step(setup, rows):
            return "some weeks of rows"
        return f"{_warmup_steps(setup, clock_of(setup, rows)):,} steps"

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
    def start(cls, setup: Setup, rows: Observations, end: int | None) -> Self:
        clock = clock_of(setup, rows)
        schedule = Schedule.of(setup, clock)
        rows = rows.only(slice(end))
        rows = rows.only(clock.slots(rows.times[:, 0])[1])
        sites, numbers = Sites.of().of_rows(rows.features, setup.group, len(rows))
        pipeline = _fit_pipeline(setup, clock, rows, sites)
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
        periods, panel = clock.periods(slots), fit.issuer.panel
        for number in np.unique(periods).tolist():
            own = periods == number
            period = fit._period(number, numbers[own], slots[own])[0]
            if len(panel.experts) > 1:  # those that can already forecast show what they are worth
                replayed = np.arange(max(period.rows, FEWEST_EXAMPLES))
                known, advice = period.examples.only(replayed), panel.replayed(period, replayed)
                evidence = panel.evidence(known, advice, period.targets[replayed])
                panel = panel.judged(evidence, fit._end_of(number))
            panel = panel.learned(period)
        return fit._with_panel(panel.warmed_up())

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
        self, rows: Observations, stop: int, limits: Limits, issued: Record
    ) -> tuple[Self, Judged]:
        rows = self.on_grid(rows.only(slice(stop)), ignore)
        times, fit, judged = rows.times[:, 0], self, []
        firsts = np.unique(np.searchsorted(times, times[::AT_ONCE]))  # never within one time
        for first, last in pairwise([*firsts, len(times)]):
            part = rows.only(slice(first, last))
            fit, new = fit._placed(part)
            forecasts = Forecasts(fit._keys(issued), issued.entries)
            edges = np.flatnonzero(np.diff(self.clock.periods(new.slots))) + 1
            for own in np.split(np.arange(len(part)), edges):
                fit = fit._with_rows(new.only(own))
                fit, ended = fit._with_ended_periods(forecasts, limits)
                judged += ended
        history = fit.history.only(fit.history.slots < fit.now + self.reach)
        every = Judged.joined(judged, 1)
        return replace(fit, history=history, track=self.tracking(every)), every

    def forecast(self, rows: Observations, limits: Limits, notify: Notify) -> Forecast:
        fit, new = self._placed(rows)
        # Nothing that is not known ahead gets in, whatever the rows hold.
        values, ahead = np.full_like(new.values, np.nan), self.pipeline.layout.ahead_columns
        values[:, ahead] = new.values[:, ahead]
        fit = replace(fit, history=self.history.with_rows(new.keys, values))
        if np.isnan(values[:, ahead]).any() and self.setup.flexible and self.setup.group:
            completed = fit._properties().completing(History(new.keys, fit.history.at(new.keys)))
            fit = replace(fit, history=fit.history.with_rows(*completed))
        origins = fit._origins(new.sites)
        query = self.schedule.query(new.sites, new.slots, origins, self.now)
        lacking = np.isnan(fit._known(query).inputs[:, self.pipeline.layout.needed]).any(axis=1)
        unseen = fit.sites.counts[query.sites] == 0
        ends = self.schedule.ends_of(self._firsts(new.sites, origins))
        weak = {"origins": origins, "ends": ends, "lacking": lacking, "unseen": unseen}
        warn_of_weak_rows(rows, self.schedule, query, notify, **weak)
        newcomers = np.setdiff1d(query.sites[unseen], self.pending.sites)
        if len(newcomers) and self.setup.flexible:
            return fit._first_forecast(newcomers, query, limits, notify, lacking)
        return fit._forecast(query, limits, notify, lacking=lacking)

    def effects(self, limits: Limits) -> dict[str, float]:
        history, horizon = self.history, self.schedule.horizon
        rows = history.only(~np.isnan(history.values[:, 0]))
        rows = rows.only(np.argsort(rows.slots, kind="stable")[-SHUFFLED:])
        firsts = rows.slots - rows.slots % horizon
        query = Query(rows.sites, rows.slots, firsts - self.schedule.gap, firsts, firsts + horizon)
        sources = np.array([PAST, *(each.source for each in self.pipeline.layout.inputs)])
        draws = np.random.default_rng(0).random(len(history.keys))
        shuffled = history.values[np.lexsort((draws, history.sites))]  # within each site

        def medians(source: str) -> np.ndarray:
            values = np.where(sources == source, shuffled, history.values)
            fit = replace(self, history=History(history.keys, values))
            return fit._forecast(query, limits, ignore, replay=True).quantiles[:, MEDIAN]

        usual = medians("")
        names = dict.fromkeys(sources.tolist())
        return {name: float(np.abs(medians(name) - usual).mean()) for name in names}

    def retimed(self, setup: Setup, converted: Retime) -> Self:
        clock, moved = self.clock.retimed(setup.timezone, converted, self.history.slots)
        pipeline, panel = replace(self.pipeline, clock=clock), self.issuer.panel
        assignment = panel.own.assignment._replace(layout=pipeline.layout)
        return replace(
            self._with_panel(panel.reassigned(assignment)),
            setup=setup,
            pipeline=pipeline,
            inputs=self.inputs.retimed(converted),
            history=self.history.moved(moved),
            pending=self.pending.moved(moved),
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
        return issued.only(self._has_its_turn(self._keys(issued)))

    def still_needed(self, issued: Record, first: np.ndarray | None) -> Record:
        slots = np.append(self.pending.slots, self.now)
        oldest = self.clock.instants(slots.min(keepdims=True)).astype(float)
        return issued.since(oldest if first is None else np.minimum(oldest, first))

    def covers(self, rows: Observations) -> np.ndarray:
        slots = self.clock.slots(rows.times[:, 0])[0]
        sites = self.sites.of_rows(rows.features, self.setup.group, len(rows))[1]
        ends = self.schedule.ends_of(self._firsts(sites, np.full(len(rows), self.now)))
        return (self.now <= slots) & (slots < ends)

    def recalls(self, rows: Observations) -> tuple[np.ndarray, np.ndarray]:
        sites = self.sites.of_rows(rows.features, self.setup.group, len(rows))[1]
        slots = self.clock.slots(rows.times[:, 0])[0]
        ends = self.history.origins(sites, np.full(len(rows), NEVER))
        too_old = (ends < NEVER) & (slots < ends - self.reach)
        targets = self.history.at(keys_of(sites, slots))[:, 0]
        return np.where(too_old, np.nan, targets), too_old

    def coming_rows(self, *, staggered: bool = False) -> Observations:
        """Each site's open times up to the horizon. Inputs must have come with the rows learned."""
        self._require_inputs()
        names = np.array([*self.sites.names.values()], object)
        every = np.arange(len(names))
        origins = np.full(len(names), self.now)
        if staggered:
            origins = np.maximum(self._origins(every), self.now - 1)
        firsts = self._firsts(every, origins)
        ends = self.schedule.ends_of(firsts)
        span = np.arange(firsts.min(), ends.max())[:, None]
        steps, sites = np.nonzero(
            (firsts <= span) & (span < ends) & self.timetable.is_open(every, span)
        )
        times = self.clock.instants(span[steps, 0])[:, None].astype(float)
        frame = pd.DataFrame(np.nan, range(len(times)), self.columns)
        if self.setup.group:
            frame[self.setup.group] = pd.array(names[sites], "string")
        return Observations(frame, np.full(len(frame), np.nan), times, np.arange(len(frame)) + 2)

    def stored(self) -> Stored:
        return super().stored() | {
            "inputs": self.inputs.stored(),
            "now": self.now,
            "pending": self.pending._asdict(),
            "issuer": self.issuer.stored(),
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
        }

    def _placed(self, rows: Observations) -> tuple[Self, History]:
        """With these rows' sites and text values; and the rows, as a history would hold them."""
        sites, numbers = self.sites.of_rows(rows.features, self.setup.group, len(rows))
        inputs, pipeline, values = self.inputs.values(self.pipeline, self.schedule, rows)
        keys = keys_of(numbers, self.clock.slots(rows.times[:, 0])[0])
        return replace(self, sites=sites, inputs=inputs, pipeline=pipeline), History(keys, values)

    def _keys(self, issued: Record) -> np.ndarray:
        """Those that a history has for the forecasts' rows."""
        if not len(issued):
            return np.empty(0, np.int64)
        return keys_of(issued.numbers_among(self.sites)[1], self.clock.slots(issued.times[:, 0])[0])

    def _has_its_turn(self, keys: np.ndarray) -> np.ndarray:
        sites, slots = sites_and_slots(keys)
        turns = math.ceil(len(self.sites.names) / max(JUDGED_SITES, JUDGED_ROWS // self.clock.day))
        return (sites + self.clock.periods(slots)) % turns == 0

    def _with_rows(self, new: History) -> Self:
        fit = replace(self, history=self.history.with_rows(new.keys, new.values))
        has_target = ~np.isnan(new.values[:, 0])
        if not has_target.any():
            return fit
        pending = self.pending.with_rows(new.keys[has_target], new.values[has_target, :0])
        now = max(self.now, int(new.slots[has_target].max()) + 1)
        return replace(fit, pending=pending, now=now)

    def _with_ended_periods(self, issued: Forecasts, limits: Limits) -> tuple[Self, list[Judged]]:
        periods = self.clock.periods(self.pending.slots)
        ended = periods < self.clock.periods(np.array([self.now]))
        fit, judged = replace(self, pending=self.pending.only(~ended)), []
        for period in np.unique(periods[ended]).tolist():
            rows = self.pending.only(periods == period)
            fit, own = fit._with_period(period, rows, issued, limits)
            judged.append(own)
        return fit, judged

    def _with_period(
        self, number: int, rows: History, issued: Forecasts, limits: Limits
    ) -> tuple[Self, Judged]:
        """Judges the forecasts of a period's rows, and then learns them."""
        targets = self.history.at(rows.keys)[:, 0]
        fit = self._without_idle_start(rows, targets)
        # A new site has no scale but that of these rows. The others' must not know them yet.
        new = fit.sites.counts[rows.sites] == 0
        fit = replace(fit, sites=fit.sites.having_seen(rows.sites[new], targets[new])[0])
        period, sampled = fit._period(number, rows.sites, rows.slots)

        issued = issued.only(np.isin(issued.keys, rows.keys))
        unissued = ~np.isin(rows.keys[sampled], issued.keys)
        if len(issued.keys):
            unissued &= self._has_its_turn(rows.keys[sampled])
        trials = fit._issued_trials(issued).telling()
        evidence, panel = fit._issued_evidence(trials), self.issuer.panel
        trials = trials._replace(entries=trials.entries.for_panel(0))
        if unissued.any():
            # A period of few rows also teaches the blend by its further examples, at other leads.
            own = np.arange(unissued.sum())
            chosen = np.append(np.flatnonzero(unissued), np.arange(period.rows, FEWEST_EXAMPLES))
            known, y = period.examples.only(chosen), period.targets[chosen]
            advice = panel.replayed(period, chosen)
            evidence = evidence.followed_by(panel.evidence(known, advice, y))
            trials = trials.followed_by(
                fit._replayed(known.only(own), advice.only(own), y[own], limits)
            )

        panel = panel.judged(evidence, self._end_of(number)).learned(period)
        last = trials.last()
        sites, slots = sites_and_slots(last.keys)
        track = last.track(fit.history, self.clock, fit.sites.scale(sites).centre)
        after = replace(
            fit,
            sites=fit.sites.having_seen(rows.sites[~new], targets[~new])[0],
            history=fit._trimmed_history(number),
            pipeline=self.pipeline.adopting(self.history, self.clock.period_start(number + 1)),
            issuer=replace(
                self.issuer.judged(trials).having_seen(rows.sites, targets), panel=panel
            ),
        )
        return after, Judged(self.clock.instants(slots)[:, None], track)

    def _period(
        self, number: int, sites: np.ndarray, slots: np.ndarray
    ) -> tuple[Period, np.ndarray]:
        """That of these rows with a target, and which of them its first examples are."""
        query, sampled = self.schedule.examples(number, sites, slots, self.setup.seed)
        targets = self.history.at(keys_of(query.sites, query.slots))[:, 0]
        present = np.unique(sites)
        first, end = (np.full(len(present), self.clock.period_start(number + n)) for n in (0, 1))
        whole = self._known(Query(present, first, end, end, end))
        return Period(self._known(query), targets, len(sampled), whole), sampled

    def _end_of(self, period: int) -> float:
        return float(self.clock.instants(np.array([self.clock.period_start(period + 1)]))[0])

    def _with_panel(self, panel: Panel) -> Self:
        return replace(self, issuer=replace(self.issuer, panel=panel))

    def _without_idle_start(self, rows: History, targets: np.ndarray) -> Self:
        """A site whose target has been constant and now moves begins anew, with no scale yet."""
        constant = self.sites.idle_targets()[rows.sites]
        starting = np.unique(rows.sites[~np.isnan(constant) & (targets != constant)])
        if not len(starting):
            return self
        idle = np.isin(self.history.sites, starting) & (self.history.slots < rows.slots.min())
        return replace(
            self, sites=self.sites.forgetting(starting), history=self.history.only(~idle)
        )

    def _issued_trials(self, issued: Forecasts) -> Trials:
        sites, slots = sites_and_slots(issued.keys)
        cutoffs = self.clock.slots(issued.entries.cutoff)[0] + 1
        scale = self.sites.scale(sites)
        size = (issued.entries.quantiles[:, MEDIAN] - scale.centre) / scale.spread
        lead, y = self.issuer.lead_share(slots - cutoffs), self.history.at(issued.keys)[:, 0]
        return Trials(issued.keys, cutoffs, lead, size, issued.entries, y)

    def _replayed(self, known: Known, advice: Advice, y: np.ndarray, limits: Limits) -> Trials:
        """The forecasts that some of a period's examples would have had."""
        entries = Entries.of(self.issuer.forecast(known, advice, limits), np.nan, np.nan)
        _, lead, size = self.issuer.raw(known, advice)
        keys = keys_of(known.sites, known.slots)
        return Trials(keys, known.cutoffs, lead, size, entries.for_panel(0), y)

    def _issued_evidence(self, trials: Trials) -> Evidence:
        sites, slots = sites_and_slots(trials.keys)
        bands = self.issuer.panel.bands(slots - trials.cutoffs)
        members = trials.entries.for_panel(len(self.issuer.panel.experts)).members
        return Evidence(sites, bands, members, trials.y, self.sites.scale(sites).spread)

    def _trimmed_history(self, period: int) -> History:
        """Without what no forecast after this period reads."""
        sites = np.arange(len(self.sites.counts))
        ends = self.history.origins(sites, np.full(len(sites), NEVER))
        ends = np.minimum(ends, self.clock.period_start(period + 1))
        return self.history.only(self.history.slots >= ends[self.history.sites] - self.reach)

    def _origins(self, sites: np.ndarray) -> np.ndarray:
        """The slot after each site's last target; for a new site, after any site's."""
        return self.history.origins(sites, np.full(len(sites), self.now))

    def _firsts(self, sites: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """The slot at which each site's horizon begins: after the gap, when it next opens."""
        return self.timetable.next_open(sites, origins + self.schedule.gap)

    def _properties(self) -> Properties:
        return Properties.of(self.history, self.pipeline.layout, len(self.sites.names))

    def _require_inputs(self) -> None:
        """Those that a forecast needs and a site's past does not tell."""
        layout = self.pipeline.layout
        columns = layout.ahead_columns[layout.needed]
        if self.setup.flexible:
            columns = np.setdiff1d(columns, self._properties().columns)
        given = self.history.values[self.history.slots >= self.now + self.schedule.gap]
        if len(columns) and np.isnan(given[:, columns]).all():
            inputs = ", ".join(dict.fromkeys(layout.inputs[at - 1].source for at in columns))
            raise InputError(f"--data is needed, with the times to forecast and {inputs}")

    def _first_forecast(
        self, new: np.ndarray, query: Query, limits: Limits, notify: Notify, lacking: np.ndarray
    ) -> Forecast:
        """For rows among which are some of new sites, which are lent a past."""
        loan = lend(self.history, self.sites, new, self.pipeline.layout, self.inputs.scale)
        fit = replace(self, history=loan.history, sites=loan.sites)
        forecast = fit._forecast(query, limits, notify, lacking=lacking)
        quantiles = limits.given.clip(loan.doubted(query.sites, forecast.quantiles))
        wider = Forecast.of_quantiles(quantiles, self.setup.coverage, limits.likely, forecast.whole)
        own = np.isin(query.sites, new)[:, None]
        return forecast._replace(
            outputs=np.where(own, wider.outputs, forecast.outputs),
            quantiles=np.where(own, wider.quantiles, forecast.quantiles),
            unwidened=np.where(own, wider.unwidened, forecast.unwidened),
        )

    def _known(self, query: Query) -> Known:
        return self.pipeline.known(self.history, query, self.sites.scale(query.sites))

    def _forecast(
        self,
        query: Query,
        limits: Limits,
        notify: Notify,
        *,
        lacking: np.ndarray | None = None,
        replay: bool = False,
    ) -> Forecast:
        """A part at a time, by site, so that few parts have to sum up the same site's past."""
        order, parts, places = np.argsort(query.sites, kind="stable"), [], []
        notices: list[Notice] = []
        for rows in np.split(order, range(PART, len(order), PART)):
            known = self._known(query.only(rows))
            advice = self.issuer.panel.advice(known, notices.append, replay=replay)
            parts.append(self.issuer.forecast(known, advice, limits))
            places.append(rows)
            if lacking is not None and lacking[rows].any():
                own = lacking[rows]
                guesses = self._guesses(query.only(rows[own]))
                parts[-1], places[-1] = parts[-1].only(~own), rows[~own]
                parts.append(self.issuer.guessed(guesses, advice.only(own), limits))
                places.append(rows[own])
        for notice in {str(notice): notice for notice in notices}.values():
            notify(notice)
        return Forecast.joined(parts).only(np.argsort(np.concatenate(places)))

    def _guesses(self, query: Query) -> list[Known]:
        """Rows that lack an input, with that of each recent cycle in its place."""
        ahead, keys = self.pipeline.layout.ahead_columns, keys_of(query.sites, query.slots)
        cycles = self.clock.known_cycles(query.slots, query.cutoffs, GUESSES)
        history = self.history.only(np.isin(self.history.sites, self._sites_read(query)))
        own, guesses = history.at(keys), []
        for slots in self.clock.cycles_back(query.slots, cycles).T:
            guess = own.copy()
            guess[:, ahead] = summaries.filled(own, history.at(keys_of(query.sites, slots)))[
                :, ahead
            ]
            guesses.append(replace(self, history=history.with_rows(keys, guess))._known(query))
        return guesses

    def _sites_read(self, query: Query) -> np.ndarray:
        """The rows' own, and the first few, whose inputs every site may read."""
        return np.union1d(query.sites, np.arange(MOST_PEERS))


def _new_issuer(setup: Setup, pipeline: Pipeline, path: Path = Path()) -> Issuer:
    schedule = Schedule.of(setup, pipeline.layout.clock)
    assignment = Assignment(pipeline.layout, schedule.horizon, schedule.gap)
    panel = new_panel(setup, pipeline, assignment, path)
    if not setup.flexible:
        return Issuer(panel, setup.coverage, tally=None, overlap=1)
    overlap = max(1, (schedule.horizon + schedule.gap) // schedule.clock.day)
    return Issuer(panel, setup.coverage, Tally.empty(), overlap)


def _tells_its_step(setup: Setup, rows: Observations) -> bool:
    """Whether any site has two times."""
    sites = Sites.of().of_rows(rows.features, setup.group, len(rows))[0]
    return len(rows) > len(sites.names)


def _warmup_steps(setup: Setup, clock: Clock) -> int:
    return setup.warmup or (WARMUP_DAYS * clock.day if clock.step < DAY else WARMUP_STEPS)


def _opening_steps(with_target: np.ndarray, clock: Clock) -> int | None:
    """Those in the first weeks, once they have passed, of a series with opening hours."""
    early = with_target[with_target < with_target[:1] + OPENING_DAYS * clock.day]
    timetable = Timetable.of(History(early, np.zeros((len(early), 1))), clock)
    return len(early) if len(early) < len(with_target) and len(timetable.regular) else None


def _fit_pipeline(setup: Setup, clock: Clock, rows: Observations, sites: Sites) -> Pipeline:
    frame = rows.features.drop(columns=setup.group or [])
    encoding = Encoding.fit(frame, len(frame), counters=setup.drop_counters)
    return Pipeline(
        encoding.awaiting(frame) if setup.flexible else encoding,
        setup.steps,
        observed=setup.options.observed,
        sites=len(sites.names) if setup.group else 0,
    ).on_clock(clock, frame, setup.options.directions)
