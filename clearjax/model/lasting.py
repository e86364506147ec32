"""When rows that are at odds with the past have lasted long enough to be the new normal."""

import numpy as np

from clearjax.data.suspects import STRETCH
from clearjax.tables.zones import DAY

LASTING_TIME, LASTING_ROWS = 7 * DAY, 168  # the second for rows without instants
FEWEST_TIMES = 3
# A few times are strays after a short gap, if most of their file comes before it. Any are after a
# long gap. Both are longer where the step is, or where such gaps are usual.
MOST_STRAY, SHORT_GAP, LONG_GAP, UNKNOWN_GAP = 5, 2 * DAY, 45 * DAY, 365 * DAY


def has_lasted(times: np.ndarray) -> bool:
    """Whether rising instants cover a week. A gap among them counts as a day or a step at most."""
    if len(times) < FEWEST_TIMES:
        return False
    gaps = np.diff(times)
    step = float(np.median(gaps))
    return bool(np.minimum(gaps, max(step, DAY)).sum() + step >= LASTING_TIME)


def episodes(sound_before: np.ndarray) -> list[np.ndarray]:
    """The places of a column's doubted values, in sets that no run of sound values divides."""
    breaks = np.flatnonzero(np.abs(np.diff(sound_before)) > STRETCH) + 1
    return np.split(np.arange(len(sound_before)), breaks)


def is_new_level(sound_before: np.ndarray, times: np.ndarray | None) -> bool:
    """Whether an episode has lasted, and holds most of the values of its time."""
    lasted = len(sound_before) >= LASTING_ROWS if times is None else has_lasted(times)
    return lasted and len(sound_before) > np.ptp(sound_before)


def strays(learned: np.ndarray, new: np.ndarray, doubted: np.ndarray) -> tuple[float, float]:
    """Which times are too far ahead to be believed. One of them would make all real ones late.

    Args:
        learned: the latest instants whose targets were learned. All three are distinct and rising.
        new: those of the targets that have just come.
        doubted: those that were taken for strays before.

    Returns:
        The time up to which the doubted ones are now believed, and the first stray.
    """
    last = learned[-1] if len(learned) else -np.inf
    ahead = np.union1d(new, doubted)
    ahead = ahead[ahead > last]
    if not len(ahead):
        return -np.inf, np.inf
    usual = learned
    if len(learned) < FEWEST_TIMES:
        usual = np.union1d(learned, new[: (len(new) + 1) // 2])
    short, long = _gaps(usual)
    stretches = np.split(ahead, np.flatnonzero(np.diff(ahead) > short) + 1)
    believed, first_stray = -np.inf, np.inf
    for stretch in stretches:
        gap = stretch[0] - last if np.isfinite(last) else 0
        few = np.sum(new >= stretch[0]) <= min(MOST_STRAY, np.sum(new < stretch[0]) - 1)
        fresh = np.setdiff1d(stretch, doubted)
        if gap > short and has_lasted(stretch):
            believed, first_stray, last = stretch[-1], np.inf, stretch[-1]
        elif gap > long or (gap > short and (few or not len(fresh))):
            first_stray = min(first_stray, stretch[0])
        elif np.isinf(first_stray):
            last = stretch[-1]
            if len(fresh) and fresh[0] > stretch[0]:  # the new rows go on from doubted ones
                believed = fresh[0]
    return believed, first_stray


def _gaps(times: np.ndarray) -> tuple[float, float]:
    """The short gap and the long one, for a series with such times."""
    if len(times) < FEWEST_TIMES:
        return UNKNOWN_GAP, UNKNOWN_GAP
    gaps = np.diff(times)
    short = max(SHORT_GAP, 5 * float(np.median(gaps)), 2 * min(float(gaps.max()), LASTING_TIME))
    return short, max(LONG_GAP, 2 * short)
