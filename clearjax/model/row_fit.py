"""The fit of a model without a horizon: each row is an example as soon as it comes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.core.quantiles import LEVELS, central, probits, through_interval
from clearjax.core.rows import make_rows
from clearjax.core.stored import Stored
from clearjax.features.clock import Clock
from clearjax.features.encoding import Encoding
from clearjax.features.history import History
from clearjax.features.imputation import GUESSES, Donors
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale, Scaling
from clearjax.features.sites import Sites
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES
from clearjax.model.fit import LACKING, SHUFFLED, Fit, Judged, Retime, WarmUp
from clearjax.model.forecasts import OUTPUTS, Forecast, Limits, Track
from clearjax.model.options import ModelOptions
from clearjax.model.record import Record
from clearjax.model.runs import NO_RUNS, Runs
from clearjax.model.setup import Setup
from clearjax.model.widening import Widening, shifts
from clearjax.runtime.deployed import Deployed
from clearjax.runtime.loop import BLOCK
from clearjax.storage import schema
from clearjax.tables.labelled import Observations, warn_of_rows

WINDOW = 1000  # rows that can be corrected
AT_ONCE = 50 * BLOCK  # rows that are encoded together; it bounds the memory
# A provisional fit on fewer rows sorts them, so that a weight of 2 equals a repeated row anywhere.
ORDERLESS = 200
FOLDS = 3
WIDENING_HALF_LIFE = 240  # rows of each site
# A quantile of ten days' errors is missed too often, and here no calibrator makes up for that.
CAUTION = 0.25


@dataclass(frozen=True, kw_only=True)
class RowFit(Fit):
    """A learner on standardised features, as a study runs it. Its intervals are the learner's."""

    learner: Deployed
    widening: Widening = field(default_factory=Widening.none)
    scaling: Scaling
    donors: Donors
    last_target: float  # the naive forecast

    @classmethod
    def warm_up(cls, setup: Setup, rows: Observations) -> WarmUp:
        wanted, first = _warmup_rows(setup), 0
        # A plant that is not running yet tells nothing of its scale, so warm-up waits for it.
        idle = int(np.argmax(np.append(rows.target, np.nan) != rows.target[0]))
        if idle > wanted // 2 and not setup.first_format:
            first = idle if idle < len(rows) else idle - wanted // 2 - 1
        frame = rows.features[first:]
        complete = np.flatnonzero(encoding_of(setup, frame).complete(frame))
        end = first + int(complete[wanted - 1]) + 1 if len(complete) >= wanted else None
        return WarmUp(first, end)

    @classmethod
    def needs(cls, setup: Setup, rows: Observations) -> str:
        return f"{_warmup_rows(setup):,} rows, and a target that varies"

    @classmethod
    def window(cls, rows: Observations) -> int:
        return max(0, len(rows) - WINDOW)

    @classmethod
    def start(cls, setup: Setup, rows: Observations, end: int | None, runs: Runs = NO_RUNS) -> Self:
        encoding = encoding_of(setup, rows.features)
        complete = encoding.complete(rows.features[:end])
        if not complete.any():
            raise InputError("the model has not learned any complete row yet")
        encoding.require_inputs()
        first = rows.only(np.flatnonzero(complete))
        if end is None and len(first) < ORDERLESS and not setup.first_format:
            x = encoding.encode(first.features, len(first))
            first = first.only(np.lexsort([*x.T, first.target]))
        fit = cls._warmed_up(setup, encoding, first, rows)
        if end is None:
            return replace(fit, provisional=True)
        lacking = rows.only(np.flatnonzero(~complete))
        return fit._learned(lacking)[0] if len(lacking) else fit

    @classmethod
    def _warmed_up(
        cls, setup: Setup, encoding: Encoding, first: Observations, every: Observations
    ) -> Self:
        """On the complete rows of warm-up. The features may read the inputs of `every` row."""
        sites, numbers = Sites.of().of_rows(first.features, setup.group, len(first))
        pipeline = Pipeline(encoding, setup.steps)
        if setup.options.reads_time:
            clock = Clock.fit(first.times[:, 0], numbers, setup.timezone, setup.options.holidays)
            pipeline = pipeline.on_clock(clock, first.features, setup.options.directions)
        own = Scale.identity(len(first))
        if setup.group:
            sites = sites.having_seen(numbers, first.target)[0]
            own = sites.scale(numbers)
        relative = ((first.target - own.centre) / own.spread)[:, None]
        target_scale = Scale.fit(relative)
        y = target_scale.apply(relative)

        sites, history = _with_inputs(setup, pipeline, sites, pipeline.empty_history(), every)
        pipeline, inputs = pipeline.learning(first.features, y[:, 0])
        x = pipeline.rows_as_given(inputs, history, numbers, pipeline.slots(first.times))
        scaling = Scaling(Scale.fit(x, growing=True), target_scale)
        x = scaling.x.apply(x)
        examples = make_rows(x, y, size=_warmup_rows(setup))
        return cls(
            setup=setup,
            pipeline=pipeline,
            sites=sites,
            history=history,
            learner=Deployed.start(setup.learner(x.shape[1]), setup.seed, examples),
            scaling=scaling,
            donors=Donors.of(x, y[:, 0]),
            last_target=float(first.target[-1]),
        )

    def learned(
        self, rows: Observations, stop: int, limits: Limits, issued: Record, runs: Runs = NO_RUNS
    ) -> tuple[Self, Judged]:
        sites, history = _with_inputs(self.setup, self.pipeline, self.sites, self.history, rows)
        fit, parts = replace(self, sites=sites, history=history), []
        for first in range(0, stop, AT_ONCE):
            part = rows.only(slice(first, min(first + AT_ONCE, stop)))
            naive = np.append(fit.last_target, part.target[:-1])
            fit, before = fit._learned(part)
            outputs, unwidened = limits.likely.clip(before), np.full((len(part), 2), np.nan)
            places = issued.places(part, self.setup.group)
            found = issued.entries.only(places[places >= 0])
            outputs[places >= 0], unwidened[places >= 0] = found.outputs, found.unwidened
            fit = replace(fit, widening=fit._widening_after(unwidened, part.target))
            parts.append(Judged(part.times, Track.of(part.target, outputs, naive, places >= 0)))
        if stop and self.pipeline.reach:
            oldest = self.pipeline.slots(rows.times[stop - 1 : stop])[0] - self.pipeline.reach
            fit = replace(fit, history=history.only(history.slots >= oldest))
        judged = Judged.joined(parts, rows.times.shape[1])
        return replace(fit, track=self.tracking(judged)), judged

    def forecast(self, rows: Observations, limits: Limits, notify: Notify) -> Forecast:
        sites, history = _with_inputs(self.setup, self.pipeline, self.sites, self.history, rows)
        sites, numbers = sites.of_rows(rows.features, self.setup.group, len(rows))
        inputs = self.pipeline.inputs(rows.features, len(rows))
        x = self.pipeline.rows_as_given(inputs, history, numbers, self.pipeline.slots(rows.times))
        x = self.scaling.x.apply(x)
        outputs, shape = self._outputs(np.nan_to_num(x))
        lacking = np.isnan(x).any(axis=1)
        warn_of_rows(lacking, rows.lines, LACKING, notify)
        if lacking.any():
            outputs[lacking] = self._mixed_outputs(x[lacking])
            shape[lacking] = outputs[lacking, :1] + probits(LEVELS)
        if self.provisional and not self.setup.first_format:
            sides = np.maximum(np.abs(outputs[:, 1:] - outputs[:, :1]), self._held_out_margin)
            outputs[:, 1:] = outputs[:, :1] + sides * [-1, 1]
        quantiles = through_interval(outputs[:, 0], outputs[:, 1:], self.setup.coverage, shape)
        values = self.scaling.y.undo(np.hstack([outputs, quantiles]))
        if self.setup.group:
            values = sites.scale(numbers).undo(values.T).T
        prediction, interval, quantiles = np.split(values, [1, len(OUTPUTS)], axis=1)
        coverage = self.setup.coverage
        factor = self.widening.factor(coverage, CAUTION)
        wider = interval + shifts(interval, factor, coverage, central(coverage))
        quantiles = quantiles + shifts(interval, factor, coverage, LEVELS)
        outputs = limits.likely.clip(np.hstack([prediction, wider]))
        return Forecast(outputs, quantiles, interval, whole=np.zeros(len(outputs), bool))

    def effects(self, limits: Limits) -> dict[str, float]:
        random = np.random.default_rng(0)
        sources = np.array([feature.source for feature in self.pipeline.features])
        x = self.donors.x[-SHUFFLED:]
        if not len(x):  # release 1 kept no rows
            x = random.normal(size=(SHUFFLED, len(sources))).astype(np.float32)
        usual, shuffled = self.learner.predict(x)[PREDICTOR], random.permutation(x)
        effects = {}
        for name in dict.fromkeys(sources.tolist()):
            moved = self.learner.predict(np.where(sources == name, shuffled, x))[PREDICTOR]
            effects[name] = float(np.abs(moved - usual).mean())
        return effects

    def retimed(self, setup: Setup, converted: Retime) -> Self:
        if self.pipeline.clock is None:
            return replace(self, setup=setup)
        clock, moved = self.pipeline.clock.retimed(setup.timezone, converted, self.history.slots)
        pipeline = replace(self.pipeline, clock=clock)
        return replace(self, setup=setup, pipeline=pipeline, history=self.history.moved(moved))

    def stored(self) -> Stored:
        return super().stored() | {
            "learner": schema.named(self.learner.state, "state"),
            "widening": self.widening._asdict(),
            "scaling": {"x": self.scaling.x._asdict(), "y": self.scaling.y._asdict()},
            "donors": self.donors._asdict(),
            "last_target": np.array(self.last_target),
        }

    @classmethod
    def _restored_parts(
        cls, stored: Stored, setup: Setup, pipeline: Pipeline, path: Path
    ) -> dict[str, Any]:
        learner = setup.learner(len(pipeline.features))
        state = setup.restored_state(setup.spec, len(pipeline.features), path, stored["learner"])
        return {
            "learner": Deployed.resume(learner, state),
            "widening": Widening(**stored["widening"]),
            "scaling": Scaling(Scale(**stored["scaling"]["x"]), Scale(**stored["scaling"]["y"])),
            "donors": Donors(**stored["donors"]),
            "last_target": float(stored["last_target"]),
        }

    def _learned(self, rows: Observations) -> tuple[Self, np.ndarray]:
        """Also each row's `OUTPUTS` from just before; NaN if it lacked an input."""
        sites, numbers = self.sites.of_rows(rows.features, self.setup.group, len(rows))
        own = Scale.identity(len(rows))
        if self.setup.group:
            sites, own = sites.having_seen(numbers, rows.target)
        y = self.scaling.y.apply(((rows.target - own.centre) / own.spread)[:, None])
        pipeline, inputs = self.pipeline.learning(rows.features, y[:, 0])
        x = pipeline.rows_as_given(inputs, self.history, numbers, pipeline.slots(rows.times))
        scale, x = self.scaling.x.learning(x)
        donors, completed = self.donors.completing(x, y[:, 0])
        learner, trace = self.learner.learn(make_rows(completed, y))

        before = self.scaling.y.undo(np.hstack([trace[name] for name in OUTPUTS]))
        before = own.undo(before.T).T
        before[np.isnan(x).any(axis=1)] = np.nan
        after = replace(
            self,
            pipeline=pipeline,
            sites=sites,
            learner=learner,
            scaling=self.scaling._replace(x=scale),
            donors=donors,
            last_target=float(rows.target[-1]),
        )
        return after, before

    def _widening_after(self, intervals: np.ndarray, y: np.ndarray) -> Widening:
        """A row without an issued interval only ages it, as the learner keeps its own intervals."""
        kept = 0.5 ** (1 / (WIDENING_HALF_LIFE * len(self.sites.names or [""])))
        return self.widening.judged(intervals, y, (1 - kept) * kept ** np.arange(len(y))[::-1])

    def _outputs(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The learner's `OUTPUTS`, and the shape of its quantiles: its own, or a normal one."""
        given = self.learner.predict(x)
        outputs = np.hstack([given[name] for name in (PREDICTOR, *BOUNDS)])
        shape = given[QUANTILES] if QUANTILES in given else outputs[:, :1] + probits(LEVELS)
        return outputs, np.array(shape)

    def _mixed_outputs(self, x: np.ndarray) -> np.ndarray:
        """For rows that lack an input: the mixture of the outputs for several guesses at it."""
        guesses = self.donors.guesses(x).reshape(-1, x.shape[1])
        each = self._outputs(guesses)[0].reshape(-1, GUESSES, len(OUTPUTS))
        mean, doubt = each[..., :1].mean(axis=1), each[..., :1].std(axis=1, ddof=1)
        # The variances of the learner's error and of the guesses add up.
        reach = doubt * probits(central(self.setup.coverage))
        sides = np.hypot(each[..., 1:].mean(axis=1) - mean, reach)
        return np.hstack([mean, mean + sides * [-1, 1]])

    @cached_property
    def _held_out_margin(self) -> float:
        """By cross-validation, for a fit on so few rows that its own errors flatter it."""
        x, y = self.donors
        examples = make_rows(x, y[:, None], size=_warmup_rows(self.setup))
        fold = np.arange(len(examples.mask)) % FOLDS
        errors = [3.0]  # in deviations, if there are too few rows to hold any out
        if len(y) >= FOLDS:
            errors = []
            for held in range(FOLDS):
                others = examples._replace(mask=examples.mask & (fold != held))
                learner = Deployed.start(self.learner.group.learners[0], self.setup.seed, others)
                unseen = fold[: len(y)] == held
                errors += np.abs(learner.predict(x[unseen])[PREDICTOR][:, 0] - y[unseen]).tolist()
        level = min(1, self.setup.coverage * (1 + 1 / len(y)))
        return np.quantile(errors, level, method="higher")


def _warmup_rows(setup: Setup) -> int:
    return setup.warmup or ModelOptions.warmup


def encoding_of(setup: Setup, frame: pd.DataFrame) -> Encoding:
    return Encoding.fit(
        frame, _warmup_rows(setup), counters=setup.drop_counters, means=not setup.first_format
    )


def _with_inputs(
    setup: Setup, pipeline: Pipeline, sites: Sites, history: History, rows: Observations
) -> tuple[Sites, History]:
    """With these rows' inputs, if the features read those of other times."""
    if not pipeline.reach:
        return sites, history
    sites, numbers = sites.of_rows(rows.features, setup.group, len(rows))
    return sites, pipeline.with_inputs(history, rows.features, numbers, pipeline.slots(rows.times))
