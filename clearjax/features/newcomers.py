"""A first forecast for a site without targets, from its fixed properties, such as its floor area.

It is lent the past of the sites most like it, at the level that its properties suggest.
"""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS, MEDIAN, probits
from clearjax.features.history import History, keys_of
from clearjax.features.layout import Layout
from clearjax.features.scaling import Scale
from clearjax.features.sites import Sites
from clearjax.features.summaries import filled

FIXED_SHARE = 0.8  # of the sites; at the others a property may have changed
PEERS = 5
FEWEST_SITES = 4  # for a level to be learned from properties
GAIN = 0.9  # a property counts if it leaves less than this share of the squared error
RIDGE = 1e-6


class Properties(NamedTuple):
    """The inputs that differ between sites but not over time."""

    columns: np.ndarray  # of a history
    values: np.ndarray  # (sites, columns): the latest that each site has had, else NaN

    @classmethod
    def of(cls, history: History, layout: Layout, sites: int) -> Self:
        learned = history.only(~np.isnan(history.values[:, 0]))
        starts = np.flatnonzero(np.diff(learned.sites, prepend=-1))
        low, high = (pick.reduceat(learned.values, starts) for pick in (np.fmin, np.fmax))
        fixed = np.mean(low == high, axis=0) >= FIXED_SHARE
        fixed &= np.fmin.reduce(high) < np.fmax.reduce(high)
        # A text's mean target moves, though the text does not.
        own = [(1 + place, each) for place, each in enumerate(layout.inputs) if not each.observed]
        sources = {each.source for column, each in own if fixed[column]}
        sources -= {each.source for column, each in own if not (fixed[column] or each.from_target)}
        columns = [column for column, each in own if each.source in sources]
        columns = [column for column in columns if column not in layout.sparse]
        values = np.full((sites, len(columns)), np.nan)
        for place, column in enumerate(columns):
            had = history.only(~np.isnan(history.values[:, column]))
            last = np.diff(had.sites, append=-1) != 0
            values[had.sites[last], place] = had.values[last, column]
        return cls(np.array(columns, int), values)

    def completing(self, rows: History) -> History:
        """Rows that lack a property get their site's."""
        values = rows.values.copy()
        values[:, self.columns] = filled(values[:, self.columns], self.values[rows.sites])
        return History(rows.keys, values)


class Loan(NamedTuple):
    """A history and sites in which the newcomers have a past."""

    history: History
    sites: Sites
    doubt: np.ndarray  # for each site: the deviation of its level's error; 0 for the others

    def doubted(self, sites: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
        """The variances of the forecast's error and of the level's add up."""
        median = quantiles[:, [MEDIAN]]
        sides = np.hypot(quantiles - median, self.doubt[sites, None] * probits(LEVELS))
        return median + np.sign(probits(LEVELS)) * sides


def lend(history: History, sites: Sites, new: np.ndarray, layout: Layout, inputs: Scale) -> Loan:
    """`new` are the newcomers' numbers, and `inputs` is how the history was standardised."""
    count, learned = len(sites.counts), history.only(~np.isnan(history.values[:, 0]))
    properties, scale = Properties.of(history, layout, count), sites.scale(np.arange(count))
    old = np.intersect1d(learned.sites, np.flatnonzero(sites.counts))
    own = [not layout.inputs[column - 1].from_target for column in properties.columns]
    places = properties.columns[own] - 1
    standard = properties.values[:, own]
    raw = standard * inputs.spread[places] + inputs.centre[places]
    sources = np.array([layout.inputs[place].source for place in places])

    doubt, lent = np.zeros(count), []
    for site in new.tolist():
        given = ~np.isnan(raw[site]) & (np.isnan(raw[old]).mean(axis=0) <= 1 - FIXED_SHARE)
        others = old[~np.isnan(raw[old][:, given]).any(axis=1)]
        others = others if len(others) else old
        x = raw[np.append(others, site)][:, given]
        level, doubt[site] = _level(x, scale.centre[others], sources[given])
        distance = np.nansum((standard[others][:, given] - standard[site, given]) ** 2, axis=1)
        peers = others[distance <= np.sort(distance)[:PEERS][-1]]
        spread = np.median(scale.spread[peers])
        if (scale.centre[others] > 0).all() and level > 0:
            spread = level * np.median(scale.spread[peers] / scale.centre[peers])
        slots, values = _mean_past(learned.only(np.isin(learned.sites, peers)), scale)
        values[:, 0] = level + spread * values[:, 0]
        values[:, properties.columns] = properties.values[site]
        lent.append(History(keys_of(np.array(site), slots), values))
        sites = sites.with_scale(site, level, spread)
    keys, values = (np.concatenate(parts) for parts in zip(*lent, strict=True))
    return Loan(history.with_rows(keys, filled(history.at(keys), values)), sites, doubt)


def _mean_past(peers: History, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """Their slots, and at each their mean inputs and standardised target."""
    values = peers.values.copy()
    values[:, 0] = (values[:, 0] - scale.centre[peers.sites]) / scale.spread[peers.sites]
    slots, index = np.unique(peers.slots, return_inverse=True)
    sums, counts = np.zeros((2, len(slots), values.shape[1]))
    np.add.at(sums, index, filled(values, 0))
    np.add.at(counts, index, ~np.isnan(values))
    with np.errstate(invalid="ignore"):
        return slots, sums / counts


class Guess(NamedTuple):
    """A newcomer's level by one regression."""

    error: float  # the mean square at the other sites, each left out in turn
    level: float


def _level(x: np.ndarray, levels: np.ndarray, sources: np.ndarray) -> tuple[float, float]:
    """That of the last row of `x`, and its error's deviation. Properties may add up or multiply.

    Where all levels are positive, errors count as shares of them.
    """
    typical, positive = float(np.median(levels)), bool((levels > 0).all())
    sizes = levels if positive else np.ones(len(levels))
    best = Guess(float(np.var(np.log(levels) if positive else levels)), typical)
    chosen = np.zeros(len(sources), bool)
    while len(levels) >= FEWEST_SITES and not np.isnan(x).any() and not chosen.all():
        trials = []
        for source in dict.fromkeys(sources[~chosen]):
            used = chosen | (sources == source)
            added = _regressed(x[:, used], levels, sizes)
            if added.level > 0 or not positive:
                trials.append((added, used))
            if positive:
                logs = np.log(x[:, used], where=(x[:, used] > 1e-6).all(axis=0), out=x[:, used])
                error, level = _regressed(logs, np.log(levels), np.ones(len(levels)))
                trials.append((Guess(error, float(np.exp(min(level, 700)))), used))
        guess, used = min(trials, key=lambda trial: trial[0].error)
        if not guess.error < GAIN * best.error:
            break
        best, chosen = guess, used
    return best.level, best.error**0.5 * (best.level if positive else 1)


def _regressed(x: np.ndarray, y: np.ndarray, sizes: np.ndarray) -> Guess:
    """By least squares of the errors over their sizes. The last row of `x` is the one asked for."""
    spread = x.std(axis=0)
    z = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / np.where(spread, spread, 1)])
    weighted = z[:-1] / sizes[:, None]
    gram = weighted.T @ weighted
    solver = np.linalg.solve(gram + RIDGE * np.diag(np.diag(gram) + gram[0, 0]), weighted.T)
    slopes, leverage = solver @ (y / sizes), np.sum(weighted * solver.T, axis=1)
    errors = (y / sizes - weighted @ slopes) / np.maximum(1 - leverage, RIDGE)
    return Guess(float(np.mean(errors**2)), float(z[-1] @ slopes))
