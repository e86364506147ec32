"""The lifecycle of a model in service: screen, warm up, learn, correct and predict."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, ForecastWarning, Notice, Notify, ignore
from clearjax.features.columns import is_numeric
from clearjax.model import keys
from clearjax.model.fit import Fit, Judged, Retime
from clearjax.model.forecasts import Forecast, IssuedForecasts, Limits, Track
from clearjax.model.journal import Journal
from clearjax.model.options import Bounds
from clearjax.model.period_fit import PeriodFit
from clearjax.model.row_fit import RowFit
from clearjax.model.screen import Finding, Screen
from clearjax.model.setup import Setup
from clearjax.model.table_format import TableFormat
from clearjax.tables.labelled import Observations, report_skipped

MOST_REPEATS = 100  # rows to predict that have one time and site


class Learned(NamedTuple):
    """What a call of `learn` gave."""

    model: "LiveModel"
    rows: Observations  # those that were new or changed, and not held back
    new: int  # targets
    corrected: int
    held: int
    findings: list[Finding]  # why rows were held back
    times: np.ndarray  # of the track's rows
    track: Track  # the new targets beside their forecasts


@dataclass(frozen=True)
class LiveModel:
    """A model that takes rows in blocks of any size. It is immutable: learning gives a new one.

    Frames hold float64 or text columns, named as in the setup.
    """

    setup: Setup
    screen: Screen
    journal: Journal
    fit: Fit | None = None  # from the end of warm-up on
    issued: IssuedForecasts = field(default_factory=IssuedForecasts)  # for the journal's rows
    table: TableFormat = field(default_factory=TableFormat)
    bounds: Bounds = field(default_factory=Bounds)
    rows_learned: int = 0
    rows_skipped: int = 0
    corrects: bool = True  # false saves the journal's time, where no row will come again

    @classmethod
    def new(cls, setup: Setup) -> Self:
        return cls(setup, Screen.start(setup.columns), Journal(setup.group))

    @property
    def needed_columns(self) -> list[str]:
        return self.fit.columns if self.fit else list(self.setup.columns)

    @property
    def text_columns(self) -> dict[str, bool | None]:
        """Whether each needed column holds text. In warm-up, numbers may yet turn out as codes."""
        if self.fit:
            categories = self.fit.pipeline.encoding.categories
            return {name: categories.get(name) is not None for name in self.needed_columns}
        kinds: dict[str, bool | None] = dict.fromkeys(self.needed_columns)
        for name, column in self.journal.rows.features.items():
            if not is_numeric(column) and column.notna().any():
                kinds[name] = True
        return kinds

    @property
    def warmup_needs(self) -> str:
        return fit_class(self.setup).needs(self.setup, self.journal.rows)

    @property
    def limits(self) -> Limits:
        return Limits(self.bounds, self.screen.likely_bounds(self.bounds))

    @cached_property
    def current(self) -> Fit:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fit:
            return self.fit
        if not self.journal.rows.has_target.any():
            raise InputError("the model has not learned any row with a target yet")
        return fit_class(self.setup).start(self.setup, self.journal.rows, None)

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
            accept: learns suspect rows too.
            repeats: how often to learn each row of a block without times.
            scored: forecasts the rows first, as a job that came before them would have.
        """
        if self.fit:
            rows = self.fit.on_grid(rows, notify)
        rows, is_revision = self._news(rows, notify)
        screen, held, findings = self.screen.screened(rows, self.setup, accept)
        rows, is_revision = rows.only(~held), is_revision[~held]
        if repeats is not None:
            repeated = np.repeat(np.arange(len(rows)), repeats[~held])
            rows, is_revision = rows.only(repeated), is_revision[repeated]
        new = rows.only(rows.has_target & ~is_revision)

        issued, track = self._as_issued(new, scored)
        model = replace(self, screen=screen, issued=issued)
        model, judged = model._with_rows(rows, notify)
        times = new.times
        if track is None:
            is_new = keys.places(judged.times, new.times) >= 0
            times, track = judged.times[is_new], judged.track.only(is_new)
        model = replace(
            model,
            rows_learned=self.rows_learned + len(new),
            rows_skipped=self.rows_skipped + int(held.sum()),
        )
        counts = len(new), int(is_revision.sum()), int(held.sum())
        return Learned(model, rows, *counts, findings, times, track)

    def predict(self, rows: Observations, notify: Notify, *, intervals: bool = True) -> Forecast:
        """For rows in any order. Their targets are not read.

        Without `intervals`, a provisional fit spares itself the further fits that those need.
        """
        fit = self.current if intervals else replace(self.current, provisional=False)
        features = self.screen.without_wild(rows.features)
        rows = replace(rows, features=features, target=np.full(len(rows), np.nan))
        if not self.setup.options.reads_time:
            return fit.forecast(rows, self.limits, notify)
        sites = fit.sites.of_rows(rows.features, self.setup.group, len(rows))[1]
        cells = pd.DataFrame({"site": sites, "slot": fit.pipeline.slots(rows.times)})
        if not cells.duplicated().any():
            return fit.forecast(rows, self.limits, notify)
        return self._predict_repeats(rows, cells, notify)

    def retimed(self, converted: Retime, timezone: str) -> Self:
        """In another time zone, given how its times, (rows, keys), become instants there."""
        setup, anchor = replace(self.setup, timezone=timezone), self.journal.anchor
        journal = self.journal.retimed(converted)
        return replace(
            self,
            setup=setup,
            journal=replace(journal, anchor=anchor.retimed(setup, converted) if anchor else None),
            fit=self.fit.retimed(setup, converted) if self.fit else None,
            issued=self.issued.retimed(converted),
        )

    def _news(self, rows: Observations, notify: Notify) -> tuple[Observations, np.ndarray]:
        """The rows that tell something new, and which of those revise a learned row."""
        if not (rows.timed and len(rows)):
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
        return rows.only(news), has_old[news]

    def _as_issued(self, new: Observations, scored: bool) -> tuple[IssuedForecasts, Track | None]:
        """Forecasts the new rows. It gives their track if one forecast covers them all."""
        options, issued = self.setup.options, self.issued
        if not (len(new) and self.rows_learned and (scored or options.pretrained)):
            return issued, None
        # A provisional fit may fail on too few rows, or on numbers that have turned out as codes.
        with contextlib.suppress(*([] if self.fit else [InputError])):
            covered = self.current.covers(new)
            whole = covered.all() and not options.gap
            if covered.any() and (whole or options.pretrained):
                forecast = self.predict(new.only(covered), ignore)
                if options.pretrained:  # the blend learns from its members' forecasts
                    issued = issued.with_rows(new.only(covered), options.group, forecast)
                if whole:
                    return issued, Track.of(new.target, forecast.outputs)
        return issued, None

    def _with_rows(self, rows: Observations, notify: Notify) -> tuple[Self, Judged]:
        if not len(rows):
            return self, Judged.joined([], rows.times.shape[1])
        journal, fit = self.journal.with_rows(rows), self.fit
        first, anchor = self._window(journal.rows), journal.anchor
        # Otherwise the anchor has to learn new rows too, or to be made, and may as well go on.
        anchor_lags = first <= len(self.journal.rows) if anchor else first < journal.warmup_end
        if fit and self.journal.goes_on_with(rows) and anchor_lags:
            fit, judged = fit.learned(rows, len(rows), self.limits, self.issued)
            if anchor and first:
                anchor = anchor.learned(journal.rows, first, self.limits, self.issued)[0]
                journal = journal.anchored(anchor, first)
        else:
            journal, fit, judged = self._learned_again(journal, notify)
        oldest = journal.rows.times[0] if len(journal.rows) else journal.last_time
        issued = self.issued if oldest is None else self.issued.since(oldest)
        return replace(self, journal=journal, fit=fit, issued=issued), judged

    def _learned_again(
        self, journal: Journal, notify: Notify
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
            fit, judged = fit.learned(rest, first - done, self.limits, self.issued)
            journal, done = journal.anchored(fit, first), 0
            parts.append(judged)
        if done < len(journal.rows):
            rest = journal.rows.only(slice(done, None))
            fit, judged = fit.learned(rest, len(rest), self.limits, self.issued)
            parts.append(judged)
        return journal, fit, Judged.joined(parts, width)

    def _warmed_up(self, journal: Journal, notify: Notify) -> tuple[Journal, Fit | None]:
        kind = fit_class(self.setup)
        first, end = kind.warm_up(self.setup, journal.rows)
        rows = journal.rows.only(slice(first, None))
        journal = replace(journal.without_first(first), warmup_end=0)
        if end is None:
            return journal, None
        fit = kind.start(self.setup, rows, end - first)
        later = fit.on_grid(rows.only(slice(end - first, None)), ignore)
        rows = fit.on_grid(rows, notify)
        return replace(journal, rows=rows, warmup_end=len(rows) - len(later)), fit

    def _window(self, rows: Observations) -> int:
        """The first row that the journal keeps."""
        if self.corrects and rows.timed:
            return fit_class(self.setup).window(rows)
        return len(rows)

    def _predict_repeats(self, rows: Observations, cells: pd.DataFrame, notify: Notify) -> Forecast:
        """In turns: the second row of each time and site takes the first's place, and so on."""
        turns = cells.groupby(list(cells)).cumcount().to_numpy()
        if turns.max() >= MOST_REPEATS:
            line = rows.lines[turns.argmax()]
            raise InputError(f"over {MOST_REPEATS} rows have the time and site of line {line:,}")
        notices: list[Notice] = []
        parts, places = [], []
        for turn in range(turns.max() + 1):
            chosen = cells[turns <= turn].drop_duplicates(keep="last").index.to_numpy()
            forecast = self.current.forecast(rows.only(chosen), self.limits, notices.append)
            parts.append(forecast.values[turns[chosen] == turn])
            places.append(chosen[turns[chosen] == turn])
        count, line = np.sum(turns > 0), rows.lines[np.argmax(turns > 0)]
        fault = "have the time and site of an earlier one, and get a forecast of their own"
        notices.append(ForecastWarning(f"{count:,} row(s) {fault}; see line {line:,}"))
        for notice in {str(notice): notice for notice in notices}.values():
            notify(notice)
        return Forecast(np.vstack(parts)[np.argsort(np.concatenate(places))])


def fit_class(setup: Setup) -> type[Fit]:
    """The one place that tells a model with a horizon from one without."""
    return PeriodFit if setup.options.horizon else RowFit
