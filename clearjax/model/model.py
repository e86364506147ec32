"""A model that sees one row at a time. It takes raw columns, in blocks of any size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.features.columns import Frame
from clearjax.features.pipeline import Pipeline
from clearjax.methods import Spec
from clearjax.model.fit import OUTPUTS, Fitted
from clearjax.model.options import Outlook, Recipe
from clearjax.model.watch import Finding, Watch
from clearjax.runtime.loop import BLOCK
from clearjax.tables.labelled import joined_column

ENCODED_AT_ONCE = 50 * BLOCK  # rows; it bounds the memory
# A provisional fit on fewer rows sorts them, so that a weight of 2 equals a repeated row anywhere.
ORDERLESS = 200
TIMES_KEPT, TIMES_A_SITE = 5000, 200  # in all, and at least


class Intake(NamedTuple):
    taken: np.ndarray
    before: np.ndarray  # each row's `OUTPUTS` from just before it was learned, after warm-up
    findings: list[Finding]


@dataclass(eq=False)
class LiveModel:
    """Frames hold float64 or text columns, named as in `columns`. Members are never changed in
    place, so a shallow copy is a snapshot.
    """

    recipe: Recipe
    spec: Spec
    columns: list[str]
    drop_counters: bool = False
    named: bool = True  # false if the columns' names are our own, made for an array
    rows_learned: int = 0
    rows_skipped: int = 0
    fitted: Fitted | None = None  # from the end of warm-up on
    collected: tuple[pd.DataFrame, np.ndarray] | None = None  # until then
    job: dict[str, Any] = field(default_factory=dict)  # how its tables are read
    times: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # the latest learned
    outlook: Outlook = field(default_factory=Outlook)  # of which only the group column matters
    limits: tuple[float, float] = (-np.inf, np.inf)
    watch: Watch = field(init=False)
    first_format: bool = False  # its provisional fit must stay what it was when it was stored
    _provisional: Fitted | None = None
    _margin: float | None = None

    def __post_init__(self) -> None:
        self.spec.require_stream(self.recipe.method)
        self.watch = Watch.start(self.columns)

    @property
    def needed_columns(self) -> list[str]:
        return self.columns_of(self.fitted) if self.fitted else self.columns

    @property
    def warmup_needs(self) -> str:
        return f"{self.recipe.warmup:,} rows, and a target that varies"

    def columns_of(self, fitted: Fitted) -> list[str]:
        return [*dict.fromkeys([*fitted.pipeline.categories, *filter(None, [self.outlook.group])])]

    @property
    def left_out(self) -> dict[str, str]:
        """Columns that are not used, and why. Until warm-up ends, this can change."""
        if self.fitted:
            return self.fitted.pipeline.left_out
        return self._pipeline(self.collected[0]).left_out if self.collected else {}

    def turns_to_text(self, frame: pd.DataFrame) -> bool:
        numbers = self.collected[0].select_dtypes(float) if self.collected else ()
        return any(frame[name].dtype != float for name in numbers)

    def has_learned(self, frame: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        """For each row, by its site and its time, (rows, keys). One from before all the times that
        its site still has counts as learned.
        """
        if not (times.size and self.times.size):
            return np.zeros(len(times), bool)
        if self.times.shape[1] != (keys := self._keys(frame, times)).shape[1]:
            raise InputError("these times are written in another form than the model's rows were")
        both = self._ranked(np.vstack([keys, self.times]))
        own = both[len(keys) :].groupby("site")["rank"].agg(["min", "size"])
        floor = both["site"][: len(keys)].map(own["min"].where(own["size"] >= self._times_a_site))
        return (_places(keys, self.times) >= 0) | (both["rank"][: len(keys)] < floor).to_numpy()

    def correct(
        self, frame: pd.DataFrame, y: np.ndarray, times: np.ndarray, accept: bool
    ) -> tuple[int, int, list[Finding]]:
        """For rows that come again: how many had another target, and how many are too old."""
        if self.fitted:
            keys, known = self.fitted.journal.keys, self.fitted.journal.target
        else:
            known = self.collected[1][-len(self.times) :] if self.collected else y[:0]
            keys = self.times[-len(known) :, : 0 if self.first_format else None]
        places = _places(self._keys(frame, times), keys)
        changed = np.flatnonzero(places >= 0)
        changed = changed[known[places[changed]] != y[changed]]
        _, held, findings = self.watch.screened(
            frame.iloc[changed], y[changed], self.outlook.group, accept
        )
        findings, changed = [f._replace(rows=changed[f.rows]) for f in findings], changed[~held]
        if changed.size and self.fitted:
            self.fitted = self.fitted.corrected(places[changed], y[changed])
        elif changed.size and self.collected:
            (targets := self.collected[1].copy())[places[changed] - len(known)] = y[changed]
            self.collected, self._provisional = (self.collected[0], targets), None
        return len(changed), int(np.sum(places < 0)), findings

    def learn(
        self,
        frame: pd.DataFrame,
        y: np.ndarray,
        times: np.ndarray | None = None,
        accept: bool = False,
        repeats: np.ndarray | int = 1,
    ) -> Intake:
        """Learns each row so many times. One without a target, or with a suspect value, is not."""
        rows = np.flatnonzero(np.isfinite(y) & (np.asarray(repeats) > 0))
        self.watch, held, findings = self.watch.screened(
            frame.iloc[rows], y[rows], self.outlook.group, accept
        )
        findings, rows = [f._replace(rows=rows[f.rows]) for f in findings], rows[~held]
        taken, before = np.isin(np.arange(len(y)), rows), np.full((len(y), len(OUTPUTS)), np.nan)
        keys = (
            np.empty((len(y), 0)) if times is None or not times.size else self._keys(frame, times)
        )
        if keys.size:
            self._remember(keys[rows])
        rows = np.repeat(rows, np.broadcast_to(repeats, y.shape)[rows])
        self.rows_learned, self.rows_skipped = (
            self.rows_learned + len(rows),
            self.rows_skipped + int(np.sum(~taken)),
        )
        if rows.size and not self.fitted:
            rows = rows[self._collect(frame.iloc[rows], y[rows]) :]
        for first in range(0, len(rows), ENCODED_AT_ONCE):
            assert self.fitted
            part, last = rows[first : first + ENCODED_AT_ONCE], self.fitted.journal.target[-1:]
            self.fitted, before[part] = self.fitted.learned(frame.iloc[part], y[part], keys[part])
            naive = np.append(last if last.size else np.nan, y[part[:-1]])
            self.watch = self.watch.tracking(np.column_stack([y[part], before[part], naive]))
        return Intake(taken, before.clip(*self.watch.limits(self.limits)), findings)

    def predict(
        self, frame: Frame, levels: tuple[float, ...] = (), intervals: bool = True
    ) -> np.ndarray:
        """A column for each of `OUTPUTS`, then each level; see `Watch.without_wild`."""
        fitted, coverage, margin = self.current(), self.spec.settings["coverage"], 0.0
        if intervals and not (self.fitted or self.first_format):
            margin = self._margin = self._margin or fitted.held_out_margin(self.recipe, coverage)
        values = fitted.predict(frame, coverage, levels, margin)
        return values.clip(*self.watch.limits(self.limits))

    def current(self) -> Fitted:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fitted:
            return self.fitted
        if self._provisional is None:
            frame, y = self.collected or (pd.DataFrame(), np.empty(0))
            rows = np.flatnonzero((pipeline := self._pipeline(frame)).complete(frame))
            if not rows.size:
                raise InputError("the model has not learned any complete row yet")
            if len(rows) < ORDERLESS and not self.first_format:
                rows = rows[np.lexsort([*pipeline.encode(frame.iloc[rows]).T, y[rows]])]
            self._provisional, self._margin = self._start(pipeline, frame, y, rows), None
        return self._provisional

    def retime(self, converted: Callable[[np.ndarray], np.ndarray]) -> None:
        """Puts one instant in the place of each time's keys."""

        def rekeyed(keys: np.ndarray) -> np.ndarray:
            times, sites = np.split(keys, [keys.shape[1] - bool(self.outlook.group)], axis=1)
            return np.column_stack([converted(times), sites]) if keys.size else keys

        self.times = rekeyed(self.times)
        if self.fitted:
            journal = self.fitted.journal
            self.fitted = self.fitted._replace(journal=journal._replace(keys=rekeyed(journal.keys)))

    def _collect(self, frame: pd.DataFrame, y: np.ndarray) -> int:
        """Takes rows until warm-up is full, and returns where the rest start."""
        warmup, new, frame = self.recipe.warmup, len(y), frame[self.columns]
        if self.collected:
            frame = pd.DataFrame({n: joined_column(self.collected[0][n], frame[n]) for n in frame})
            y = np.concatenate([self.collected[1], y])
        # A plant that is not running yet tells nothing of its scale, so warm-up waits for it.
        idle = int(np.argmax(np.append(y, np.nan) != y[0]))
        kept = warmup // 2 + 1 if idle == len(y) else 0
        first = idle - kept if idle > warmup // 2 and not self.first_format else 0
        frame, y = frame[first:].reset_index(drop=True), y[first:]
        complete = np.flatnonzero((pipeline := self._pipeline(frame)).complete(frame))
        self._provisional = None
        if len(complete) < warmup:
            self.collected = frame, y
            return new
        end = complete[warmup - 1] + 1
        self.fitted, self.collected = self._start(pipeline, frame, y, complete[:warmup]), None
        if (rest := np.setdiff1d(np.arange(end), complete)).size:
            self.fitted = self.fitted.learned(frame.iloc[rest], y[rest], np.empty((len(rest), 0)))[
                0
            ]
        return max(0, new - (len(y) - end))

    def _pipeline(self, rows: pd.DataFrame) -> Pipeline:
        return Pipeline.fit(
            rows, self.recipe.warmup, counters=self.drop_counters, means=not self.first_format
        )

    def _start(
        self, pipeline: Pipeline, frame: pd.DataFrame, y: np.ndarray, rows: np.ndarray
    ) -> Fitted:
        return Fitted.start(
            self.spec, self.recipe, pipeline, self.outlook.group, frame.iloc[rows], y[rows]
        )

    def _keys(self, frame: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        if not self.outlook.group:
            return times
        return np.column_stack([times, self.watch.sites.numbered(frame[self.outlook.group])[1]])

    @property
    def _times_a_site(self) -> int:
        return max(TIMES_A_SITE, TIMES_KEPT // max(1, len(self.watch.sites.names)))

    def _ranked(self, keys: np.ndarray) -> pd.DataFrame:
        rank = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        return pd.DataFrame({"site": keys[:, -1] if self.outlook.group else 0, "rank": rank})

    def _remember(self, keys: np.ndarray) -> None:
        times = np.vstack([self.times, keys]) if self.times.size else keys
        age = self._ranked(times).groupby("site")["rank"].rank(ascending=False)
        self.times = times[age <= self._times_a_site]


def _places(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The row of `among` that equals each, or -1."""
    if keys.shape[1] != among.shape[1]:
        return np.full(len(keys), -1)
    codes = np.unique(
        np.vstack([np.nan_to_num(among, nan=np.inf), keys]), axis=0, return_inverse=True
    )[1].ravel()
    places = np.full(len(codes), -1)
    places[codes[: len(among)]] = np.arange(len(among))
    return places[codes[len(among) :]]
