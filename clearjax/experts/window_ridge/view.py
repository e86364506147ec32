"""The columns that the regressions read: of a row's window, its earlier cycles and its inputs.

Nearly all are differences in the window's own units. So sites can share their weights, and a
missing value becomes no difference.
"""

from typing import NamedTuple

import numpy as np

from clearjax.experts.window_ridge.window import (
    PROFILES,
    SILENT_CYCLES,
    ByName,
    Lookback,
    Reader,
    Units,
    profile_weights,
    years_of,
)
from clearjax.features.clock import Clock, weekdays
from clearjax.features.summaries import filled, weighted_means
from clearjax.tables.zones import DAY

CYCLES = 28  # that are read at a row's own time
HOURS_AROUND = np.array([-18, -12, -8, -5, -3, -2, -1, 1, 2, 3, 5, 8, 12, 18])  # or longer steps
INPUT_COLUMNS = 30  # many inputs get fewer columns each, but at least one
MOST_INPUTS = 64  # further ones are not read
WILD = 8  # a distance that only a marker or a break has
LEAST_VOLATILITY = 0.02


class RowView(NamedTuple):
    """Regression problems, one for each row. A forecast is `base` plus what is regressed."""

    columns: np.ndarray  # (rows, columns)
    base: np.ndarray  # NaN where no recent target is known
    volatility: np.ndarray
    units: Units  # of the target, in which all the above are
    origins: np.ndarray
    cycles: np.ndarray  # how many earlier ones have a target at the row's time


def reach_of(clock: Clock) -> int:
    """The slots before a cut-off that a view reads."""
    return (max([CYCLES, *years_of(clock)]) + SILENT_CYCLES + 4) * clock.cycle


def view_of(rows: Reader) -> RowView:
    clock, window = rows.known.layout.clock, Lookback.read(rows)
    units = window.units.of_columns([0])
    cycles = clock.known_cycles(rows.slots, window.origins, CYCLES)
    times = clock.cycles_back(rows.slots, cycles)
    days = clock.wall(np.column_stack([rows.slots, times])) // DAY
    weights = profile_weights(clock, cycles, np.arange(CYCLES), clock.is_day_off(days))
    earlier = rows.past(times)
    values = window.units.apply(earlier)
    profiles = dict(zip(PROFILES, weighted_means(weights, values).swapaxes(0, 1), strict=True))

    level = window.now[:, :, 0].mean(axis=1)
    base = filled(profiles["usual"][:, 0], level)
    beside = units.apply(rows.past(times[:, :1] + [-clock.hour, clock.hour])[..., :1])[..., 0]
    columns = [
        *(profile[:, 0] - base for name, profile in profiles.items() if name != "usual"),
        np.median(filled(values[:, :5, 0], base[:, None]), axis=1) - base,
        beside - profiles["last"][:, :1],
        base - level,
        window.older - level,
        window.now[:, :, 0] - level[:, None],
        window.extremes - level[:, None],
        window.changes.reshape(len(base), -1),
        window.slope * np.minimum((rows.slots + 1 - window.origins) / clock.cycle, 2),
        _calendar(clock, days[:, 0]),
    ]
    if years_of(clock):
        columns.append(_year_ago(rows, window, base - level))
    if rows.known.layout.inputs:
        columns.append(_inputs(rows, window, profiles, _bend(rows, earlier, weights[:, :1])))

    distances = np.abs(values[..., :1] - base[:, None, None])
    at_this_time = filled(weighted_means(weights[:, -1:], distances)[:, 0, 0], window.volatility)
    volatility = (at_this_time + window.volatility) / 2 + LEAST_VOLATILITY
    tamed = filled(np.column_stack(columns), 0).clip(-WILD, WILD)
    known_cycles = np.isfinite(earlier[..., 0]).sum(axis=1)
    return RowView(tamed, base, volatility, units, window.origins, known_cycles)


def _calendar(clock: Clock, days: np.ndarray) -> np.ndarray:
    if clock.step > DAY:
        return np.ones(len(days))
    return np.column_stack([np.eye(7)[weekdays(days)], clock.is_holiday(days)])


def _year_ago(rows: Reader, window: Lookback, expected: np.ndarray) -> np.ndarray:
    """How the same weekday and the same date then lay from that year's window."""
    targets = rows.past(rows.slots[:, None] - np.array([364, 365, 366, 357, 371]))[..., :1]
    targets = window.units.of_columns([0]).apply(targets)[..., 0]
    changes = targets - window.year_ago[:, None] - expected[:, None]
    week_before = rows.past(rows.slots[:, None] - 372)[..., :1]
    date = targets[:, 1] - window.units.of_columns([0]).apply(week_before)[:, 0, 0]
    return np.column_stack([changes[:, 0], changes[:, 3:].mean(axis=1), date])


def _bend(rows: Reader, earlier: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A curve of each input, less its usual value: heat and cold may both raise a load."""
    usual = weighted_means(weights, np.sqrt(1 + earlier[..., rows.known.layout.ahead_columns] ** 2))
    return np.sqrt(1 + rows.inputs**2) - usual[:, 0]


def _inputs(rows: Reader, window: Lookback, profiles: ByName, bend: np.ndarray) -> np.ndarray:
    layout, clock = rows.known.layout, rows.known.layout.clock
    ahead, units = layout.ahead_columns, window.units.of_columns(layout.ahead_columns)
    times = rows.slots[:, None] + HOURS_AROUND * clock.hour
    periods = clock.periods(np.column_stack([rows.slots, times]))
    weights = np.empty((len(times), 2, len(HOURS_AROUND)))
    weights[:, 0] = np.isin(HOURS_AROUND, (-3, -2, -1))
    weights[:, 1] = periods[:, 1:] == periods[:, :1]
    just_before, day = weighted_means(weights, units.apply(rows.known.ahead(times))).swapaxes(0, 1)

    own, unusual = units.apply(rows.inputs[:, None])[:, 0], window.now - window.usual
    changes = {name: own - profile[:, ahead] for name, profile in profiles.items()}
    by_worth = [
        np.hstack([changes["usual"], unusual[:, 0, layout.observed_columns]]),
        unusual[:, 3:, 1:].mean(axis=1),
        changes["last"],
        bend,
        own - just_before,
        unusual[:, 0, ahead],
        own - day,
        changes["weeks"],
        changes["few"],
        own - window.now.mean(axis=1)[:, ahead],
        own - window.now[:, 0, ahead],
        changes["last week"],
    ]
    return np.hstack(by_worth[: max(1, INPUT_COLUMNS // len(layout.inputs))])[:, :MOST_INPUTS]
