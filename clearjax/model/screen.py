"""What a model knows of its columns' ranges, and the rows that it holds back as suspect."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.stored import Stored
from clearjax.data.suspects import CAUSES, SETTLED, Past
from clearjax.features.columns import Frame, is_numeric
from clearjax.features.sites import Sites, by_site
from clearjax.model.options import Bounds
from clearjax.model.setup import Setup
from clearjax.tables.labelled import Observations
from clearjax.tables.zones import DAY

LOGGED = 20  # findings
TARGET = ""  # its name among the columns
ATOM = 0.02  # the share of targets at an end of their range that shows it to be a limit
MOST_STRAY = 5  # times at the end of a file, over a year after the rest


class Finding(NamedTuple):
    """Rows that were held back for one cause."""

    column: str | None  # None for the time
    lines: np.ndarray
    value: float  # a typical one
    usual: tuple[float, float]
    cause: str

    def describe(self, target: str, unit: str = "line") -> str:
        first, last = self.lines.min(), self.lines.max()
        where = f"{unit} {first:,}" if first == last else f"{unit}s {first:,} to {last:,}"
        held = f"{len(self.lines):,} row(s) were held back"
        if self.column is None:
            return f"{held}: the time in {where} is over a year after the others. Is that a typo?"
        low, high = self.usual
        known = f", and was {low:.6g} to {high:.6g} before" if low <= high else ""
        name = self.column or target
        return f"{held}: {name!r} is {self.value:.6g} in {where}{known}. Is that {self.cause}"


class Screen(NamedTuple):
    """Each site's past in every column of numbers."""

    columns: list[str]  # the target, then the inputs
    sites: Sites  # only their numbers
    pasts: np.ndarray  # (sites, the members of `Past`, columns)
    held_rows: int = 0
    log: Sequence[str] = ()

    @classmethod
    def start(cls, inputs: Sequence[str]) -> Self:
        return cls([TARGET, *inputs], Sites.of(), np.empty((0, len(Past._fields), 1 + len(inputs))))

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls(**stored)._replace(sites=Sites.of(stored["sites"]))

    def stored(self) -> Stored:
        return self._asdict() | {"sites": list(self.sites.names.values())}

    def screened(
        self, rows: Observations, setup: Setup, accept: bool
    ) -> tuple[Self, np.ndarray, list[Finding]]:
        """The screen after these rows, which of them to hold back, and why."""
        if not len(rows):
            return self, np.zeros(0, bool), []
        screen, parts = self._by_site(rows.features, setup.group, len(rows))
        values, pasts = self._values(rows.features, rows.target), screen.pasts
        causes = np.zeros(values.shape, np.int8)
        for site, own in parts:
            pasts[site], causes[own] = Past(*pasts[site]).screened(values[own], accept)
        findings, low, high = [], *self.ranges()
        for column in np.flatnonzero(causes.any(axis=0)):
            for cause in np.unique(causes[:, column][causes[:, column] > 0]):
                found = causes[:, column] == cause
                value = np.nanquantile(values[found, column], 0.5, method="lower")
                usual = float(low[column]), float(high[column])
                words = CAUSES[cause].format(value=value)
                findings.append(
                    Finding(self.columns[column], rows.lines[found], value, usual, words)
                )
        held = causes.max(axis=1) > 0
        if setup.options.horizon and not accept and (stray := _stray(rows.times[:, 0])).any():
            findings.append(Finding(None, rows.lines[stray], np.nan, (np.nan, np.nan), ""))
            held |= stray
        return screen._replace(held_rows=self.held_rows + int(held.sum())), held, findings

    def without_wild(self, frame: Frame) -> Frame:
        """Inputs to forecast from, in which a wild one is missing."""
        names = [name for name in self.columns[1:] if name in frame and is_numeric(frame[name])]
        if not (names and len(self.pasts)):
            return frame
        places = [self.columns.index(name) for name in names]
        low, high = (ends[places] for ends in self.ranges())
        pooled = Past(*self.pasts.sum(axis=0)[:, places])._replace(low=low, high=high)
        wild = pooled.is_wild(np.column_stack([frame[name] for name in names]))
        if not wild.any():
            return frame
        frame = frame.copy()
        for name, rows in zip(names, wild.T, strict=True):
            frame[name] = np.where(rows, np.nan, frame[name])
        return frame

    def noting(self, remarks: Sequence[str]) -> Self:
        return self._replace(log=[*self.log, *remarks][-LOGGED:])

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        low, high, *_ = self.pasts.swapaxes(0, 1)
        return np.fmin.reduce(low, initial=np.nan), np.fmax.reduce(high, initial=np.nan)

    def likely_bounds(self, given: Bounds) -> Bounds:
        """Where none is given: an end at which targets pile up, or 0 if none has been negative."""
        past, (low, high) = Past(*self.pasts[..., 0].T), (ends[0] for ends in self.ranges())
        if past.changes.sum() < SETTLED:
            return given
        pile = max(10, ATOM * past.rows.sum())
        floor = low if past.at_low[past.low == low].sum() >= pile else 0 if low >= 0 else -np.inf
        ceiling = high if past.at_high[past.high == high].sum() >= pile else np.inf
        floor, ceiling = np.where(np.isfinite(given), given, (floor, ceiling))
        return Bounds(floor, ceiling) if floor < ceiling else given

    def _values(self, frame: Frame, y: np.ndarray) -> np.ndarray:
        values = np.full((len(y), len(self.columns)), np.nan)
        values[:, 0] = y
        for place, name in enumerate(self.columns[1:], 1):
            if name in frame and is_numeric(frame[name]):
                values[:, place] = frame[name]
        return values

    def _by_site(self, frame: Frame, group: str, rows: int) -> tuple[Self, list[tuple[int, Any]]]:
        """With pasts of its own, to be changed; and each site's rows."""
        sites, numbers = self.sites.of_rows(frame, group, rows)
        new = np.tile(Past.empty(len(self.columns)), (len(sites.names) - len(self.pasts), 1, 1))
        screen = self._replace(sites=sites, pasts=np.vstack([self.pasts, new]))
        return screen, [(numbers[own[0]], own) for own in by_site(numbers)]


def _stray(times: np.ndarray) -> np.ndarray:
    """One such row would make all the real ones too old."""
    distinct = np.unique(times)
    steps = np.diff(distinct)
    far = np.flatnonzero(steps > max(365 * DAY, 100 * np.median(steps if steps.size else 0)))
    far = far[far >= len(steps) - MOST_STRAY]
    return times > (distinct[far[0]] if far.size else np.inf)
