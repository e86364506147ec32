"""Inputs that most of warm-up's rows lack: those that start late, and those of a coarser step.

A history holds them as they came. They are filled in and standardised when they are read, from
only the values that the reader may know.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clearjax.features.clock import Clock
from clearjax.features.history import NEVER, SITE, History, sites_and_slots
from clearjax.features.scaling import LIMIT, Scale
from clearjax.tables.zones import DAY

TRIAL_DAYS, TRIAL_STEPS = 7, 14  # the second for steps of a day or more
FEWEST_SLOTS = 6  # with a value in those
GAPS_READ = 5  # the latest gaps between an input's values, which tell its own step
ALIKE = 0.12  # gaps that differ by less than this share are one step, as months are

Slots = tuple[np.ndarray, np.ndarray]  # from the first to before the second


class Sparse(NamedTuple):
    """How such an input is read. Without a spread it is not in use yet, and reads as missing."""

    centre: float = 0.0
    spread: float = 0.0
    held: bool = True  # a value holds until the next; otherwise a line joins the two

    @classmethod
    def fit(cls, history: History, column: int, end: int, clock: Clock) -> Self:
        """From the latest rows before a slot. It stays out of use unless most of them have it."""
        if np.isnan(history.values[:, column]).all():
            return cls()
        first = end - (TRIAL_DAYS * clock.day if clock.step < DAY else TRIAL_STEPS)
        history = history.only(history.slots < end)
        rows = history.only((history.slots >= first) & ~np.isnan(history.values[:, 0]))
        readings, spans = Readings.of(history, column), [(np.array(-NEVER), np.array(end))]
        held, joined = (readings.at(rows.keys, spans, clock, way) for way in (True, False))
        had = ~np.isnan(held)
        if had.sum() <= len(had) / 2 or len(np.unique(rows.slots[had])) < FEWEST_SLOTS:
            return cls()
        scale = Scale.fit(held[had, None])
        # Weather moves on between its values, and a tariff jumps: the target's changes tell which.
        pairs = had[1:] & had[:-1] & (np.diff(rows.keys) == 1)
        changes = np.diff([rows.values[:, 0], held, joined])[:, pairs]
        sizes = np.linalg.norm(changes[1:], axis=1)
        fits = np.abs(changes[1:] @ changes[0]) / np.where(sizes, sizes, 1)
        is_held = fits[0] >= fits[1] or readings.steps.max() * clock.step >= DAY
        return cls(float(scale.centre[0]), float(scale.spread[0]), bool(is_held))

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self.centre) / self.spread, -LIMIT, LIMIT)


class Readings(NamedTuple):
    """The values that one column of a history has, between two that stand for none."""

    keys: np.ndarray
    values: np.ndarray
    steps: np.ndarray  # the slots between values, as they had been coming by then; 1 if unevenly

    @classmethod
    def of(cls, history: History, column: int) -> Self:
        present = ~np.isnan(history.values[:, column])
        keys = np.concatenate([[-SITE], history.keys[present], [np.iinfo(np.int64).max // 2]])
        values = np.pad(history.values[present, column], 1, constant_values=np.nan)
        return cls(keys, values, _steps(keys))

    def at(
        self,
        keys: np.ndarray,
        spans: list[Slots],
        clock: Clock,
        held: bool,
        lookup: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """At these keys, from only the values whose slots lie in one of the spans.

        `lookup` gives other values for the keys that have one.
        """

        def known(places: np.ndarray) -> np.ndarray:
            slots = sites_and_slots(self.keys[places])[1]
            inside = [(first <= slots) & (slots < end) for first, end in spans]
            values = lookup(self.keys[places]) if lookup else self.values[places]
            return np.where(np.any(inside, axis=0), values, np.nan)

        last = np.searchsorted(self.keys, keys, side="right") - 1
        since, until = keys - self.keys[last], self.keys[last + 1] - keys
        step, before, after = self.steps[last], known(last), known(last + 1)
        values = np.where(since < step, before, np.nan)
        if not held:
            joined = before + (after - before) * since / (since + until)
            near = (since + until <= 2 * step) & (step > 1) & ~np.isnan(joined)
            values = np.where(near, joined, values)
        daily = (np.abs(step - clock.day) <= ALIKE * clock.day) & (step > 1)
        if daily.any():  # a day's value is for all of that day, whichever row has it
            slots = sites_and_slots(keys)[1]
            day = clock.periods(slots)
            earlier = clock.periods(slots - np.minimum(since, 2 * clock.day)) == day
            later = clock.periods(slots + np.minimum(until, 2 * clock.day)) == day
            of_day = np.where(earlier, before, np.where(later, after, np.nan))
            values = np.where(daily, of_day, values)
        return values


def is_coarse(keys: np.ndarray) -> bool:
    """Whether an input, given the rising keys of its values, mostly comes at longer steps."""
    return bool(np.sum(_steps(keys) > 1) >= max(2, len(keys) / 2))


def _steps(keys: np.ndarray) -> np.ndarray:
    """At each key: the longest of the latest gaps that are alike, if most of them are."""
    gaps = np.diff(keys, prepend=keys[0] - SITE).astype(float)
    gaps[gaps > SITE // 2] = np.nan  # from another site
    latest = sliding_window_view(
        np.pad(gaps, (GAPS_READ - 1, 0), constant_values=np.nan), GAPS_READ
    )
    same_site = np.cumsum(np.isnan(latest[:, ::-1]), axis=1)[:, ::-1] == 0
    latest = np.where(same_site, latest, np.inf)
    alike = latest <= (1 + ALIKE) * latest.min(axis=1, keepdims=True)
    most = np.sum(alike & same_site, axis=1) > np.maximum(1, same_site.sum(axis=1) / 2)
    return np.where(most, np.where(alike, latest, 0).max(axis=1), 1)
