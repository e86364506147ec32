"""Features from the past of the target and of the inputs, as far as it is known at the cut-off.

Each is a mean over whichever of its times are there, so a gap makes it older but never wrong.
"""

from typing import NamedTuple

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.context import View, days_off, weekdays, weighted_means
from clearjax.features.history import History, keys_of
from clearjax.tables.zones import DAY

CYCLES, RECENT_CYCLES = 56, 28
LATEST = 0.15  # a half-life so short that the latest value stands nearly alone
# Means at the row's time of the cycle: over which days, and with what half-life in cycles.
SEASONAL = (
    *(("any", LATEST), ("kind", 7), ("weekday", LATEST), ("any", 2), ("any", 14)),
    *(("kind", LATEST), ("weekday", 10), ("weekday", 40)),
)


def seasonal(
    history: History, clock: Clock, view: View, inputs: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """(rows, means, columns): those of `SEASONAL`, then one over the days with similar inputs."""
    age = np.arange(CYCLES)
    times = clock.cycles_back(view.slots, clock.known_cycles(view.slots, view.cutoffs, CYCLES))
    values = history.at(keys_of(view.sites[:, None], times))
    values[times >= view.cutoffs[:, None]] = np.nan
    days = clock.wall(np.column_stack([view.slots, times])) // DAY
    kinds = {"any": 0 * days, "kind": days_off(clock, days), "weekday": weekdays(days)}
    # Other days count only where no like one is known.
    like = {name: (kind[:, 1:] == kind[:, :1]) + 1e-150 for name, kind in kinds.items()}
    weights = [like[name] * 0.5 ** (age / half_life) for name, half_life in SEASONAL]
    past = values[..., columns]
    even = np.ones((len(times), 1, CYCLES))
    variance = weighted_means(even, past**2) - weighted_means(even, past) ** 2
    distance = np.nan_to_num((past - inputs[:, None]) ** 2 / (variance + 0.01)).sum(axis=2)
    similar = np.exp(-np.minimum(distance / max(1, len(columns)), 50))
    weights.append((like["kind"] + 0.02) * (1 + like["weekday"]) * 0.5 ** (age / 21) * similar)
    return weighted_means(np.stack(weights, axis=1), values)


def beside(history: History, clock: Clock, view: View) -> np.ndarray:
    """The target an hour before and after the row's time, in the last cycle that is known."""
    times = clock.cycles_back(view.slots, clock.known_cycles(view.slots, view.cutoffs, 1))
    times = times + np.array([-1, 1]) * max(1, clock.day // 24)
    values = history.at(keys_of(view.sites[:, None], times))[..., 0]
    return np.where(times < view.cutoffs[:, None], values, np.nan)


class Recent(NamedTuple):
    means: np.ndarray  # (rows, means, columns); the first are the last value and the last cycle's
    extremes: np.ndarray  # of the target: its least and greatest in the last cycle, and in all
    level: np.ndarray  # the target's mean in the last 14 cycles
    deviation: np.ndarray


def recent(history: History, clock: Clock, view: View) -> Recent:
    """What came just before the cut-off, beside what is usual at that time of the cycle."""
    origins, index = np.unique(keys_of(view.sites, view.cutoffs), return_inverse=True)
    points = min(clock.cycle, 24)
    cycle, point = np.divmod(np.arange(RECENT_CYCLES * points), points)
    values = history.at(origins[:, None] - 1 - cycle * clock.cycle - point * clock.cycle // points)
    age, week = cycle * points + point, (cycle > 0) & (cycle % 7 == 0)
    before, late = (cycle >= 1) & (cycle <= 7), point < max(2, points // 4)
    masks = [age == 0, cycle == 0, late & (cycle == 0), age == 1, cycle == 1, cycle < 7]
    masks += [week & (point == 0), before & (point == 0), week, week & late, cycle < 14, age >= 0]
    means = weighted_means(np.array(masks, float)[None], values)
    target = values[..., 0]
    extremes = [
        pick.reduce(target[:, :n], axis=1) for n in (points, None) for pick in (np.fmin, np.fmax)
    ]
    deviations = np.abs(values[..., :1] - means[:, -1:, :1])
    spread = 1.25 * weighted_means(np.ones((1, 1, len(age))), deviations)[:, 0, 0]
    return Recent(
        means[index], np.column_stack(extremes)[index], means[index, -2, 0], spread[index]
    )
