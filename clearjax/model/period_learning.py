"""How a model with a horizon learns: as a period ends, it is judged and then learned.

A period is a local day, or one longer step. Each of its rows becomes an example with what a
forecast of it would have known.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import MEDIAN
from clearjax.experts.base import Period
from clearjax.experts.blend import Evidence
from clearjax.experts.panel import Panel
from clearjax.features.clock import Clock
from clearjax.features.history import NEVER, History, keys_of, sites_and_slots
from clearjax.features.known import Query
from clearjax.features.outlook import Outlook
from clearjax.model import period_runs, silence
from clearjax.model.errors import RecentErrors
from clearjax.model.fit import Judged
from clearjax.model.forecasts import Limits
from clearjax.model.issuer import Issuer
from clearjax.model.record import Entries, Record
from clearjax.model.runs import Runs
from clearjax.model.schedule import FEWEST_EXAMPLES
from clearjax.model.trials import Trials
from clearjax.tables.labelled import Observations

if TYPE_CHECKING:
    from clearjax.model.period_fit import PeriodFit

AT_ONCE = 200_000  # rows that are encoded together; it bounds the memory
# The sites whose issued forecasts are judged in a period take turns: so many, or more if short.
JUDGED_SITES, JUDGED_ROWS = 32, 768


class Forecasts(NamedTuple):
    """Entries of a record, with the keys that a history has for their rows."""

    keys: np.ndarray
    entries: Entries

    @classmethod
    def of(cls, issued: Record, fit: "PeriodFit") -> Self:
        if not len(issued):
            return cls(np.empty(0, np.int64), issued.entries)
        sites, slots = issued.numbers_among(fit.sites)[1], fit.clock.slots(issued.times[:, 0])[0]
        return cls(keys_of(sites, slots), issued.entries)

    def only(self, rows: np.ndarray) -> "Forecasts":
        return Forecasts(self.keys[rows], self.entries.only(rows))


def warmed_panel(fit: "PeriodFit", sites: np.ndarray, slots: np.ndarray, runs: Runs) -> Panel:
    """After the rows of warm-up that have a target."""
    periods, panel = fit.clock.periods(slots), fit.issuer.panel
    for number in np.unique(periods).tolist():
        own = periods == number
        period = _period(fit, number, sites[own], slots[own], runs)[0]
        if len(panel.experts) > 1:  # those that can already forecast show what they are worth
            chosen = np.arange(max(period.rows, FEWEST_EXAMPLES))
            known, advice = period.examples.only(chosen), panel.replayed(period, chosen)
            evidence = panel.evidence(known, advice, period.targets[chosen])
            panel = panel.judged(evidence, _end_of(fit.clock, number))
        panel = panel.learned(period)
    return panel.warmed_up()


def learned(
    fit: "PeriodFit", rows: Observations, limits: Limits, issued: Record, runs: Runs
) -> tuple["PeriodFit", Judged]:
    """After rows that are on its grid and in time order."""
    times, judged = rows.times[:, 0], []
    firsts = np.unique(np.searchsorted(times, times[::AT_ONCE]))  # never within one time
    if fit.setup.options.issued:  # a period's runs are encoded by the means of text as they stood
        periods = fit.clock.periods(fit.clock.slots(times)[0])
        firsts = np.union1d(firsts, np.flatnonzero(np.diff(periods)) + 1)
    sweeps = silence.sweeps(fit, times, rows.has_target)
    for first, last in pairwise([*np.union1d(firsts, sweeps), len(times)]):
        fit = silence.without_gone(fit) if first in sweeps else fit
        part = rows.only(slice(first, last))
        fit, new = fit.placed(part)
        forecasts = Forecasts.of(issued, fit)
        edges = np.flatnonzero(np.diff(fit.clock.periods(new.slots))) + 1
        for own in np.split(np.arange(len(part)), edges):
            fit = _with_rows(fit, new.only(own))
            fit, ended = _with_ended_periods(fit, forecasts, limits, runs)
            judged += ended
    history = fit.history.only(fit.history.slots < fit.now + fit.reach)
    every = Judged.joined(judged, 1)
    return replace(fit, history=history, track=fit.tracking(every)), every


def has_its_turn(fit: "PeriodFit", keys: np.ndarray) -> np.ndarray:
    sites, slots = sites_and_slots(keys)
    turns = math.ceil(len(fit.sites.names) / max(JUDGED_SITES, JUDGED_ROWS // fit.clock.day))
    return (sites + fit.clock.periods(slots)) % turns == 0


def _with_rows(fit: "PeriodFit", new: History) -> "PeriodFit":
    fit = replace(fit, history=fit.history.with_rows(new.keys, new.values))
    has_target = ~np.isnan(new.values[:, 0])
    if not has_target.any():
        return fit
    pending = fit.pending.with_rows(new.keys[has_target], new.values[has_target, :0])
    return replace(fit, pending=pending, now=max(fit.now, int(new.slots[has_target].max()) + 1))


def _with_ended_periods(
    fit: "PeriodFit", issued: Forecasts, limits: Limits, runs: Runs
) -> tuple["PeriodFit", list[Judged]]:
    pending, judged = fit.pending, []
    periods = fit.clock.periods(pending.slots)
    ended = periods < fit.clock.periods(np.array([fit.now]))
    fit = replace(fit, pending=pending.only(~ended))
    for number in np.unique(periods[ended]).tolist():
        fit, own = _with_period(fit, number, pending.only(periods == number), issued, limits, runs)
        judged.append(own)
    return fit, judged


def _with_period(
    before: "PeriodFit", number: int, rows: History, issued: Forecasts, limits: Limits, runs: Runs
) -> tuple["PeriodFit", Judged]:
    """Judges the forecasts of a period's rows, and then learns them."""
    targets, clock = before.history.at(rows.keys)[:, 0], before.clock
    fit = _without_idle_start(before, rows, targets)
    # A new site has no scale but that of these rows. The others' must not know them yet.
    new = fit.sites.counts[rows.sites] == 0
    fit = replace(fit, sites=fit.sites.having_seen(rows.sites[new], targets[new])[0])
    issued = issued.only(np.isin(issued.keys, rows.keys))
    leads = _real_leads(fit, number, rows.keys, issued) if fit.setup.options.issued else None
    period, sampled = _period(fit, number, rows.sites, rows.slots, runs, leads)

    trials, evidence = _as_issued(fit, issued)
    unissued = ~np.isin(rows.keys[sampled], issued.keys)
    if len(issued.keys):
        unissued &= has_its_turn(fit, rows.keys[sampled])
    if unissued.any():
        replayed, more = _as_replayed(fit.issuer, period, np.flatnonzero(unissued), limits)
        trials, evidence = trials.followed_by(replayed), evidence.followed_by(more)

    panel = fit.issuer.panel.judged(evidence, _end_of(clock, number)).learned(period)
    last = trials.last()
    sites, slots = sites_and_slots(last.keys)
    track = last.track(fit.history, clock, fit.sites.scale(sites).centre)
    errors = RecentErrors.of(trials.keys, trials.cutoffs, trials.entries.quantiles, trials.y)
    issuer = fit.issuer.judged(trials).following(errors, clock.period_start(number + 1))
    after = replace(
        fit,
        sites=fit.sites.having_seen(rows.sites[~new], targets[~new])[0],
        history=_trimmed_history(fit, number),
        pipeline=fit.pipeline.adopting(before.history, clock.period_start(number + 1)),
        issuer=replace(issuer.having_seen(rows.sites, targets), panel=panel),
        errors=fit.errors.followed_by(errors, len(fit.sites.names), clock.day),
    )
    return after, Judged(clock.instants(slots)[:, None], track)


def _period(
    fit: "PeriodFit",
    number: int,
    sites: np.ndarray,
    slots: np.ndarray,
    runs: Runs,
    real_leads: np.ndarray | None = None,
) -> tuple[Period, np.ndarray]:
    """That of these rows with a target, and which of them its first examples are."""
    query, sampled = fit.schedule.examples(number, sites, slots, fit.setup.seed, real_leads)
    targets = fit.history.at(keys_of(query.sites, query.slots))[:, 0]
    present = np.unique(sites)
    first, end = (np.full(len(present), fit.clock.period_start(number + n)) for n in (0, 1))
    whole = fit.known(Query(present, first, end, end, end))
    if not fit.setup.options.issued:
        return Period(fit.known(query), targets, len(sampled), whole), sampled
    # Runs also cover the gap, and the time since a stale history ended.
    examples = fit.known(query._replace(firsts=np.full(len(targets), -NEVER)))
    outlook = Outlook(
        period_runs.of_period(fit, runs, number),
        period_runs.first_read(fit, number),
        since=examples.cutoffs,
        moments=query.firsts - fit.schedule.gap,
    )
    return Period(examples.with_outlook(outlook), targets, len(sampled), whole), sampled


def _real_leads(fit: "PeriodFit", number: int, keys: np.ndarray, issued: Forecasts) -> np.ndarray:
    """For each row, the lead of one of its forecasts on record, or -1.

    How old a run is depends on when the job runs, and that may not be at midnight.
    """
    firsts = fit.clock.slots(issued.entries.cutoff)[0] + 1 + fit.schedule.gap
    own = sites_and_slots(issued.keys)[1] - firsts
    within = np.flatnonzero((own >= 0) & (own < fit.schedule.horizon))
    within = within[np.lexsort([own[within], issued.keys[within]])]
    drawn = np.random.default_rng([fit.setup.seed, number + 2**41]).permutation(within)
    found, first = np.unique(issued.keys[drawn], return_index=True)
    leads = np.full(len(keys), -1)
    leads[np.searchsorted(keys, found)] = own[drawn[first]]
    return leads


def _as_issued(fit: "PeriodFit", issued: Forecasts) -> tuple[Trials, Evidence]:
    """What recorded forecasts teach the calibration, and the blend."""
    issuer, entries = fit.issuer, issued.entries
    sites, slots = sites_and_slots(issued.keys)
    cutoffs = fit.clock.slots(entries.cutoff)[0] + 1
    scale, y = fit.sites.scale(sites), fit.history.at(issued.keys)[:, 0]
    size = (entries.quantiles[:, MEDIAN] - scale.centre) / scale.spread
    lead = issuer.lead_share(slots - cutoffs)
    trials = Trials(issued.keys, cutoffs, lead, size, entries.for_panel(0), y)
    members = entries.for_panel(len(issuer.panel.experts)).members
    evidence = Evidence(sites, issuer.panel.bands(slots - cutoffs), members, y, scale.spread)
    return trials.only(trials.telling), evidence.only(trials.telling)


def _as_replayed(
    issuer: Issuer, period: Period, rows: np.ndarray, limits: Limits
) -> tuple[Trials, Evidence]:
    """Likewise for the forecasts that some of a period's first examples would have had."""
    # A period of few rows also teaches the blend by its further examples, at other leads.
    chosen = np.append(rows, np.arange(period.rows, FEWEST_EXAMPLES))
    known, y = period.examples.only(chosen), period.targets[chosen]
    advice = issuer.panel.replayed(period, chosen)
    entries = Entries.of(issuer.forecast(known, advice, limits), np.nan, np.nan).for_panel(0)
    _, lead, size = issuer.raw(known, advice)
    trials = Trials(keys_of(known.sites, known.slots), known.cutoffs, lead, size, entries, y)
    return trials.only(np.arange(len(rows))), issuer.panel.evidence(known, advice, y)


def _end_of(clock: Clock, period: int) -> float:
    return float(clock.instants(np.array([clock.period_start(period + 1)]))[0])


def _without_idle_start(fit: "PeriodFit", rows: History, targets: np.ndarray) -> "PeriodFit":
    """A site whose target has been constant and now moves begins anew, with no scale yet."""
    constant = fit.sites.idle_targets()[rows.sites]
    starting = np.unique(rows.sites[~np.isnan(constant) & (targets != constant)])
    if not len(starting):
        return fit
    idle = np.isin(fit.history.sites, starting) & (fit.history.slots < rows.slots.min())
    return replace(fit, sites=fit.sites.forgetting(starting), history=fit.history.only(~idle))


def _trimmed_history(fit: "PeriodFit", period: int) -> History:
    """Without what no forecast after this period reads."""
    sites, history = np.arange(len(fit.sites.counts)), fit.history
    ends = history.origins(sites, np.full(len(sites), NEVER))
    ends = np.minimum(ends, fit.clock.period_start(period + 1))
    return history.only(history.slots >= ends[history.sites] - fit.reach)
