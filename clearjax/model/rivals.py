"""What a backtest measures against: the seasonal naive forecast, and LightGBM."""

from typing import Any, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.quantiles import LEVELS, at_levels
from clearjax.features import past
from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of

BOOSTING = {"objective": "quantile", "learning_rate": 0.06, "verbosity": -1, "deterministic": True}
TREES = 300


class Boosted:
    """LightGBM's quantile regression on every example so far. The backtest says when to retrain."""

    def __init__(self, levels: tuple[float, ...], seed: int, x: np.ndarray, y: np.ndarray) -> None:
        wanted = tuple(sorted({*levels, 0.5}))
        self.levels = (
            (0.05, 0.5, 0.95) if len(wanted) < 3 else LEVELS if wanted[len(LEVELS) :] else wanted
        )
        self.seed, self.examples = seed, [(x, y)]
        self.boosters: list[Any] = []

    def learned(self, x: np.ndarray, y: np.ndarray, rows: int) -> Self:
        self.examples.append((x, y))
        return self

    def retrain(self) -> None:
        data = require_lightgbm().Dataset(*map(np.concatenate, zip(*self.examples, strict=True)))
        self.boosters = [
            require_lightgbm().train(BOOSTING | {"alpha": level, "seed": self.seed}, data, TREES)
            for level in self.levels
        ]

    def quantiles(self, x: np.ndarray) -> np.ndarray:
        if not self.boosters:
            return np.zeros((len(x), len(LEVELS)))
        fitted = np.sort([booster.predict(x) for booster in self.boosters], axis=0).T
        return at_levels(fitted, LEVELS, self.levels)


def require_lightgbm() -> Any:
    try:
        import lightgbm
    except ImportError:
        raise InputError("--methods=lightgbm needs LightGBM: install the lightgbm extra") from None
    return lightgbm


def seasonal_naive(
    history: History, clock: Clock, sites: np.ndarray, slots: np.ndarray, cutoff: int
) -> np.ndarray:
    """(rows, levels). The median is the latest known target at the same time of the cycle, or
    else the latest of all. The others add the quantiles of this rule's own errors at that time.
    """
    ages = clock.known_cycles(slots, cutoff, past.CYCLES)
    times = clock.cycles_back(slots, ages)
    same = np.where(times < cutoff, history.at(keys_of(sites[:, None], times))[..., 0], np.nan)
    last = history.origins(sites, np.full(len(sites), cutoff)) - 1
    known = np.column_stack([same, history.at(keys_of(sites, last))[:, 0]])
    median = known[np.arange(len(known)), np.isfinite(known).argmax(axis=1)]
    errors = same - np.take_along_axis(same, ages.clip(max=past.CYCLES - 1), axis=1)
    # With both signs, so that the median stays; NaN sorts last.
    errors = np.where(ages < past.CYCLES, errors, np.nan)
    errors = np.sort(np.hstack([errors, -errors, np.zeros((len(slots), 1))]), axis=1)
    places = np.rint(np.array(LEVELS) * (np.isfinite(errors).sum(axis=1, keepdims=True) - 1))
    return median[:, None] + np.take_along_axis(errors, places.astype(int), axis=1)
