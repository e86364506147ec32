"""The simple rules of a backtest: which of them run, under which names, and their forecasts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clearjax.core.errors import InputError
from clearjax.experts.base import Assignment
from clearjax.experts.rules import RULES, Rule
from clearjax.features.clock import Span
from clearjax.features.known import Known
from clearjax.features.layout import Layout
from clearjax.features.scaling import Scale
from clearjax.methods import BUILT_IN, METHODS
from clearjax.model.forecasts import Forecast
from clearjax.model.issued import IssuedRows
from clearjax.model.replay import Backtest
from clearjax.model.rivals import NAIVE, seasonal_naive
from clearjax.model.schedule import Schedule
from clearjax.protocols.backtest import files
from clearjax.protocols.backtest.past import TablePast, likely_bounds, parts_by_bounds
from clearjax.protocols.backtest.totals import totals_of_rule

# By what a folder records as their learner. A rule's bare name may be another method's.
RULE_LEARNERS: dict[str, type[Rule]] = {f"{rule.name} rule": rule for rule in RULES}


def is_simple(learner: str) -> bool:
    return learner == NAIVE or learner in RULE_LEARNERS


def suited_rules(backtest: Backtest, named: tuple[str, ...]) -> dict[str, str]:
    """The learner of each rule that suits the step, by the name that the rule goes by.

    That is its own, unless our method or a plug-in has it. A `named` rule must suit the step.
    Any other is left out if not even the last forecast lies a season after the table's first row.
    """
    first, last = backtest.rows.times[[0, backtest.issues[-1].rows.stop - 1], 0]
    rules = {}
    for learner, rule in RULE_LEARNERS.items():
        is_plugin = METHODS.get(rule.name) is not BUILT_IN.get(rule.name)
        name = learner if is_plugin or rule.name == backtest.setup.method else rule.name
        if rule.suits(backtest.clock):
            if name in named or rule.season(backtest.clock) <= last - first:
                rules[name] = learner
        elif name in named:
            raise InputError(f"{name} does not suit the rows' step of {Span(backtest.clock.step)}")
    return rules


class SimpleForecasts:
    """The rules' forecasts, straight from the table's targets, within the limits of a model's.

    No rule has a state, so the rows of many issues are forecast at once.
    """

    def __init__(self, backtest: Backtest, scales: np.ndarray) -> None:
        self._backtest, self._past = backtest, TablePast.of(backtest)
        self._spreads = np.nan_to_num(scales)  # for a rule that has yet to make an error
        self._parts = list(parts_by_bounds(backtest))
        self._bounds = list(likely_bounds(backtest)) if backtest.grouping else []
        self.naive = self._issued(self._by_naive)

    def of(self, learner: str) -> IssuedRows:
        if learner == NAIVE:
            return self.naive
        clock = self._backtest.clock
        schedule = Schedule.of(self._backtest.setup, clock)
        assignment = Assignment(Layout((), clock, sites=0), schedule.horizon, schedule.gap)
        return self._issued(partial(self._by_rule, RULE_LEARNERS[learner](assignment)))

    def _issued(self, quantiles_of: Callable[[np.ndarray], np.ndarray]) -> IssuedRows:
        """A rule's prediction is its median, and that of a total the sum of those."""
        backtest, parts = self._backtest, []
        if backtest.grouping:
            every = np.vstack([quantiles_of(np.r_[rows]) for rows, _ in self._parts])
            issued = files.joined(
                [*totals_of_rule(backtest, self._past.query, every, self._bounds)]
            )
            return issued._replace(median=issued.prediction)
        target = backtest.keys["target"].to_numpy()
        for rows, bounds in self._parts:
            quantiles = quantiles_of(np.arange(rows.start, rows.stop))
            forecast = Forecast.of_quantiles(quantiles, backtest.setup.coverage, bounds)
            parts.append(IssuedRows.of(forecast, bounds, backtest.levels, target[rows]))
        issued = files.joined(parts)
        return issued._replace(prediction=issued.median)

    def _by_naive(self, rows: np.ndarray) -> np.ndarray:
        query, history = self._past.query.only(rows), self._past.history
        clock = self._backtest.clock
        return seasonal_naive(history, clock, query.sites, query.slots, query.cutoffs)

    def _by_rule(self, rule: Rule, rows: np.ndarray) -> np.ndarray:
        """Where it finds no target, the naive forecast stands in, so all have the same rows."""
        scale = Scale.identity(len(rows))._replace(spread=self._spreads[rows])
        query, inputs = self._past.query.only(rows), np.empty((len(rows), 0))
        known = Known(rule.assignment.layout, self._past.history, query, inputs, scale)
        quantiles = rule.quantiles(known)
        lacking = np.isnan(quantiles).any(axis=1)
        if lacking.any():
            quantiles[lacking] = self._by_naive(rows[lacking])
        return quantiles
