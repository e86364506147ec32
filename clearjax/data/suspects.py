"""Finds values that are wildly at odds with a column's past: markers, other units, stuck sensors.

The limits are wide, since storms and price spikes must pass.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

_NINES = np.array([999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 999_999])
MARKERS = np.hstack([_NINES, -_NINES, -99, -99.9, -99.99, -200, 32_767, -32_768, 65_535])
# In spans of the known range, beyond it: for one value, and for a stretch of them.
WILD, FAR = 100, 5
# Times below the largest. A target that often stays small may well be tiny, as on a calm day.
SMALL, TINY = 30, 300
STRETCH = 12  # rows, both the fewest in a stretch and the longest break in it
SETTLED = 50  # changes of value, before a column's range counts as known
# Another level that lasts so many calls and rows, or a long stretch of one call, is the new normal.
LASTING_CALLS, LASTING_ROWS, AT_ONCE = 7, 168, 1024
MARKER, UNIT, SPIKE, STUCK = 1, 2, 3, 4
CAUSES = {
    MARKER: "a marker of missing values? Pass --missing={value:.10g}",
    UNIT: "another unit?",
    SPIKE: "a faulty reading?",
    STUCK: "a stuck sensor?",
}


class Past(NamedTuple):
    """What is known of one site's columns; an entry for each, the target's first."""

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
    strange_calls: np.ndarray  # in a row, that ended at another level
    strange_rows: np.ndarray

    @classmethod
    def empty(cls, columns: int) -> Self:
        unknown = dict.fromkeys(("low", "high", "last"), np.full(columns, np.nan))
        return cls(**dict.fromkeys(cls._fields, np.zeros(columns)) | unknown)

    def screened(self, values: np.ndarray, accept: bool) -> tuple[Self, np.ndarray]:
        """The past with those rows that are sound, and each value's cause of doubt, or 0."""
        causes, past = np.zeros(values.shape, np.int8), self
        for first in range(0, len(values), AT_ONCE):
            rows, ahead = slice(first, first + AT_ONCE), slice(first, first + 2 * AT_ONCE)
            runs = past._runs(values[ahead])
            if not accept:
                found = past._causes(values[ahead], runs, whole=len(values) <= AT_ONCE)
                causes[ahead] = np.maximum(causes[ahead], found)
            past = past._with(values[rows], runs[:AT_ONCE], causes[rows].max(axis=1) == 0)
        strange = np.isin(causes, (UNIT, SPIKE))
        lasts = strange[-STRETCH:].any(axis=0)
        calls, count = self.strange_calls + 1, self.strange_rows + strange.sum(axis=0)
        return past._replace(strange_calls=lasts * calls, strange_rows=lasts * count), causes

    def is_wild(self, values: np.ndarray) -> np.ndarray:
        """For single values, such as the inputs of a forecast."""
        beyond = np.where(self.changes >= SETTLED, _beyond(values, self.low, self.high), 0)
        return (beyond > WILD) | (np.isin(values, MARKERS) & (beyond > 1))

    def _runs(self, values: np.ndarray) -> np.ndarray:
        """How many equal values end at each row."""
        rows = np.arange(1, len(values) + 1)[:, None]
        changed = values != np.vstack([self.last, values[:-1]])
        return rows + 1 - np.maximum.accumulate(np.where(changed, rows, 1 - self.run), axis=0)

    def _causes(self, values: np.ndarray, runs: np.ndarray, whole: bool) -> np.ndarray:
        low, high, settled = self.low, self.high, self.changes >= SETTLED
        if not settled.all():  # the rows themselves must tell what is usual
            enough = ((runs == 1) & ~np.isnan(values)).sum(axis=0) >= SETTLED / 4
            bulk = np.where(enough, usual_range(values), np.nan)
            low, high = np.where(settled, [low, high], bulk)
        beyond, causes = _beyond(values, low, high), np.zeros(values.shape, np.int8)
        causes[beyond > WILD] = SPIKE
        strange = beyond > FAR
        if settled[0] and self.quiet[0] < 0.005 * self.rows[0]:
            strange[:, 0] |= (values[:, 0] != 0) & (
                np.abs(values[:, 0]) < max(-low[0], high[0]) / TINY
            )
        for column in np.flatnonzero(strange.sum(axis=0) >= 3):
            unit = _other_unit(strange[:, column], beyond[:, column], values[:, column], whole)
            causes[unit, column] = UNIT
        lasting = (self.strange_calls >= LASTING_CALLS) & (self.strange_rows >= LASTING_ROWS)
        lasting |= (causes > 0).sum(axis=0) >= AT_ONCE
        causes[:, lasting] = 0

        stuck = (runs >= np.maximum(STRETCH, 3 * self.longest)) & (
            self.changes >= np.maximum(2 * SETTLED, self.rows / 2)
        )
        for row, column in zip(
            *np.nonzero(stuck & (low < values) & (values < high) & (values != 0)), strict=True
        ):
            causes[max(0, row + 1 - int(runs[row, column])) : row + 1, column] = STUCK
        if (marked := np.isin(values, MARKERS)).any():
            others = np.vstack([self.low, self.high, np.where(marked, np.nan, values)])
            low, high = np.fmin.reduce(others), np.fmax.reduce(others)
            apart = np.fmax(low - values, values - high) > high - low
            causes[marked & (apart | ((values < 0) & (low >= 0)))] = MARKER
        return causes

    def _with(self, values: np.ndarray, runs: np.ndarray, sound: np.ndarray) -> Self:
        before, previous = np.vstack([self.run, runs[:-1]]), np.vstack([self.last, values[:-1]])
        usual = (before < np.maximum(STRETCH, 3 * self.longest)) | (self.changes < 2 * SETTLED)
        usual |= np.append(False, sound[:-1])[:, None]
        ended = np.where((runs == 1) & (previous != 0) & usual, before, 0)
        kept = np.where(sound[:, None], values, np.nan)
        larger = np.maximum(np.abs(kept), np.abs(previous))
        lows = np.fmin.accumulate(np.vstack([self.low, kept]))[1:]
        highs = np.fmax.accumulate(np.vstack([self.high, kept]))[1:]
        return self._replace(
            low=lows[-1],
            high=highs[-1],
            at_low=self.at_low * (lows[-1] == self.low) + (kept == lows[-1]).sum(axis=0),
            at_high=self.at_high * (highs[-1] == self.high) + (kept == highs[-1]).sum(axis=0),
            rows=self.rows + np.isfinite(kept).sum(axis=0),
            changes=self.changes + ((runs == 1) & np.isfinite(kept)).sum(axis=0),
            quiet=self.quiet + (larger < np.fmax(-lows, highs) / SMALL).sum(axis=0),
            last=values[-1],
            run=runs[-1],
            longest=np.maximum(self.longest, ended.max(axis=0)),
        )


def usual_range(values: np.ndarray) -> np.ndarray:
    """Each column's ends: from its middle 80% out to the first wide gap, so along any long tail."""
    frame = pd.DataFrame(values)  # a value counts once while it lasts, or dry days would hide rain
    ends = frame.mask(frame.diff() == 0).quantile([0.1, 0.9]).to_numpy()
    for _ in range(20):
        near = np.vstack([ends, np.where(_beyond(values, *ends) <= 2, values, np.nan)])
        before, ends = ends, np.array([np.fmin.reduce(near), np.fmax.reduce(near)])
        if np.array_equal(before, ends, equal_nan=True):
            break
    return ends


def wild_rows(values: np.ndarray) -> np.ndarray:
    """Those with a value so far from the bulk that it would set its column's scale alone."""
    return np.fmax.reduce(_beyond(values, *usual_range(values)), axis=1) > WILD


def _beyond(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """In spans. NaN where the range has none."""
    with np.errstate(over="ignore"):
        return np.fmax(low - values, values - high) / np.where(high > low, high - low, np.nan)


def _other_unit(
    strange: np.ndarray, beyond: np.ndarray, values: np.ndarray, whole: bool
) -> np.ndarray:
    """The stretches of strange values, with the rows among them that look usual by chance."""
    found, places = np.zeros(len(values), bool), np.flatnonzero(strange)
    share = len(places) / np.sum(np.abs(values) > 0)
    if whole and share >= 0.5 and (len(places) >= STRETCH or np.sum(beyond > WILD) >= 3):
        return ~found
    for stretch in np.split(places, np.flatnonzero(np.diff(places) > STRETCH) + 1):
        first, last = stretch[0], stretch[-1] + 1
        long = len(stretch) >= max(STRETCH, (last - first) / 3)
        if long or np.sum(beyond[stretch] > WILD) >= 3:
            found[first:last] = True
            for side in (slice(first, None, -1), slice(last - 1, None)):
                found[side] |= np.logical_and.accumulate(found[side] | (beyond[side] > 0))
    return found
