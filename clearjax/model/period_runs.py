"""How a model with a horizon reads runs: for a period's examples, and for a forecast."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from clearjax.core.notices import ForecastWarning, Notify
from clearjax.data.suspects import FAR, beyond
from clearjax.features.history import History
from clearjax.features.outlook import RunHistory
from clearjax.features.summaries import AROUND
from clearjax.model.runs import Runs, places_among
from clearjax.tables.issues import ISSUED
from clearjax.tables.labelled import Observations, warn_of_rows
from clearjax.tables.zones import as_text

if TYPE_CHECKING:
    from clearjax.model.period_fit import PeriodFit


def first_read(fit: "PeriodFit", period: int) -> int:
    """The first slot whose runs a period's examples read."""
    return int(fit.clock.period_start(period) + AROUND[0] * fit.clock.hour)


def of_period(fit: "PeriodFit", runs: Runs, period: int) -> RunHistory:
    """Only a time's last run has been screened, so the others' wild values count as missing."""
    clock, end = fit.clock, fit.clock.period_start(period + 1)
    rows = runs.between(*clock.instants(np.array([first_read(fit, period), end]))).completed()
    if not len(rows):
        return RunHistory(fit.pipeline.empty_history(), np.empty(0, np.int64), np.empty(0))
    encoded, issued = fit.placed(_as_read(fit, rows))[1], rows.features[ISSUED].to_numpy()
    known = fit.history.values[fit.history.slots < end]
    low, high = (pick.reduce(known, initial=np.nan) for pick in (np.fmin, np.fmax))
    encoded.values[beyond(encoded.values, low, high) > FAR] = np.nan
    issues, index = np.unique(issued, return_inverse=True)
    out = np.array([clock.first_from(issue) for issue in issues])[index]
    order = np.lexsort([issued, encoded.keys])
    return RunHistory(encoded.only(order), out[order], _ages(fit, rows)[order])


def cutoff_for(fit: "PeriodFit", rows: Observations) -> float:
    """The instant by which a run must be out for a forecast of these rows.

    It follows the last target of any site. Targets that are late must not cost a forecast its
    weather, so it moves on as far as the horizon needs to reach the rows, or past closed days.
    """
    clock, (_, _, horizon, gap) = fit.clock, fit.schedule
    slots = clock.slots(rows.times[:, 0])[0]
    sites = np.unique(fit.sites.of_rows(rows.features, fit.setup.group, len(rows))[1])
    opening = fit.timetable.next_open(sites, np.full(len(sites), fit.now + gap)).min(keepdims=True)
    first = max(slots.max() + 1 - horizon, clock.period_start(int(clock.periods(opening)[0])))
    return float(clock.instants(np.array([max(fit.now, min(first, slots.min()) - gap)]))[0])


def latest_out(fit: "PeriodFit", runs: Runs, rows: Observations, notify: Notify) -> Observations:
    """The inputs that a forecast of these rows may know: theirs, and all after the last targets."""
    cutoff, group = cutoff_for(fit, rows), fit.setup.group
    rows = replace(rows, times=fit.snapped(rows.times))
    if len(runs):
        sites = fit.sites.of_rows(runs.rows.features, group, len(runs))[1]
        origins = fit.history.origins(sites, np.full(len(sites), fit.now))
        snapped = replace(runs.rows, times=fit.snapped(runs.rows.times))
        asked = places_among(snapped, rows, group) >= 0
        runs = replace(runs, rows=snapped)
        ahead = snapped.times[:, 0] >= fit.clock.instants(origins)
        _tell_of_newer(fit, runs.issued[asked], cutoff, notify)
        runs = runs.only(asked | ahead)
    latest = runs.latest(cutoff)
    (when,) = as_text(np.array([cutoff]), fit.clock.timezone)
    fault = f"have no run that was out at the cut-off, {when}"
    warn_of_rows(places_among(rows, latest, group) < 0, rows.lines, fault, notify)
    return latest


def expecting(fit: "PeriodFit", latest: Observations) -> "PeriodFit":
    """With these inputs, and no others, for the times after the last target."""
    values = fit.history.values.copy()
    values[np.ix_(fit.history.slots >= fit.now, fit.pipeline.layout.ahead_columns)] = np.nan
    fit = replace(fit, history=History(fit.history.keys, values))
    if not len(latest):
        return fit
    fit, new = fit.placed(_as_read(fit, latest))
    ages = fit.ages.with_rows(new.keys, _ages(fit, latest)[:, None])
    return replace(fit, history=fit.history.with_rows(*new), ages=ages)


def still_needed(fit: "PeriodFit", runs: Runs, first: np.ndarray | None) -> Runs:
    slots = np.append(fit.pending.slots, fit.now)
    if first is not None:
        slots = np.append(slots, fit.clock.slots(first)[0])
    oldest = first_read(fit, int(fit.clock.periods(slots).min()))
    return runs.between(fit.clock.instants(np.array([oldest]))[0])


def _tell_of_newer(fit: "PeriodFit", issued: np.ndarray, cutoff: float, notify: Notify) -> None:
    newer = np.unique(issued[issued > cutoff])
    if len(newer):
        when, last = as_text(np.array([cutoff, newer[-1]]), fit.clock.timezone)
        notify(
            ForecastWarning(
                f"{len(newer):,} newer run(s), up to that of {last}, came out after the cut-off, "
                f"{when}, and are passed over. To use them, first learn the targets up to then"
            )
        )


def _as_read(fit: "PeriodFit", rows: Observations) -> Observations:
    return replace(rows, features=rows.features.reindex(columns=fit.columns))


def _ages(fit: "PeriodFit", rows: Observations) -> np.ndarray:
    return (rows.times[:, 0] - rows.features[ISSUED].to_numpy()) / fit.clock.step
