"""Exponential smoothing: a bank of filters, weighted for each row by their errors at its lead."""

import itertools
import math

import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.experts.base import Expert
from clearjax.experts.ets_bank import Bank
from clearjax.experts.rules import around
from clearjax.features.clock import Clock
from clearjax.features.history import keys_of
from clearjax.features.known import Known
from clearjax.tables.zones import DAY

TRIALS = 32
SHARPNESS = 6  # of the weights, for one trial
TINY = 1e-300
SLOTS_AT_ONCE, ROWS_AT_ONCE = 4096, 32  # small arrays stay in the processor's cache


class Ets(Expert):
    """It keeps no state: the filters run over a window of the history before each cut-off.

    For each row they also forecast some recent targets, from as far ahead and at the same time of
    day. These trials give the filters' weights, and the errors of their weighted mean in the same
    trials give the quantiles.
    """

    name = "ets"

    @classmethod
    def suits(cls, clock: Clock) -> bool:
        """Weeks of shorter steps are too long to filter anew for each forecast."""
        return clock.step >= 60

    @property
    def first_weight(self) -> float:
        """A series of long steps has few rows, and filters need the fewest."""
        return 2.0 if self.clock.step > DAY else 1.0

    @property
    def reach(self) -> int:
        return self._window + self._stride

    def quantiles(self, known: Known) -> np.ndarray:
        # A window starts at a multiple of the stride, so near cut-offs share a run of the filters.
        keys = keys_of(known.sites, self._run_starts(known.cutoffs))
        order = np.lexsort((known.cutoffs, keys))
        runs = np.unique(keys[order], return_inverse=True)[1]
        parts = runs // max(1, SLOTS_AT_ONCE // self.reach)
        quantiles = np.empty((len(known), len(LEVELS)))
        for first, end in itertools.pairwise(np.flatnonzero(np.diff(parts, prepend=-1, append=-1))):
            rows, series = order[first:end], runs[first:end] - runs[first]
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                quantiles[rows] = self._quantiles(known.only(rows), series)
        return quantiles

    @property
    def _stride(self) -> int:
        """Slots between the starts of windows: whole seasons."""
        clock = self.clock
        return 7 * clock.day if clock.day > 1 else clock.cycle * math.ceil(24 / clock.cycle)

    @property
    def _memory(self) -> int:
        """The slots that the filters need to settle."""
        clock = self.clock
        if clock.day > 1:
            return (6 if clock.day <= 24 else 3) * 7 * clock.day
        cycles = 52 if clock.step < 7 * DAY else 12
        return min(364, max(72, cycles * clock.cycle))

    @property
    def _window(self) -> int:
        slots = self._memory + self.assignment.horizon + self.assignment.gap
        return self._stride * math.ceil(slots / self._stride)

    def _run_starts(self, cutoffs: np.ndarray) -> np.ndarray:
        """By the local clock, so that a model that learns its time zone late gives the same."""
        clock = self.clock
        local = clock.wall(cutoffs) // clock.step if clock.day > 1 else cutoffs
        return cutoffs - local % self._stride

    def _quantiles(self, known: Known, series: np.ndarray) -> np.ndarray:
        """For rows in the order of their run, which `series` numbers, and of their cut-off."""
        values, origins, leads = self._read(known, series)
        starts = np.maximum(1, origins[:, None] - self._ages(leads))
        times = starts[:, 1:] + leads[:, None]
        targets = values[series[:, None], np.minimum(times, origins[:, None] - 1)]
        targets[times >= origins[:, None]] = np.nan
        targets[:, 1:][np.diff(starts[:, 1:]) == 0] = np.nan  # from before the window

        length = values.shape[1] + 1
        distinct, places = np.unique(series[:, None] * length + starts, return_inverse=True)
        bank = Bank(values, self.clock, self._memory, *np.divmod(distinct, length))
        means = np.empty(starts.shape)
        for first in range(0, len(known), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            forecasts = bank.forecasts(places[rows], leads[rows])
            weights = filter_weights(
                forecasts[:, 1:], targets[rows], leads[rows] / self.clock.cycle
            )
            means[rows] = (forecasts @ weights[..., None])[..., 0]
        return around(means[:, 0], targets - means[:, 1:], known.scale.spread)

    def _read(self, known: Known, series: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The targets of each run, (series, times), and each row's origin and lead in those times.

        Times follow the local clock, so that a season keeps its place when the clock changes.
        """
        latest = known.only(np.flatnonzero(np.diff(series, append=-1)))
        firsts = self._run_starts(latest.cutoffs) - self._window
        slots = firsts[:, None] + np.arange(self.reach)
        targets = latest.past(slots)[..., 0]
        clock = self.clock
        if clock.day == 1 or clock.local or not clock.timezone:
            return targets, known.cutoffs - firsts[series], known.leads

        walls = clock.wall(slots)
        times = np.maximum.accumulate((walls - walls[:, :1]) // clock.step, axis=1)
        new = np.diff(times, prepend=-1) > 0  # an hour that comes twice counts the first time
        values = np.full((len(latest), self.reach + self._stride), np.nan)
        values[np.nonzero(new)[0], times[new]] = targets[new]
        origins = times[series, known.cutoffs - 1 - firsts[series]] + 1
        wanted = (clock.wall(known.slots) - walls[series, 0]) // clock.step
        return values, origins, np.maximum(0, wanted - origins)

    def _ages(self, leads: np.ndarray) -> np.ndarray:
        """How long before each row's origin its own forecast starts, and then each trial.

        The latest trials follow each other by a day, and the others spread over half the memory.
        """
        day, trials = self.clock.day, np.arange(TRIALS)
        room = max(0, self._memory / 2 / day - TRIALS)
        days = trials + (room * (trials / TRIALS) ** 2).astype(int)
        return np.column_stack([np.zeros_like(leads), day * (leads[:, None] // day + 1 + days)])


def filter_weights(forecasts: np.ndarray, targets: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """(rows, filters): a power of the inverse error, which is higher the more trials there are.

    The forecasts, (rows, trials, filters), were made `cycles` ahead, and the latest comes first.
    """
    errors = forecasts - targets[..., None]
    np.abs(errors, out=errors)
    tried = ~np.isnan(errors[..., 0])
    errors[~tried] = 0
    counts = tried * 0.5 ** (np.arange(targets.shape[1]) / TRIALS)
    # A trial that all filters failed, as at a break, says little about which is best.
    sizes = errors.mean(axis=2)
    usual = sizes.sum(axis=1) / np.maximum(1, tried.sum(axis=1))
    shares = counts / (sizes + usual[:, None] + TINY)
    losses = (shares[:, None] @ errors)[:, 0] + TINY
    powers = SHARPNESS * np.sqrt(counts.sum(axis=1)) / (1 + cycles)  # far-sighted trials overlap
    # `**` rounds some powers differently for a single row.
    weights = np.exp(powers[:, None] * np.log(losses.min(axis=1, keepdims=True) / losses))
    return weights / weights.sum(axis=1, keepdims=True)
