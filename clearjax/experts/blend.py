"""The panel's blend: online aggregation of quantiles by their pinball loss, by site and lead.

The mix is Bernstein online aggregation (Wintenberger 2017, arXiv:1404.1356) on the loss's gradient,
which competes with the best fixed mix. It has a fixed share (Herbster and Warmuth 1998), which
lets that mix change. A site's share goes to the mix of all sites, so one with little history
leans on the others.

A mix must move slowly, or it follows noise. So on top of it, exponential weights with a fixed share
choose between the mix and each expert alone, by the logarithm of the loss itself. The mix usually
beats them all and keeps the weight. After a break, whoever is several times better takes over
within days.

An expert that abstains keeps its weight for when it is back (Freund et al. 1997).
"""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.core.stored import Stored

JUDGED_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
JUDGED = [LEVELS.index(level) for level in JUDGED_LEVELS]
BANDS = 12  # of leads

RATE = 0.1  # of a mix, for a period's regret of usual size
FIRST_PERIODS = 10  # in which that is higher
USUAL_OVER = 300  # periods
LARGEST_STEP = 0.5  # as Bernstein's correction needs
POOLED_SHARE, SITE_SHARE = 0.001, 0.03  # for each period, as are the next
TO_EXPERTS, TO_MIX = 0.003, 0.02
KEENNESS, LARGEST_LOG_RATIO = 0.7, 2.0  # of the choice between the mix and the experts


class Evidence(NamedTuple):
    """Some rows' forecasts by every expert, beside their targets."""

    sites: np.ndarray
    bands: np.ndarray
    quantiles: np.ndarray  # (rows, experts, `JUDGED_LEVELS`); NaN where one abstained
    targets: np.ndarray
    spread: np.ndarray  # of each row's site

    @property
    def awake(self) -> np.ndarray:
        return np.isfinite(self.quantiles).all(axis=2)

    def only(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(column[rows] for column in self))

    def followed_by(self, more: "Evidence") -> "Evidence":
        return Evidence(*map(np.concatenate, zip(self, more, strict=True)))

    def misses(self) -> np.ndarray:
        """How far each quantile lay above its target, in spreads; 0 where one abstained."""
        misses = (self.quantiles - self.targets[:, None, None]) / self.spread[:, None, None]
        return np.where(self.awake[..., None], misses, 0)


class Mixes(NamedTuple):
    """The weights of some cells, such as the bands of leads, and what sizes their steps."""

    weights: np.ndarray  # (cells, experts)
    usual: np.ndarray  # (cells,): the fading mean square of a period's regret and loss
    periods: np.ndarray  # that each has been judged on

    @classmethod
    def of(cls, weights: np.ndarray) -> Self:
        return cls(weights, np.zeros(len(weights)), np.zeros(len(weights)))

    def judged(
        self, cells: np.ndarray, evidence: Evidence, fixed: np.ndarray, share: float
    ) -> Self:
        """After rows of these cells. A `share` of the weight goes to the `fixed` ones of each."""
        misses, awake = evidence.misses(), evidence.awake
        blended = mixed(misses, among(self.weights[cells], awake))
        slopes = (blended > 0) - JUDGED_LEVELS
        regrets = (slopes[:, None] * (blended[:, None] - misses)).sum(axis=2) * awake

        judged, rows = np.unique(cells, return_counts=True)
        regret = _sums(cells, regrets) / np.sqrt(rows[:, None])
        loss, awake = _sums(cells, _pinball(blended)) / rows, _sums(cells, awake) > 0
        before, periods = self.weights[judged], self.periods[judged] + 1
        square = (before * regret**2).sum(axis=1) + loss**2
        usual = self.usual[judged]
        usual = usual + (square - usual) / np.minimum(periods, USUAL_OVER)
        rate = RATE * np.sqrt(np.maximum(1, FIRST_PERIODS / periods) / (usual + 1e-20))
        steps = np.clip(rate[:, None] * regret, -LARGEST_STEP, LARGEST_STEP)

        moved = among(before * np.exp(steps - steps**2), awake)
        moved = (1 - share) * moved + share * among(fixed[judged], awake)
        weights = np.where(awake, moved * (before * awake).sum(axis=1, keepdims=True), before)
        after = zip(self, (weights, usual, periods), strict=True)
        return type(self)(*(_with(old, judged, new) for old, new in after))


class OnlineBlend(NamedTuple):
    """The experts' weights. A site has a cell for each band of leads."""

    first: np.ndarray  # (experts,): the weights that it starts with
    pooled: Mixes  # of all sites, by band
    own: Mixes  # by cell
    alone: np.ndarray  # (cells, experts): what each gets beside the mix, which has the rest
    awake: np.ndarray  # who forecast any of the latest rows

    @classmethod
    def start(cls, weights: np.ndarray) -> Self:
        no_cells = np.empty((0, len(weights)))
        pooled = Mixes.of(np.tile(weights, (BANDS, 1)))
        return cls(weights, pooled, Mixes.of(no_cells), no_cells, np.ones(len(weights), bool))

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        pooled, own = Mixes(**stored["pooled"]), Mixes(**stored["own"])
        return cls(stored["first"], pooled, own, stored["alone"], stored["awake"])

    def stored(self) -> Stored:
        return self._asdict() | {"pooled": self.pooled._asdict(), "own": self.own._asdict()}

    def with_experts(self, kept: int, added: int) -> Self:
        """Its first experts, and perhaps one more, which starts with half of the weight."""

        def resized(weights: np.ndarray) -> np.ndarray:
            old = weights[..., :kept] / weights[..., :kept].sum(axis=-1, keepdims=True)
            return np.concatenate([old, np.ones((*old.shape[:-1], added))], axis=-1) / (1 + added)

        return type(self)(
            resized(self.first),
            self.pooled._replace(weights=resized(self.pooled.weights)),
            self.own._replace(weights=resized(self.own.weights)),
            np.pad(self.alone[:, :kept], [(0, 0), (0, added)]) / (1 + added),
            np.append(self.awake[:kept], np.ones(added, bool)),
        )

    def forgetting(self, sites: np.ndarray) -> Self:
        """With the cells of these sites as a new site's."""
        cells = np.flatnonzero(np.isin(np.arange(len(self.alone)) // BANDS, sites))
        anew = Mixes.of(self.pooled.weights[cells % BANDS])
        own = Mixes(*(_with(old, cells, new) for old, new in zip(self.own, anew, strict=True)))
        return self._replace(own=own, alone=_with(self.alone, cells, 0 * anew.weights))

    def shares(self, sites: np.ndarray, bands: np.ndarray, awake: np.ndarray) -> np.ndarray:
        """(rows, experts), among those that are awake; NaN for a row that none forecasts."""
        cells, blend = sites * BANDS + bands, self._with_sites(sites)
        alone = blend.alone[cells]
        mix = among(blend.own.weights[cells], awake) * (1 - alone.sum(axis=1, keepdims=True))
        return among(mix + alone, awake)

    def by_band(self, awake: np.ndarray) -> np.ndarray:
        """The shares as a mean over the sites, (bands, experts)."""
        sites, bands = np.divmod(np.arange(max(BANDS, len(self.alone))), BANDS)
        return self.shares(sites, bands, awake).reshape(-1, BANDS, len(awake)).mean(axis=0)

    def judged(self, evidence: Evidence) -> Self:
        """After one period's rows."""
        evidence = evidence.only(evidence.awake.sum(axis=1) > 0)
        if not len(evidence.targets):
            return self
        blend, cells = self._with_sites(evidence.sites), evidence.sites * BANDS + evidence.bands
        first = np.tile(self.first, (BANDS, 1))
        pooled = self.pooled.judged(evidence.bands, evidence, first, POOLED_SHARE)
        of_cells = np.resize(pooled.weights, blend.alone.shape)
        own = blend.own.judged(cells, evidence, of_cells, SITE_SHARE)
        own = own._replace(weights=np.where(own.periods[:, None] > 0, own.weights, of_cells))
        alone = blend._alone_after(cells, evidence)
        return type(self)(self.first, pooled, own, alone, evidence.awake.sum(axis=0) > 0)

    def _alone_after(self, cells: np.ndarray, evidence: Evidence) -> np.ndarray:
        misses, awake, judged = evidence.misses(), evidence.awake, np.unique(cells)
        mix = _pinball(mixed(misses, among(self.own.weights[cells], awake)))[:, None]
        each = np.where(awake, _pinball(misses), mix)
        log_ratios = np.log((_sums(cells, mix) + 1e-9) / (_sums(cells, each) + 1e-9))
        before = self.alone[judged]
        grown = before * np.exp(KEENNESS * log_ratios.clip(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO))
        grown /= 1 + (grown - before).sum(axis=1, keepdims=True)
        shared = (1 - TO_MIX - TO_EXPERTS) * grown + TO_EXPERTS / len(self.first)
        return _with(self.alone, judged, np.where(_sums(cells, awake) > 0, shared, 0))

    def _with_sites(self, sites: np.ndarray) -> Self:
        """A new site starts from the mix of all."""
        new = int(sites.max(initial=-1)) + 1 - len(self.alone) // BANDS
        if new <= 0:
            return self
        more = Mixes.of(np.tile(self.pooled.weights, (new, 1)))
        own = Mixes(*map(np.concatenate, zip(self.own, more, strict=True)))
        return self._replace(own=own, alone=np.vstack([self.alone, 0 * more.weights]))


def band_of(leads: np.ndarray) -> np.ndarray:
    """The bands are the leads 0, 1, 2 to 3, 4 to 7 and so on."""
    return np.minimum(np.frexp(np.maximum(leads, 0))[1], BANDS - 1)


def among(weights: np.ndarray, awake: np.ndarray) -> np.ndarray:
    """Each row's weights of those that are awake, scaled to a sum of 1."""
    weights = np.where(awake, weights, 0)
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=1, keepdims=True)


def mixed(quantiles: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From (rows, experts, levels) to (rows, levels). An expert without a share may be NaN."""
    return (shares[..., None] * np.where(shares[..., None] == 0, 0, quantiles)).sum(axis=1)


def _pinball(misses: np.ndarray) -> np.ndarray:
    return (((misses > 0) - JUDGED_LEVELS) * misses).sum(axis=-1)


def _sums(cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Those of each cell's rows, in the cells' order."""
    order = np.argsort(cells, kind="stable")
    starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    return np.add.reduceat(values[order], starts, dtype=float)


def _with(array: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    array = array.copy()
    array[places] = values
    return array
