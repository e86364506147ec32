"""Replays the daily job of `learn` and `predict` over a table's past."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import ForecastWarning, Notify, ignore
from clearjax.core.quantiles import parse_levels
from clearjax.data import remarks
from clearjax.features.clock import Clock, Span
from clearjax.methods import Spec
from clearjax.model import rivals
from clearjax.model.findings import tell_of
from clearjax.model.forecasts import Forecast
from clearjax.model.grouping import Grouping, TotalOptions, short_totals
from clearjax.model.issued import IssuedRows
from clearjax.model.members import further_experts
from clearjax.model.model import LiveModel
from clearjax.model.options import BacktestOptions, JobOptions
from clearjax.model.paths import Scenarios, require_room
from clearjax.model.reading import Data, first_table
from clearjax.model.rivals import LIGHTGBM, USUAL_LEVELS, BoostedQuantiles
from clearjax.model.runs import NO_RUNS, Runs, measured
from clearjax.model.schedule import Schedule, clock_of, on_grid
from clearjax.model.setup import Setup
from clearjax.tables.labelled import Observations
from clearjax.tables.table import Table
from clearjax.tables.zones import DAY, utc_offsets

ALONE, EXPERT = " alone", "pretrained"  # the names of a blend's members; the first is a suffix
RETRAIN_EVERY, CALIBRATE_FOR = 14 * DAY, 56  # seconds; periods before the start
MOST_FORECASTS = 20_000_000  # rows of one method


class Issue(NamedTuple):
    """One run of the job."""

    instant: float
    known: int  # the rows before this one have been learned
    rows: slice  # to forecast
    forecasts: slice  # their places among all issues' forecast rows
    cutoff: float  # the runs up to this instant are out


class Issued(NamedTuple):
    """What a method gives at one issue."""

    forecasts: dict[str, IssuedRows]  # by name
    weights: dict[str, float]  # as `Forecast.weights`


@dataclass(frozen=True)
class Backtest:
    """A table's rows and the times at which forecasts are issued. It can be pickled.

    Attributes:
        model: ours, which has yet to learn. Its settings are those given, without any --set.
        keys: for each forecast row its `issue` (a place in `issues`), `issued` (as text), `time`
            (local), `lead` (in steps, from 1), `site` (empty without a group) and `target`.
        written: for each forecast row, the table's time and group columns as they were written.
        runs: with `--issued`, the inputs that are known ahead, which `rows` then lack.
        grouping: with `--by`, what tells the totals apart, which then take the forecasts' place.
    """

    name: str  # of the table
    model: LiveModel
    rows: Observations
    clock: Clock
    issues: list[Issue]
    levels: tuple[float, ...]
    accept: bool
    keys: pd.DataFrame
    written: pd.DataFrame
    runs: Runs = NO_RUNS
    grouping: Grouping | None = None

    @classmethod
    def plan(cls, data: Data, options: Mapping[str, Any], notify: Notify) -> Self:
        """Reads the table, and checks all about it that can be checked before learning."""
        job = replace(JobOptions.of(options), overrides=())
        wanted = options.get("quantiles")
        levels = parse_levels(USUAL_LEVELS if wanted is None else wanted)
        if not job.forecast.horizon:
            raise InputError("--horizon is needed")
        model, table, rows = first_table(data, job, notify)
        remarks.on_markers(rows, job.columns.target, notify)
        if not rows.has_target.any():
            raise InputError(f"{table.name} has no row with a time and a target")
        setup, runs = model.setup, NO_RUNS
        clock = clock_of(setup, measured(rows, setup) if setup.options.issued else rows)
        rows = on_grid(clock, rows, notify)
        if setup.options.issued:
            runs, rows = Runs.of(rows, setup, notify), measured(rows, setup)
        given = {name: value for name, value in options.items() if value is not None}
        issues = _issues(rows, clock, model, BacktestOptions.pick(given))
        Schedule.of(model.setup, clock)  # which refuses a horizon that does not suit the step

        chosen = rows.only(np.concatenate([np.arange(i.rows.start, i.rows.stop) for i in issues]))
        places = np.searchsorted(table.lines, chosen.lines)
        written = _written(model, table, chosen, places)
        keys = _keys(chosen, issues, clock, model)
        model = replace(model, corrects=False)
        accept = job.screen.accept
        self = cls(table.name, model, rows, clock, issues, levels, accept, keys, written, runs)
        if "by" in given:
            by = TotalOptions.pick(given).by
            lined = None if model.table.log else table  # a step of a log has no one line
            self = replace(self, grouping=Grouping.of(by, model, chosen, lined, places))
            for issue in issues:
                totals = self.totals[issue.forecasts]
                require_room(len(totals), np.ptp(totals) + 1)
        return self

    @cached_property
    def totals(self) -> np.ndarray:
        """The number of each forecast row's total."""
        assert self.grouping
        return self.grouping.numbers(self.keys["lead"].to_numpy(), self.keys["issue"].to_numpy())

    def issued_totals(self, scenarios: Scenarios, issue: Issue) -> IssuedRows:
        totals = self.totals[issue.forecasts] - self.totals[issue.forecasts].min()
        target = np.bincount(totals, self.rows.target[issue.rows])
        return IssuedRows.of_totals(
            scenarios.totals(totals), self.setup.coverage, self.levels, target
        )

    @property
    def setup(self) -> Setup:
        return self.model.setup

    def forecasts(
        self, method: str, spec: Spec, seed: int, notify: Notify, axes: Collection[str] = ()
    ) -> Iterator[Issued]:
        """Each issue's forecast by name: the method's and, with an expert, those of its members.

        `lightgbm` reads only the `coverage` of `spec`. The method of the setup alone
        gets the expert, and gives notices, since every method has the same rows. `axes` names
        the settings of `spec` that a grid or `--set` gave.
        """
        ours = method == self.setup.method
        left_open = tuple(name for name in self.setup.left_open if name not in axes)
        setup = replace(self.setup, method=method, spec=spec, seed=seed, left_open=left_open)
        if not ours:
            experts = further_experts(spec, (), {}) if method != LIGHTGBM else ()
            setup = replace(setup, experts=experts, options=replace(setup.options, pretrained=""))
        if method == LIGHTGBM:
            setup = replace(setup, rival=BoostedQuantiles.for_levels(self.levels))
        return self._replayed(replace(self.model, setup=setup), notify if ours else ignore)

    def _replayed(self, model: LiveModel, notify: Notify) -> Iterator[Issued]:
        setup, learned, out, retrained = model.setup, 0, -np.inf, -np.inf
        runless, first_runless = 0, ""
        lacking, example = 0, ""  # of the rows that totals lack
        if setup.rival:
            # Trained once before the start, so that its intervals are calibrated as ours are.
            early = self.issues[0].instant - CALIBRATE_FOR * max(DAY, self.clock.step)
            learned = min(self.issues[0].known, int(np.searchsorted(self.rows.times[:, 0], early)))
            out = min(early, self.issues[0].cutoff)
            model = self._learned(model, slice(learned), (-np.inf, out), notify)
            if model.fit:
                rivals.retrain(model.fit)
        for issue in self.issues:
            model = self._learned(model, slice(learned, issue.known), (out, issue.cutoff), notify)
            learned, out = issue.known, issue.cutoff
            if issue is self.issues[0]:
                remarks.on_pipeline(model.current.pipeline, self.rows.only(slice(learned)), notify)
            if setup.rival and (issue.instant >= retrained + RETRAIN_EVERY or not model.fit):
                rivals.retrain(model.current)
                retrained = issue.instant if model.fit else retrained
            rows, bounds = self.rows.only(issue.rows), model.limits.likely
            forecast = model.predict(rows, ignore)[0]
            if setup.options.issued and (count := model.runs.lacks(rows).sum()):
                runless += count
                first_runless = first_runless or model.table.as_text(np.array([issue.instant]))[0]
            model = model.with_record(model.record_of(rows, forecast, issue.instant))
            named = {setup.method: forecast}
            sides = forecast.members.sides if forecast.members else ()
            for name, quantiles in zip((setup.method + ALONE, EXPERT), sides, strict=False):
                named[name] = Forecast.of_quantiles(
                    quantiles, setup.coverage, bounds, forecast.whole
                )
            if self.grouping:
                count, first = self.grouping.shortfall(model, rows)
                lacking, example = lacking + count, example or first
            issued = {name: self._issued(model, rows, each, issue) for name, each in named.items()}
            yield Issued(issued, forecast.weights)
        if runless:
            fault = "had no run that was out at their cut-off, first in the issue of"
            notify(ForecastWarning(f"{runless:,} forecast row(s) {fault} {first_runless}"))
        if lacking:
            notify(short_totals(lacking, example))

    def _learned(
        self, model: LiveModel, rows: slice, issued: tuple[float, float], notify: Notify
    ) -> LiveModel:
        """After those rows, and the runs that came out after one instant and up to another."""
        new = self.rows.only(rows)
        if model.setup.options.issued:
            runs = self.runs.only((issued[0] < self.runs.issued) & (self.runs.issued <= issued[1]))
            new = runs.among(new)
        learned = model.learn(new, ignore, accept=self.accept)
        tell_of(learned.screened.findings, model.table.columns.target, notify)
        return learned.model

    def _issued(
        self, model: LiveModel, rows: Observations, forecast: Forecast, issue: Issue
    ) -> IssuedRows:
        if self.grouping:
            return self.issued_totals(Scenarios.of(model, rows, forecast, seed=0), issue)
        return IssuedRows.of(forecast, model.limits.likely, self.levels, rows.target)


def _written(
    model: LiveModel, table: Table, rows: Observations, places: np.ndarray
) -> pd.DataFrame:
    if model.table.makes_times:
        times = model.table.time_columns(rows.times[:, 0])
    else:
        names = map(table.find, model.table.columns.time)
        times = pd.DataFrame({name: table.written(name).take(places) for name in names})
    if not model.setup.group:
        return times
    sites = model.table.site_columns(rows.features[model.setup.group])
    return pd.concat([times, sites.astype("string[pyarrow]")], axis=1)


def _keys(rows: Observations, issues: list[Issue], clock: Clock, model: LiveModel) -> pd.DataFrame:
    counts = [issue.rows.stop - issue.rows.start for issue in issues]
    issue = np.repeat(np.arange(len(issues)), counts)
    issued, instants = np.array([each.instant for each in issues]), rows.times[:, 0]
    first = np.array([clock.first_from(instant) for instant in issued])
    names = np.array(model.table.as_text(issued), object)
    wall = instants + utc_offsets(instants, clock.timezone)
    group = model.setup.group
    return pd.DataFrame(
        {
            "issue": issue,
            "issued": names[issue],
            "time": wall.astype(np.int64).astype("datetime64[s]"),
            "lead": clock.slots(instants)[0] - first[issue] + 1,
            "site": rows.features[group].array if group else "",
            "target": rows.target,
        }
    )


def _issues(
    rows: Observations, clock: Clock, model: LiveModel, options: BacktestOptions
) -> list[Issue]:
    horizon, gap = model.setup.options.horizon_span, model.setup.options.gap_span
    instants, written = rows.times[:, 0], model.table
    every = Span.parse(options.every, "every") if options.every else horizon
    if clock.length(every) < 0.9 * clock.step:
        raise InputError(f"--every={every} is shorter than the rows' step of {Span(clock.step)}")
    first, last = instants[rows.has_target][[0, -1]]
    if options.start:
        begin = written.instant_of(options.start, "--start")
    else:
        begin = _after_the_middle(instants, last, clock)
    if written.labels or written.log:  # a period is not known before it has ended
        begin = float(clock.instants(np.array([clock.first_from(begin)]))[0])
    if not (first + clock.step < clock.after(begin, gap, -1) and begin <= last):
        span = " to ".join(written.as_text(np.array([first, last])))
        raise InputError(f"the first issue needs targets before it and after; they run from {span}")
    rows_an_issue = len(instants) * clock.length(horizon) / (last - first)
    if (last - begin) / clock.length(every) * rows_an_issue > MOST_FORECASTS:
        raise InputError(
            f"that is more than {MOST_FORECASTS:,} forecasts; raise --every or --start"
        )
    issues, done = [], 0
    for count in itertools.count():
        instant = clock.after(begin, every, count)
        if instant > last:
            break
        edges = clock.after(instant, gap, -1), instant, clock.after(instant, horizon)
        known, opening, end = np.searchsorted(instants, edges).tolist()
        if end > opening:
            forecasts = slice(done, done := done + end - opening)
            issues.append(Issue(instant, known, slice(opening, end), forecasts, edges[0]))
    return issues


def _after_the_middle(instants: np.ndarray, last: float, clock: Clock) -> float:
    """The first midnight there or, in a table of a day or two, the first row."""
    middle = np.array([(instants[0] + instants[-1]) / 2])
    midnight = clock.from_wall((middle + utc_offsets(middle, clock.timezone)) // DAY * DAY + DAY)[0]
    return midnight if midnight <= last else instants[np.searchsorted(instants, middle[0])]
