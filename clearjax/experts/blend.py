"""The panel's blend: exponential weights with a fixed share, by site and lead."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS

JUDGED_LEVELS = (0.1, 0.5, 0.9)
JUDGED = [LEVELS.index(level) for level in JUDGED_LEVELS]
BANDS = 12


class Evidence(NamedTuple):
    """Some rows' forecasts by every expert, beside their targets."""

    sites: np.ndarray
    leads: np.ndarray  # slots beyond the gap
    quantiles: np.ndarray  # (rows, experts, `JUDGED_LEVELS`); NaN where one abstained
    targets: np.ndarray
    spread: np.ndarray  # of each row's site

    def only(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(column[rows] for column in self))

    def followed_by(self, more: "Evidence") -> "Evidence":
        return Evidence(*map(np.concatenate, zip(self, more, strict=True)))


def band_of(leads: np.ndarray) -> np.ndarray:
    """Leads 0, 1, 2 to 3, 4 to 7 and so on."""
    return np.minimum(np.frexp(np.maximum(leads, 0))[1], BANDS - 1)


class OnlineBlend(NamedTuple):
    """The experts' weights."""

    pooled: np.ndarray  # (bands, experts)

    @classmethod
    def start(cls, prior: np.ndarray) -> Self:
        return cls(np.tile(prior, (BANDS, 1)))

    def with_experts(self, kept: int, added: int) -> Self:
        """Its first experts, and new ones that start with half of the weight."""
        old = self.pooled[:, :kept] / self.pooled[:, :kept].sum(axis=1, keepdims=True)
        both = np.hstack([old, np.ones((BANDS, added))])
        return type(self)(both / both.sum(axis=1, keepdims=True))

    def weights(self, sites: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """(rows, experts)."""
        return self.pooled[band_of(leads)]

    def by_band(self) -> np.ndarray:
        """The weights as a mean over the sites, (bands, experts)."""
        return self.pooled

    def shares(self, sites: np.ndarray, leads: np.ndarray, awake: np.ndarray) -> np.ndarray:
        """The weights among those that are awake; NaN for a row that none forecasts."""
        weights = self.weights(sites, leads) * awake
        with np.errstate(invalid="ignore"):
            return weights / weights.sum(axis=1, keepdims=True)

    def judged(self, evidence: Evidence) -> Self:
        sites, leads, quantiles, targets, spread = evidence
        awake = np.isfinite(quantiles).all(axis=2)
        blended = mixed(quantiles, self.shares(sites, leads, awake))
        slopes = (targets[:, None] < blended) - np.array(JUDGED_LEVELS)
        gains = np.nan_to_num((slopes[:, None] * (blended[:, None] - quantiles)).mean(axis=2))
        totals = np.zeros_like(self.pooled)
        np.add.at(totals, band_of(leads), np.tanh(gains / spread[:, None]))
        counts = np.maximum(np.bincount(band_of(leads), minlength=BANDS), 1)[:, None]
        pooled = self.pooled * np.exp(2 * totals / counts)
        pooled /= pooled.sum(axis=1, keepdims=True)
        return type(self)(0.99 * pooled + 0.01 / pooled.shape[1])


def mixed(quantiles: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From (rows, experts, levels) to (rows, levels). An expert without a share may be NaN."""
    return (shares[..., None] * np.where(shares[..., None] == 0, 0, quantiles)).sum(axis=1)
