"""Standardising by the warm-up rows, in float64, before the cast to float32."""

from typing import NamedTuple, Self

import numpy as np

# A deviation below this share of the mean is rounding noise, not a scale.
NOISE = 1e-12
# Keeps the square of any value, and a sum of such squares, far from float32's limit.
LIMIT = 1e6
# A feature that was constant in warm-up has no known scale: its later values are held near zero.
CONSTANT_LIMIT = 3.0


class Scale(NamedTuple):
    centre: np.ndarray
    spread: np.ndarray
    limit: np.ndarray

    @classmethod
    def identity(cls, columns: int) -> Self:
        return cls(np.zeros(columns), np.ones(columns), np.full(columns, LIMIT))

    @classmethod
    def fit(cls, values: np.ndarray, constant_limit: float = LIMIT) -> Self:
        """Each column needs one value that is not NaN."""
        if np.isnan(values).any():
            values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
        centre, spread = values.mean(axis=0), values.std(axis=0)
        # Values that passed through float32 may differ in its last bit.
        last_bit = np.ptp(values, axis=0) <= np.abs(centre) * np.finfo(np.float32).eps
        single = (values == values.clip(-1e38, 1e38).astype(np.float32)).all(axis=0)
        constant = (spread <= NOISE * np.abs(centre)) | (last_bit & single)
        spread = np.where(constant, np.where(centre == 0, 1, np.abs(centre)), spread)
        return cls(centre, spread, np.where(constant, constant_limit, LIMIT))

    def apply(self, values: np.ndarray) -> np.ndarray:
        scaled = np.clip((values - self.centre) / self.spread, -self.limit, self.limit)
        return np.where(np.isfinite(values), scaled, np.nan).astype(np.float32)

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.spread + self.centre


class Scaling(NamedTuple):
    x: Scale
    y: Scale

    @classmethod
    def identity(cls, features: int, outputs: int) -> Self:
        return cls(Scale.identity(features), Scale.identity(outputs))

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray) -> Self:
        return cls(Scale.fit(x, CONSTANT_LIMIT), Scale.fit(y))
