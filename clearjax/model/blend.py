"""Mixes two quantile forecasts by the weight whose recent pinball loss would have been least."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS

WEIGHTS = np.linspace(0, 1, 21)
HALF_LIFE = 60  # forecasts
CAUTION = 0.25  # of one forecast's loss: a weight that is so much worse counts 1 / e as much


class Blend(NamedTuple):
    losses: np.ndarray  # of each of `WEIGHTS`, summed with decay
    forecasts: np.ndarray

    @classmethod
    def even(cls) -> Self:
        return cls(np.zeros(len(WEIGHTS)), np.zeros(()))

    @property
    def weight(self) -> float:
        """That of the second forecast."""
        usual = self.losses.mean() / max(float(self.forecasts), 1) + 1e-300
        belief = np.exp((self.losses.min() - self.losses) / (CAUTION * usual))
        return float(belief @ WEIGHTS / belief.sum())

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + self.weight * (second - first)

    def judged(self, first: np.ndarray, second: np.ndarray, y: np.ndarray) -> Self:
        errors, levels = (
            y[:, None] - first - WEIGHTS[:, None, None] * (second - first),
            np.array(LEVELS),
        )
        losses = np.maximum(levels * errors, (levels - 1) * errors).mean(axis=(1, 2))
        decay = 0.5 ** (1 / HALF_LIFE)
        return type(self)(decay * self.losses + losses, decay * self.forecasts + 1)
