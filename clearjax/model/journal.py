"""A model's latest rows as they came, and its fit from before them.

A late or corrected row takes its place among them, and all are learned again from that fit. So it
mends everything that the wrong row had touched.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.features.columns import folded, is_numeric
from clearjax.features.sites import Sites
from clearjax.model import keys
from clearjax.model.fit import Fit, Retime
from clearjax.model.learned_times import LearnedTimes
from clearjax.model.ranges import Ranges
from clearjax.tables.labelled import Observations, site_codes

# An input that comes again and differs by less, as a share of its column's size, is the same.
ROUNDING = 1e-6
FORMER_SITES = 1000


class Revisions(NamedTuple):
    """Rows, beside what a journal holds for their times and sites."""

    rows: Observations  # with the journal's cells where their own are empty
    held: np.ndarray  # whether the journal has the row
    changed: np.ndarray  # whether a cell is new or another
    old_target: np.ndarray


@dataclass(frozen=True)
class Journal:
    """Until warm-up is full it holds every row, and there is no anchor."""

    anchor_ranges: Ranges  # of the rows before its own
    rows: Observations = field(default_factory=Observations.none)  # in time order
    anchor: Fit | None = None  # the fit from before them
    warmup_end: int = 0  # while there is no anchor: how many of them a full warm-up took
    earlier: LearnedTimes = field(default_factory=LearnedTimes.empty)  # of the rows before them
    sites: Sites = field(default_factory=Sites.of)  # the numbers in those keys

    @property
    def group(self) -> str:
        return self.anchor_ranges.group

    @cached_property
    def ranges(self) -> Ranges:
        """Of all rows so far."""
        return self.anchor_ranges.after(self.rows)

    @cached_property
    def last_time(self) -> np.ndarray | None:
        """The keys of the last time with a target."""
        own = self.rows.times[self.rows.has_target][-1:]
        known = [times for times in (self.earlier.times, own) if times.size]
        return keys.latest(np.vstack(known)) if known else None

    def every_time(self) -> np.ndarray:
        """Those of all targets that it knows of, (rows, keys)."""
        return self._noting(self.rows).earlier.expanded()[:, 1:]

    def goes_on_with(self, rows: Observations) -> bool:
        """Whether these rows all come after the last target."""
        last = self.last_time
        if last is None or not rows.timed:
            return True
        return bool(keys.is_before(last[None], rows.times[0])[0])

    def had(self, rows: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Which rows' targets were learned before those that it holds; and which it cannot tell."""
        return self.earlier.holds(self._keys(rows)), self.earlier.has_forgotten(rows.times)

    def has_learned(self, rows: Observations) -> np.ndarray:
        """Which of these rows' targets it has had. They are in any order."""
        last, learned = self.last_time, np.zeros(len(rows), bool)
        if last is None or len(last) != rows.times.shape[1]:
            return learned
        past = ~keys.is_after(rows.times, last)
        if past.any():
            rows, own = rows.only(past), self.rows.only(self.rows.has_target)
            learned[past] = self.had(rows)[0] | (self._places(rows, own) >= 0)
        return learned

    def compared(self, rows: Observations) -> Revisions:
        last = self.last_time
        if last is not None and len(last) != rows.times.shape[1]:
            raise InputError("these times are written in another form than the model's rows were")
        recent = self._since(rows.times[0])
        places = self._places(rows, recent)
        held, old_target = places >= 0, np.append(recent.target, np.nan)[places]
        if not held.any():
            return Revisions(rows, held, ~held, old_target)
        changed = ~held | (rows.has_target & (rows.target != old_target))
        for old, new in rows.beside(recent, places).values():
            changed |= _differs(new, old)
        return Revisions(rows.filled_from(recent, places), held, changed, old_target)

    def with_rows(self, rows: Observations) -> Self:
        """Each takes the place of any row of its time and site."""
        if not (len(self.rows) and len(rows)):
            return replace(self, rows=self.rows.followed_by(rows))
        if not (self.rows.timed and rows.timed):  # then none of them can be found again
            journal = self._noting(self.rows)._noting(rows)
            return replace(journal, rows=_untimed(self.rows).followed_by(_untimed(rows)))
        recent = self._since(rows.times[0])
        both = recent.only(self._places(recent, rows) < 0).followed_by(rows)
        if len(both) > len(rows):
            sites = site_codes(both.features, self.group)
            both = both.only(keys.in_order(np.column_stack([both.times, sites])))
        before = self.rows.only(slice(len(self.rows) - len(recent)))
        return replace(self, rows=before.followed_by(both))

    def anchored(self, anchor: Fit, count: int) -> Self:
        """With an anchor that has learned so many of its rows."""
        journal = self.without_first(count)
        if anchor.setup.flexible and self.group:
            journal = journal._without_sites_but(anchor.sites)
        rest = journal.rows.only(np.arange(len(journal.rows)))  # a copy, so that the others can go
        rest = replace(rest, features=rest.features[anchor.columns])
        return replace(journal, rows=rest, anchor=anchor, warmup_end=0)

    def without_first(self, count: int) -> Self:
        """Without so many rows, which still count as learned."""
        first = self.rows.only(slice(count))
        ranges = self.ranges if count == len(self.rows) else self.anchor_ranges.after(first)
        rest = self.rows.only(slice(count, None))
        return replace(self._noting(first), anchor_ranges=ranges, rows=rest)

    def retimed(self, converted: Retime) -> Self:
        """With one instant in the place of each time's keys. The anchor is left as it is."""
        rows = self.rows
        if len(rows) and rows.timed:
            rows = rows.retimed(converted)
            rows = rows.only(self._places(rows, rows) == np.arange(len(rows)))
        return replace(self, rows=rows, earlier=self.earlier.retimed(converted))

    def stored(self) -> Stored:
        """All but the anchor."""
        return {
            "ranges": self.anchor_ranges.stored(),
            "rows": stored_rows(self.rows),
            "warmup_end": self.warmup_end,
            "earlier": self.earlier._asdict(),
            "sites": list(self.sites.names.values()),
        }

    @classmethod
    def restored(cls, stored: Stored, anchor: Fit | None) -> Self:
        rows, earlier = restored_rows(stored["rows"]), LearnedTimes(**stored["earlier"])
        ranges, sites = Ranges.restored(stored["ranges"]), Sites.of(stored["sites"])
        return cls(ranges, rows, anchor, stored["warmup_end"], earlier, sites)

    def _without_sites_but(self, current: Sites) -> Self:
        """It keeps the times of the latest that have gone, lest a table of all the past bring
        them back.
        """
        ranges = self.anchor_ranges.only(self.anchor_ranges.sites.among(current.names))
        kept = self.sites.among(current.names)
        if np.sum(~kept) <= FORMER_SITES:
            return replace(self, anchor_ranges=ranges)
        lasts = np.full(len(kept), -np.inf)
        np.maximum.at(lasts, self.earlier.points[:, 0].astype(int), self.earlier.times[:, 0])
        former = np.flatnonzero(~kept)
        kept[former[np.argsort(lasts[former], kind="stable")[-FORMER_SITES:]]] = True
        earlier, sites = self.earlier.of_sites(kept), self.sites.only(kept)
        return replace(self, anchor_ranges=ranges, earlier=earlier, sites=sites)

    def _since(self, time: np.ndarray) -> Observations:
        if not (len(self.rows) and self.rows.timed):
            return Observations.none()
        return self.rows.only(slice(int(keys.is_before(self.rows.times, time).sum()), None))

    def _places(self, rows: Observations, among: Observations) -> np.ndarray:
        if not (len(rows) and len(among)):
            return np.full(len(rows), -1)
        sites = self.sites.of_rows(among.features, self.group, len(among))[0]
        return keys.places(self._keys(rows, sites), self._keys(among, sites))

    def _keys(self, rows: Observations, sites: Sites | None = None) -> np.ndarray:
        numbers = (sites or self.sites).of_rows(rows.features, self.group, len(rows))[1]
        return np.column_stack([numbers, rows.times])

    def _noting(self, rows: Observations) -> Self:
        """With the times of these rows among the earlier ones."""
        if not (rows.timed and rows.has_target.any()):
            return self
        sites, numbers = self.sites.of_rows(rows.features, self.group, len(rows))
        learned = np.column_stack([numbers, rows.times])[rows.has_target]
        return replace(self, sites=sites, earlier=self.earlier.with_keys(learned))


def stored_rows(rows: Observations) -> Stored:
    """Text as its distinct values, and the number of each row's."""
    columns: Stored = {}
    for place, (_, column) in enumerate(rows.features.items()):
        if is_numeric(column):
            columns[str(place)] = {"numbers": column.to_numpy()}
        else:
            codes, values = pd.factorize(column)
            columns[str(place)] = {"codes": codes.astype(np.int32), "text": values.tolist()}
    names = list(rows.features)
    return {"names": names, "columns": columns, "target": rows.target, "times": rows.times}


def restored_rows(stored: Stored) -> Observations:
    columns = {}
    for place, name in enumerate(stored["names"]):
        column = stored["columns"][str(place)]
        if "numbers" in column:
            columns[name] = column["numbers"]
        else:
            values = pd.array(column["text"], "string")
            columns[name] = values.take(column["codes"], allow_fill=True)
    count = len(stored["target"])
    frame = pd.DataFrame(columns, range(count), copy=False)
    return Observations(frame, stored["target"], stored["times"], np.zeros(count, int))


def _untimed(rows: Observations) -> Observations:
    return replace(rows, times=rows.times[:, :0])


def _differs(new: pd.Series, old: pd.Series) -> np.ndarray:
    """Where the new column has a value, and the old one had none or another."""
    if is_numeric(new):
        same = (new - old).abs() <= ROUNDING * old.abs().max()
    else:
        same = folded(new) == folded(old)
    return (new.notna() & ~same).to_numpy(bool)
