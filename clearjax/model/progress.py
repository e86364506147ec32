"""A forecast model after its warm-up: rows go into its history, and whole periods are learned."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS, MEDIAN, probits
from clearjax.features import past
from clearjax.features.context import View, filled
from clearjax.features.history import SITE, History, keys_of
from clearjax.features.sites import Sites
from clearjax.features.timeline import Features, Timeline
from clearjax.model.calibration import Calibration
from clearjax.model.engine import Engine
from clearjax.model.layout import Layout
from clearjax.model.pretrained import CONTEXT

AT_ONCE = 2048  # rows whose features are made together; it bounds the memory
GUESSES = 12  # at a missing input
NEVER = SITE // 4  # a slot after all others


class Issued(NamedTuple):
    """Targets, and their forecasts from before they were known."""

    y: np.ndarray
    quantiles: np.ndarray
    naive: np.ndarray


class Batch(NamedTuple):
    """Rows in time order, as a history holds them."""

    sites: np.ndarray
    slots: np.ndarray
    values: np.ndarray

    @property
    def keys(self) -> np.ndarray:
        return keys_of(self.sites, self.slots)

    def only(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(*(part[rows] for part in self))


@dataclass
class Progress:
    """All that changes as rows are learned. Its members are replaced, never changed in place."""

    layout: Layout
    seed: int
    limits: tuple[float, float]
    sites: Sites
    history: History
    pending: np.ndarray  # the keys of rows whose period has not ended
    now: int  # the slot after the last target of any site
    engine: Engine
    calibration: Calibration = field(default_factory=Calibration.start)

    @classmethod
    def start(
        cls,
        layout: Layout,
        seed: int,
        limits: tuple[float, float],
        sites: Sites,
        rows: Batch,
        start_engine: Callable[[np.ndarray, np.ndarray], Engine],
    ) -> Self:
        history = History.empty(rows.values.shape[1]).with_rows(rows.keys, rows.values)
        rows = rows.only(~np.isnan(rows.values[:, 0]))
        sites = sites.having_seen(rows.sites, rows.values[:, 0])[0]
        now = int(rows.slots.max()) + 1
        self = cls(layout, seed, limits, sites, history, rows.keys[:0], now, None)  # type: ignore[arg-type]
        periods, examples = layout.clock.periods(rows.slots), []
        for period in np.unique(periods).tolist():
            _, features, y, _ = self._examples(period, rows.only(periods == period))
            examples.append((features.x, (y - features.centre) / features.spread))
        self.engine = start_engine(*map(np.concatenate, zip(*examples, strict=True)))
        return self

    @cached_property
    def timeline(self) -> Timeline:
        return self.layout.timeline

    @property
    def reach(self) -> int:
        """The slots of history that a site keeps."""
        clock, horizon, gap = self.layout.schedule
        needed = (past.CYCLES + 1) * clock.cycle + horizon + gap
        return max(needed, CONTEXT * bool(self.layout.outlook.pretrained))

    def origins(self, sites: np.ndarray) -> np.ndarray:
        """The slot after each site's last target; for a new site, after any site's."""
        return self.history.origins(sites, np.full(len(sites), self.now))

    def learned_targets(
        self, sites: np.ndarray, slots: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's, or NaN; and which rows are older than their site's history."""
        own = self.history.origins(sites, np.full(len(sites), NEVER))
        old = (own < NEVER) & (slots < own - self.reach)
        return self.history.at(keys_of(sites, slots))[:, 0], old

    def learn(self, rows: Batch) -> list[Issued]:
        periods, issued = self.layout.clock.periods(rows.slots), []
        for part in np.split(np.arange(len(periods)), np.flatnonzero(np.diff(periods)) + 1):
            new = rows.only(part)
            self.history = self.history.with_rows(new.keys, new.values)
            if len((new := new.only(~np.isnan(new.values[:, 0]))).slots):
                self.pending = np.union1d(self.pending, new.keys)
                self.now = max(self.now, int(new.slots.max()) + 1)
                issued += self._learn_ended()
        self.history = self.history.only(self.history.slots < self.now + self.reach)
        return issued

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray], timezone: str) -> Self:
        old, (keys, values) = self.layout.clock, self.history
        clock = old._replace(timezone=timezone).aligned(converted(old.instants(self.history.slots)))

        def moved(slots: np.ndarray) -> np.ndarray:
            return clock.slots(converted(old.instants(slots)))[0]

        def rekeyed(keys: np.ndarray) -> np.ndarray:
            rows = History(keys, values[:0])
            return keys_of(rows.sites, moved(rows.slots))

        return replace(
            self,
            layout=self.layout._replace(clock=clock),
            history=History.empty(values.shape[1]).with_rows(rekeyed(keys), values),
            pending=np.unique(rekeyed(self.pending)),
            now=int(moved(np.array([self.now - 1]))[0]) + 1,
        )

    def forecast(self, history: History, view: View) -> np.ndarray:
        """(rows, levels)."""
        parts = [view.only(slice(i, i + AT_ONCE)) for i in range(0, len(view.slots), AT_ONCE)]
        return np.vstack([self._quantiles(self._features(history, p), p.sites)[0] for p in parts])

    def forecast_lacking(self, history: History, view: View) -> np.ndarray:
        """For rows that lack an input: the mixture of the forecasts with each recent cycle's."""
        clock, ahead = self.layout.clock, self.timeline.ahead
        keys = keys_of(view.sites, view.slots)
        cycles = clock.known_cycles(view.slots, view.cutoffs, GUESSES)
        own, guesses = history.at(keys), []
        for times in clock.cycles_back(view.slots, cycles).T:
            guess = own.copy()
            guess[:, ahead] = filled(own, history.at(keys_of(view.sites, times)))[:, ahead]
            guesses.append(self.forecast(history.with_rows(keys, guess), view))
        mean, doubt = np.mean(guesses, axis=0), np.std(guesses, axis=0, ddof=1)[:, [MEDIAN]]
        sides = np.hypot(mean - mean[:, [MEDIAN]], doubt * probits(LEVELS)) * np.sign(
            probits(LEVELS)
        )
        return np.clip(mean[:, [MEDIAN]] + sides, *self.limits)

    def _learn_ended(self) -> list[Issued]:
        clock, waiting = self.layout.clock, History(self.pending, self.history.at(self.pending))
        rows = Batch(waiting.sites, waiting.slots, waiting.values)
        periods, issued = clock.periods(rows.slots), []
        ended = periods < clock.periods(np.array([self.now]))
        for period in np.unique(periods[ended]).tolist():
            issued.append(self._learn_period(period, rows.only(periods == period)))
        self.pending = self.pending[~ended]
        return issued

    def _learn_period(self, period: int, rows: Batch) -> Issued:
        # A new site has no scale but that of these rows. The others' must not know them yet.
        new = self.sites.sums[rows.sites, 1] == 0
        self.sites = self.sites.having_seen(rows.sites[new], rows.values[new, 0])[0]
        view, features, y, count = self._examples(period, rows)
        quantiles, lead, level = (part[:count] for part in self._quantiles(features, view.sites))
        self.calibration = self.calibration.judged(quantiles, lead, level, y[:count])
        self.engine = self.engine.learned(
            features.x, (y - features.centre) / features.spread, count
        )
        self.sites = self.sites.having_seen(rows.sites[~new], rows.values[~new, 0])[0]

        sites, history = np.arange(len(self.sites.sums)), self.history
        ends = history.origins(sites, np.full(len(sites), NEVER))
        ends = np.minimum(ends, self.layout.clock.period_start(period + 1))
        self.history = history.only(history.slots >= ends[history.sites] - self.reach)
        naive = features.centre + features.spread * features.x[:, 0]
        return Issued(y[:count], quantiles, naive[:count])

    def _examples(self, period: int, rows: Batch) -> tuple[View, Features, np.ndarray, int]:
        view, count = self.layout.schedule.examples(period, rows.sites, rows.slots, self.seed)
        y = self.history.at(keys_of(view.sites, view.slots))[:, 0]
        return view, self._features(self.history, view), y, count

    def _features(self, history: History, view: View) -> Features:
        return self.timeline.features(history, view, self.sites.scale(view.sites))

    def _quantiles(self, features: Features, sites: np.ndarray) -> tuple[np.ndarray, ...]:
        """Calibrated, and the lead and the level by which they were."""
        x, centre, spread, leads = features
        raw = centre[:, None] + spread[:, None] * self.engine.quantiles(x)
        (_, horizon, gap), scale = self.layout.schedule, self.sites.scale(sites)
        lead, level = (
            np.maximum(leads - gap, 0) / horizon,
            (raw[:, MEDIAN] - scale.centre) / scale.spread,
        )
        return np.clip(self.calibration.apply(raw, lead, level), *self.limits), lead, level
