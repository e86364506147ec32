"""A backtest with `--by`: the keys of its totals, and the totals of forecasts without a model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from clearjax.features.history import keys_of, sites_and_slots
from clearjax.features.known import Query
from clearjax.model.dependence import Dependence
from clearjax.model.errors import RecentErrors
from clearjax.model.forecasts import Forecast
from clearjax.model.issued import IssuedRows
from clearjax.model.options import Bounds
from clearjax.model.paths import Scenarios
from clearjax.model.replay import Backtest
from clearjax.protocols.backtest.scores import periods_of
from clearjax.tables.reshaping.keys import site_names


def total_keys(keys: pd.DataFrame, backtest: Backtest) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From the rows' keys to the totals', and their columns as they were written.

    A total has its first row's time, its last one's lead, its labels as its site, and no scale.
    """
    assert backtest.grouping
    labels = [column.astype("string") for _, column in backtest.grouping.labels.items()]
    rows = keys.assign(site=site_names(labels) if labels else "", period=periods_of(keys))
    ways = dict.fromkeys(("issue", "issued", "time", "site", "period", "reported"), "first")
    totals = rows.groupby(backtest.totals).agg(ways | {"lead": "max", "tuning": "all"})
    windows = totals.groupby(["issue", "site"]).ngroup()
    target = np.bincount(backtest.totals, keys["target"])
    firsts = np.unique(backtest.totals, return_index=True)[1]
    written = backtest.grouping.kept(backtest.written, backtest.model).take(firsts)
    return totals.assign(target=target, window=windows, scale=np.nan), written


def totals_of_rule(
    backtest: Backtest, query: Query, quantiles: np.ndarray, bounds: Sequence[Bounds]
) -> Iterator[IssuedRows]:
    """Each issue's, with the dependence of the rule's own errors that were known by then."""
    keys, target = keys_of(query.sites, query.slots), backtest.keys["target"].to_numpy()
    errors = RecentErrors.of(keys, query.cutoffs, quantiles, target)
    slots = sites_and_slots(errors.keys)[1]
    errors, slots = errors.only(np.argsort(slots, kind="stable")), np.sort(slots)
    known, judged, day = RecentErrors.none(), 0, backtest.clock.day
    for issue, limits in zip(backtest.issues, bounds, strict=True):
        rows = issue.forecasts
        due = int(np.searchsorted(slots, query.cutoffs[rows.start]))
        sites, numbers = np.unique(query.sites[rows], return_inverse=True)
        known, judged = known.followed_by(errors.only(slice(judged, due)), len(sites), day), due
        forecast = Forecast.of_quantiles(quantiles[rows], backtest.setup.coverage, limits)
        forecast.outputs[:, 0] = forecast.at((0.5,), limits)[:, 0]
        dependence = Dependence.of(known, sites, day)
        scenarios = Scenarios(forecast, limits, dependence, numbers, query.slots[rows], seed=0)
        yield backtest.issued_totals(scenarios, issue)
