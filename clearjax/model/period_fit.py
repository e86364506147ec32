"""The fit of a model with a horizon: rows go into its history, and whole periods are learned.

A period is a local day, or one longer step. When it has ended, each of its rows becomes an example
with the features that a forecast of it would have had.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import ForecastWarning, Notify, ignore
from clearjax.core.quantiles import LEVELS, MEDIAN, at_levels, central, probits, through_interval
from clearjax.core.rows import make_rows
from clearjax.core.stored import Stored
from clearjax.features import summaries
from clearjax.features.clock import Clock, Span
from clearjax.features.encoding import Encoding
from clearjax.features.history import NEVER, History, keys_of, sites_and_slots
from clearjax.features.known import Known, Query
from clearjax.features.pipeline import Pipeline
from clearjax.features.sites import Sites
from clearjax.features.steps.base import PAST
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES
from clearjax.learners.blend import Blend
from clearjax.learners.calibration import Calibration
from clearjax.model import experts
from clearjax.model.fit import LACKING, SHUFFLED, Fit, Judged, Retime, WarmUp
from clearjax.model.forecasts import Forecast, Limits
from clearjax.model.history_inputs import HistoryInputs
from clearjax.model.options import Bounds
from clearjax.model.quantiles import RawQuantiles, first_calibration
from clearjax.model.record import Entries, Record
from clearjax.model.schedule import MOST_ROWS, Schedule, clock_of, on_grid
from clearjax.model.setup import Setup
from clearjax.model.trials import Trials
from clearjax.model.widening import shifts
from clearjax.runtime.deployed import Deployed
from clearjax.tables.labelled import Observations, warn_of_rows
from clearjax.tables.zones import DAY, as_text

WARMUP_DAYS, WARMUP_STEPS = 14, 28  # the second for steps of a day or more
# What can be corrected: so many days or longer steps, but of a large table only the fewer.
WINDOW, SHORTEST_WINDOW, WINDOW_ROWS = 28, 8, 250_000
AT_ONCE = 200_000  # rows that are encoded together; it bounds the memory
# Fixed, so that all models of a width share their programs.
WARMUP_EXAMPLES, BLOCK = 512, 128
GUESSES = 12  # at a missing input
LEAST_WIDENING = 1.25  # a smaller factor is mostly chance, and is left to the calibration
JUDGED_SITES = 32  # whose issued forecasts calibrate a period; they take turns


class Forecasts(NamedTuple):
    """Entries of a record, with the keys that a history has for their rows."""

    keys: np.ndarray
    entries: Entries

    def only(self, rows: np.ndarray) -> "Forecasts":
        return Forecasts(self.keys[rows], self.entries.only(rows))


@dataclass(frozen=True, kw_only=True)
class PeriodFit(Fit):
    """A learner on features from the history, whose quantiles are calibrated by lead and size."""

    inputs: HistoryInputs
    now: int  # the slot after the last target of any site
    pending: History  # the keys of the rows whose period has not ended
    calibration: Calibration = field(default_factory=first_calibration)
    blend: Blend = field(default_factory=Blend.even)  # with an expert

    @classmethod
    def warm_up(cls, setup: Setup, rows: Observations) -> WarmUp:
        if not _tells_its_step(setup, rows):
            return WarmUp(0, None)
        clock = clock_of(setup, rows)
        on_grid(clock, rows, ignore)  # which refuses rows without a regular step
        slots = clock.slots(rows.times[:, 0])[0]
        with_target, steps = np.unique(slots[rows.has_target]), _warmup_steps(setup, clock)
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
        inputs = HistoryInputs.fit(pipeline, schedule, rows)
        inputs, pipeline, values = inputs.values(pipeline, schedule, rows)
        slots = clock.slots(rows.times[:, 0])[0]
        history = pipeline.empty_history().with_rows(keys_of(numbers, slots), values)

        numbers, slots = numbers[rows.has_target], slots[rows.has_target]
        sites = sites.having_seen(numbers, rows.target[rows.has_target])[0]
        periods, features, targets = clock.periods(slots), [], []
        for period in np.unique(periods).tolist():
            own = periods == period
            query = schedule.examples(period, numbers[own], slots[own], setup.seed)[0]
            known = pipeline.known(history, query, sites.scale(query.sites))
            features.append(pipeline.rows(known))
            targets.append(_standardised(known, _targets(history, query)))
        x, y = np.vstack(features), np.concatenate(targets)

        first = make_rows(x[:WARMUP_EXAMPLES], y[:WARMUP_EXAMPLES, None], size=WARMUP_EXAMPLES)
        learner = Deployed.start(setup.learner(x.shape[1]), setup.seed, first)
        if len(y) > WARMUP_EXAMPLES:
            x, y = x[WARMUP_EXAMPLES:], y[WARMUP_EXAMPLES:]
            learner = _trained(setup, learner, x, y, len(y))
        return cls(
            setup=setup,
            pipeline=pipeline,
            sites=sites,
            history=history,
            learner=learner,
            provisional=end is None,
            inputs=inputs,
            now=int(slots.max()) + 1,
            pending=History.empty(0),
        )

    @property
    def clock(self) -> Clock:
        return self.pipeline.layout.clock

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.setup, self.clock)

    @property
    def reach(self) -> int:
        """The slots of history that a site keeps."""
        needed = self.pipeline.reach + self.schedule.horizon + self.schedule.gap
        return max(needed, experts.CONTEXT) if self.setup.options.pretrained else needed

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
        origins = fit._origins(new.sites)
        query = self.schedule.query(new.sites, new.slots, origins, self.now)
        lacking = np.isnan(fit.history.at(new.keys)[:, ahead]).any(axis=1)
        fit._warn(rows, query, origins, lacking, notify)

        own = fit._quantiles(fit._known(query), limits.given)
        if lacking.any():
            own[lacking] = fit._mixed_quantiles(query.only(lacking), limits.given)
        theirs = fit._expert_quantiles(Query.with_all_inputs(new.sites, new.slots, origins), notify)
        if theirs is None:
            return self._widened(own, limits)
        theirs = limits.given.clip(summaries.filled(theirs, own))
        blended = self.blend(own, theirs)
        forecast = self._widened(blended, limits)
        added = forecast.quantiles - blended
        return forecast._replace(members=(limits.given.clip(own + added), theirs))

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
            return fit._quantiles(fit._known(query), limits.given)[:, MEDIAN]

        usual = medians("")
        names = dict.fromkeys(sources.tolist())
        return {name: float(np.abs(medians(name) - usual).mean()) for name in names}

    def retimed(self, setup: Setup, converted: Retime) -> Self:
        clock, moved = self.clock.retimed(setup.timezone, converted, self.history.slots)
        return replace(
            self,
            setup=setup,
            pipeline=replace(self.pipeline, clock=clock),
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
        return (self.now <= slots) & (slots < self.schedule.end_of(self.now + self.schedule.gap))

    def recalls(self, rows: Observations) -> tuple[np.ndarray, np.ndarray]:
        sites = self.sites.of_rows(rows.features, self.setup.group, len(rows))[1]
        slots = self.clock.slots(rows.times[:, 0])[0]
        ends = self.history.origins(sites, np.full(len(rows), NEVER))
        too_old = (ends < NEVER) & (slots < ends - self.reach)
        targets = self.history.at(keys_of(sites, slots))[:, 0]
        return np.where(too_old, np.nan, targets), too_old

    def coming_rows(self) -> Observations:
        """Each site's rows up to the horizon. Any inputs must have come with the rows learned."""
        layout, first = self.pipeline.layout, self.now + self.schedule.gap
        given = self.history.values[self.history.slots >= first][:, layout.ahead_columns]
        if layout.ahead and np.isnan(given).all():
            inputs = ", ".join(dict.fromkeys(each.source for each in layout.ahead))
            raise InputError(f"--data is needed, with the times to forecast and {inputs}")
        slots, names = np.arange(first, self.schedule.end_of(first)), [*self.sites.names.values()]
        times = np.repeat(self.clock.instants(slots), len(names))[:, None].astype(float)
        frame = pd.DataFrame(np.nan, range(len(times)), self.columns)
        if self.setup.group:
            frame[self.setup.group] = pd.array(np.tile(names, len(slots)), "string")
        return Observations(frame, np.full(len(frame), np.nan), times, np.arange(len(frame)) + 2)

    def stored(self) -> Stored:
        return super().stored() | {
            "inputs": self.inputs.stored(),
            "now": self.now,
            "pending": self.pending._asdict(),
            "calibration": self.calibration._asdict(),
            "blend": {name: np.asarray(value) for name, value in self.blend._asdict().items()},
        }

    @classmethod
    def _restored_parts(cls, stored: Stored) -> dict[str, Any]:
        return {
            "inputs": HistoryInputs.restored(stored["inputs"]),
            "now": stored["now"],
            "pending": History(**stored["pending"]),
            "calibration": Calibration(**stored["calibration"]),
            "blend": Blend(**stored["blend"]),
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
        turns = math.ceil(len(self.sites.names) / JUDGED_SITES)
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
        self, period: int, rows: History, issued: Forecasts, limits: Limits
    ) -> tuple[Self, Judged]:
        """Judges the forecasts of a period's rows, and then learns them."""
        targets = self.history.at(rows.keys)[:, 0]
        fit = self._without_idle_start(rows, targets)
        # A new site has no scale but that of these rows. The others' must not know them yet.
        new = fit.sites.counts[rows.sites] == 0
        fit = replace(fit, sites=fit.sites.having_seen(rows.sites[new], targets[new])[0])
        query, sampled = self.schedule.examples(period, rows.sites, rows.slots, self.setup.seed)
        known, y = fit._known(query), _targets(self.history, query)
        x = self.pipeline.rows(known)

        issued = issued.only(np.isin(issued.keys, rows.keys))
        unissued = ~np.isin(rows.keys[sampled], issued.keys)
        if len(issued.keys):
            unissued &= self._has_its_turn(rows.keys[sampled])
        trials = fit._issued_trials(issued)
        if unissued.any():
            trials = trials.followed_by(fit._replayed(known, x, np.flatnonzero(unissued), limits))
        fit, judged = fit._judged(trials)
        after = replace(
            fit,
            sites=fit.sites.having_seen(rows.sites[~new], targets[~new])[0],
            history=fit._trimmed_history(period),
            learner=_trained(self.setup, self.learner, x, _standardised(known, y), len(sampled)),
        )
        return after, judged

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
        lead, y = self._lead(slots - cutoffs), self.history.at(issued.keys)[:, 0]
        return Trials(issued.keys, cutoffs, lead, size, issued.entries, y)

    def _replayed(self, known: Known, x: np.ndarray, rows: np.ndarray, limits: Limits) -> Trials:
        """The forecasts that some of these rows would have had."""
        raw = self._raw_quantiles(known, x).only(rows)
        forecast = self._widened(limits.given.clip(raw.calibrated(self.calibration)), limits)
        keys, entries = (
            keys_of(known.sites, known.slots)[rows],
            Entries.of(forecast, np.nan, np.nan),
        )
        y = self.history.at(keys)[:, 0]
        return Trials(keys, known.cutoffs[rows], raw.lead, raw.size, entries, y)

    def _judged(self, trials: Trials) -> tuple[Self, Judged]:
        """With the calibration, the widening and the blend after a period's forecasts."""
        calibration, widening = trials.calibrated(self.calibration, self.widening)
        last = trials.last()
        sites, slots = sites_and_slots(last.keys)
        scale = self.sites.scale(sites)
        blend = last.blended(self.blend, scale.spread)
        track = last.track(self.history, self.clock, scale.centre)
        fit = replace(self, calibration=calibration, widening=widening, blend=blend)
        return fit, Judged(self.clock.instants(slots)[:, None], track)

    def _widened(self, quantiles: np.ndarray, limits: Limits) -> Forecast:
        coverage = self.setup.coverage
        interval = at_levels(quantiles, central(coverage))
        factor = self.widening.factor(coverage)
        added = shifts(interval, factor if factor >= LEAST_WIDENING else 1, coverage, LEVELS)
        wider = limits.given.clip(quantiles + added)
        return Forecast.of_quantiles(wider, coverage, limits.likely)._replace(unwidened=interval)

    def _expert_quantiles(self, query: Query, notify: Notify) -> np.ndarray | None:
        """None without an expert that can be loaded."""
        if not self.setup.options.pretrained:
            return None
        try:
            expert = experts.load_expert(self.setup.options.pretrained)
        except InputError as error:
            notify(ForecastWarning(f"{error}. The forecast is our own alone"))
            return None
        return expert(self._known(query))

    def _lead(self, slots_ahead: np.ndarray) -> np.ndarray:
        """As a share of the horizon."""
        return np.maximum(slots_ahead - self.schedule.gap, 0) / self.schedule.horizon

    def _trimmed_history(self, period: int) -> History:
        """Without what no forecast after this period reads."""
        sites = np.arange(len(self.sites.counts))
        ends = self.history.origins(sites, np.full(len(sites), NEVER))
        ends = np.minimum(ends, self.clock.period_start(period + 1))
        return self.history.only(self.history.slots >= ends[self.history.sites] - self.reach)

    def _origins(self, sites: np.ndarray) -> np.ndarray:
        """The slot after each site's last target; for a new site, after any site's."""
        return self.history.origins(sites, np.full(len(sites), self.now))

    def _known(self, query: Query) -> Known:
        return self.pipeline.known(self.history, query, self.sites.scale(query.sites))

    def _quantiles(self, known: Known, bounds: Bounds) -> np.ndarray:
        """Calibrated, as (rows, levels)."""
        # By site, so that few parts have to sum up the same site's past.
        order, parts = np.argsort(known.sites, kind="stable"), []
        for part in known.only(order).in_parts():
            raw = self._raw_quantiles(part, self.pipeline.rows(part))
            parts.append(bounds.clip(raw.calibrated(self.calibration)))
        return np.vstack(parts)[np.argsort(order)]

    def _raw_quantiles(self, known: Known, x: np.ndarray) -> RawQuantiles:
        outputs = self.learner.predict(x.astype(np.float32))
        if QUANTILES in outputs:
            standard = outputs[QUANTILES]
        else:
            interval = np.hstack([outputs[name] for name in BOUNDS])
            standard = through_interval(outputs[PREDICTOR][:, 0], interval, self.setup.coverage)
        values = summaries.centre(known)[:, None] + known.scale.spread[:, None] * standard
        size = (values[:, MEDIAN] - known.scale.centre) / known.scale.spread
        return RawQuantiles(values, self._lead(known.leads), size)

    def _mixed_quantiles(self, query: Query, bounds: Bounds) -> np.ndarray:
        """For rows that lack an input: the mixture of the forecasts with each recent cycle's."""
        ahead, keys = self.pipeline.layout.ahead_columns, keys_of(query.sites, query.slots)
        cycles = self.clock.known_cycles(query.slots, query.cutoffs, GUESSES)
        own, guesses = self.history.at(keys), []
        for slots in self.clock.cycles_back(query.slots, cycles).T:
            guess = own.copy()
            earlier = self.history.at(keys_of(query.sites, slots))
            guess[:, ahead] = summaries.filled(own, earlier)[:, ahead]
            fit = replace(self, history=self.history.with_rows(keys, guess))
            guesses.append(fit._quantiles(fit._known(query), bounds))
        mean = np.mean(guesses, axis=0)
        median, doubt = mean[:, [MEDIAN]], np.std(guesses, axis=0, ddof=1)[:, [MEDIAN]]
        # The variances of the learner's error and of the guesses add up.
        sides = np.hypot(mean - median, doubt * probits(LEVELS))
        return bounds.clip(median + np.sign(probits(LEVELS)) * sides)

    def _warn(
        self,
        rows: Observations,
        query: Query,
        origins: np.ndarray,
        lacking: np.ndarray,
        notify: Notify,
    ) -> None:
        clock, schedule = self.clock, self.schedule
        distinct, index = np.unique(origins, return_inverse=True)
        ends = np.array([schedule.end_of(int(origin) + schedule.gap) for origin in distinct])
        beyond = query.slots >= ends[index]
        last = as_text(clock.instants(origins[[beyond.argmax()]] - 1), clock.timezone)[0]
        step, horizon = Span(clock.step), self.setup.options.horizon
        off = f"are off the model's step of {step}, and get the nearest one's forecast"
        past = "are not after the last target learned, so are no true forecasts"
        stale = f"lie beyond the horizon of {horizon}, since the history ends at {last}"
        new = "are of a site that has no history yet, and get a typical site's forecast"
        faults = {
            off: ~clock.slots(rows.times[:, 0])[1],
            past: query.slots < origins,
            f"{stale}. Their forecasts are weaker": beyond,
            LACKING: lacking,
            new: self.sites.counts[query.sites] == 0,
        }
        for fault, where in faults.items():
            warn_of_rows(where, rows.lines, fault, notify)


def _tells_its_step(setup: Setup, rows: Observations) -> bool:
    """Whether any site has two times."""
    sites = Sites.of().of_rows(rows.features, setup.group, len(rows))[0]
    return len(rows) > len(sites.names)


def _warmup_steps(setup: Setup, clock: Clock) -> int:
    return setup.warmup or (WARMUP_DAYS * clock.day if clock.step < DAY else WARMUP_STEPS)


def _fit_pipeline(setup: Setup, clock: Clock, rows: Observations, sites: Sites) -> Pipeline:
    frame = rows.features.drop(columns=setup.group or [])
    return Pipeline(
        Encoding.fit(frame, len(frame), counters=setup.drop_counters),
        setup.steps,
        observed=setup.options.observed,
        sites=len(sites.names) if setup.group else 0,
    ).on_clock(clock, frame, setup.options.directions)


def _targets(history: History, query: Query) -> np.ndarray:
    return history.at(keys_of(query.sites, query.slots))[:, 0]


def _standardised(known: Known, y: np.ndarray) -> np.ndarray:
    return (y - summaries.centre(known)) / known.scale.spread


def _trained(setup: Setup, learner: Deployed, x: np.ndarray, y: np.ndarray, rows: int) -> Deployed:
    """After a period's examples, which come from so many distinct rows."""
    if setup.spec.learner == "forecaster" and not (setup.spec.code or setup.rival):
        # It updates as each period ends. Its steps are set for 24 rows.
        steps = setup.spec.settings["update_steps"] * (min(rows, MOST_ROWS) / 24) ** 0.5
        pace = {"update_every": min(len(y), 2 * MOST_ROWS), "update_steps": math.ceil(steps)}
        learner = learner.with_settings(pace)
    return learner.learn(make_rows(x, y[:, None]), BLOCK)[0]
