"""A backtest's targets, as they stood at each issue."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.notices import ignore
from clearjax.features.history import History, keys_of
from clearjax.features.known import AT_ONCE, Query
from clearjax.model.options import Bounds
from clearjax.model.replay import Backtest
from clearjax.model.screen import screen
from clearjax.tables.labelled import site_codes


class TablePast(NamedTuple):
    """All the table's targets, and the forecast rows with their cut-offs."""

    history: History
    query: Query

    @classmethod
    def of(cls, backtest: Backtest) -> Self:
        rows, issues = backtest.rows, backtest.issues
        sites = site_codes(rows.features, backtest.setup.group)
        slots = backtest.clock.slots(rows.times[:, 0])[0]
        keys = keys_of(sites, slots)[rows.has_target]
        history = History.empty(1).with_rows(keys, rows.target[rows.has_target, None])
        places = np.concatenate([np.arange(each.rows.start, each.rows.stop) for each in issues])
        cutoffs = slots[[each.known - 1 for each in issues]] + 1
        cutoffs = cutoffs[backtest.keys["issue"].to_numpy()]
        return cls(history, Query.with_all_inputs(sites[places], slots[places], cutoffs))

    def scales(self, season: int) -> np.ndarray:
        """For each forecast row, its site's mean absolute seasonal difference before the cut-off.

        It is NaN if no two of those targets are a season apart.
        """
        history, query = self.history, self.query
        differences = np.abs(history.values - history.at(history.keys - season))[:, 0]
        known = ~np.isnan(differences)
        by_site = pd.Series(differences[known]).groupby(history.sites[known])
        means = (by_site.cumsum() / (by_site.cumcount() + 1)).to_numpy()
        so_far = History(history.keys[known], means[:, None])
        last = so_far.origins(query.sites, query.cutoffs) - 1
        return so_far.at(keys_of(query.sites, last))[:, 0]


def parts_by_bounds(backtest: Backtest) -> Iterator[tuple[slice, Bounds]]:
    """The forecast rows, a few at a time, with the bounds that a model has at their issues."""
    end = 0
    bounded = zip(backtest.issues, likely_bounds(backtest), strict=True)
    for bounds, alike in itertools.groupby(bounded, key=lambda pair: pair[1]):
        start = end
        end += sum(issue.rows.stop - issue.rows.start for issue, _ in alike)
        for first in range(start, end, AT_ONCE):
            yield slice(first, min(first + AT_ONCE, end)), bounds


def likely_bounds(backtest: Backtest) -> Iterator[Bounds]:
    """At each issue. They follow from the rows that the screen lets through."""
    model, learned = backtest.model, 0
    journal, quarantine = model.journal, model.quarantine
    for issue in backtest.issues:
        new = backtest.rows.only(slice(learned, issue.known))
        screened = screen(new, new, quarantine, journal, model.setup, backtest.accept, ignore)
        journal = journal.with_rows(screened.rows).without_first(len(screened.rows))
        quarantine = screened.quarantine.trimmed(journal, ignore)[0]
        learned = issue.known
        yield journal.ranges.likely_bounds(model.bounds)
