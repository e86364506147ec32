"""A forecast model's history and forecast, as a figure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clearjax.api.daily import Predictions
from clearjax.core.errors import InputError
from clearjax.core.quantiles import column_of
from clearjax.core.text import name_of, plain
from clearjax.features.history import NEVER, keys_of
from clearjax.model.paths import period_fit
from clearjax.report import style
from clearjax.report.forecast_charts import BANDS, SiteFan, history_and_fans
from clearjax.tables.zones import from_wall, utc_offsets

LEVELS = tuple(sorted(level for band in BANDS for level in band))
USUAL_SITES, MOST_SITES = 6, 40
HORIZONS, CYCLES, FEWEST_STEPS = 4, 3, 28  # of history: whichever is the longest


def plot_forecast(
    predictions: Predictions, sites: object | Sequence[object] | None, steps: int | None
) -> Figure:
    """Of predictions with the quantiles at `LEVELS`."""
    model, rows = predictions.model, predictions.rows
    fit, written = period_fit(model), model.table
    if steps is None:
        steps = max(HORIZONS * fit.schedule.horizon, CYCLES * fit.clock.cycle, FEWEST_STEPS)
    placed = np.isfinite(rows.times[:, 0])
    if not placed.any():
        raise InputError("there is no row to forecast")
    rows = rows.only(placed)
    known, numbers = fit.sites.of_rows(rows.features, model.setup.group, len(rows))
    names = list(known.names.values())

    def local(instants: np.ndarray) -> pd.DatetimeIndex:
        return pd.to_datetime(instants + utc_offsets(instants, written.zone), unit="s")

    def history(site: int) -> pd.Series:
        end = fit.history.origins(np.array([site]), np.array([NEVER]))[0]
        kept = fit.history.slots[fit.history.sites == site]
        slots = np.arange(max(end - steps, kept.min()), end) if end < NEVER else kept[:0]
        instants = fit.clock.instants(slots).astype(float)
        if written.weeks and len(slots):
            own = pd.Series(names[site], range(len(slots)))
            instants = written.weeks.as_stamped(instants, own, written.zone)
        return pd.Series(fit.history.at(keys_of(np.array(site), slots))[:, 0], local(instants))

    def labels(times: np.ndarray) -> list[str]:
        return written.as_text(from_wall(times.astype("datetime64[s]").astype(float), written.zone))

    outputs = predictions.outputs[placed].set_axis(local(rows.times[:, 0]))
    outputs = outputs.rename(columns={column_of(level): level for level in LEVELS})
    present = {plain(names[site]): site for site in pd.unique(numbers)}
    fans = [
        SiteFan(names[site], history(site), outputs[numbers == site].sort_index(kind="stable"))
        for site in _chosen(present, sites)
    ]
    several_targets = written.reshaping.key and not written.reshaping.wide  # the panels name them
    target = "" if several_targets else written.columns.target
    with style.applied():
        figure = history_and_fans(fans, target, labels if written.labels else None)
        if sites is None and len(fans) < len(present):
            note = f"The first {len(fans)} of {len(present):,} sites; sites= chooses others."
            figure.supxlabel(note, fontsize="small")
    return figure


def _chosen(present: dict[str, int], sites: object | Sequence[object] | None) -> list[int]:
    if sites is None:
        return list(present.values())[:USUAL_SITES]
    names = [*map(name_of, np.atleast_1d(np.array(sites, object)).ravel())]
    if not 0 < len(names) <= MOST_SITES:
        raise InputError(f"plot takes 1 to {MOST_SITES} sites, not {len(names):,}")
    if absent := [name for name in names if plain(name) not in present]:
        first = next(iter(present))
        like = f"; they are named like {first!r}" if first else ""
        raise InputError(f"the forecast has no site {absent[0]!r}{like}")
    return [present[plain(name)] for name in names]
