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
from clearjax.core.notices import Notify, ignore
from clearjax.core.quantiles import LEVELS, MEDIAN, probits, through_interval
from clearjax.core.rows import make_rows
from clearjax.core.stored import Stored
from clearjax.features import summaries
from clearjax.features.clock import Clock, Span
from clearjax.features.encoding import Encoding
from clearjax.features.history import NEVER, History, keys_of
from clearjax.features.known import Known, Query
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale
from clearjax.features.sites import Sites
from clearjax.features.steps.base import PAST
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES
from clearjax.learners.blend import Blend
from clearjax.learners.calibration import Calibration
from clearjax.model import experts
from clearjax.model.fit import LACKING, SHUFFLED, Fit, Judged, Retime, WarmUp
from clearjax.model.forecasts import OUTPUTS, Forecast, IssuedForecasts, Limits, Track
from clearjax.model.options import Bounds
from clearjax.model.quantiles import RawQuantiles, first_calibration
from clearjax.model.schedule import MOST_ROWS, Schedule, clock_of, on_grid
from clearjax.model.setup import Setup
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
BLEND_HALF_LIFE = 60  # periods


class InputScales(NamedTuple):
    """From warm-up. A history holds its inputs standardised, and its targets as they came."""

    inputs: Scale
    target_mean: float  # for the mean targets of text values
    target_deviation: float

    def history_values(self, pipeline: Pipeline, rows: Observations) -> tuple[Pipeline, np.ndarray]:
        """The pipeline after these rows, and their columns of a history."""
        y = (rows.target - self.target_mean) / self.target_deviation
        pipeline, x = pipeline.learning(rows.features, y)
        sources = np.array([each.source for each in pipeline.layout.inputs])
        for name, values in pipeline.encoding.categories.items():
            if values is not None:  # here missing text is unknown, and no value of its own
                x[np.ix_(pd.isna(rows.features[name]), sources == name)] = np.nan
        return pipeline, np.column_stack([rows.target, self.inputs.apply(x)])


@dataclass(frozen=True, kw_only=True)
class PeriodFit(Fit):
    """A learner on features from the history, whose quantiles are calibrated by lead and size."""

    scales: InputScales
    now: int  # the slot after the last target of any site
    pending: History  # the rows whose period has not ended, with any forecasts issued for them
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
        pipeline, scales = _fit_pipeline(setup, clock, rows, sites)
        pipeline, values = scales.history_values(pipeline, rows)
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
            scales=scales,
            now=int(slots.max()) + 1,
            pending=History.empty(forecast_width(setup)),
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
        self, rows: Observations, stop: int, limits: Limits, issued: IssuedForecasts
    ) -> tuple[Self, Judged]:
        rows = self.on_grid(rows.only(slice(stop)), ignore)
        times, fit, judged = rows.times[:, 0], self, []
        firsts = np.unique(np.searchsorted(times, times[::AT_ONCE]))  # never within one time
        for first, last in pairwise([*firsts, len(times)]):
            part = rows.only(slice(first, last))
            fit, new = fit._placed(part)
            forecasts = issued.of(part, self.setup.group, forecast_width(self.setup)).values
            edges = np.flatnonzero(np.diff(self.clock.periods(new.slots))) + 1
            for own in np.split(np.arange(len(part)), edges):
                fit = fit._with_rows(new.only(own), forecasts[own])
                fit, ended = fit._with_ended_periods(limits)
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
        if not self.setup.options.pretrained:
            return Forecast.of_quantiles(own, self.setup.coverage, limits.likely)
        expert = experts.load_expert(self.setup.options.pretrained)
        theirs = expert(fit._known(Query.with_all_inputs(new.sites, new.slots, origins)))
        theirs = limits.given.clip(summaries.filled(theirs, own))
        blended = self.blend(own, theirs)
        return Forecast.of_quantiles(blended, self.setup.coverage, limits.likely, own, theirs)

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
            history=self.history.moved(moved),
            pending=self.pending.moved(moved),
            now=int(moved(np.array([self.now - 1]))[0]) + 1,
        )

    def on_grid(self, rows: Observations, notify: Notify) -> Observations:
        return on_grid(self.clock, rows, notify)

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
            "scales": self.scales._asdict() | {"inputs": self.scales.inputs._asdict()},
            "now": self.now,
            "pending": self.pending._asdict(),
            "calibration": self.calibration._asdict(),
            "blend": {name: np.asarray(value) for name, value in self.blend._asdict().items()},
        }

    @classmethod
    def _restored_parts(cls, stored: Stored) -> dict[str, Any]:
        scales = stored["scales"] | {"inputs": Scale(**stored["scales"]["inputs"])}
        return {
            "scales": InputScales(**scales),
            "now": stored["now"],
            "pending": History(**stored["pending"]),
            "calibration": Calibration(**stored["calibration"]),
            "blend": Blend(**stored["blend"]),
        }

    def _placed(self, rows: Observations) -> tuple[Self, History]:
        """With these rows' sites and text values; and the rows, as a history would hold them."""
        sites, numbers = self.sites.of_rows(rows.features, self.setup.group, len(rows))
        pipeline, values = self.scales.history_values(self.pipeline, rows)
        keys = keys_of(numbers, self.clock.slots(rows.times[:, 0])[0])
        return replace(self, sites=sites, pipeline=pipeline), History(keys, values)

    def _with_rows(self, new: History, forecasts: np.ndarray) -> Self:
        fit = replace(self, history=self.history.with_rows(new.keys, new.values))
        has_target = ~np.isnan(new.values[:, 0])
        if not has_target.any():
            return fit
        pending = self.pending.with_rows(new.keys[has_target], forecasts[has_target])
        now = max(self.now, int(new.slots[has_target].max()) + 1)
        return replace(fit, pending=pending, now=now)

    def _with_ended_periods(self, limits: Limits) -> tuple[Self, list[Judged]]:
        periods = self.clock.periods(self.pending.slots)
        ended = periods < self.clock.periods(np.array([self.now]))
        fit, judged = replace(self, pending=self.pending.only(~ended)), []
        for period in np.unique(periods[ended]).tolist():
            fit, own = fit._with_period(period, self.pending.only(periods == period), limits)
            judged.append(own)
        return fit, judged

    def _with_period(self, period: int, rows: History, limits: Limits) -> tuple[Self, Judged]:
        """Judges the forecasts of a period's rows, and then learns them."""
        targets = self.history.at(rows.keys)[:, 0]
        # A new site has no scale but that of these rows. The others' must not know them yet.
        new = self.sites.counts[rows.sites] == 0
        fit = replace(self, sites=self.sites.having_seen(rows.sites[new], targets[new])[0])
        query, sampled = self.schedule.examples(period, rows.sites, rows.slots, self.setup.seed)
        known, y = fit._known(query), _targets(self.history, query)
        x = self.pipeline.rows(known)

        scheduled = slice(len(sampled))
        raw = fit._raw_quantiles(known, x).only(scheduled)
        quantiles = limits.given.clip(raw.calibrated(self.calibration))
        replayed = Forecast.of_quantiles(quantiles, self.setup.coverage, limits.likely)
        naive = summaries.filled(
            summaries.seasonal(known)["last cycle"][:, 0], summaries.level(known)
        )
        track = Track.of(y[scheduled], replayed.outputs, naive[scheduled])
        calibration = self.calibration
        if np.isfinite(quantiles).all():
            calibration = raw.judge(calibration, quantiles, y[scheduled])

        after = replace(
            fit,
            sites=fit.sites.having_seen(rows.sites[~new], targets[~new])[0],
            history=self._trimmed_history(period),
            learner=_trained(self.setup, self.learner, x, _standardised(known, y), len(sampled)),
            calibration=calibration,
            blend=fit._judged_blend(rows, targets),
        )
        return after, Judged(self.clock.instants(rows.slots[sampled])[:, None], track)

    def _judged_blend(self, rows: History, targets: np.ndarray) -> Blend:
        """By the medians that were issued for these rows, in their sites' deviations."""
        issued = ~np.isnan(rows.values[:, 0])
        members = Forecast(rows.values[issued]).members
        if not (members and issued.any()):
            return self.blend
        spread = self.sites.scale(rows.sites[issued]).spread
        own, theirs = (quantiles[:, MEDIAN] / spread for quantiles in members)
        y = targets[issued] / spread
        return self.blend.judged(own, theirs, y, BLEND_HALF_LIFE * len(y))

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
        parts = []
        for part in known.in_parts():
            raw = self._raw_quantiles(part, self.pipeline.rows(part))
            parts.append(bounds.clip(raw.calibrated(self.calibration)))
        return np.vstack(parts)

    def _raw_quantiles(self, known: Known, x: np.ndarray) -> RawQuantiles:
        outputs = self.learner.predict(x.astype(np.float32))
        if QUANTILES in outputs:
            standard = outputs[QUANTILES]
        else:
            interval = np.hstack([outputs[name] for name in BOUNDS])
            standard = through_interval(outputs[PREDICTOR][:, 0], interval, self.setup.coverage)
        values = summaries.centre(known)[:, None] + known.scale.spread[:, None] * standard
        lead = np.maximum(known.leads - self.schedule.gap, 0) / self.schedule.horizon
        size = (values[:, MEDIAN] - known.scale.centre) / known.scale.spread
        return RawQuantiles(values, lead, size)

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


def forecast_width(setup: Setup) -> int:
    """The columns of a `Forecast`: with an expert, it has both members' quantiles too."""
    return len(OUTPUTS) + len(LEVELS) * (3 if setup.options.pretrained else 1)


def _tells_its_step(setup: Setup, rows: Observations) -> bool:
    """Whether any site has two times."""
    sites = Sites.of().of_rows(rows.features, setup.group, len(rows))[0]
    return len(rows) > len(sites.names)


def _warmup_steps(setup: Setup, clock: Clock) -> int:
    return setup.warmup or (WARMUP_DAYS * clock.day if clock.step < DAY else WARMUP_STEPS)


def _fit_pipeline(
    setup: Setup, clock: Clock, rows: Observations, sites: Sites
) -> tuple[Pipeline, InputScales]:
    frame = rows.features.drop(columns=setup.group or [])
    pipeline = Pipeline(
        Encoding.fit(frame, len(frame), counters=setup.drop_counters),
        setup.steps,
        observed=setup.options.observed,
        sites=len(sites.names) if setup.group else 0,
    ).on_clock(clock, frame, setup.options.directions)
    mean, deviation = float(np.nanmean(rows.target)), float(np.nanstd(rows.target) or 1)
    inputs = pipeline.learning(frame, (rows.target - mean) / deviation)[1]
    return pipeline, InputScales(Scale.fit(inputs), mean, deviation)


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
