"""How a model with a horizon forecasts: which rows, from what, and with which stand-ins."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notice, Notify, ignore
from clearjax.core.quantiles import MEDIAN
from clearjax.features import summaries
from clearjax.features.history import History, keys_of
from clearjax.features.known import AT_ONCE as PART
from clearjax.features.known import Known, Query
from clearjax.features.newcomers import Properties, lend
from clearjax.features.steps.base import PAST
from clearjax.features.steps.sites import MOST_PEERS
from clearjax.model import silence
from clearjax.model.fit import SHUFFLED
from clearjax.model.forecast_warnings import warn_of_weak_rows
from clearjax.model.forecasts import Forecast, Limits
from clearjax.tables.labelled import Observations

if TYPE_CHECKING:
    from clearjax.model.period_fit import PeriodFit

GUESSES = 12  # at a missing input


def forecast(fit: "PeriodFit", rows: Observations, limits: Limits, notify: Notify) -> Forecast:
    fit, new = _with_inputs(fit, rows)
    origins = _origins(fit, new.sites)
    query = fit.schedule.query(new.sites, new.slots, origins, fit.now)
    lacking = np.isnan(fit.known(query).inputs[:, fit.pipeline.layout.needed]).any(axis=1)
    unseen = fit.sites.counts[query.sites] == 0
    ends = fit.schedule.ends_of(_firsts(fit, new.sites, origins))
    weak = {"origins": origins, "ends": ends, "lacking": lacking, "unseen": unseen}
    warn_of_weak_rows(rows, fit.schedule, query, notify, **weak)
    newcomers = np.setdiff1d(query.sites[unseen], fit.pending.sites)
    if len(newcomers) and fit.setup.flexible:
        return _first_forecast(fit, newcomers, query, limits, notify, lacking)
    return _forecast(fit, query, limits, notify, lacking=lacking)


def effects(fit: "PeriodFit", limits: Limits) -> dict[str, float]:
    history, horizon = fit.history, fit.schedule.horizon
    rows = history.only(~np.isnan(history.values[:, 0]))
    rows = rows.only(np.argsort(rows.slots, kind="stable")[-SHUFFLED:])
    firsts = rows.slots - rows.slots % horizon
    query = Query(rows.sites, rows.slots, firsts - fit.schedule.gap, firsts, firsts + horizon)
    sources = np.array([PAST, *(each.source for each in fit.pipeline.layout.inputs)])
    draws = np.random.default_rng(0).random(len(history.keys))
    shuffled = history.values[np.lexsort((draws, history.sites))]  # within each site

    def medians(source: str) -> np.ndarray:
        values = np.where(sources == source, shuffled, history.values)
        other = replace(fit, history=History(history.keys, values))
        return _forecast(other, query, limits, ignore, replay=True).quantiles[:, MEDIAN]

    usual = medians("")
    names = dict.fromkeys(sources.tolist())
    return {name: float(np.abs(medians(name) - usual).mean()) for name in names}


def covers(fit: "PeriodFit", rows: Observations) -> np.ndarray:
    slots = fit.clock.slots(rows.times[:, 0])[0]
    sites = fit.sites.of_rows(rows.features, fit.setup.group, len(rows))[1]
    ends = fit.schedule.ends_of(_firsts(fit, sites, np.full(len(rows), fit.now)))
    return (fit.now <= slots) & (slots < ends)


def coming_rows(fit: "PeriodFit", staggered: bool, notify: Notify) -> Observations:
    """Each reporting site's open times up to the horizon. `learn` must have had their inputs."""
    if not fit.setup.options.issued:  # a forecast tells of the rows that no run has reached
        _require_inputs(fit)
    names = np.array([*fit.sites.names.values()], object)
    if len(silent := silence.silent_sites(fit)):
        notify(silence.left_out(fit, silent))
    every = np.setdiff1d(np.flatnonzero(~fit.sites.vacant), silent)
    origins = np.full(len(every), fit.now)
    if staggered:
        origins = np.maximum(_origins(fit, every), fit.now - 1)
    firsts = _firsts(fit, every, origins)
    ends = fit.schedule.ends_of(firsts)
    span = np.arange(firsts.min(), ends.max())[:, None]
    steps, sites = np.nonzero((firsts <= span) & (span < ends) & fit.timetable.is_open(every, span))
    times = fit.clock.instants(span[steps, 0])[:, None].astype(float)
    frame = pd.DataFrame(np.nan, range(len(times)), fit.columns)
    if fit.setup.group:
        frame[fit.setup.group] = pd.array(names[every[sites]], "string")
    return Observations(frame, np.full(len(frame), np.nan), times, np.arange(len(frame)) + 2)


def _with_inputs(fit: "PeriodFit", rows: Observations) -> tuple["PeriodFit", History]:
    """With these rows in its history. Only what is known ahead gets in, whatever they hold."""
    fit, new = fit.placed(rows)
    values, ahead = np.full_like(new.values, np.nan), fit.pipeline.layout.ahead_columns
    values[:, ahead] = new.values[:, ahead]
    fit = replace(fit, history=fit.history.with_rows(new.keys, values))
    if np.isnan(values[:, ahead]).any() and fit.setup.flexible and fit.setup.group:
        completed = _properties(fit).completing(History(new.keys, fit.history.at(new.keys)))
        fit = replace(fit, history=fit.history.with_rows(*completed))
    return fit, new


def _origins(fit: "PeriodFit", sites: np.ndarray) -> np.ndarray:
    """The slot after each site's last target; for a new site, after any site's."""
    return fit.history.origins(sites, np.full(len(sites), fit.now))


def _firsts(fit: "PeriodFit", sites: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """The slot at which each site's horizon begins: after the gap, when it next opens."""
    return fit.timetable.next_open(sites, origins + fit.schedule.gap)


def _properties(fit: "PeriodFit") -> Properties:
    return Properties.of(fit.history, fit.pipeline.layout, len(fit.sites.names))


def _require_inputs(fit: "PeriodFit") -> None:
    """Those that a forecast needs and a site's past does not tell."""
    layout = fit.pipeline.layout
    columns = layout.ahead_columns[layout.needed]
    if fit.setup.flexible:
        columns = np.setdiff1d(columns, _properties(fit).columns)
    given = fit.history.values[fit.history.slots >= fit.now + fit.schedule.gap]
    if len(columns) and np.isnan(given[:, columns]).all():
        inputs = ", ".join(dict.fromkeys(layout.inputs[at - 1].source for at in columns))
        raise InputError(f"--data is needed, with the times to forecast and {inputs}")


def _first_forecast(
    fit: "PeriodFit",
    new: np.ndarray,
    query: Query,
    limits: Limits,
    notify: Notify,
    lacking: np.ndarray,
) -> Forecast:
    """For rows among which are some of new sites, which are lent a past."""
    loan = lend(fit.history, fit.sites, new, fit.pipeline.layout, fit.inputs.scale)
    fit = replace(fit, history=loan.history, sites=loan.sites)
    first = _forecast(fit, query, limits, notify, lacking=lacking)
    quantiles = limits.given.clip(loan.doubted(query.sites, first.quantiles))
    wider = Forecast.of_quantiles(quantiles, fit.setup.coverage, limits.likely, first.whole)
    own = np.isin(query.sites, new)[:, None]
    return first._replace(
        outputs=np.where(own, wider.outputs, first.outputs),
        quantiles=np.where(own, wider.quantiles, first.quantiles),
        unwidened=np.where(own, wider.unwidened, first.unwidened),
    )


def _forecast(
    fit: "PeriodFit",
    query: Query,
    limits: Limits,
    notify: Notify,
    *,
    lacking: np.ndarray | None = None,
    replay: bool = False,
) -> Forecast:
    """A part at a time, by site, so that few parts have to sum up the same site's past."""
    order, issuer, parts, places = np.argsort(query.sites, kind="stable"), fit.issuer, [], []
    notices: list[Notice] = []
    for rows in np.split(order, range(PART, len(order), PART)):
        known = fit.known(query.only(rows))
        advice = issuer.panel.advice(known, notices.append, replay=replay)
        parts.append(issuer.forecast(known, advice, limits))
        places.append(rows)
        if lacking is not None and lacking[rows].any():
            own = lacking[rows]
            guesses = _guesses(fit, query.only(rows[own]))
            parts[-1], places[-1] = parts[-1].only(~own), rows[~own]
            parts.append(issuer.guessed(guesses, advice.only(own), limits))
            places.append(rows[own])
    for notice in {str(notice): notice for notice in notices}.values():
        notify(notice)
    return Forecast.joined(parts).only(np.argsort(np.concatenate(places)))


def _guesses(fit: "PeriodFit", query: Query) -> list[Known]:
    """Rows that lack an input, with that of each recent cycle in its place."""
    ahead, keys = fit.pipeline.layout.ahead_columns, keys_of(query.sites, query.slots)
    cycles = fit.clock.known_cycles(query.slots, query.cutoffs, GUESSES)
    read = np.union1d(query.sites, np.arange(MOST_PEERS))  # any site may read the first few
    history = fit.history.only(np.isin(fit.history.sites, read))
    own, guesses = history.at(keys), []
    for slots in fit.clock.cycles_back(query.slots, cycles).T:
        guess, earlier = own.copy(), history.at(keys_of(query.sites, slots))
        guess[:, ahead] = summaries.filled(own, earlier)[:, ahead]
        guesses.append(replace(fit, history=history.with_rows(keys, guess)).known(query))
    return guesses
