"""What a backtest measures against: the seasonal naive forecast, and LightGBM."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import numpy as np
from jax import Array

from clearjax.core.component import derived
from clearjax.core.errors import InputError
from clearjax.core.quantiles import LEVELS, MEDIAN, at_levels
from clearjax.core.rows import Rows
from clearjax.experts.learners import LearnerExpert
from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of
from clearjax.features.summaries import CYCLES
from clearjax.learners.base import PREDICTOR, QUANTILES, Learner, Outputs, Trace
from clearjax.model.fit import Fit
from clearjax.model.period_fit import PeriodFit

NAIVE, LIGHTGBM = "naive", "lightgbm"
USUAL_LEVELS = (0.05, 0.5, 0.95)
BOOSTING = {"objective": "quantile", "learning_rate": 0.06, "verbosity": -1, "deterministic": True}
TREES = 300


@dataclass
class Boosters:
    """Every example so far, and a booster for each level from the last training."""

    seed: int
    x: list[np.ndarray] = field(default_factory=list)
    y: list[np.ndarray] = field(default_factory=list)
    trained: list[Any] = field(default_factory=list)


class BoostedQuantiles(Learner[Boosters]):
    """LightGBM's quantile regression. It collects examples, and is told when to `retrain`."""

    on_host: ClassVar[bool] = True
    storable: ClassVar[bool] = False

    levels: tuple[float, ...] = derived(USUAL_LEVELS)

    @classmethod
    def for_levels(cls, wanted: tuple[float, ...]) -> "BoostedQuantiles":
        """With a booster for each, unless they are too few for a distribution, or too many."""
        levels = tuple(sorted({*wanted, 0.5}))
        if len(levels) < len(USUAL_LEVELS):
            return cls(USUAL_LEVELS)
        return cls(LEVELS if len(levels) > len(LEVELS) else levels)

    def warm_up(self, key: Array, rows: Rows) -> Boosters:
        return self.learn(Boosters(int(key[-1])), rows)[0]

    def learn(self, state: Boosters, rows: Rows) -> tuple[Boosters, Trace]:
        state.x.append(np.asarray(rows.x)[rows.mask])
        state.y.append(np.asarray(rows.y)[rows.mask, 0])
        # A model with a horizon reads no trace, and predicting would double the time.
        return state, {"prediction": cast(Array, np.full(rows.y.shape, np.nan))}

    def predict(self, state: Boosters, x: Array) -> Outputs:
        quantiles = np.full((len(x), len(LEVELS)), np.nan)
        if state.trained:
            fitted = np.sort([booster.predict(x) for booster in state.trained], axis=0).T
            quantiles = at_levels(fitted, LEVELS, self.levels)
        return cast(Outputs, {PREDICTOR: quantiles[:, [MEDIAN]], QUANTILES: quantiles})

    def retrain(self, state: Boosters) -> None:
        lightgbm = require_lightgbm()
        data = lightgbm.Dataset(np.concatenate(state.x), np.concatenate(state.y))
        state.trained = [
            lightgbm.train(BOOSTING | {"alpha": level, "seed": state.seed}, data, TREES)
            for level in self.levels
        ]


def retrain(fit: Fit) -> None:
    """Trains the `BoostedQuantiles` of a rival's fit anew, in place."""
    deployed = cast(LearnerExpert, cast(PeriodFit, fit).issuer.panel.own).deployed
    assert deployed is not None
    cast(BoostedQuantiles, deployed.group.learners[0]).retrain(deployed.state)


def require_lightgbm() -> Any:
    try:
        import lightgbm
    except ImportError:
        raise InputError("--methods=lightgbm needs LightGBM: install the lightgbm extra") from None
    return lightgbm


def seasonal_naive(
    history: History, clock: Clock, sites: np.ndarray, slots: np.ndarray, cutoffs: np.ndarray
) -> np.ndarray:
    """The quantiles of the seasonal naive forecast, (rows, levels).

    The median is the latest known target at the same time of the cycle, or else the latest of all.
    The others add the quantiles of this rule's own errors at that time.
    """
    ages = clock.known_cycles(slots, cutoffs, CYCLES)
    times = clock.cycles_back(slots, ages)
    same = history.at(keys_of(sites[:, None], times))[..., 0]
    same[times >= cutoffs[:, None]] = np.nan
    last = history.origins(sites, cutoffs) - 1
    known = np.column_stack([same, history.at(keys_of(sites, last))[:, 0]])
    median = known[np.arange(len(known)), np.isfinite(known).argmax(axis=1)]
    errors = same - np.take_along_axis(same, ages.clip(max=CYCLES - 1), axis=1)
    # With both signs, so that the median stays; NaN sorts last.
    errors = np.where(ages < CYCLES, errors, np.nan)
    errors = np.sort(np.hstack([errors, -errors, np.zeros((len(slots), 1))]), axis=1)
    places = np.rint(np.array(LEVELS) * (np.isfinite(errors).sum(axis=1, keepdims=True) - 1))
    return median[:, None] + np.take_along_axis(errors, places.astype(int), axis=1)
