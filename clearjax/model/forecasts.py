"""Forecasts: as a model gives them, as it keeps them until their targets come, and after that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import EVEN, LEVELS, at_levels, central
from clearjax.core.stored import Stored
from clearjax.features.sites import Sites
from clearjax.learners.base import BOUNDS
from clearjax.metrics.scoring import score_on_host
from clearjax.model.keys import is_before, places
from clearjax.model.options import Bounds
from clearjax.tables.labelled import Observations

OUTPUTS = ("prediction", *BOUNDS)
MEASURES = ("rows", "mse", "mae", "r2", "interval_coverage")


class Limits(NamedTuple):
    """What holds a model's outputs."""

    given: Bounds  # by the user; the calibration knows of these
    likely: Bounds  # those and, where they are open, what the targets so far suggest


@dataclass(frozen=True)
class Forecast:
    """For each row: `OUTPUTS`, its quantiles at `LEVELS`, and those of each member of a blend."""

    values: np.ndarray

    @classmethod
    def of_quantiles(
        cls, quantiles: np.ndarray, coverage: float, bounds: Bounds, *members: np.ndarray
    ) -> Self:
        """Its prediction is their mean."""
        mean = bounds.clip(bounds.clip(at_levels(quantiles, EVEN)).mean(axis=1))
        interval = bounds.clip(at_levels(quantiles, central(coverage)))
        return cls(np.column_stack([mean, interval, quantiles, *members]))

    @property
    def outputs(self) -> np.ndarray:
        return self.values[:, : len(OUTPUTS)]

    @property
    def quantiles(self) -> np.ndarray:
        return self.values[:, len(OUTPUTS) : len(OUTPUTS) + len(LEVELS)]

    @property
    def members(self) -> list[np.ndarray]:
        starts = range(len(OUTPUTS) + len(LEVELS), self.values.shape[1], len(LEVELS))
        return [self.values[:, start : start + len(LEVELS)] for start in starts]

    def at(self, levels: tuple[float, ...], bounds: Bounds) -> np.ndarray:
        """Its quantiles at any levels, (rows, levels)."""
        return bounds.clip(at_levels(self.quantiles, levels))


@dataclass(frozen=True)
class IssuedForecasts:
    """Forecasts by the time and site that they are for. Of several for one row, the last counts."""

    sites: Sites = field(default_factory=Sites.of)
    keys: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # the site, then the time
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # as in a `Forecast`

    def __len__(self) -> int:
        return len(self.keys)

    def with_rows(self, rows: Observations, group: str, forecast: Forecast) -> Self:
        sites, keys = self._keys(rows, group)
        if not len(self):
            return type(self)(sites, keys, forecast.values)
        kept = places(self.keys, keys) < 0
        values = np.vstack([self.values[kept], forecast.values])
        return type(self)(sites, np.vstack([self.keys[kept], keys]), values)

    def of(self, rows: Observations, group: str, width: int) -> Forecast:
        """NaN for a row that has none."""
        values = np.full((len(rows), width), np.nan)
        if len(self) and rows.timed:
            found = places(self._keys(rows, group)[1], self.keys)
            values[found >= 0] = self.values[found[found >= 0]]
        return Forecast(values)

    def since(self, time: np.ndarray) -> Self:
        if not len(self):
            return self
        kept = ~is_before(self.keys[:, 1:], time)
        return type(self)(self.sites, self.keys[kept], self.values[kept])

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray]) -> Self:
        if not len(self):
            return self
        keys = np.column_stack([self.keys[:, 0], converted(self.keys[:, 1:])])
        return type(self)(self.sites, keys, self.values)

    def stored(self) -> Stored:
        return {"sites": list(self.sites.names.values()), "keys": self.keys, "values": self.values}

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        return cls(Sites.of(stored["sites"]), stored["keys"], stored["values"])

    def _keys(self, rows: Observations, group: str) -> tuple[Sites, np.ndarray]:
        sites, numbers = self.sites.of_rows(rows.features, group, len(rows))
        return sites, np.column_stack([numbers, rows.times])


class Track(NamedTuple):
    """Targets beside their forecasts from before they were known."""

    target: np.ndarray
    prediction: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    naive: np.ndarray  # a simple rule's prediction, or NaN

    @classmethod
    def of(cls, target: np.ndarray, outputs: np.ndarray, naive: np.ndarray | None = None) -> Self:
        prediction, lower, upper = outputs.T
        naive = np.full(len(target), np.nan) if naive is None else naive
        return cls(target, prediction, lower, upper, naive)

    @classmethod
    def joined(cls, tracks: Sequence["Track"]) -> Self:
        columns = ([track[place] for track in tracks] for place in range(len(cls._fields)))
        return cls(*(np.concatenate([np.empty(0), *parts]) for parts in columns))

    def only(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(column[rows] for column in self))

    def scores(self) -> dict[str, float]:
        """`MEASURES` of the rows with a forecast. Nothing if there are none."""
        if not np.isfinite(self.target + self.prediction).any():
            return {}
        found = score_on_host(
            self.target, self.prediction, lower=self.lower, upper=self.upper, measures=MEASURES
        )
        return {name: found[name] for name in MEASURES} | {"rows": int(found["rows"])}

    @property
    def mae(self) -> float:
        return score_on_host(self.target, self.prediction, measures=["mae"])["mae"]
