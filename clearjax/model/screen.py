"""Decides which cells of new rows to doubt, and which of those that wait to release."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.notices import Notify, SuspectDataWarning
from clearjax.data.suspects import FAR_INPUT, WILD, Cause, beyond, usual_range
from clearjax.features.sites import by_site
from clearjax.model import keys, lasting
from clearjax.model.findings import Fate, Finding, findings_of
from clearjax.model.journal import Journal
from clearjax.model.quarantine import LEVELS, Quarantine
from clearjax.model.ranges import Ranges
from clearjax.model.setup import Setup
from clearjax.tables.labelled import Observations, site_codes
from clearjax.tables.times import distinct, seconds_of

RECENT = 10_000  # rows of the journal, which tell the usual gaps between times


class Screened(NamedTuple):
    """What the screen made of some rows."""

    rows: Observations  # to learn, in time order; a doubted cell is missing
    places: np.ndarray  # of each among the rows that were given; -1 for one that had waited
    quarantine: Quarantine
    findings: list[Finding]
    held: int  # given rows whose target waits
    released: int  # targets that had waited
    dropped: int = 0  # rows that could wait no longer


def screen(
    given: Observations,
    news: Observations,
    quarantine: Quarantine,
    journal: Journal,
    setup: Setup,
    accept: bool,
    notify: Notify,
) -> Screened:
    """For some given rows, of which `news` are those that the journal lacks.

    `accept` releases the doubted cells of the news, and the levels that they belong to. If there
    are none, it releases every row that waits.
    """
    ranges, dropped = journal.ranges, 0
    if len(quarantine) and len(news) and quarantine.rows.times.shape[1] != news.times.shape[1]:
        dropped, quarantine = int(quarantine.waiting.sum()), quarantine.only(slice(0))
        notify(SuspectDataWarning(f"{dropped:,} waiting row(s) have other times, and are dropped"))
    pool = quarantine.without(given, ranges).followed_by(quarantine.recognising(news, ranges))
    if not len(pool):
        return Screened(news, np.empty(0, int), pool, [], 0, 0)
    places = np.arange(len(pool)) - (len(pool) - len(news))
    if pool.rows.timed and len(pool) > len(news):
        sites = site_codes(pool.rows.features, ranges.group)
        order = keys.in_order(np.column_stack([pool.rows.times, sites]))
        pool, places = pool.only(order), places[order]
    screened = _judged(pool, places, ranges, _instants(pool.rows, journal, setup), accept)
    sound = screened.rows.only(screened.rows.has_target & (screened.places >= 0))
    return screened._replace(
        quarantine=screened.quarantine.without_corrected(sound, ranges), dropped=dropped
    )


class Instants(NamedTuple):
    """Times in seconds."""

    learned: np.ndarray  # the latest ones, distinct and rising
    of_rows: np.ndarray


def _instants(rows: Observations, journal: Journal, setup: Setup) -> Instants | None:
    """None if the rows' times are no dates."""
    if not rows.timed:
        return None
    known = [rows.times[:0]]
    if journal.last_time is not None:
        recent = journal.rows.only(slice(-RECENT, None))
        known += [journal.last_time[None]]
        known += [recent.times[recent.has_target]] if len(recent) and recent.timed else []
    times = np.vstack([rows.times, *known])
    seconds = times[:, 0] if setup.options.reads_time else seconds_of(times)
    if seconds is None:
        return None
    return Instants(distinct(seconds[len(rows) :]), seconds[: len(rows)])


def _judged(
    pool: Quarantine, places: np.ndarray, ranges: Ranges, times: Instants | None, accept: bool
) -> Screened:
    """For rows in time order, of which those without a place among the news have waited."""
    is_given, before = places >= 0, pool
    instants = times.of_rows if times else None
    ranges, sites = ranges.with_sites(pool.rows)
    values = ranges.values(pool.rows)

    mistimed = _mistimed(pool, is_given, times) if times else pool.mistimed
    unjudged = (is_given | pool.mistimed) & ~mistimed
    causes = pool.causes.copy()
    causes[pool.mistimed, 0] = Cause.NONE
    found = ranges.causes(values[unjudged], sites[unjudged])
    causes[unjudged] = np.where(causes[unjudged] == Cause.NONE, found, causes[unjudged])
    causes[mistimed, 0] = Cause.MISTIMED

    # A target that stays at one value may be held there on purpose.
    released = np.zeros(causes.shape, bool)
    released[:, 0] = causes[:, 0] == Cause.STUCK
    noted = findings_of(Fate.LEARNED, released, causes, values, pool.rows.lines, ranges)
    causes[released] = Cause.NONE
    accepted = np.zeros(causes.shape, bool)
    if accept:
        accepted[is_given] = causes[is_given] != Cause.NONE
        if not accepted.any():
            accepted[:, 0] = causes[:, 0] != Cause.NONE

    sound_before = pool.sound_before
    if np.isin(causes, LEVELS).any():
        counted = _sound_before(values, causes, sites, unjudged, ranges)
        sound_before = np.where(np.isnan(sound_before), counted, sound_before)
        released = _new_levels(values, causes, sites, sound_before, instants, accepted)
        if not accept:
            noted += findings_of(Fate.LASTED, released, causes, values, pool.rows.lines, ranges)
    causes[released | accepted] = Cause.NONE

    after = Quarantine(pool.rows, causes, sound_before)
    doubted = causes != Cause.NONE
    shown = doubted & (is_given | unjudged)[:, None]
    findings = findings_of(Fate.DOUBTED, shown, causes, values, pool.rows.lines, ranges)
    changed = is_given | (causes != before.causes).any(axis=1)
    if not pool.rows.timed:  # then a row that has been learned cannot be found again
        changed &= is_given | before.waiting
    usable = changed & ~after.mistimed
    return Screened(
        _without(pool.rows, doubted, ranges).only(usable),
        np.maximum(places[usable], -1),
        after.only(doubted.any(axis=1)),
        findings + noted,
        held=int(np.sum(after.waiting & is_given)),
        released=int(np.sum(before.waiting & ~after.waiting & ~is_given)),
    )


def screen_inputs(rows: Observations, ranges: Ranges) -> tuple[Observations, list[Finding]]:
    """Rows to predict, in any order, in which a doubted input is missing."""
    values, pooled = ranges.values(rows), ranges.pooled
    remarkable = (values < pooled.low) | (values > pooled.high) | (values == pooled.last)
    if not (rows.timed or ranges.group or remarkable.any()):
        return rows, []
    order = keys.in_order(rows.times) if rows.timed else np.arange(len(rows))
    ranges, sites = ranges.with_sites(rows)
    causes = np.empty(values.shape, np.int8)
    causes[order] = ranges.lending().causes(values[order], sites[order])
    # A constant input may be a question. It is missing only if it froze before these rows.
    as_given = (causes == Cause.STUCK) & (values != ranges.by_site.last[sites])
    if not rows.timed:  # then they need be no series
        causes[as_given], as_given = Cause.NONE, np.zeros_like(as_given)
    missing = (causes != Cause.NONE) & ~as_given
    far = (pooled.spans_beyond(values) > FAR_INPUT) & (causes == Cause.NONE)
    causes[far] = Cause.UNIT
    findings = findings_of(Fate.DOUBTED, missing, causes, values, rows.lines, ranges)
    findings += findings_of(Fate.USED, as_given | far, causes, values, rows.lines, ranges)
    return _without(rows, missing, ranges), findings


def _mistimed(pool: Quarantine, is_given: np.ndarray, times: Instants) -> np.ndarray:
    instants, is_new = times.of_rows, is_given & pool.rows.has_target
    believed, first_stray = lasting.strays(
        times.learned, distinct(instants[is_new]), distinct(instants[pool.mistimed])
    )
    still = pool.mistimed & ~is_given & (instants > believed)
    return still | (is_new & (instants >= first_stray))


def _sound_before(
    values: np.ndarray, causes: np.ndarray, sites: np.ndarray, new: np.ndarray, ranges: Ranges
) -> np.ndarray:
    """For each cell, how often its site's column has changed to a sound value by then."""
    sound = pd.DataFrame(np.where(new[:, None] & (causes == Cause.NONE), values, np.nan))
    changed = sound.notna() & (sound.groupby(sites).diff() != 0)
    return ranges.by_site.changes[sites] + changed.groupby(sites).cumsum().to_numpy()


def _new_levels(
    values: np.ndarray,
    causes: np.ndarray,
    sites: np.ndarray,
    sound_before: np.ndarray,
    instants: np.ndarray | None,
    accepted: np.ndarray,
) -> np.ndarray:
    """The doubted cells of a level that has lasted or is accepted, and later ones at that level."""
    found = np.zeros(values.shape, bool)
    for column in range(values.shape[1]):
        doubted = np.flatnonzero(np.isin(causes[:, column], LEVELS))
        for own in (doubted[rows] for rows in by_site(sites[doubted])):
            for episode in (own[rows] for rows in lasting.episodes(sound_before[own, column])):
                times = None if instants is None else instants[episode]
                lasted = lasting.is_new_level(sound_before[episode, column], times)
                if lasted or accepted[episode, column].any():
                    (low,), (high,) = usual_range(values[episode, column, None])
                    later = own[own > episode[-1]]
                    found[episode, column] |= ~(beyond(values[episode, column], low, high) > WILD)
                    found[later, column] |= beyond(values[later, column], low, high) <= 1
    return found


def _without(rows: Observations, cells: np.ndarray, ranges: Ranges) -> Observations:
    """With those of (rows, columns) missing."""
    if not cells.any():
        return rows
    features = rows.features.copy()
    for name, missing in zip(ranges.columns[1:], cells.T[1:], strict=True):
        if missing.any() and name in features:
            features[name] = np.where(missing, np.nan, features[name])
    return replace(rows, features=features, target=np.where(cells[:, 0], np.nan, rows.target))
