"""A model that forecasts the rows up to a horizon. It takes rows in blocks of any size."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, Notify, ignore
from clearjax.core.quantiles import EVEN, at_levels, central
from clearjax.data.remarks import on_columns
from clearjax.features.clock import Clock, Span
from clearjax.features.sites import Sites
from clearjax.methods import Spec
from clearjax.model import issuing
from clearjax.model.blend import Blend
from clearjax.model.engine import Engine, MethodEngine
from clearjax.model.layout import Layout
from clearjax.model.options import Outlook, Recipe
from clearjax.model.progress import Batch, Issued, Progress
from clearjax.model.watch import TRACKED, Watch
from clearjax.tables.labelled import Labelled, joined, report_skipped
from clearjax.tables.zones import DAY

MOST_OFF_GRID = 0.02  # of a file's rows
AT_ONCE = 200_000  # rows that are encoded together; it bounds the memory
MOST_STRAY = 5  # times at the end of a file, over a year after the rest


class Intake(NamedTuple):
    rows: int
    corrected: int
    held: int
    remarks: list[str]  # on the rows held back
    issued: list[Issued]


@dataclass(eq=False)
class ForecastModel:
    """Its rows have one time key, an instant, and may lack the target."""

    recipe: Recipe
    spec: Spec
    columns: list[str]  # with the group column
    outlook: Outlook
    timezone: str = ""
    limits: tuple[float, float] = (-np.inf, np.inf)
    warmup: int = 0  # steps; 0 suits the step
    drop_counters: bool = False
    rows_learned: int = 0
    job: dict[str, Any] = field(default_factory=dict)  # how its tables are read
    fitted: Progress | None = None  # from the end of warm-up on
    collected: Labelled | None = None  # until then
    blend: Blend = field(default_factory=Blend.even)
    start_engine: Callable[[np.ndarray, np.ndarray], Engine] | None = None  # of a rival
    watch: Watch = field(init=False)
    _provisional: Progress | None = None

    def __post_init__(self) -> None:
        self.watch = Watch.start(self.columns)

    @property
    def needed_columns(self) -> list[str]:
        if not self.fitted:
            return self.columns
        return [*self.fitted.layout.pipeline.categories, *filter(None, [self.outlook.group])]

    @property
    def warmup_needs(self) -> str:
        steps = self.warmup or (
            self.collected
            and self.rows_learned > 1
            and _warmup_steps(self.clock_of(self.collected))
        )
        return f"{steps:,} steps" if steps else "some weeks of rows"

    def learn(
        self, rows: Labelled, notify: Notify, accept: bool = False, scored: bool = True
    ) -> Intake:
        """Unless `scored`, nobody asks how the rows' forecasts did."""
        progress, blend, issued = copy.copy(self.fitted), self.blend, list[Issued]()
        rows = on_grid(progress.layout.clock, rows, notify) if progress else rows
        rows, again = self._news(rows, notify)
        watch, held, findings = self.watch.screened(
            rows.features, rows.target, self.outlook.group, accept
        )
        remarks = [finding.describe(self.job["target"], rows.lines) for finding in findings]
        if (stray := _stray(rows.times[:, 0]) & (not accept)).any():
            line, held = rows.lines[stray.argmax()], held | stray
            fault = f"the time in line {line:,} is over a year after the others. Is that a typo?"
            remarks.append(f"{stray.sum():,} row(s) were held back: {fault}")
        rows, again = (rows.only(~held), again[~held]) if held.any() else (rows, again)
        count, collected = int(np.sum(np.isfinite(rows.target) & ~again)), None
        if progress is None:
            progress, rows = self._collect(rows, notify)
            collected = None if progress else rows
        if progress and len(rows.target):
            rows, progress.limits = on_grid(progress.layout.clock, rows, notify), self.limits
            times, direct = rows.times[:, 0], list[Issued]()
            firsts = np.unique(np.searchsorted(times, times[::AT_ONCE]))  # never within one time
            for first, last in pairwise([*firsts, len(times)]):
                part = rows.only(slice(first, last))
                if first == 0 and self.fitted and (scored or self.outlook.pretrained):
                    direct, blend = self._as_issued(
                        part.only(~again[:last]), whole=last == len(times)
                    )
                issued += progress.learn(self._batch(progress, part))
            for each in issued[-TRACKED:] if scored else ():
                watch = watch.tracking(
                    np.column_stack([each.y, self.outputs(each.quantiles), each.naive])
                )
            issued = direct or issued
        self.fitted, self.collected, self._provisional = progress, collected, None
        self.watch, self.blend, self.rows_learned = watch, blend, self.rows_learned + count
        return Intake(count, int(again.sum()), int(held.sum()), remarks, issued)

    def forecast(self, rows: Labelled, notify: Notify) -> issuing.Forecast:
        progress = copy.copy(self.current())
        progress.limits = self.limits
        batch = self._batch(progress, self._unseen(rows))
        issuing.warn(progress, rows, batch, notify)
        return issuing.issue(progress, batch, self.blend)

    def outputs(self, quantiles: np.ndarray, levels: tuple[float, ...] = ()) -> np.ndarray:
        """The mean, the interval's ends, and the quantiles at these levels."""
        wanted = (*EVEN, *central(self.spec.settings["coverage"]), *levels)
        limits = self.watch.limits(self.limits)
        even, rest = np.split(at_levels(quantiles, wanted).clip(*limits), [len(EVEN)], axis=1)
        return np.column_stack([even.mean(axis=1).clip(*limits), rest])

    def remark_on_layout(self, rows: Labelled, notify: Notify) -> None:
        layout = self.current().layout
        calendar = (
            f"{self.timezone or 'the times as written'}"
            + f", holidays of {self.outlook.holidays}" * bool(self.outlook.holidays)
        )
        notify(f"  step: {Span(layout.clock.step)}; calendar: {calendar}")
        if layout.pipeline.categories or layout.pipeline.left_out:
            on_columns(layout.pipeline, rows, notify)

    def current(self) -> Progress:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fitted:
            return self.fitted
        if self._provisional is None:
            if self.collected is None or not self.rows_learned:
                raise InputError("the model has not learned any row with a target yet")
            clock = self.clock_of(self.collected)
            self._provisional = self._start(clock, on_grid(clock, self.collected, ignore))
        return self._provisional

    def retime(self, converted: Callable[[np.ndarray], np.ndarray], timezone: str) -> None:
        """Moves it to another time zone, given how its times, (rows, 1), become instants there."""
        self.timezone, self._provisional = timezone, None
        if self.fitted:
            self.fitted = self.fitted.retimed(lambda times: converted(times[:, None]), timezone)
        elif rows := self.collected:
            rows = rows._replace(times=converted(rows.times)[:, None])
            self.collected = rows.only(~self._keys(rows).duplicated())

    def _news(self, rows: Labelled, notify: Notify) -> tuple[Labelled, np.ndarray]:
        """Without the rows that it has learned as they are; and which of the rest correct one."""
        known, old = np.full(len(rows.target), np.nan), np.zeros(len(rows.target), bool)
        if self.fitted:
            sites = self._sites(self.fitted.sites, rows)[1]
            slots = self.fitted.layout.clock.slots(rows.times[:, 0])[0]
            known, old = self.fitted.learned_targets(sites, slots)
        elif self.collected:
            keys, count = self._keys(joined(self.collected, rows)), len(self.collected.target)
            known = np.append(self.collected.target, np.nan)[keys[:count].get_indexer(keys[count:])]
        same = ~old & ~np.isnan(known) & (np.isnan(rows.target) | (known == rows.target))
        too_old = "from before the history that the model keeps, and too old to correct"
        report_skipped({"already learned": same.sum(), too_old: old.sum()}, notify)
        new = ~same & ~old
        return rows if new.all() else rows.only(new), ~np.isnan(known[new])

    def _keys(self, rows: Labelled) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([self._sites(Sites.of(), rows)[1], rows.times[:, 0]])

    def _unseen(self, rows: Labelled) -> Labelled:
        """As they are when they are forecast."""
        features = self.watch.without_wild(rows.features)
        return rows._replace(features=features, target=np.full(len(rows.target), np.nan))

    def _collect(self, rows: Labelled, notify: Notify) -> tuple[Progress | None, Labelled]:
        """The start and the rows after it or, if warm-up is not full, all rows so far."""
        if self.collected:  # a row that comes again takes the place of the earlier one
            rows = joined(self.collected, rows)
            rows = rows.only(~self._keys(rows).duplicated(keep="last"))
            rows = rows.only(np.argsort(rows.times[:, 0], kind="stable"))
        if not self._keys(rows.only(slice(AT_ONCE))).get_level_values(0).has_duplicates:
            return None, rows
        clock = self.clock_of(rows)
        slots = clock.slots(rows.times[:, 0])[0]
        with_target = np.unique(slots[np.isfinite(rows.target)])
        steps = self.warmup or _warmup_steps(clock)
        last = clock.periods(with_target[steps - 1 : steps])
        on_grid(clock, rows, ignore)
        if not last.size or with_target[-1] + 1 < (end := clock.period_start(int(last[0]) + 1)):
            return None, rows
        first = on_grid(clock, rows.only(slots < end), notify, most=1)
        return self._start(clock, first), rows.only(slots >= end)

    def clock_of(self, rows: Labelled) -> Clock:
        first = rows.only(slice(AT_ONCE))
        sites = self._sites(Sites.of(), first)[1]
        return Clock.fit(first.times[:, 0], sites, self.timezone, self.outlook.holidays)

    def _start(self, clock: Clock, rows: Labelled) -> Progress:
        sites, numbers = self._sites(Sites.of(), rows)
        layout = Layout.fit(self.outlook, clock, rows, len(sites.names), self.drop_counters)
        layout, values = layout.values(rows.features, rows.target)
        batch = Batch(numbers, clock.slots(rows.times[:, 0])[0], values)
        engine = self.start_engine or partial(MethodEngine.start, self.spec, self.recipe.seed)
        return Progress.start(layout, self.recipe.seed, self.limits, sites, batch, engine)

    def _sites(self, known: Sites, rows: Labelled) -> tuple[Sites, np.ndarray]:
        group = self.outlook.group
        return known.numbered(rows.features[group] if group else np.full(len(rows.target), ""))

    def _batch(self, progress: Progress, rows: Labelled) -> Batch:
        """`progress` learns of their sites and their text."""
        progress.sites, sites = self._sites(progress.sites, rows)
        progress.layout, values = progress.layout.values(rows.features, rows.target)
        return Batch(sites, progress.layout.clock.slots(rows.times[:, 0])[0], values)

    def _as_issued(self, rows: Labelled, whole: bool) -> tuple[list[Issued], Blend]:
        """Its forecast of these rows, if one covers them all; and the blend after it."""
        progress, blend = copy.copy(self.current()), self.blend
        progress.limits, gap = self.limits, progress.layout.schedule.gap
        slots = progress.layout.clock.slots(rows.times[:, 0])[0]
        within = (progress.now <= slots) & (slots < progress.layout.end_of(progress.now + gap))
        whole, y = whole and bool(within.all()) and not gap, rows.target[within]
        if not ((scored := np.isfinite(y)).any() and (whole or self.outlook.pretrained)):
            return [], blend
        batch = self._batch(progress, self._unseen(rows.only(within)))
        quantiles, own, expert = issuing.issue(progress, batch, blend)
        if expert is not None:
            spread = progress.sites.scale(batch.sites).spread[scored, None]
            blend = blend.judged(
                own[scored] / spread, expert[scored] / spread, y[scored] / spread[:, 0]
            )
        return [Issued(y[scored], quantiles[scored], np.nan * y[scored])] * whole, blend


def _stray(times: np.ndarray) -> np.ndarray:
    """One such row would make all the real ones too old."""
    distinct = np.unique(times)
    steps = np.diff(distinct)
    far = np.flatnonzero(steps > max(365 * DAY, 100 * np.median(steps if steps.size else 0)))
    far = far[far >= len(steps) - MOST_STRAY]
    return times > (distinct[far[0]] if far.size else np.inf)


def _warmup_steps(clock: Clock) -> int:
    return 14 * clock.day if clock.step < DAY else 28


def on_grid(clock: Clock, rows: Labelled, notify: Notify, most: float = MOST_OFF_GRID) -> Labelled:
    off = ~clock.slots(rows.times[:, 0])[1]
    if not off.any():
        return rows
    where = f"off the step of {Span(clock.step)}, as on line {rows.lines[off.argmax()]:,}"
    if off.sum() > max(1, most * len(off)):
        raise InputError(
            f"{off.sum():,} rows are {where}. --horizon needs a regular step; resample them"
        )
    notify(DataWarning(f"{off.sum():,} row(s) are {where}, and are not learned"))
    return rows.only(~off)
