"""The lifecycle of a model in service: screen, warm up, learn, correct and predict."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, ForecastWarning, Notice, Notify, ignore
from clearjax.features.columns import is_numeric
from clearjax.model import keys, period_runs
from clearjax.model.findings import Finding
from clearjax.model.fit import Fit, Judged, Retime
from clearjax.model.forecasts import OUTPUTS, Forecast, Limits, Track
from clearjax.model.journal import Journal
from clearjax.model.options import Bounds
from clearjax.model.period_fit import PeriodFit
from clearjax.model.quarantine import Log, Quarantine
from clearjax.model.ranges import Ranges
from clearjax.model.record import Entries, Record
from clearjax.model.row_fit import RowFit
from clearjax.model.runs import NO_RUNS, Runs, measured, places_among
from clearjax.model.screen import Screened, screen, screen_inputs
from clearjax.model.setup import Setup
from clearjax.model.table_format import TableFormat
from clearjax.tables.labelled import Observations, report_skipped, warn_of_rows

MOST_REPEATS = 100  # rows to predict that have one time and site


class Learned(NamedTuple):
    """What a call of `learn` gave."""

    model: "LiveModel"
    rows: Observations  # those that were new or changed, without their doubted cells
    new: int  # targets
    corrected: int
    screened: Screened
    times: np.ndarray  # of the track's rows
    track: Track  # the new targets beside their forecasts
    failed: int  # new targets whose forecast, at hand or on record, was no number


@dataclass(frozen=True)
class LiveModel:
    """A model that takes rows in blocks of any size. It is immutable: learning gives a new one.

    Frames hold float64 or text columns, named as in the setup.
    """

    setup: Setup
    journal: Journal
    quarantine: Quarantine
    log: Log = field(default_factory=Log)
    fit: Fit | None = None  # from the end of warm-up on
    record: Record = field(default_factory=Record)  # the forecasts whose targets have yet to come
    issued: Record = field(default_factory=Record)  # and those of the journal's rows
    table: TableFormat = field(default_factory=TableFormat)
    bounds: Bounds = field(default_factory=Bounds)
    rows_learned: int = 0
    rows_skipped: int = 0  # apart from those that wait
    corrects: bool = True  # false saves the journal's time, where no row will come again
    runs: Runs = NO_RUNS  # with --issued, those for the journal's rows and for later times

    @classmethod
    def new(cls, setup: Setup) -> Self:
        ranges = Ranges.start(setup.columns, setup.group)
        return cls(setup, Journal(ranges), Quarantine.of(Observations.none(), len(ranges.columns)))

    @property
    def needed_columns(self) -> list[str]:
        return self.fit.columns if self.fit else list(self.setup.columns)

    @property
    def text_columns(self) -> dict[str, bool | None]:
        """Whether each needed column holds text. In warm-up, numbers may yet turn out as codes."""
        if self.fit:
            return self.kinds_in(self.fit)
        kinds: dict[str, bool | None] = dict.fromkeys(self.needed_columns)
        for name, column in self.journal.rows.features.items():
            if not is_numeric(column) and column.notna().any():
                kinds[name] = True
        return kinds

    def kinds_in(self, fit: Fit) -> dict[str, bool | None]:
        """Whether each column of a fit holds text. For a late one, its values tell."""
        encoding, ranges = fit.pipeline.encoding, self.journal.ranges
        kinds: dict[str, bool | None] = {
            name: encoding.categories.get(name) is not None for name in fit.columns
        }
        for name in encoding.late:
            if not np.isnan(ranges.pooled.low[ranges.columns.index(name)]):
                kinds[name] = False
            elif name in encoding.left_out:
                kinds[name] = None
        return kinds

    @property
    def warmup_needs(self) -> str:
        return fit_class(self.setup).needs(self.setup, self.journal.rows)

    @property
    def limits(self) -> Limits:
        return self._limits(self.journal)

    @property
    def rows_waiting(self) -> int:
        return int(self.quarantine.waiting.sum())

    @property
    def oldest_time(self) -> np.ndarray | None:
        """The keys of the first time that can still be corrected."""
        rows = self.journal.rows
        return rows.times[0] if len(rows) and rows.timed else self.journal.last_time

    @cached_property
    def current(self) -> Fit:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fit:
            return self.fit
        if not self.journal.rows.has_target.any():
            raise InputError("the model has not learned any row with a target yet")
        return fit_class(self.setup).start(self.setup, self.journal.rows, None, self.runs)

    def learn(
        self,
        rows: Observations,
        notify: Notify,
        *,
        accept: bool = False,
        repeats: np.ndarray | None = None,
        scored: bool = False,
    ) -> Learned:
        """Learns those of the rows that are new or changed. They are in time order.

        Args:
            accept: releases doubted rows: those among these or, if there are none, all that wait.
            repeats: how often to learn each row of a block without times.
            scored: forecasts the rows that the record lacks, as a job before them would have.
        """
        if self.fit and len(rows):
            rows = self.fit.on_grid(rows, notify)
        revised = False
        if self.setup.options.issued:
            self, rows, revised = self._with_runs(rows, notify)
        given = self.quarantine.completing(rows, self.journal.ranges)
        rows, is_revision = self._news(given, notify)
        screened = screen(given, rows, self.quarantine, self.journal, self.setup, accept, notify)
        if screened.rows is not rows:
            rows, is_revision = self._news(screened.rows, notify)
        if repeats is not None:
            each = np.append(repeats, 1)[screened.places[screened.rows.has_target]]
            repeated = np.repeat(np.arange(len(rows)), each)
            rows, is_revision = rows.only(repeated), is_revision[repeated]
        new = rows.only(rows.has_target & ~is_revision)

        model, track, untracked = self._with_forecasts_of(new, scored)
        model, judged = model._with_rows(rows, notify, revised)
        times, failed = new.times[~untracked], int(np.sum(~np.isfinite(track.prediction)))
        if untracked.any():
            own = keys.places(judged.times, new.times[untracked]) >= 0
            own &= judged.track.issued == 0
            times = np.vstack([times, judged.times[own]])
            track = Track.joined([track, judged.track.only(own)])
        quarantine, dropped = screened.quarantine.trimmed(model.journal, notify)
        model = replace(
            model,
            quarantine=quarantine,
            log=replace(self.log, dropped=self.log.dropped + dropped + screened.dropped),
            rows_learned=self.rows_learned + len(new),
            runs=model._needed_runs(),
            table=model._table_of_known_sites(),
        )
        corrected = int(is_revision.sum())
        return Learned(model, rows, len(new), corrected, screened, times, track, failed)

    def predict(
        self, rows: Observations, notify: Notify, *, intervals: bool = True
    ) -> tuple[Forecast, list[Finding]]:
        """For rows in any order, whose targets are not read; and what is suspect in their inputs.

        Without `intervals`, a provisional fit spares itself the further fits that those need.
        """
        fit, rows, findings = self.prepared(rows, notify)
        fit = fit if intervals else replace(fit, provisional=False)
        cells = pd.DataFrame()
        if self.setup.options.reads_time:
            sites = fit.sites.of_rows(rows.features, self.setup.group, len(rows))[1]
            cells = pd.DataFrame({"site": sites, "slot": fit.pipeline.slots(rows.times)})
        if cells.duplicated().any():
            forecast = self._predict_repeats(fit, rows, cells, notify)
        else:
            forecast = fit.forecast(rows, self.limits, notify)
        failed = f"have no forecast, since {self.setup.method} gave no finite number"
        warn_of_rows(~np.isfinite(forecast.outputs).all(axis=1), rows.lines, failed, notify)
        return forecast, findings

    def prepared(
        self, rows: Observations, notify: Notify
    ) -> tuple[Fit, Observations, list[Finding]]:
        """The fit and the rows from which a forecast is made; and what is suspect in its inputs."""
        rows = replace(rows, target=np.full(len(rows), np.nan))
        if not self.setup.options.issued:
            return self.current, *screen_inputs(rows, self.journal.ranges)
        fit = cast(PeriodFit, self.current)
        latest = period_runs.latest_out(fit, self.runs, rows, notify)
        latest, findings = (
            screen_inputs(latest, self.journal.ranges) if len(latest) else (latest, [])
        )
        sites = rows.features[[self.setup.group] if self.setup.group else []]
        rows = replace(rows, features=sites.reindex(columns=fit.columns))
        return period_runs.expecting(fit, latest), rows, findings

    def with_runs(self, runs: Runs) -> Self:
        """For a forecast alone: nothing is learned from them."""
        return self._with_same_fit(runs=self.runs.with_runs(runs)[0])

    def record_of(self, rows: Observations, forecast: Forecast, issued: float) -> Record:
        """Their forecast, as issued at that instant. A row that it has learned is left out."""
        rows = replace(rows, times=self.current.snapped(rows.times))
        last = self.journal.last_time
        cutoff = last[0] if last is not None and self.setup.options.horizon else 0
        record = Record.of(rows, self.setup.group, Entries.of(forecast, cutoff, issued))
        return self._awaited(record.only(np.isfinite(rows.times).all(axis=1)))

    def with_record(self, record: Record) -> Self:
        """With more forecasts, to be judged when their targets come."""
        return self._with_same_fit(record=self.record.followed_by(self._awaited(record)))

    def with_expert(self, name: str) -> Self:
        """With another pretrained expert, or none. Its weight starts anew."""
        setup = replace(self.setup, options=replace(self.setup.options, pretrained=name))

        def anew(fit: Fit | None) -> Fit | None:
            if isinstance(fit, PeriodFit):
                return fit.with_pretrained(setup)
            return fit

        def unjudged(record: Record) -> Record:
            return replace(record, entries=record.entries.for_panel(0))

        return replace(
            self,
            setup=setup,
            journal=replace(self.journal, anchor=anew(self.journal.anchor)),
            fit=anew(self.fit),
            record=unjudged(self.record),
            issued=unjudged(self.issued),
        )

    def retimed(self, converted: Retime, timezone: str) -> Self:
        """In another time zone, given how its times, (rows, keys), become instants there."""
        setup, anchor = replace(self.setup, timezone=timezone), self.journal.anchor
        journal = self.journal.retimed(converted)
        return replace(
            self,
            setup=setup,
            journal=replace(journal, anchor=anchor.retimed(setup, converted) if anchor else None),
            fit=self.fit.retimed(setup, converted) if self.fit else None,
            quarantine=replace(self.quarantine, rows=self.quarantine.rows.retimed(converted)),
            record=self.record.retimed(converted),
            issued=self.issued.retimed(converted),
            runs=self.runs.retimed(converted),
        )

    def _with_same_fit(self, **changes: Any) -> Self:
        model = replace(self, **changes)
        if "current" in vars(self):  # a provisional fit takes long
            vars(model)["current"] = self.current
        return model

    def _with_runs(self, rows: Observations, notify: Notify) -> tuple[Self, Observations, bool]:
        """With the runs among these rows; one row for each time and site that has been measured;
        and whether a run has come late for the journal's rows.
        """
        if not len(rows):
            return self, rows, False
        runs, changed = self.runs.with_runs(Runs.of(rows, self.setup, notify))
        rows = measured(rows, self.setup)
        observed = rows.features.reindex(columns=self.setup.options.observed).notna().any(axis=1)
        due = rows.has_target | observed.to_numpy() | self.journal.has_learned(rows)
        if len(self.quarantine):
            due |= places_among(rows, self.quarantine.rows, self.setup.group) >= 0
        last, revised = self.journal.last_time, False
        if last is not None and len(self.journal.rows):
            needed = replace(self, runs=runs)._needed_runs().rows.times.ravel()
            revised = bool(np.isin(changed[changed <= last[0]], needed).any())
        return replace(self, runs=runs), runs.beside(rows.only(due)), revised

    def _table_of_known_sites(self) -> TableFormat:
        """Without the weekdays of sites that the journal has forgotten, or never had."""
        weeks = self.table.weeks
        if not (weeks and self.fit and self.journal.earlier.floor.size):
            return self.table
        names = self.journal.sites.names.keys() | self.fit.sites.names.keys()
        own = {name: day for name, day in weeks.of_sites.items() if name in names}
        return replace(self.table, weeks=weeks._replace(of_sites=own))

    def _needed_runs(self) -> Runs:
        anchor = self.journal.anchor
        if not (len(self.runs) and isinstance(anchor, PeriodFit)):
            return self.runs
        return period_runs.still_needed(anchor, self.runs, self.oldest_time)

    def _news(self, rows: Observations, notify: Notify) -> tuple[Observations, np.ndarray]:
        """The rows that tell something new, and which of those revise a learned row."""
        if not (rows.timed and len(rows)):
            rows = rows.only(rows.has_target)
            return rows, np.zeros(len(rows), bool)
        rows, in_journal, changed, old_target = self.journal.compared(rows)
        had, too_old = self.journal.had(rows)
        if self.fit:
            recalled, beyond_history = self.fit.recalls(rows)
            old_target = np.where(in_journal, old_target, recalled)
            too_old |= beyond_history
        has_old = np.isfinite(old_target)
        as_recalled = has_old & ~(rows.has_target & (rows.target != old_target))
        same = np.where(in_journal, ~changed, as_recalled)
        unknown = ~in_journal & ~has_old
        unchecked, lost = unknown & had, unknown & ~had & too_old

        report_skipped({"already learned": int(np.sum(same | unchecked))}, notify)
        if unchecked.any():
            remark = f"{unchecked.sum():,} row(s) are too old to correct, and stay as first learned"
            # A table that holds all the past goes on into the journal, and is no correction.
            notify(f"  {remark}" if (same & has_old).any() else DataWarning(remark))
        if (lost & rows.has_target).any():
            count, line = np.sum(lost & rows.has_target), rows.lines[lost.argmax()]
            fault = "are from before the history that the model keeps, and are not learned"
            notify(DataWarning(f"{count:,} row(s) {fault}; see line {line:,}"))
        news = ~(same | unchecked | lost)
        if not self.setup.options.horizon:  # then inputs alone are of no use
            news &= rows.has_target
        return rows.only(news), has_old[news]

    def _awaited(self, record: Record) -> Record:
        record = record.since(self.oldest_time)
        if not len(record):
            return record
        return record.only(~self.journal.has_learned(record.as_rows(self.setup.group)))

    def _with_forecasts_of(self, new: Observations, scored: bool) -> tuple[Self, Track, np.ndarray]:
        """With the new rows' forecasts among those issued; their track; and the rows not in it."""
        group, record = self.setup.group, self.record
        places = record.places(new, group)
        untracked = places < 0
        outputs = np.full((len(new), len(OUTPUTS)), np.nan)
        outputs[~untracked] = record.entries.outputs[places[~untracked]]
        due = record.is_for(new, group)
        forecasts = record.only(due)
        if untracked.any() and self.rows_learned and (scored or self.setup.options.pretrained):
            whole, replayed = self._replayed(new.only(untracked))
            forecasts = forecasts.followed_by(replayed)
            if whole is not None:
                outputs[untracked], untracked = whole, np.zeros(len(new), bool)
        kept = self.fit.worth_keeping(forecasts).undated() if self.fit else Record()
        model = replace(self, record=record.only(~due), issued=self.issued.followed_by(kept))
        track = Track.of(new.target, outputs, issued=places >= 0).only(~untracked)
        return model, track, untracked

    def _replayed(self, new: Observations) -> tuple[np.ndarray | None, Record]:
        """The `OUTPUTS` of a forecast now, if it covers all these rows; and what a blend needs."""
        options, outputs, record = self.setup.options, None, Record()
        # A provisional fit may fail on too few rows, or on numbers that have turned out as codes.
        with contextlib.suppress(*([] if self.fit else [InputError])):
            covered = self.current.covers(new)
            whole = covered.all() and not options.gap
            if covered.any() and (whole or options.pretrained):
                forecast = self.predict(new.only(covered), ignore)[0]
                if whole:
                    outputs = forecast.outputs
                if options.pretrained:
                    record = self.record_of(new.only(covered), forecast, np.nan)
        return outputs, record

    def _limits(self, journal: Journal) -> Limits:
        return Limits(self.bounds, journal.ranges.likely_bounds(self.bounds))

    def _with_rows(self, rows: Observations, notify: Notify, again: bool) -> tuple[Self, Judged]:
        """`again` learns the journal's rows anew, even if none of these is among them."""
        if not (len(rows) or again):
            return self, Judged.joined([], rows.times.shape[1])
        journal, fit = self.journal.with_rows(rows), self.fit
        first, anchor, limits = self._window(journal.rows), journal.anchor, self._limits(journal)
        # Otherwise the anchor has to learn new rows too, or to be made, and may as well go on.
        anchor_lags = first <= len(self.journal.rows) if anchor else first < journal.warmup_end
        if fit and not again and self.journal.goes_on_with(rows) and anchor_lags:
            fit, judged = fit.learned(rows, len(rows), limits, self.issued, self.runs)
            if anchor and first:
                anchor = anchor.learned(journal.rows, first, limits, self.issued, self.runs)[0]
                journal = journal.anchored(anchor, first)
        else:
            journal, fit, judged = self._learned_again(journal, limits, notify)
        setup = fit.setup if fit else self.setup  # with the settings that its warm-up chose
        model, issued = replace(self, setup=setup, journal=journal, fit=fit), self.issued
        if journal.anchor:
            issued = journal.anchor.still_needed(issued, model.oldest_time)
        return replace(model, record=self.record.since(model.oldest_time), issued=issued), judged

    def _learned_again(
        self, journal: Journal, limits: Limits, notify: Notify
    ) -> tuple[Journal, Fit | None, Judged]:
        """All of a journal's rows, from its anchor or, without one, from the start."""
        fit, done, parts = journal.anchor, 0, []
        if fit is None:
            journal, fit = self._warmed_up(journal, notify)
            done = journal.warmup_end
        width = journal.rows.times.shape[1]
        if fit is None:
            return journal, None, Judged.joined([], width)
        first = self._window(journal.rows)
        if first >= done:
            rest = journal.rows.only(slice(done, None))
            fit, judged = fit.learned(rest, first - done, limits, self.issued, self.runs)
            journal, done = journal.anchored(fit, first), 0
            parts.append(judged)
        if done < len(journal.rows):
            rest = journal.rows.only(slice(done, None))
            fit, judged = fit.learned(rest, len(rest), limits, self.issued, self.runs)
            parts.append(judged)
        return journal, fit, Judged.joined(parts, width)

    def _warmed_up(self, journal: Journal, notify: Notify) -> tuple[Journal, Fit | None]:
        kind = fit_class(self.setup)
        first, end = kind.warm_up(self.setup, journal.rows)
        rows = journal.rows.only(slice(first, None))
        journal = replace(journal.without_first(first), warmup_end=0)
        if end is None:
            return journal, None
        fit = kind.start(self.setup, rows, end - first, self.runs)
        later = fit.on_grid(rows.only(slice(end - first, None)), ignore)
        rows = fit.on_grid(rows, notify)
        return replace(journal, rows=rows, warmup_end=len(rows) - len(later)), fit

    def _window(self, rows: Observations) -> int:
        """The first row that the journal keeps."""
        if self.corrects and rows.timed:
            return fit_class(self.setup).window(rows)
        return len(rows)

    def _predict_repeats(
        self, fit: Fit, rows: Observations, cells: pd.DataFrame, notify: Notify
    ) -> Forecast:
        """In turns: the second row of each time and site takes the first's place, and so on."""
        turns = cells.groupby(list(cells)).cumcount().to_numpy()
        if turns.max() >= MOST_REPEATS:
            line = rows.lines[turns.argmax()]
            raise InputError(f"over {MOST_REPEATS} rows have the time and site of line {line:,}")
        notices: list[Notice] = []
        parts, places = [], []
        for turn in range(turns.max() + 1):
            chosen = cells[turns <= turn].drop_duplicates(keep="last").index.to_numpy()
            forecast = fit.forecast(rows.only(chosen), self.limits, notices.append)
            parts.append(forecast.only(turns[chosen] == turn))
            places.append(chosen[turns[chosen] == turn])
        count, line = np.sum(turns > 0), rows.lines[np.argmax(turns > 0)]
        fault = "have the time and site of an earlier one, and get a forecast of their own"
        notices.append(ForecastWarning(f"{count:,} row(s) {fault}; see line {line:,}"))
        for notice in {str(notice): notice for notice in notices}.values():
            notify(notice)
        return Forecast.joined(parts).only(np.argsort(np.concatenate(places)))


def fit_class(setup: Setup) -> type[Fit]:
    """The one place that tells a model with a horizon from one without."""
    return PeriodFit if setup.options.horizon else RowFit
