"""Why a forecast is what it is: a base, the calendar, the target's past and each input.

The whole model is asked again with some of those as usual, so this holds for any expert.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import ignore
from clearjax.features.history import NEVER, History
from clearjax.model.model import LiveModel
from clearjax.model.period_fit import PeriodFit
from clearjax.model.usual import site_means, usual_past
from clearjax.tables.labelled import Observations

EXACT = 5  # inputs, up to which every order of them is tried
SAMPLED = 64  # about so many forecasts are made for more inputs, in at least two orders
MOST_INPUTS, MOST_FORECASTS = 100, 500_000  # the second counts a row each time that it is asked
BASE_ROWS = 168  # of a site, at most

Order = tuple[str, ...]


class Explanation(NamedTuple):
    """The parts of each row's prediction."""

    base: np.ndarray
    inputs: dict[str, np.ndarray]  # by the table's columns
    calendar: np.ndarray
    past: np.ndarray


@dataclass(frozen=True)
class Explainer:
    """Some rows to forecast, and a history with their inputs: as it is, and as it usually is."""

    model: LiveModel
    fit: PeriodFit  # its history has the rows' inputs
    rows: Observations  # without them
    sites: np.ndarray  # of the rows
    coming: np.ndarray  # which of the history's rows follow their site's last target
    means: np.ndarray  # like the history's values, as is the next
    usual: np.ndarray  # the means and, for the past, the calendar's pattern

    @classmethod
    def of(cls, model: LiveModel, rows: Observations) -> Self:
        """For rows that have a time and a site. It refuses what it cannot explain."""
        fit, rows, _ = model.prepared(rows, ignore)
        if not isinstance(fit, PeriodFit):
            raise InputError("--explain needs a model with --horizon")
        _require_room(_inputs(fit), len(rows))
        (placed, new), ahead = fit.placed(rows), fit.pipeline.layout.ahead_columns
        learned = ~_are_coming(fit.history, new)
        _refuse(learned, rows, "is not after its site's last target; only forecasts are explained")
        twice = pd.Series(new.keys).duplicated().to_numpy()
        _refuse(twice, rows, "has the time and site of an earlier one; explain them in turn")

        given = np.full_like(new.values, np.nan)
        given[:, ahead] = new.values[:, ahead]
        history = fit.history.with_rows(new.keys, given)
        coming = _are_coming(fit.history, history)
        past = history.only(~coming)
        means = site_means(past, history.sites)
        # A new site's inputs are set against those of all sites.
        means = np.where(np.isnan(means), pd.DataFrame(past.values).mean().to_numpy(), means)
        means = np.where(np.isnan(means + history.values), history.values, means)
        usual = means.copy()
        usual[~coming] = usual_past(past, fit.clock)

        blank = rows.features.filter([fit.setup.group]).reindex(columns=rows.features.columns)
        fit, rows = replace(fit, sites=placed.sites, history=history), replace(rows, features=blank)
        return cls(model, fit, rows, new.sites, coming, means, usual)

    def explanation(self, prediction: np.ndarray) -> Explanation:
        """Of the model's prediction for its rows.

        The past comes before the inputs, since experts scale an input's effect by how the real
        past has varied.
        """
        as_usual, with_past = self._forecast(self.usual, self.rows), self._with_only(frozenset())
        names = _inputs(self.fit)
        # A difference would be spread over the inputs unseen.
        again = self._with_only(frozenset(names))
        if not np.allclose(again, prediction, equal_nan=True):
            raise InputError(
                "--explain needs a model that gives the same forecast when asked again"
            )
        inputs = shapley_values(names, self._with_only, with_past, prediction)
        base = self._base(as_usual)
        return Explanation(base, inputs, as_usual - base, with_past - as_usual)

    def _with_only(self, actual: frozenset[str]) -> np.ndarray:
        """The prediction from the real past, with these inputs as they are and others as usual."""
        layout, components = self.fit.pipeline.layout, self.fit.pipeline.wind.components
        own = np.array([True, *(each.source in actual for each in layout.inputs)])
        for speed, (_, north) in enumerate(components, len(own) - len(components)):
            own[speed] &= own[1 + north]  # so that a speed's effect is shared by its components
        # An input that is known ahead keeps its past, to which experts relate the target's.
        observed = np.array([False, *(each.observed for each in layout.inputs)])
        replaced = ~own & (self.coming[:, None] | observed)
        return self._forecast(np.where(replaced, self.usual, self.fit.history.values), self.rows)

    def _base(self, as_usual: np.ndarray) -> np.ndarray:
        """Each site's mean target, moved by how far the model lies from that when all is as usual.

        A curved effect puts it there, for one. That would otherwise pass for the calendar's.
        """
        history, clock = self.fit.history, self.fit.clock
        week = max(clock.cycle, 7 * clock.day if clock.day > 1 else 1)
        ages = history.origins(history.sites, np.full(len(history.keys), NEVER)) - 1 - history.slots
        sites, firsts = np.unique(self.sites, return_index=True)
        latest = np.isin(history.sites, sites) & ~np.isnan(history.values[:, 0])
        latest &= (ages < week) & (ages % math.ceil(week / BASE_ROWS) == 0)
        levels = pd.Series(dtype=float)
        if latest.any():
            own = history.only(latest)
            rows = self.rows.only(firsts[np.searchsorted(sites, own.sites)])
            rows = replace(rows, times=clock.instants(own.slots)[:, None].astype(float))
            forecast = self._forecast(np.column_stack([self.usual[:, 0], self.means[:, 1:]]), rows)
            without_pattern = forecast - self.usual[latest, 0] + self.means[latest, 0]
            levels = pd.Series(without_pattern).groupby(own.sites).mean()
        of_new_sites = pd.Series(as_usual).groupby(self.sites).mean()
        return levels.reindex(sites).fillna(of_new_sites).loc[self.sites].to_numpy()

    def _forecast(self, values: np.ndarray, rows: Observations) -> np.ndarray:
        """The prediction from a history with other values."""
        fit = replace(self.fit, history=self.fit.history._replace(values=values))
        return fit.forecast(rows, self.model.limits, ignore).outputs[:, 0]


def shapley_values(
    names: Order,
    value: Callable[[frozenset[str]], np.ndarray],
    of_none: np.ndarray,
    of_all: np.ndarray,
) -> dict[str, np.ndarray]:
    """What each adds to the value of those before it, as a mean over their orders."""
    values, orders = {frozenset(): of_none, frozenset(names): of_all}, _orders(names)
    parts = {name: np.zeros(len(of_all)) for name in names}
    for order in orders:
        for place, name in enumerate(order):
            before, after = frozenset(order[:place]), frozenset(order[: place + 1])
            if after not in values:
                values[after] = value(after)
            parts[name] += values[after] - values[before]
    return {name: part / len(orders) for name, part in parts.items()}


def _orders(names: Order) -> list[Order]:
    """Each sampled order also comes backwards, which is exact for the interplay of any two."""
    if len(names) <= EXACT:
        return list(itertools.permutations(names))
    random, pairs = np.random.default_rng(0), max(1, SAMPLED // (2 * len(names)))
    orders = [tuple(names[at] for at in random.permutation(len(names))) for _ in range(pairs)]
    return orders + [order[::-1] for order in orders]


def _inputs(fit: PeriodFit) -> Order:
    return tuple(name for name in fit.columns if name != fit.setup.group)


def _are_coming(history: History, rows: History) -> np.ndarray:
    origins = history.origins(rows.sites, np.full(len(rows.keys), NEVER))
    return (rows.slots >= origins) | (origins == NEVER)


def _require_room(inputs: Order, rows: int) -> None:
    if len(inputs) > MOST_INPUTS:
        raise InputError(f"--explain takes {MOST_INPUTS} inputs; this model has {len(inputs):,}")
    asked = {frozenset(order[:end]) for order in _orders(inputs) for end in range(len(order) + 1)}
    if rows > (most := MOST_FORECASTS // (len(asked) + 1)):
        raise InputError(
            f"with {len(inputs)} input(s), --explain takes {most:,} rows, not {rows:,}; "
            "pass fewer sites in --data"
        )


def _refuse(faulty: np.ndarray, rows: Observations, fault: str) -> None:
    if faulty.any():
        raise InputError(f"--explain: the row on line {rows.lines[faulty.argmax()]:,} {fault}")
