"""Finds values that are wildly at odds with a column's past: markers, other units, stuck sensors.

The limits are wide, since storms and price spikes must pass.
"""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

_NINES = np.array([999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 999_999])
MARKERS = np.hstack([_NINES, -_NINES, -99, -99.9, -99.99, -200, 32_767, -32_768, 65_535])
# In spans of the known range, beyond it: for one value, and for a stretch of targets or of inputs.
WILD, FAR, FAR_INPUT = 100, 5, 2.5
JUMP = 0.5  # spans; a column that never leaves its range by more at once is only rising or falling
# Times below the largest. A target that often stays small may well be tiny, as on a calm day.
SMALL, TINY = 30, 300
STRETCH = 12  # rows, both the fewest in a stretch and the longest break in it
SETTLED = 50  # changes of value, before a column's range counts as known
AT_ONCE = 1024  # rows that are judged by one state of the past


class Cause(IntEnum):
    """Why a value is doubted."""

    NONE = 0
    MARKER = 1
    UNIT = 2
    SPIKE = 3
    STUCK = 4
    MISTIMED = 5  # its row's time is, and not the value itself


class Past(NamedTuple):
    """What is known of some columns, with an entry for each. They have no bearing on each other."""

    low: np.ndarray
    high: np.ndarray
    at_low: np.ndarray  # counts, as are the next four
    at_high: np.ndarray
    rows: np.ndarray
    changes: np.ndarray
    quiet: np.ndarray  # small values after a small one
    last: np.ndarray
    run: np.ndarray  # of the last value
    longest: np.ndarray  # of the runs that have ended

    @classmethod
    def empty(cls, columns: int) -> Self:
        unknown = dict.fromkeys(("low", "high", "last"), np.full(columns, np.nan))
        return cls(**dict.fromkeys(cls._fields, np.zeros(columns)) | unknown)

    def after(self, values: np.ndarray) -> Self:
        """With more values, (rows, columns), of which some may be missing."""
        lasts, runs = self._runs(values)
        previous, changed = lasts[:-1], (runs[1:] == 1) & ~np.isnan(values)
        # A run that ends in a gap may have been cut short as stuck.
        follows = np.vstack([np.ones(len(self.low), bool), ~np.isnan(values[:-1])])
        ended = np.where(changed & follows & (previous != 0), runs[:-1], 0)
        larger = np.maximum(np.abs(values), np.abs(previous))
        lows, highs = (ends[1:] for ends in _running_ends(values, self.low, self.high))
        return self._replace(
            low=lows[-1],
            high=highs[-1],
            at_low=np.where(lows[-1] == self.low, self.at_low, 0) + (values == lows[-1]).sum(0),
            at_high=np.where(highs[-1] == self.high, self.at_high, 0)
            + (values == highs[-1]).sum(0),
            rows=self.rows + np.isfinite(values).sum(axis=0),
            changes=self.changes + changed.sum(axis=0),
            quiet=self.quiet + (larger < np.fmax(-lows, highs) / SMALL).sum(axis=0),
            last=lasts[-1],
            run=runs[-1],
            longest=np.maximum(self.longest, ended.max(axis=0)),
        )

    def causes(self, values: np.ndarray, is_target: np.ndarray) -> np.ndarray:
        """The `Cause` of doubt in each of the next values, (rows, columns)."""
        causes, past = np.zeros(values.shape, np.int8), self
        for first in range(0, len(values), AT_ONCE):
            if first:
                done = slice(first - AT_ONCE, first)
                past = past.after(np.where(causes[done] == Cause.NONE, values[done], np.nan))
            ahead = slice(first, first + 2 * AT_ONCE)  # so that no stretch is cut in two
            found = past._causes(values[ahead], is_target, whole=len(values) <= AT_ONCE)
            causes[ahead] = np.maximum(causes[ahead], found)
        return causes

    def spans_beyond(self, values: np.ndarray) -> np.ndarray:
        """How far values lie outside a known range; NaN where none is known."""
        return np.where(self.changes >= SETTLED, beyond(values, self.low, self.high), np.nan)

    def _runs(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last value and how often it has come in a row: at first, and after each row."""
        values, rows = np.vstack([self.last, values]), np.arange(len(values) + 1)[:, None]
        present = ~np.isnan(values)
        lasts = np.take_along_axis(values, np.maximum.accumulate(np.where(present, rows, 0)), 0)
        changed = present[1:] & (values[1:] != lasts[:-1])
        counts = np.cumsum(present[1:], axis=0)
        starts = np.maximum.accumulate(np.where(changed, counts - 1, -self.run))
        return lasts, np.vstack([self.run, counts - starts])

    def _causes(self, values: np.ndarray, is_target: np.ndarray, whole: bool) -> np.ndarray:
        runs = np.where(np.isnan(values), 0, self._runs(values)[1][1:])
        low, high, settled = self.low.copy(), self.high.copy(), self.changes >= SETTLED
        low[~settled] = high[~settled] = np.nan
        # Until the range is known, the rows themselves must tell what is usual.
        young = ~settled & ((runs == 1).sum(axis=0) >= SETTLED / 4)
        if young.any():
            low[young], high[young] = usual_range(values[:, young])
        spans, causes = beyond(values, low, high), np.zeros(values.shape, np.int8)
        strange = spans > np.where(is_target, FAR, FAR_INPUT)
        if strange.any():
            lows, highs = _running_ends(values, low, high)
            strange &= (beyond(values, lows[:-1], highs[:-1]) > JUMP).any(axis=0)
        causes[strange & (spans > WILD)] = Cause.SPIKE
        never_small = is_target & settled & (self.quiet < 0.005 * self.rows)
        strange |= never_small & (values != 0) & (np.abs(values) < np.maximum(-low, high) / TINY)
        for column in np.flatnonzero(strange.sum(axis=0) >= 3):
            unit = _other_unit(strange[:, column], spans[:, column], values[:, column], whole)
            causes[unit & ~np.isnan(values[:, column]), column] = Cause.UNIT

        lively = self.changes >= np.maximum(2 * SETTLED, self.rows / 2)
        stuck = lively & (runs >= np.maximum(STRETCH, 3 * self.longest)) & (values != 0)
        stuck &= is_target | ((low < values) & (values < high))
        for row, column in np.argwhere(stuck):
            own = slice(max(0, row + 2 - int(runs[row, column])), row + 1)  # all but the first
            sound = (causes[own, column] == Cause.NONE) & (runs[own, column] > 1)
            causes[own, column][sound] = Cause.STUCK

        marked = np.isin(values, MARKERS)
        if marked.any():
            others = np.vstack([self.low, self.high, np.where(marked, np.nan, values)])
            low, high = np.fmin.reduce(others), np.fmax.reduce(others)
            apart = np.fmax(low - values, values - high) > high - low
            causes[marked & (apart | ((values < 0) & (low >= 0)))] = Cause.MARKER
        return causes


def usual_range(values: np.ndarray) -> np.ndarray:
    """Each column's ends: from its middle 80% out to the first wide gap, so along any long tail."""
    frame = pd.DataFrame(values)  # a value counts once while it lasts, or dry days would hide rain
    ends = frame.mask(frame.diff() == 0).quantile([0.1, 0.9]).to_numpy()
    for _ in range(20):
        near = np.vstack([ends, np.where(beyond(values, *ends) <= 2, values, np.nan)])
        before, ends = ends, np.array([np.fmin.reduce(near), np.fmax.reduce(near)])
        if np.array_equal(before, ends, equal_nan=True):
            break
    return ends


def wild_rows(values: np.ndarray) -> np.ndarray:
    """Those with a value so far from the bulk that it would set its column's scale alone."""
    return np.fmax.reduce(beyond(values, *usual_range(values)), axis=1) > WILD


def _running_ends(
    values: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A range at first, and after each row."""
    lows = np.fmin.accumulate(np.vstack([low, values]))
    return lows, np.fmax.accumulate(np.vstack([high, values]))


def beyond(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """In spans. NaN where the range has none."""
    with np.errstate(over="ignore"):
        return np.fmax(low - values, values - high) / np.where(high > low, high - low, np.nan)


def _other_unit(
    strange: np.ndarray, spans: np.ndarray, values: np.ndarray, whole: bool
) -> np.ndarray:
    """The stretches of strange values, with the rows among them that look usual by chance."""
    found, places = np.zeros(len(values), bool), np.flatnonzero(strange)
    share = len(places) / np.sum(np.abs(values) > 0)
    if whole and share >= 0.5 and (len(places) >= STRETCH or np.sum(spans > WILD) >= 3):
        return ~found
    for stretch in np.split(places, np.flatnonzero(np.diff(places) > STRETCH) + 1):
        first, last = stretch[0], stretch[-1] + 1
        long = len(stretch) >= max(STRETCH, (last - first) / 3)
        if long or np.sum(spans[stretch] > WILD) >= 3:
            found[first:last] = True
            for side in (slice(first, None, -1), slice(last - 1, None)):
                found[side] |= np.logical_and.accumulate(found[side] | (spans[side] > 0))
    return found
