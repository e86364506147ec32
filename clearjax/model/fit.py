"""What a model has learned, and the contract between it and the model's lifecycle."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ignore
from clearjax.core.stored import Stored
from clearjax.experts.trail import WeightTrail
from clearjax.features.history import History
from clearjax.features.pipeline import Pipeline
from clearjax.features.sites import Sites
from clearjax.model.forecasts import Forecast, Limits, Track
from clearjax.model.record import Record
from clearjax.model.runs import NO_RUNS, Runs
from clearjax.model.setup import Setup
from clearjax.tables.labelled import Observations

TRACKED = 1000  # forecasts
SHUFFLED = 336  # rows, for the inputs' importance
LACKING = "lack an input or have a wild one, and get a wider forecast from the rest"

Retime = Callable[[np.ndarray], np.ndarray]  # from times, (rows, keys), to instants


class WarmUp(NamedTuple):
    """The rows that a warm-up takes, out of all that have come."""

    first: int  # those before it are of no use
    end: int | None  # None until it is full


class Judged(NamedTuple):
    """Rows that were learned, and how their forecasts did."""

    times: np.ndarray
    track: Track

    @classmethod
    def joined(cls, parts: list["Judged"], keys: int) -> Self:
        times = np.vstack([np.empty((0, keys)), *(part.times for part in parts)])
        return cls(times, Track.joined([part.track for part in parts]))


@dataclass(frozen=True, kw_only=True)
class Fit:
    """All that changes as rows are learned. It is immutable, so an old one is a snapshot.

    A subclass says when rows become a learner's examples: each as it comes, or a period at a time.
    How the rows are cut into calls of `learned` makes no difference.
    """

    setup: Setup
    pipeline: Pipeline
    sites: Sites
    history: History  # as much as the feature steps read
    track: Track = field(default_factory=lambda: Track.joined([]))  # the latest forecasts
    provisional: bool = False  # from a warm-up that is not full yet

    @classmethod
    def warm_up(cls, setup: Setup, rows: Observations) -> WarmUp:
        raise NotImplementedError

    @classmethod
    def needs(cls, setup: Setup, rows: Observations) -> str:
        """What a full warm-up has, in words."""
        raise NotImplementedError

    @classmethod
    def window(cls, rows: Observations) -> int:
        """The first of these rows that a correction should still be able to go back to."""
        raise NotImplementedError

    @classmethod
    def start(cls, setup: Setup, rows: Observations, end: int | None, runs: Runs = NO_RUNS) -> Self:
        """After the rows up to `end`. Without one, a provisional fit on all of them."""
        raise NotImplementedError

    def learned(
        self, rows: Observations, stop: int, limits: Limits, issued: Record, runs: Runs = NO_RUNS
    ) -> tuple[Self, Judged]:
        """After the rows up to `stop`, which are in time order, and their forecasts as issued."""
        raise NotImplementedError

    def forecast(self, rows: Observations, limits: Limits, notify: Notify) -> Forecast:
        """For rows without a target, of which no two have one time and site."""
        raise NotImplementedError

    def effects(self, limits: Limits) -> dict[str, float]:
        """How far the latest forecasts move when a column is shuffled."""
        raise NotImplementedError

    def retimed(self, setup: Setup, converted: Retime) -> Self:
        """In the time zone of another setup."""
        raise NotImplementedError

    def on_grid(self, rows: Observations, notify: Notify) -> Observations:
        """The rows that it can learn, with their times as it counts them."""
        return rows

    def snapped(self, times: np.ndarray) -> np.ndarray:
        """Times as it counts them; NaN for one that it cannot learn."""
        return times

    def worth_keeping(self, issued: Record) -> Record:
        """Of the forecasts for rows that it is about to learn."""
        return issued

    def still_needed(self, issued: Record, first: np.ndarray | None) -> Record:
        """Of the forecasts, for going on with the rows from the time `first` on."""
        return Record() if first is None else issued.since(first)

    def covers(self, rows: Observations) -> np.ndarray:
        """Which of these new rows a forecast that is issued now would be for."""
        return np.ones(len(rows), bool)

    def recalls(self, rows: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Each row's learned target if it can be corrected, else NaN; and which are too old."""
        return np.full(len(rows), np.nan), np.zeros(len(rows), bool)

    def coming_rows(self, notify: Notify = ignore, *, staggered: bool = False) -> Observations:
        """The rows to forecast when none are given.

        If the sites' steps are `staggered`, some have yet to end the one that others have ended.
        """
        raise InputError("--data is needed")

    def weights(self) -> WeightTrail | None:
        """Who has had the weight, if it has a panel of several."""
        return None

    @property
    def columns(self) -> list[str]:
        """Those of the table that it reads."""
        columns = list(self.pipeline.encoding.categories)
        group = self.setup.group
        return [*columns, group] if group and group not in columns else columns

    def tracking(self, judged: Judged) -> Track:
        scored = judged.track.only(np.isfinite(judged.track.prediction))
        return Track.joined([self.track, scored]).only(slice(-TRACKED, None))

    def stored(self) -> Stored:
        return {
            "pipeline": self.pipeline.stored(),
            "sites": self.sites.stored(),
            "history": self.history._asdict(),
            "track": self.track._asdict(),
        }

    @classmethod
    def restored(cls, stored: Stored, setup: Setup, path: Path) -> Self:
        """`path` names its file in messages."""
        pipeline = Pipeline.restored(stored["pipeline"], setup.steps)
        return cls(
            setup=setup,
            pipeline=pipeline,
            sites=Sites.restored(stored["sites"]),
            history=History(**stored["history"]),
            track=Track(**stored["track"]),
            **cls._restored_parts(stored, setup, pipeline, path),
        )

    @classmethod
    def _restored_parts(
        cls, stored: Stored, setup: Setup, pipeline: Pipeline, path: Path
    ) -> dict[str, Any]:
        """The fields that a subclass adds."""
        raise NotImplementedError
