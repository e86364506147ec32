"""Made-up series as an expert meets them."""

import numpy as np

from clearjax.experts.base import Assignment
from clearjax.features.history import History, keys_of
from clearjax.features.known import Known, Query
from clearjax.features.layout import Layout
from clearjax.features.scaling import Scale


def forecast(kind, clock, series, slots, cutoffs, sites=0, first=0, horizon=12):
    """`series` is one site's targets from slot `first`, or a row of them for each site."""
    series = np.atleast_2d(np.asarray(series, float))
    slots, cutoffs, sites = np.broadcast_arrays(np.atleast_1d(slots), cutoffs, sites)
    keys = keys_of(np.arange(len(series))[:, None], first + np.arange(series.shape[1]))
    history = History(keys.ravel(), series.reshape(-1, 1))
    layout = Layout((), clock, len(series))
    query = Query.with_all_inputs(sites, slots, cutoffs)
    known = Known(layout, history, query, np.empty((len(slots), 0)), Scale.identity(len(slots)))
    return kind(Assignment(layout, horizon, 0)).quantiles(known)
