"""How errors go together across sites and leads: a Gaussian copula, fitted to recent errors.

Sites share factors, which are the slots of those errors, so no matrix of sites by sites is needed.
Along the leads, a site's error has a lasting part, a fading part and noise, and so has the
error that all sites share. None of this needs whole forecasts on record, which a model lacks where
it has replayed its past or its sites take turns.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.features.history import keys_of, sites_and_slots
from clearjax.model.errors import RecentErrors
from clearjax.model.keys import are_last

# What is assumed without errors. It fades until they span `ENOUGH` days, or longer steps.
ENOUGH, ASSUMED_BETWEEN_SITES, ASSUMED_LASTING, ASSUMED_FADING = 12, 0.3, 0.2, 0.5
SITE_DOUBT, PAIR_DOUBT = 4, 30  # so many errors, or pairs, count as much as what all sites show
HALF_LIFE_DAYS, HALF_LIFE_STEPS = 30, 90  # of an error's weight, whichever is longer
WIDEST = 3  # the most that a forecast counts, in its site's usual ones
MOST_CELLS, FEWEST_FACTORS = 500_000, 64
LAGS = np.unique(np.append(np.arange(1, 13), np.geomspace(12, 20_000, 34).round())).astype(int)
_SHARES = np.linspace(0, 1, 21)
# An error's courses along the leads: its lasting and fading shares, and what a step keeps of that.
COURSES = np.array(
    [
        (lasting, fading, np.exp(-1 / steps))
        for lasting, fading in itertools.product(_SHARES, _SHARES)
        if lasting + fading < 1.001
        for steps in np.geomspace(1, 512, 28)
    ]
)


class Dependence(NamedTuple):
    """That of some sites. Each one's error has the variance 1."""

    loadings: np.ndarray  # (sites, factors); the rest of a site's variance is its own
    courses: np.ndarray  # as in `COURSES`: each site's, and last that of the error that all share
    assumed: bool  # in part, for want of errors

    @classmethod
    def of(cls, errors: RecentErrors, sites: np.ndarray, day: int) -> Self:
        """For these sites, which are distinct, of a model with so many slots in a day."""
        owners, slots = sites_and_slots(errors.keys)
        trust = min(1, len(np.unique(slots // day)) / ENOUGH)
        places = np.full(max(owners.max(initial=0), sites.max()) + 1, len(sites))
        places[sites] = np.arange(len(sites))
        cells = _Scored(owners, places[owners], slots, slots - errors.leads, _weighted(errors, day))
        return cls(
            _loadings(cells, len(sites), trust), _courses(cells, len(sites), day, trust), trust < 1
        )

    def draws(
        self, slots: np.ndarray, count: int, random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Standard normal errors, (sites, count), for each of these rising slots."""
        loadings = self.loadings.astype(np.float32)
        own = _root(1 - (loadings**2).sum(axis=1, keepdims=True))
        lasting, fading, kept = self.courses.T[..., None].astype(np.float32)

        # The common error is the part of the sites' sum that their correlations add to it.
        with_sum = loadings @ loadings.sum(axis=0)[:, None] + own**2
        variance = max(float(with_sum.sum()), len(own))
        added = 1 - len(own) / variance
        per_sum = (added / variance) ** 0.5

        def shocks() -> np.ndarray:
            """Each site's without the common one, and then that."""
            each = loadings @ random.standard_normal((loadings.shape[1], count), np.float32)
            each += own * random.standard_normal(each.shape, np.float32)
            doubt = (1 - added) ** 0.5 * random.standard_normal(count, np.float32)
            common = per_sum * each.sum(axis=0) + doubt
            return np.vstack([each - per_sum * with_sum * common, common])

        level, state = _root(lasting) * shocks(), shocks()
        for steps in np.diff(slots, prepend=slots[0]).tolist():
            state = kept**steps * state + _root(1 - kept ** (2 * steps)) * shocks()
            errors = level + _root(fading) * state + _root(1 - lasting - fading) * shocks()
            yield errors[:-1] + per_sum * with_sum * errors[-1]


class _Scored(NamedTuple):
    """Errors, each in units of its site's."""

    owners: np.ndarray
    places: np.ndarray  # among the wanted sites; all others have the one after the last
    slots: np.ndarray
    cutoffs: np.ndarray
    scores: np.ndarray


def _weighted(errors: RecentErrors, day: int) -> np.ndarray:
    """A wide forecast counts for more, as it does in a sum, and so does a recent one."""
    owners, slots = sites_and_slots(errors.keys)
    usual = pd.Series(errors.widths).groupby(owners).transform("median").to_numpy()
    ages = (slots[-1:] - slots) / max(HALF_LIFE_DAYS * day, HALF_LIFE_STEPS)
    scores = errors.scores * np.minimum(errors.widths / np.maximum(usual, 1e-30), WIDEST)
    scores = scores * np.sqrt(0.5**ages)
    squares = np.bincount(owners, scores**2) / np.maximum(np.bincount(owners), 1)
    return scores / np.sqrt(np.maximum(squares, 1e-12))[owners]


def _loadings(cells: _Scored, sites: int, trust: float) -> np.ndarray:
    if sites == 1:
        return np.zeros((1, 0))
    seen, counts = _by_slot(cells, sites)
    direct, pairs = _mean_correlation_in_one_forecast(cells, sites)
    known = seen[counts > 0]
    usual = (pairs * direct + PAIR_DOUBT * _mean_correlation(known)) / (pairs + PAIR_DOUBT)
    trust = trust if len(known) > 1 else 0
    usual = trust * usual + (1 - trust) * ASSUMED_BETWEEN_SITES

    # A site with few errors goes with the others as they go with each other.
    common = seen.sum(axis=0) / max(np.linalg.norm(seen.sum(axis=0)), 1e-12)
    weight = (trust * counts / (counts + SITE_DOUBT))[:, None]
    loadings = weight * seen + (1 - weight) * _root(usual) * common
    # Errors of different forecasts, or of different days, show too little of what all share.
    shown = _mean_correlation(loadings)
    lacking = max(0, usual - shown) / max(1 - shown, 1e-12)
    return np.column_stack([_root(1 - lacking) * loadings, np.full(sites, _root(lacking))])


def _by_slot(cells: _Scored, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """Each site's latest errors as a vector of length 1, and how many those are."""
    rows = np.flatnonzero(cells.places < sites)
    rows = rows[are_last(keys_of(cells.places[rows], cells.slots[rows])[:, None])]
    ages = np.unique(-cells.slots[rows], return_inverse=True)[1]
    recent = ages < max(FEWEST_FACTORS, MOST_CELLS // sites)
    rows, ages = rows[recent], ages[recent]
    seen = np.zeros((sites, ages.max(initial=0) + 1))
    seen[cells.places[rows], ages] = cells.scores[rows]
    seen /= np.maximum(np.linalg.norm(seen, axis=1, keepdims=True), 1e-12)
    if seen.shape[1] > sites:  # fewer factors give the same correlations
        seen = np.linalg.qr(seen.T).R.T
    return seen, np.bincount(cells.places[rows], minlength=sites)


def _mean_correlation(loadings: np.ndarray) -> float:
    pairs = len(loadings) * (len(loadings) - 1)
    return float((loadings.sum(axis=0) ** 2).sum() - (loadings**2).sum()) / max(pairs, 1)


def _mean_correlation_in_one_forecast(cells: _Scored, sites: int) -> tuple[float, float]:
    """Of two of the wanted sites, at one slot and cut-off; and how many such pairs there are."""
    _, groups, scores = _by_moment(cells, sites)
    others = np.bincount(groups) - 1
    sums, squares = np.bincount(groups, scores), np.bincount(groups, scores**2)
    correlation = (sums**2 - squares).sum() / max(others @ squares, 1e-12)
    return float(correlation), float(others @ (others + 1) / 2)


def _by_moment(cells: _Scored, sites: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The wanted sites' leads and slots as distinct keys; each error's among them; its score."""
    wanted = cells.places < sites
    moments = keys_of((cells.slots - cells.cutoffs)[wanted], cells.slots[wanted])
    return *np.unique(moments, return_inverse=True), cells.scores[wanted]


def _with_common_error(cells: _Scored, sites: int) -> _Scored:
    """With the wanted sites' mean error as one more of them."""
    moments, groups, scores = _by_moment(cells, sites)
    leads, slots = sites_and_slots(moments)
    means = np.bincount(groups, scores) / np.bincount(groups)
    means /= max(np.linalg.norm(means), 1e-12) / max(len(means), 1) ** 0.5
    common = np.full(len(means), -1), np.full(len(means), sites), slots, slots - leads, means
    others = cells._replace(places=cells.places + (cells.places == sites))
    return _Scored(*map(np.concatenate, zip(others, common, strict=True)))


def _courses(cells: _Scored, sites: int, day: int, trust: float) -> np.ndarray:
    """For each site, the one nearest to the correlations of two leads of one of its forecasts."""
    cells, sites = _with_common_error(cells, sites), sites + 1
    forecasts = np.unique(keys_of(cells.owners, cells.cutoffs), return_inverse=True)[1]
    keys = keys_of(forecasts, cells.slots)
    order = np.argsort(keys)
    keys, places, scores = keys[order], cells.places[order], cells.scores[order]
    lags = LAGS[: max(1, np.sum((cells.slots - cells.cutoffs).max(initial=0) >= LAGS))]
    pairs, products, squares = np.zeros((3, sites + 1, len(lags)))
    for column, lag in enumerate(lags):
        later = np.minimum(np.searchsorted(keys, keys + lag), len(keys) - 1)
        found = keys[later] == keys + lag
        own, first, second = places[found], scores[found], scores[later[found]]
        pairs[:, column] = np.bincount(own, minlength=sites + 1)
        products[:, column] = np.bincount(own, first * second, sites + 1)
        earlier_squares, later_squares = (
            np.bincount(own, e**2, sites + 1) for e in (first, second)
        )
        squares[:, column] = np.sqrt(earlier_squares * later_squares)

    assumed = np.array([ASSUMED_LASTING, ASSUMED_FADING, np.exp(-1 / max(3, day / 4))])
    trust *= min(1, pairs.sum() / ENOUGH)
    if not trust:
        return np.tile(assumed, (sites, 1))
    pooled = products.sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-12)
    shown = (products[:-1] + PAIR_DOUBT * pooled) / (squares[:-1] + PAIR_DOUBT)
    shown = trust * shown + (1 - trust) * _correlations(assumed[None], lags)
    # Each lag counts for all the pairs that it stands for, as it does in a sum's variance.
    weights = pairs.sum(axis=0) * np.diff(lags, prepend=0)
    curves = _correlations(COURSES, lags)
    parts = np.split(shown * weights, range(1024, sites, 1024))
    nearest = [np.argmin(curves**2 @ weights - 2 * part @ curves.T, axis=1) for part in parts]
    return COURSES[np.concatenate(nearest)]


def _correlations(courses: np.ndarray, lags: np.ndarray) -> np.ndarray:
    lasting, fading, kept = courses.T[..., None]
    return lasting + fading * kept**lags


def _root(variance: np.ndarray | float) -> np.ndarray:
    return np.sqrt(np.maximum(variance, 0))
