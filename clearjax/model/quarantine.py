"""The rows with a doubted cell, as they came. They wait to be released, or to be corrected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from clearjax.core.notices import Notify, SuspectDataWarning
from clearjax.core.stored import Stored
from clearjax.data.suspects import STRETCH, Cause
from clearjax.model import keys
from clearjax.model.journal import Journal, restored_rows, stored_rows
from clearjax.model.ranges import Ranges
from clearjax.tables.labelled import Observations

LOGGED = 20  # findings
MOST_ROWS = 1_000_000
LEVELS = (Cause.UNIT, Cause.SPIKE)  # the doubts that time can settle


@dataclass(frozen=True)
class Quarantine:
    """Its columns are those of `Ranges`. A row whose doubts are all of inputs has been learned
    without those, and is here only so that the same doubts are not taken for news.
    """

    rows: Observations
    causes: np.ndarray  # (rows, columns)
    sound_before: np.ndarray  # (rows, columns): the sound changes that its site's column had had

    @classmethod
    def of(cls, rows: Observations, columns: int) -> Self:
        """Without any doubt yet."""
        shape = len(rows), columns
        return cls(rows, np.zeros(shape, np.int8), np.full(shape, np.nan))

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls(restored_rows(stored["rows"]), stored["causes"], stored["sound_before"])

    def stored(self) -> Stored:
        return vars(self) | {"rows": stored_rows(self.rows)}

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def waiting(self) -> np.ndarray:
        """The rows whose target or time is doubted."""
        return self.causes[:, 0] != Cause.NONE

    @property
    def mistimed(self) -> np.ndarray:
        return self.causes[:, 0] == Cause.MISTIMED

    def equals(self, other: Self) -> bool:
        if not (len(self) and len(other)):
            return len(self) == len(other)
        return (
            np.array_equal(self.causes, other.causes)
            and np.array_equal(self.rows.times, other.rows.times)
            and np.array_equal(self.rows.target, other.rows.target, equal_nan=True)
            and np.array_equal(_hashes(self.rows.features), _hashes(other.rows.features))
        )

    def only(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.rows.only(rows), self.causes[rows], self.sound_before[rows])

    def followed_by(self, more: Self) -> Self:
        """With the columns of `more`, since the end of warm-up may have left some out."""
        rows = self.rows
        if len(rows) and len(more):
            rows = replace(rows, features=rows.features.reindex(columns=list(more.rows.features)))
        return type(self)(
            rows.followed_by(more.rows),
            np.vstack([self.causes, more.causes]),
            np.vstack([self.sound_before, more.sound_before]),
        )

    def completing(self, rows: Observations, ranges: Ranges) -> Observations:
        """The rows, with the cells that they lack from those here of their time and site."""
        own = self.only(~self.mistimed)
        places = _places(rows, own.rows, ranges)
        return rows.filled_from(own.rows, places) if rows.timed and (places >= 0).any() else rows

    def recognising(self, rows: Observations, ranges: Ranges) -> Self:
        """Those rows, with the doubts of each cell that is here already."""
        known, places = self.of(rows, len(ranges.columns)), _places(rows, self.rows, ranges)
        again = np.flatnonzero(places >= 0)
        if len(again):
            same = ranges.values(rows)[again] == ranges.values(self.rows)[places[again]]
            known.causes[again] = np.where(same, self.causes[places[again]], Cause.NONE)
            known.sound_before[again] = np.where(same, self.sound_before[places[again]], np.nan)
        return known

    def without(self, rows: Observations, ranges: Ranges) -> Self:
        """Without those whose place these rows take."""
        if not len(self):
            return self
        places = _places(self.rows, rows, ranges)
        # Inputs alone say nothing against a row whose time may be wrong.
        has_target = np.append(rows.has_target, False)[places]
        return self.only((places < 0) | (self.mistimed & ~has_target))

    def without_corrected(self, sound: Observations, ranges: Ranges) -> Self:
        """Without the rows that only their content shows to have come again, and right."""
        if not (len(self) and len(sound)):
            return self
        own, theirs = _contents(self.rows, ranges), _contents(sound, ranges)
        if self.rows.timed:
            return self.only(~self.mistimed | (keys.places(own, theirs) < 0))
        # Whole numbers may well be the same in another row.
        telling = (own[:, 2:] % 1 > 0).any(axis=1)
        corrected = keys.places(np.delete(own, 1, axis=1), np.delete(theirs, 1, axis=1)) >= 0
        return self.only(~(telling & corrected))

    def trimmed(self, journal: Journal, notify: Notify) -> tuple[Self, int]:
        """Without rows that it has no more use or room for; and how many of those had waited."""
        if not len(self):
            return self, 0
        ranges, sites = journal.ranges.with_sites(self.rows)
        goes_on = ranges.by_site.changes[sites] - self.sound_before <= STRETCH
        useful = self.waiting | (np.isin(self.causes, LEVELS) & goes_on).any(axis=1)
        if self.rows.timed and len(journal.rows) and journal.rows.timed:
            useful |= ~keys.is_before(self.rows.times, journal.rows.times[0])
        kept = self.only(useful)
        dropped = int(kept.waiting[:-MOST_ROWS].sum())
        if dropped:
            fault = f"at most {MOST_ROWS:,} rows can wait"
            notify(SuspectDataWarning(f"The oldest {dropped:,} held back are dropped: {fault}"))
        return kept.only(slice(-MOST_ROWS, None)), dropped


@dataclass(frozen=True)
class Log:
    """What the screen has found."""

    findings: Sequence[str] = ()  # the latest ones
    dropped: int = 0  # rows that were held back, and are in no quarantine

    def noting(self, findings: Sequence[str]) -> Self:
        return replace(self, findings=[*self.findings, *findings][-LOGGED:])


def _hashes(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame.assign(_=0), index=False).to_numpy()


def _places(rows: Observations, among: Observations, ranges: Ranges) -> np.ndarray:
    """Each row's place among others, or -1: by its site and time or, without times, its numbers."""
    if not (len(rows) and len(among)) or rows.times.shape[1] != among.times.shape[1]:
        return np.full(len(rows), -1)
    ranges = ranges.with_sites(among)[0]
    if not rows.timed:
        return keys.places(_contents(rows, ranges), _contents(among, ranges))
    own, theirs = (np.column_stack([ranges.with_sites(r)[1], r.times]) for r in (rows, among))
    return keys.places(own, theirs)


def _contents(rows: Observations, ranges: Ranges) -> np.ndarray:
    """A number for each row's site, then its target and its other numbers."""
    sites = np.zeros(len(rows))
    if ranges.group:
        sites = pd.util.hash_array(rows.features[ranges.group].to_numpy(object)).astype(float)
    return np.column_stack([sites, ranges.values(rows)])
