"""Means over stretches of the history, which several feature steps read.

Each is a mean over whichever of its times are there, so a gap makes it older but never wrong.
"""

from typing import NamedTuple

import numpy as np

from clearjax.features.clock import weekdays
from clearjax.features.known import Known, shared
from clearjax.tables.zones import DAY

# A cycle is a day or, for longer steps, a week or a year.
CYCLES, RECENT_CYCLES = 56, 28
LATEST = 0.15  # a half-life so short that the latest value stands nearly alone
# Means at the row's time of the cycle: over which days, and with what half-life in cycles.
SEASONAL = {
    "last cycle": ("any", LATEST),
    "like days": ("kind", 7),
    "last like weekday": ("weekday", LATEST),
    "last few cycles": ("any", 2),
    "last weeks": ("any", 14),
    "last like day": ("kind", LATEST),
    "recent like weekdays": ("weekday", 10),
    "all like weekdays": ("weekday", 40),
}
SEASONAL_MEANS = (*SEASONAL, "days with similar inputs")
RECENT_MEANS = (
    *("last value", "mean of the last cycle", "mean of the last quarter cycle"),
    *("last value but one", "mean of the cycle before", "mean of 7 cycles"),
    *("last value in earlier weeks", "last value in earlier cycles", "cycle in earlier weeks"),
    *("quarter cycle in earlier weeks", "mean of 14 cycles", "mean of 28 cycles"),
)
EXTREMES = ("least of a cycle", "greatest of a cycle", "least of 28", "greatest of 28")

AROUND = np.arange(-23, 24)  # hours, or longer steps
STRETCHES = {
    "1 before": (-1, -1),
    "1 after": (1, 1),
    "2 to 4 before": (-4, -2),
    "2 to 4 after": (2, 4),
    "within 8": (-8, 8),
}

ByName = dict[str, np.ndarray]  # each (rows, columns)


def weighted_means(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(rows, means, times) and (rows, times, columns) give (rows, means, columns), past any NaN."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (weights @ np.where(known, values, 0)) / (weights @ known.astype(float))


def medians(values: np.ndarray, axis: int) -> np.ndarray:
    """Past any NaN. It is far quicker than NumPy's own on many short rows."""
    ranked, count = np.sort(values, axis), np.sum(~np.isnan(values), axis, keepdims=True)
    low, high = (np.take_along_axis(ranked, at, axis) for at in ((count - 1) // 2, count // 2))
    return np.squeeze(low + high, axis) / 2


def filled(values: np.ndarray, *fallbacks: np.ndarray | float) -> np.ndarray:
    """Where a value is missing, the first of the fallbacks that is not."""
    for fallback in fallbacks:
        values = np.where(np.isnan(values), fallback, values)
    return values


@shared
def neighbours(known: Known) -> ByName:
    """The inputs that are known ahead: their means over `STRETCHES`, and over the row's "day"."""
    clock = known.layout.clock
    times = known.slots[:, None] + AROUND * clock.hour
    weights = np.empty((len(known), len(STRETCHES) + 1, len(AROUND)))
    weights[:, :-1] = [(first <= AROUND) & (last >= AROUND) for first, last in STRETCHES.values()]
    weights[:, -1] = clock.periods(times) == clock.periods(known.slots)[:, None]
    return _by_name((*STRETCHES, "day"), weighted_means(weights, known.ahead(times)))


@shared
def seasonal(known: Known) -> ByName:
    """The target and the inputs at the row's time of earlier cycles, as `SEASONAL_MEANS`."""
    clock, age = known.layout.clock, np.arange(CYCLES)
    times = clock.cycles_back(known.slots, clock.known_cycles(known.slots, known.cutoffs, CYCLES))
    values = known.past(times)
    days = clock.wall(np.column_stack([known.slots, times])) // DAY
    kinds = {"any": np.zeros_like(days), "kind": clock.is_day_off(days), "weekday": weekdays(days)}
    # Other days count only where no like one is known.
    like = {name: (kind[:, 1:] == kind[:, :1]) + 1e-150 for name, kind in kinds.items()}
    weights = [like[name] * 0.5 ** (age / half_life) for name, half_life in SEASONAL.values()]
    similar = _similarity(values[..., known.layout.ahead_columns], known.inputs)
    weights.append((like["kind"] + 0.02) * (1 + like["weekday"]) * 0.5 ** (age / 21) * similar)
    return _by_name(SEASONAL_MEANS, weighted_means(np.stack(weights, axis=1), values))


class Recent(NamedTuple):
    """What came just before the cut-off, beside what is usual at that time of the cycle."""

    means: ByName  # `RECENT_MEANS` of the target and the inputs
    extremes: np.ndarray  # `EXTREMES` of the target
    deviation: np.ndarray  # of the target


@shared
def recent(known: Known) -> Recent:
    origins, index = known.by_origin()
    length = known.layout.clock.cycle
    points = min(length, 24)  # read in each cycle
    age = np.arange(RECENT_CYCLES * points)
    cycle, point = np.divmod(age, points)
    values = origins.past(origins.cutoffs[:, None] - 1 - cycle * length - point * length // points)

    week = (cycle > 0) & (cycle % 7 == 0)
    late = point < max(2, points // 4)
    masks = [
        *(age == 0, cycle == 0, late & (cycle == 0)),
        *(age == 1, cycle == 1, cycle < 7),
        *(week & (point == 0), (cycle >= 1) & (cycle <= 7) & (point == 0), week),
        *(week & late, cycle < 14, age >= 0),
    ]
    means = weighted_means(np.array(masks, float)[None], values)
    extremes = [
        pick.reduce(values[:, :count, 0], axis=1)
        for count in (points, len(age))
        for pick in (np.fmin, np.fmax)
    ]
    distances = np.abs(values[..., :1] - means[:, -1:, :1])
    deviation = 1.25 * weighted_means(np.ones((1, 1, len(age))), distances)[:, 0, 0]
    return Recent(
        _by_name(RECENT_MEANS, means[index]), np.column_stack(extremes)[index], deviation[index]
    )


@shared
def centre(known: Known) -> np.ndarray:
    """What each row's target is measured from, by the features and by the learner."""
    if known.layout.clock.step < DAY:
        return known.scale.centre
    # With long steps there are few rows, too few to learn a trend from.
    return filled(recent(known).means["mean of the last cycle"][:, 0], known.scale.centre)


def level(known: Known) -> np.ndarray:
    """The target's recent mean, which stands in for any value of it that is missing."""
    return filled(recent(known).means["mean of 14 cycles"][:, 0], centre(known))


@shared
def likely_inputs(known: Known) -> np.ndarray:
    """Each input that is known ahead or, if it is missing, what is usual near that time."""
    usual = seasonal(known)["like days"][:, known.layout.ahead_columns]
    return filled(known.inputs, neighbours(known)["within 8"], usual, 0)


def _similarity(past: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each of (rows, times), by how near its inputs were to the row's."""
    even = np.ones((len(past), 1, past.shape[1]))
    variance = weighted_means(even, past**2) - weighted_means(even, past) ** 2
    distance = np.nan_to_num((past - inputs[:, None]) ** 2 / (variance + 0.01)).sum(axis=2)
    return np.exp(-np.minimum(distance / max(1, inputs.shape[1]), 50))


def _by_name(names: tuple[str, ...], means: np.ndarray) -> ByName:
    return dict(zip(names, means.swapaxes(0, 1), strict=True))
