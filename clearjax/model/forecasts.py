"""Forecasts: as a model gives them, and beside their targets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import EVEN, at_levels, central
from clearjax.learners.base import BOUNDS
from clearjax.metrics.scoring import score_on_host
from clearjax.model.options import Bounds

OUTPUTS = ("prediction", *BOUNDS)
AT_ONCE = 1024  # rows, whose many quantiles then stay in the processor's cache
MEASURES = ("rows", "mse", "mae", "r2", "interval_coverage")


class Limits(NamedTuple):
    """What holds a model's outputs."""

    given: Bounds  # by the user; the calibration knows of these
    likely: Bounds  # those and, where they are open, what the targets so far suggest


class Forecast(NamedTuple):
    """A model's answer for some rows."""

    outputs: np.ndarray  # (rows, `OUTPUTS`)
    quantiles: np.ndarray  # (rows, `LEVELS`)
    unwidened: np.ndarray  # the interval before any `Widening`, (rows, 2)
    members: tuple[np.ndarray, ...] = ()  # of a blend, their quantiles

    @classmethod
    def of_quantiles(cls, quantiles: np.ndarray, coverage: float, bounds: Bounds) -> Self:
        """Its prediction is their mean."""
        parts = np.split(quantiles, range(AT_ONCE, len(quantiles), AT_ONCE))
        means = [bounds.clip(at_levels(part, EVEN)).mean(axis=1) for part in parts]
        mean = bounds.clip(np.concatenate(means))
        interval = at_levels(quantiles, central(coverage))
        return cls(np.column_stack([mean, bounds.clip(interval)]), quantiles, interval)

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> Self:
        return cls(
            np.vstack([part.outputs for part in parts]),
            np.vstack([part.quantiles for part in parts]),
            np.vstack([part.unwidened for part in parts]),
            tuple(map(np.vstack, zip(*(part.members for part in parts), strict=False))),
        )

    def only(self, rows: np.ndarray) -> Self:
        members = tuple(member[rows] for member in self.members)
        return type(self)(self.outputs[rows], self.quantiles[rows], self.unwidened[rows], members)

    def at(self, levels: tuple[float, ...], bounds: Bounds) -> np.ndarray:
        """Its quantiles at any levels, (rows, levels)."""
        return bounds.clip(at_levels(self.quantiles, levels))


class Track(NamedTuple):
    """Targets beside their forecasts from before they were known."""

    target: np.ndarray
    prediction: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    naive: np.ndarray  # a simple rule's prediction, or NaN
    issued: np.ndarray  # 1 for a forecast from the record, and 0 for one that was replayed

    @classmethod
    def of(
        cls,
        target: np.ndarray,
        outputs: np.ndarray,
        naive: np.ndarray | float = np.nan,
        issued: np.ndarray | bool = False,
    ) -> Self:
        prediction, lower, upper = outputs.T
        each = np.zeros(len(target))
        return cls(target, prediction, lower, upper, each + naive, each + issued)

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

    def origins(self) -> dict[str, int]:
        """How many of those forecasts were issued, and how many replayed."""
        issued = self.issued[np.isfinite(self.target + self.prediction)]
        return {"issued": int(issued.sum()), "replayed": int(len(issued) - issued.sum())}

    @property
    def mae(self) -> float:
        return score_on_host(self.target, self.prediction, measures=["mae"])["mae"]
