"""Standardising by the warm-up rows, in float64, before the cast to float32."""

from typing import NamedTuple, Self

import numpy as np

# A deviation below this share of the mean is rounding noise, not a scale.
NOISE = 1e-12
# Keeps the square of any value, and a sum of such squares, far from float32's limit.
LIMIT = 1e6
# A feature that was constant in warm-up has no scale yet. The furthest that it goes becomes this.
REACH = 2.0


class Scale(NamedTuple):
    """For each column: a value becomes (value - centre) / spread, within ± limit."""

    centre: np.ndarray
    spread: np.ndarray
    limit: np.ndarray

    @classmethod
    def identity(cls, columns: int) -> Self:
        return cls(np.zeros(columns), np.ones(columns), np.full(columns, LIMIT))

    @classmethod
    def fit(cls, values: np.ndarray, growing: bool = False) -> Self:
        """Each column needs a value that is not NaN. A `growing` constant one gets no spread."""
        if np.isnan(values).any():
            values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
        centre, spread = values.mean(axis=0), values.std(axis=0)
        # Values that passed through float32 may differ in its last bit.
        last_bit = np.ptp(values, axis=0) <= np.abs(centre) * np.finfo(np.float32).eps
        single = (values == values.clip(-1e38, 1e38).astype(np.float32)).all(axis=0)
        constant = (spread <= NOISE * np.abs(centre)) | (last_bit & single)
        spread = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
        unscaled = constant & growing
        return cls(centre, np.where(unscaled, 0, spread), np.where(unscaled, REACH, LIMIT))

    def learning(self, values: np.ndarray) -> tuple[Self, np.ndarray]:
        """The scale after these rows, and each of them by the scale that it had then."""
        growing = self.limit == REACH
        if not (growing.any() and len(values)):
            return self, self.apply(values)
        distance = np.abs(values - self.centre)
        real = growing & (distance > 1e-6 * np.abs(self.centre))  # past float32's rounding
        spreads = np.maximum.accumulate(np.where(real, distance / REACH, 0)).clip(self.spread)
        return self._replace(spread=spreads[-1]), self._replace(spread=spreads).apply(values)

    def apply(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = (values - self.centre) / np.where(self.spread, self.spread, np.inf)
        scaled = np.clip(scaled, -self.limit, self.limit)
        return np.where(np.isfinite(values), scaled, np.nan).astype(np.float32)

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.spread + self.centre


class Scaling(NamedTuple):
    """The scales of a learner's inputs and of its targets."""

    x: Scale
    y: Scale

    @classmethod
    def identity(cls, features: int, outputs: int) -> Self:
        return cls(Scale.identity(features), Scale.identity(outputs))

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray) -> Self:
        return cls(Scale.fit(x, growing=True), Scale.fit(y))
