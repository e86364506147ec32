"""A model that forecasts the rows up to a horizon. It takes rows in blocks of any size."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError, Notify
from clearjax.core.quantiles import EVEN, at_levels, central
from clearjax.data import remarks
from clearjax.data.features.clock import Clock, Span
from clearjax.data.features.context import View
from clearjax.data.features.history import History, keys_of
from clearjax.data.features.sites import Sites
from clearjax.data.tables.labelled import Labelled, joined, report_skipped, warn_of_rows
from clearjax.data.tables.zones import DAY, as_text
from clearjax.forecasting import pretrained
from clearjax.forecasting.blend import Blend
from clearjax.forecasting.engine import Engine, MethodEngine
from clearjax.forecasting.layout import Layout
from clearjax.forecasting.options import Outlook, Recipe
from clearjax.forecasting.progress import NEVER, Batch, Issued, Progress
from clearjax.methods import Spec

MOST_OFF_GRID = 0.02  # of a file's rows
AT_ONCE = 200_000  # rows that are encoded together; it bounds the memory
LONGEST_FOR_EXPERT = 1024  # steps


class Forecast(NamedTuple):
    """Each (rows, levels)."""

    quantiles: np.ndarray
    own: np.ndarray
    expert: np.ndarray | None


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
    _provisional: Progress | None = None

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
        self, rows: Labelled, notify: Notify, scored: bool = True
    ) -> tuple[int, list[Issued]]:
        """How many targets were new and, if `scored`, their forecasts as they were issued."""
        progress, issued, count = copy.copy(self.fitted), list[Issued](), 0
        blend = self.blend
        if progress is None:
            before = self.rows_learned
            progress, rows = self._collect(rows, notify)
            count = (progress.sites.sums[:, 1].sum() if progress else 0) - before
            if progress is None:
                self.collected, self._provisional = rows, None
                self.rows_learned = int(np.isfinite(rows.target).sum())
                return self.rows_learned - before, []
        rows = on_grid(progress.layout.clock, rows, notify)
        progress.limits, skipped = self.limits, np.zeros(2, int)
        asked = scored or self.outlook.pretrained
        times = rows.times[:, 0]
        firsts = np.unique(np.searchsorted(times, times[::AT_ONCE]))  # never within one time
        for first, last in pairwise([*firsts, len(times)]):
            progress.sites, batch = self._batch(progress, rows.only(slice(first, last)))
            known, old = progress.is_known(batch)
            skipped += known.sum(), old.sum()
            batch = batch.only(~known & ~old)
            direct, blend = (
                self._as_issued(progress, batch, blend) if first == 0 and asked else ([], blend)
            )
            by_period = progress.learn(batch)
            issued += direct or by_period
            count += np.isfinite(batch.values[:, 0]).sum()
        reasons = "already learned", "from before the history that the model keeps"
        report_skipped(dict(zip(reasons, skipped, strict=True)), notify)
        self.fitted, self.collected, self.blend = progress, None, blend
        self.rows_learned += int(count)
        return int(count), issued

    def forecast(self, rows: Labelled, notify: Notify) -> Forecast:
        progress = copy.copy(self.current())
        progress.limits = self.limits
        progress.sites, batch = self._batch(progress, rows)
        self._remark(progress, rows, batch, notify)
        return self._forecast(progress, batch, self.blend)

    def outputs(self, quantiles: np.ndarray, levels: tuple[float, ...] = ()) -> np.ndarray:
        """The mean, the interval's ends, and the quantiles at these levels."""
        wanted = (*EVEN, *central(self.spec.settings["coverage"]), *levels)
        even, rest = np.split(at_levels(quantiles, wanted).clip(*self.limits), [len(EVEN)], axis=1)
        return np.column_stack([even.mean(axis=1).clip(*self.limits), rest])

    def remark_on_layout(self, rows: Labelled, notify: Notify) -> None:
        layout = self.current().layout
        calendar = (
            f"{self.timezone or 'the times as written'}"
            + f", holidays of {self.outlook.holidays}" * bool(self.outlook.holidays)
        )
        notify(f"  step: {Span(layout.clock.step)}; calendar: {calendar}")
        if layout.pipeline.categories or layout.pipeline.left_out:
            complete = layout.pipeline.complete(rows.features) & np.isfinite(rows.target)
            remarks.on_columns(layout.pipeline, rows.only(complete), notify)

    def coming_rows(self) -> Labelled:
        """Each site's rows up to the horizon. Any inputs must have come with the rows learned."""
        progress = self.current()
        issue = progress.now + progress.layout.schedule.gap
        slots, names = (
            np.arange(issue, self._end(progress, issue)),
            [*progress.sites.names.values()],
        )
        ahead = progress.history.only(progress.history.slots >= issue).values[
            :, progress.timeline.ahead
        ]
        if ahead.shape[1] and np.isnan(ahead).all():
            inputs = dict.fromkeys(progress.layout.sources[i - 1] for i in progress.timeline.ahead)
            raise InputError(
                f"--data is needed, with the times to forecast and {', '.join(inputs)}"
            )
        frame = pd.DataFrame(
            np.nan, range(len(slots) * len(names)), [*progress.layout.pipeline.categories]
        )
        if self.outlook.group:
            frame[self.outlook.group] = pd.array(np.tile(names, len(slots)), "string")
        times = np.repeat(progress.layout.clock.instants(slots), len(names))[:, None].astype(float)
        return Labelled(frame, np.full(len(frame), np.nan), times, np.arange(len(frame)) + 2, {})

    def current(self) -> Progress:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fitted:
            return self.fitted
        if self._provisional is None:
            if self.collected is None or not self.rows_learned:
                raise InputError("the model has not learned any row with a target yet")
            clock = self.clock_of(self.collected)
            self._provisional = self._start(clock, on_grid(clock, self.collected, lambda _: None))
        return self._provisional

    def _collect(self, rows: Labelled, notify: Notify) -> tuple[Progress | None, Labelled]:
        """The start and the rows after it or, if warm-up is not full, all rows so far."""
        rows = joined(self.collected, rows) if self.collected else rows
        keys = pd.DataFrame({"site": self._sites(Sites.of(), rows)[1], "time": rows.times[:, 0]})
        order = np.lexsort((np.isnan(rows.target), rows.times[:, 0]))
        again = keys.iloc[order].duplicated().to_numpy()
        report_skipped({"already learned": np.isfinite(rows.target[order[again]]).sum()}, notify)
        rows = rows.only(order[~again]) if self.collected else rows
        if not keys["site"].iloc[order[~again]].duplicated().any():
            return None, rows
        clock = self.clock_of(rows)
        slots = clock.slots(rows.times[:, 0])[0]
        with_target = np.unique(slots[np.isfinite(rows.target)])
        steps = self.warmup or _warmup_steps(clock)
        last = clock.periods(with_target[steps - 1 : steps])
        on_grid(clock, rows, lambda _: None)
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
        batch = Batch(
            numbers, clock.slots(rows.times[:, 0])[0], layout.values(rows.features, rows.target)
        )
        engine = self.start_engine or partial(MethodEngine.start, self.spec, self.recipe.seed)
        return Progress.start(layout, self.recipe.seed, self.limits, sites, batch, engine)

    def _sites(self, known: Sites, rows: Labelled) -> tuple[Sites, np.ndarray]:
        group = self.outlook.group
        return known.numbered(rows.features[group] if group else np.full(len(rows.target), ""))

    def _batch(self, progress: Progress, rows: Labelled) -> tuple[Sites, Batch]:
        sites, numbers = self._sites(progress.sites, rows)
        slots = progress.layout.clock.slots(rows.times[:, 0])[0]
        return sites, Batch(numbers, slots, progress.layout.values(rows.features, rows.target))

    def _end(self, progress: Progress, issue: int) -> int:
        clock = progress.layout.clock
        end = clock.after(clock.instants(np.array([issue]))[0], self.outlook.spans[0])
        return max(issue + 1, clock.first_from(end))

    def _forecast(self, progress: Progress, batch: Batch, blend: Blend) -> Forecast:
        _, horizon, gap = progress.layout.schedule
        # Nothing that is not known ahead gets in, whatever the rows hold.
        ahead = np.full_like(batch.values, np.nan)
        ahead[:, progress.timeline.ahead] = batch.values[:, progress.timeline.ahead]
        history, origins = (
            progress.history.with_rows(batch.keys, ahead),
            progress.origins(batch.sites),
        )
        # Rows of the past are taken as if issued a horizon at a time.
        cutoffs = np.where(
            batch.slots < origins, batch.slots - batch.slots % horizon - gap, origins
        )
        end = self._end(progress, max(progress.now + gap, int(batch.slots.min())))
        ends = np.where(batch.slots < end, end, NEVER)
        own = progress.forecast(history, View(batch.sites, batch.slots, cutoffs, cutoffs, ends))
        if not self.outlook.pretrained:
            return Forecast(own, own, None)
        expert = np.clip(self._expert(progress, history, batch, origins, own), *self.limits)
        return Forecast(blend(own, expert), own, expert)

    def _expert(
        self,
        progress: Progress,
        history: History,
        batch: Batch,
        origins: np.ndarray,
        own: np.ndarray,
    ) -> np.ndarray:
        """Our own quantiles stand in where a row is out of its reach."""
        leads, expert = batch.slots - origins, own.copy()
        has_past = progress.sites.sums[batch.sites, 1] > 0
        if (within := has_past & (leads >= 0) & (leads < LONGEST_FOR_EXPERT)).any():
            keys, index = np.unique(keys_of(batch.sites, origins)[within], return_inverse=True)
            times = keys[:, None] + np.arange(-pretrained.CONTEXT, leads[within].max() + 1)
            past, ahead = np.split(history.at(times), [pretrained.CONTEXT], axis=1)
            ahead[..., [0, *progress.timeline.observed]] = np.nan
            quantiles = pretrained.load_expert(self.outlook.pretrained)(past, ahead)
            expert[within] = quantiles[index, leads[within]]
        return expert

    def _as_issued(
        self, progress: Progress, batch: Batch, blend: Blend
    ) -> tuple[list[Issued], Blend]:
        """The forecast that this model gave for the first new rows, if that covers them all."""
        gap = progress.layout.schedule.gap
        within = (progress.now <= batch.slots) & (
            batch.slots < self._end(progress, progress.now + gap)
        )
        whole, batch = within.all() and not gap, batch.only(within)
        scored = np.isfinite(y := batch.values[:, 0])
        if not (self.fitted and scored.any() and (whole or self.outlook.pretrained)):
            return [], blend
        quantiles, own, expert = self._forecast(progress, batch, blend)
        if expert is not None:
            spread = progress.sites.scale(batch.sites).spread[:, None]
            first, second, target = (
                part[scored] / spread[scored] for part in (own, expert, y[:, None])
            )
            blend = blend.judged(first, second, target[:, 0])
        return [(y[scored], quantiles[scored])] * bool(whole), blend

    def _remark(self, progress: Progress, rows: Labelled, batch: Batch, notify: Notify) -> None:
        clock, _, gap = progress.layout.schedule
        origins, new = progress.origins(batch.sites), progress.sites.sums[batch.sites, 1] == 0
        ends = {origin: self._end(progress, origin + gap) for origin in np.unique(origins).tolist()}
        inputs = np.where(np.isnan(batch.values), progress.history.at(batch.keys), batch.values)
        lacking = np.isnan(inputs[:, progress.timeline.ahead]).any(axis=1)
        beyond = batch.slots >= np.array([*map(ends.get, origins.tolist())])
        last = as_text(clock.instants(origins[[beyond.argmax()]] - 1), self.timezone)[0]
        stale = (
            f"lie beyond the horizon of {self.outlook.horizon}, since the history ends at {last}"
        )
        off = f"are off the model's step of {Span(clock.step)}, and get the nearest one's forecast"
        faults = {
            off: ~clock.slots(rows.times[:, 0])[1],
            "are not after the last target learned, so are no true forecasts": batch.slots
            < origins,
            f"{stale}. Their forecasts are weaker": beyond,
            "lack an input, and get a forecast from the rest": lacking,
            "are of a site that has no history yet, and get a typical site's forecast": new,
        }
        for fault, where in faults.items():
            warn_of_rows(where, rows.lines, fault, notify)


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
    notify(f"Warning: {off.sum():,} row(s) are {where}, and are not learned")
    return rows.only(~off)
