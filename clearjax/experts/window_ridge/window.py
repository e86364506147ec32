"""The window of a forecast: the last cycle before its origin, and those times in earlier cycles.

The origin is the slot after the last known target.
"""

import functools
from typing import NamedTuple, Self

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.history import keys_of
from clearjax.features.known import Known
from clearjax.features.summaries import filled, weighted_means
from clearjax.tables.zones import DAY

POINTS = 12  # that are read in a cycle
STRETCH_STARTS = (0, 1, 2, 3, 5, 8)  # among those points, from the latest
EARLIER_CYCLES = (1, 2, 3, 4, 5, 6, 7, 14, 21, 28)
WEEKS_IN_YEAR = 52
SILENT_CYCLES = 7  # how far before the cut-off the last target is looked for
SOFTNESS = 2  # in spreads: from about here on, distances are compressed
LEAST_SPREAD, LEAST_INPUT_SPREAD = 0.02, 0.2  # in the site's scale, and in that of warm-up
PROFILES = {
    # Over which earlier cycles, and with what half-life in cycles.
    "usual": ("like", 5),
    "last": ("any", 0.15),  # so short that the latest value stands nearly alone
    "weeks": ("week", 20),
    "last week": ("week", 1),
    "few": ("any", 2),
    "many": ("any", 14),
}

ByName = dict[str, np.ndarray]


class Reader(NamedTuple):
    """Rows to forecast. Their cut-offs may be earlier than those of `known`, which is read."""

    known: Known
    slots: np.ndarray
    cutoffs: np.ndarray
    inputs: np.ndarray

    @classmethod
    def of(cls, known: Known) -> Self:
        return cls(known, known.slots, known.cutoffs, known.inputs)

    def only(self, rows: np.ndarray) -> "Reader":
        return Reader(
            self.known.only(rows), self.slots[rows], self.cutoffs[rows], self.inputs[rows]
        )

    def past(self, slots: np.ndarray) -> np.ndarray:
        values = self.known.past(slots)
        values[slots >= self.cutoffs[:, None]] = np.nan
        return values


class Units(NamedTuple):
    """Those of a window, for each of (rows, columns)."""

    centre: np.ndarray
    spread: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """To (rows, times, columns)."""
        distances = (values - self.centre[:, None]) / (SOFTNESS * self.spread[:, None])
        return SOFTNESS * np.arcsinh(distances)

    def undo(self, values: np.ndarray) -> np.ndarray:
        return self.centre[:, None] + self.spread[:, None] * SOFTNESS * np.sinh(values / SOFTNESS)

    def of_columns(self, columns: np.ndarray | list[int]) -> "Units":
        return Units(self.centre[:, columns], self.spread[:, columns])


class Lookback(NamedTuple):
    """A window for each row, in its own units. The first column is the target."""

    origins: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    now: np.ndarray  # (rows, stretches, columns)
    usual: np.ndarray  # likewise, for the profile of that name
    changes: np.ndarray  # (rows, any) of the target's stretches from their profiles
    extremes: np.ndarray  # (rows, 2) of the target, as are the next
    older: np.ndarray  # the mean of the oldest cycles
    year_ago: np.ndarray  # of the same week, for daily rows
    slope: np.ndarray  # in a cycle
    volatility: np.ndarray

    @classmethod
    def read(cls, rows: Reader) -> Self:
        keys = keys_of(rows.known.sites, rows.cutoffs)
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        return cls(*(part[index] for part in cls._of_distinct(rows.only(first))))

    @property
    def units(self) -> Units:
        return Units(self.centre, self.spread)

    @classmethod
    def _of_distinct(cls, rows: Reader) -> Self:
        clock, origins, count = rows.known.layout.clock, _origins(rows), len(rows.slots)
        back, stretches = _points(clock.cycle)
        cycles = np.array([*EARLIER_CYCLES, *years_of(clock)])
        lasts = np.column_stack([origins - 1, clock.cycles_back(origins - 1, cycles)])
        values = rows.past((lasts[:, :, None] - back).reshape(count, -1))
        recent = values[:, : (1 + len(EARLIER_CYCLES)) * len(back)]
        # Over weeks or years the level moves, and the window's own is not to be compressed.
        latest_points = recent.shape[1] if clock.step < DAY else 2 * len(back)
        units = _units(recent, latest_points, rows.known.scale.spread)
        values = units.apply(values).reshape(count, lasts.shape[1], len(back), -1)

        off = clock.is_day_off(clock.wall(lasts) // DAY)
        weights = profile_weights(clock, cycles, cycles - 1, off)[:, :3]
        earlier = values[:, 1:].reshape(count, len(cycles), -1)
        profiles = weighted_means(weights, earlier).reshape(count, 3, len(back), -1)
        usual = profiles[:, 0]
        # A missing value is taken to be as far from the usual as the latest one is.
        latest = values[:, 0, :1]
        now = filled(values[:, 0], usual + latest - usual[:, :1], usual, latest)

        targets = values[..., 0]
        steps = targets[:, :7] - targets[:, 1:8]
        unusual = mean(np.abs(now[..., 0] - usual[..., 0]))
        year_ago = targets[:, 1 + len(EARLIER_CYCLES) :]
        return cls(
            origins,
            *units,
            now=weighted_means(stretches, now),
            usual=weighted_means(stretches, usual),
            changes=weighted_means(stretches, now[:, None, :, :1] - profiles[..., :1]),
            extremes=np.column_stack([now[..., 0].min(axis=1), now[..., 0].max(axis=1)]),
            older=mean(targets[:, 7 : 1 + len(EARLIER_CYCLES)]),
            year_ago=mean(year_ago),
            slope=mean(steps[:, :4]),
            volatility=filled((mean(np.abs(steps)) + unusual) / 2, 1),
        )


def years_of(clock: Clock) -> list[int]:
    """The cycles of a year, for daily rows. Shorter steps would need too long a history."""
    return [WEEKS_IN_YEAR] if clock.step == DAY else []


def profile_weights(
    clock: Clock, cycles: np.ndarray, ages: np.ndarray, off: np.ndarray
) -> np.ndarray:
    """(rows, `PROFILES`, cycles). `off` tells the days off: the row's own, then each cycle's."""
    # Where a cycle is no day, "week" stands for all cycles but the latest.
    week = cycles % 7 == 0 if clock.step < DAY else ages > 0
    like = off[:, 1:] == off[:, :1] if clock.step <= DAY else True
    over = {"any": True, "like": like, "week": week}
    weights = np.empty((len(off), len(PROFILES), len(ages)))
    for place, (name, half_life) in enumerate(PROFILES.values()):
        # The other cycles count only where none of these is known.
        weights[:, place] = np.where(over[name], 1, 1e-150) * 0.5 ** (ages / half_life)
    return weights


def mean(values: np.ndarray) -> np.ndarray:
    """Of each row, past any NaN."""
    values = values.reshape(len(values), -1, 1)
    return weighted_means(np.ones((1, values.shape[1])), values)[:, 0, 0]


def _origins(rows: Reader) -> np.ndarray:
    origins = rows.cutoffs.copy()
    silent = np.flatnonzero(np.isnan(rows.past(origins[:, None] - 1)[:, 0, 0]))
    if len(silent):
        back = np.arange(SILENT_CYCLES * rows.known.layout.clock.cycle)
        targets = rows.only(silent).past(origins[silent, None] - 1 - back)[..., 0]
        origins[silent] -= np.argmax(~np.isnan(targets), axis=1)
    return origins


@functools.cache
def _points(cycle: int) -> tuple[np.ndarray, np.ndarray]:
    """How far before its last slot a cycle is read, and (stretches, points) of 0 and 1."""
    cycle = max(cycle, 4)
    count = min(POINTS, cycle)
    back = np.append([0, 1, 2], np.linspace(3, cycle - 1, count - 3)).round().astype(int)
    stretch = np.searchsorted(STRETCH_STARTS, np.arange(count), side="right") - 1
    return back, np.eye(stretch[-1] + 1)[:, stretch]


def _units(values: np.ndarray, latest: int, site_spread: np.ndarray) -> Units:
    """From (rows, times, columns). The centre is that of so many latest times."""
    even = np.ones((1, values.shape[1]))
    means = weighted_means(even, values)
    spread = 1.25 * weighted_means(even, np.abs(values - means))[:, 0]
    spread[:, 0] += LEAST_SPREAD * site_spread
    spread[:, 1:] = np.hypot(spread[:, 1:], LEAST_INPUT_SPREAD)
    centre = filled(weighted_means(even[:, :latest], values[:, :latest]), means)
    return Units(centre[:, 0], spread)
