"""Forecasts: as a model gives them, and beside their targets."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import EVEN, at_levels, at_scores, central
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


class Members(NamedTuple):
    """The experts behind a forecast."""

    names: tuple[str, ...]
    quantiles: np.ndarray  # (rows, experts, the levels that a blend judges)
    shares: np.ndarray  # (rows, experts)
    # With a pretrained expert, the quantiles of the panel without it and of it alone.
    sides: tuple[np.ndarray, ...]

    @classmethod
    def joined(cls, parts: Sequence["Members"]) -> Self:
        return cls(
            parts[0].names,
            np.concatenate([part.quantiles for part in parts]),
            np.concatenate([part.shares for part in parts]),
            tuple(map(np.vstack, zip(*(part.sides for part in parts), strict=True))),
        )

    def only(self, rows: np.ndarray) -> Self:
        sides = tuple(side[rows] for side in self.sides)
        return type(self)(self.names, self.quantiles[rows], self.shares[rows], sides)


class Forecast(NamedTuple):
    """A model's answer for some rows."""

    outputs: np.ndarray  # (rows, `OUTPUTS`)
    quantiles: np.ndarray  # (rows, `LEVELS`)
    unwidened: np.ndarray  # the interval before any `Widening`, (rows, 2)
    whole: np.ndarray  # whether each row is a count, whose quantiles are rounded when read
    members: Members | None = None  # of a panel

    @classmethod
    def of_quantiles(
        cls, quantiles: np.ndarray, coverage: float, bounds: Bounds, whole: np.ndarray | None = None
    ) -> Self:
        """Its prediction is their mean."""
        whole = np.zeros(len(quantiles), bool) if whole is None else whole
        parts = [slice(first, first + AT_ONCE) for first in range(0, len(whole) or 1, AT_ONCE)]
        means = [_read(quantiles[part], EVEN, bounds, whole[part]).mean(axis=1) for part in parts]
        mean, ends = bounds.clip(np.concatenate(means)), central(coverage)
        outputs = np.column_stack([mean, _read(quantiles, ends, bounds, whole)])
        return cls(outputs, quantiles, at_levels(quantiles, ends), whole)

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> Self:
        members = [part.members for part in parts if part.members]
        return cls(
            np.vstack([part.outputs for part in parts]),
            np.vstack([part.quantiles for part in parts]),
            np.vstack([part.unwidened for part in parts]),
            np.concatenate([part.whole for part in parts]),
            Members.joined(members) if members else None,
        )

    def only(self, rows: np.ndarray) -> Self:
        arrays = self.outputs[rows], self.quantiles[rows], self.unwidened[rows], self.whole[rows]
        return type(self)(*arrays, self.members.only(rows) if self.members else None)

    def at(self, levels: tuple[float, ...], bounds: Bounds) -> np.ndarray:
        """Its quantiles at any levels, (rows, levels)."""
        return _read(self.quantiles, levels, bounds, self.whole)

    def at_scores(self, scores: np.ndarray, bounds: Bounds) -> np.ndarray:
        """Its values at each row's own normal scores, (rows, any)."""
        return _possible(at_scores(self.quantiles, scores), bounds, self.whole)

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's mean share; nothing without a panel of several."""
        if not self.members or len(self.members.names) == 1:
            return {}
        return dict(zip(self.members.names, self.members.shares.mean(axis=0).tolist(), strict=True))


def _read(
    quantiles: np.ndarray, levels: tuple[float, ...], bounds: Bounds, whole: np.ndarray
) -> np.ndarray:
    return _possible(at_levels(quantiles, levels), bounds, whole)


def _possible(values: np.ndarray, bounds: Bounds, whole: np.ndarray) -> np.ndarray:
    values[whole] = values[whole].round() + 0.0  # which turns -0.0 into 0.0
    return bounds.clip(values)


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
