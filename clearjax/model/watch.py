"""What a model in service knows of its data and of its own recent errors."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.data.suspects import CAUSES, SETTLED, Past
from clearjax.features.columns import Frame, is_numeric
from clearjax.features.sites import Sites, by_site

TRACKED, LOGGED = 1000, 20  # forecasts; findings
TARGET = ""  # its name among the columns
ATOM = 0.02  # the share of targets at an end of their range that shows it to be a limit


class Finding(NamedTuple):
    column: str
    rows: np.ndarray
    value: float  # a typical one
    usual: tuple[float, float]
    cause: str

    def describe(self, target: str, lines: np.ndarray, unit: str = "line") -> str:
        first, last = lines[self.rows].min(), lines[self.rows].max()
        where = f"{unit} {first:,}" if first == last else f"{unit}s {first:,} to {last:,}"
        known = ", and was {:.6g} to {:.6g} before".format(*self.usual) * (
            self.usual[0] <= self.usual[1]
        )
        return (
            f"{len(self.rows):,} row(s) were held back: {self.column or target!r} is "
            f"{self.value:.6g} in {where}{known}. Is that {self.cause}"
        )


class Watch(NamedTuple):
    columns: list[str]  # the target, then the inputs
    sites: Sites  # only their numbers
    pasts: np.ndarray  # (sites, the members of `Past`, columns)
    track: np.ndarray  # (rows, 5): target, prediction, lower, upper, and a naive forecast
    held_rows: int = 0
    log: Sequence[str] = ()

    @classmethod
    def start(cls, inputs: Sequence[str]) -> Self:
        pasts = np.empty((0, len(Past._fields), 1 + len(inputs)))
        return cls([TARGET, *inputs], Sites.of(), pasts, np.empty((0, 5)))

    def screened(
        self, frame: Frame, y: np.ndarray, group: str, accept: bool
    ) -> tuple[Self, np.ndarray, list[Finding]]:
        """The watch after these rows, which of them to hold back, and why."""
        watch, parts = self._by_site(frame, group, len(y))
        values, pasts = self._values(frame, y), watch.pasts
        causes = np.zeros(values.shape, np.int8)
        for site, rows in parts:
            pasts[site], causes[rows] = Past(*pasts[site]).screened(values[rows], accept)
        findings, low, high = [], *self.ranges()
        for column in np.flatnonzero(causes.any(axis=0)):
            for cause in np.unique(causes[:, column][causes[:, column] > 0]):
                rows = np.flatnonzero(causes[:, column] == cause)
                value = np.nanquantile(values[rows, column], 0.5, method="lower")
                usual, words = (float(low[column]), float(high[column])), CAUSES[cause]
                findings.append(
                    Finding(self.columns[column], rows, value, usual, words.format(value=value))
                )
        held = causes.max(axis=1) > 0
        return watch._replace(held_rows=self.held_rows + int(held.sum())), held, findings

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

    def tracking(self, rows: np.ndarray) -> Self:
        rows = rows[np.isfinite(rows[:, :4]).all(axis=1)]
        return self._replace(track=np.vstack([self.track, rows])[-TRACKED:])

    def noting(self, remarks: Sequence[str]) -> Self:
        return self._replace(log=[*self.log, *remarks][-LOGGED:])

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        low, high, *_ = self.pasts.swapaxes(0, 1)
        return np.fmin.reduce(low, initial=np.nan), np.fmax.reduce(high, initial=np.nan)

    def limits(self, given: tuple[float, float]) -> tuple[float, float]:
        """Where none is given: an end at which targets pile up, or 0 if none has been negative."""
        past, (low, high) = Past(*self.pasts[..., 0].T), (ends[0] for ends in self.ranges())
        if past.changes.sum() < SETTLED:
            return given
        pile = max(10, ATOM * past.rows.sum())
        floor = low if past.at_low[past.low == low].sum() >= pile else 0 if low >= 0 else -np.inf
        ceiling = high if past.at_high[past.high == high].sum() >= pile else np.inf
        floor, ceiling = np.where(np.isfinite(given), given, (floor, ceiling))
        return (floor, ceiling) if floor < ceiling else given

    def _values(self, frame: Frame, y: np.ndarray) -> np.ndarray:
        values = np.full((len(y), len(self.columns)), np.nan)
        values[:, 0] = y
        for place, name in enumerate(self.columns[1:], 1):
            if name in frame and is_numeric(frame[name]):
                values[:, place] = frame[name]
        return values

    def _by_site(self, frame: Frame, group: str, rows: int) -> tuple[Self, list[tuple[int, Any]]]:
        """With pasts of its own, to be changed; and each site's rows."""
        sites, numbers = self.sites.numbered(frame[group] if group else np.full(rows, ""))
        new = np.tile(Past.empty(len(self.columns)), (len(sites.names) - len(self.pasts), 1, 1))
        watch = self._replace(sites=sites, pasts=np.vstack([self.pasts, new]))
        return watch, [(numbers[own[0]], own) for own in by_site(numbers)]


def score_track(track: np.ndarray) -> dict[str, float]:
    """Of the rows with a forecast. In NumPy: JAX would compile for each number of rows."""
    y, prediction, lower, upper, *naive = track[np.isfinite(track[:, :4]).all(axis=1)].T
    if not y.size:
        return {}
    scores = {"mse": (mse := np.mean((prediction - y) ** 2)), "mae": np.abs(prediction - y).mean()}
    scores["r2"] = 1 - mse / y.var() if np.ptp(y) else np.nan
    scores["interval_coverage"] = np.mean((lower <= y) & (y <= upper))
    if naive and (known := np.isfinite(naive[0])).any():
        scores["naive_mae"] = np.abs(naive[0] - y)[known].mean()
    return {"rows": len(y)} | {name: float(value) for name, value in scores.items()}
