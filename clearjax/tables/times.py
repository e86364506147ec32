"""Times that are written as numbers: 20240301, Unix times, or a year, month, day and hour."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clearjax.tables.stamps import MOST, BadTime, clock_seconds, require
from clearjax.tables.zones import DAY, HOUR


def combined(keys: Sequence[np.ndarray], dated: bool) -> np.ndarray | None:
    """Seconds from 1970, from keys that give a date and then any hour, minute and second.

    If `dated`, the first is in seconds already. None if the keys are no times; `BadTime` if only
    a few are none.
    """
    first, *rest = keys
    if not all(np.isfinite(key).any() for key in keys):
        return first + np.nan
    date, clock = (first, rest) if dated else _date_and_rest(first, rest)
    if date is None or not clock:
        return date
    if len(clock) > 3 or np.nanmax(date % DAY):
        return None
    if len(clock) == 1 and np.nanmax(clock[0]) >= 100:  # such as 1330
        hour, minute = np.divmod(clock[0], 100)
        clock = [np.where((hour >= 24) & (minute > 0), np.inf, hour), minute]
    beyond = [part > limit for part, limit in zip(clock, (25, 59, 60), strict=False)]
    if not _are_times(np.any(beyond, axis=0)):
        return None
    return date + sum(unit * part for unit, part in zip((HOUR, 60, 1), clock, strict=False))


def at_clock(dates: np.ndarray | None, clock: np.ndarray) -> np.ndarray | None:
    """The dates at those times of day; None without dates, or if they have their own."""
    return None if dates is None or (dates % DAY > 0).any() else dates + clock


def seconds_of(keys: np.ndarray) -> np.ndarray | None:
    """`combined` for sort keys, (rows, keys), of which nobody noted what each one was."""
    last = keys[np.isfinite(keys[:, -1]), -1]
    if keys.shape[1] > 1 and (last > 2400).any() and not (last % 60).any():  # a clock's seconds
        return at_clock(seconds_of(keys[:, :-1]), keys[:, -1])
    first = keys[np.isfinite(keys[:, 0]), 0]
    try:
        dated = (
            (abs(first) > 1e8).all() and is_multiple(first, 60).all() and _compact(first) is None
        )
        return combined(list(keys.T), bool(dated))
    except BadTime:
        return None


def is_unix(keys: Sequence[np.ndarray]) -> bool:
    """Whether numbers that `combined` takes for times count seconds, and spell no date."""
    return len(keys) == 1 and _compact(keys[0]) is None


def distinct(times: np.ndarray) -> np.ndarray:
    """The finite ones, rising. Quicker than `np.unique` where they are mostly in order."""
    ordered = times[np.isfinite(times)]
    if (ordered[1:] > ordered[:-1]).all():
        return ordered
    ordered.sort(kind="stable")
    return ordered[np.append(True, ordered[1:] > ordered[:-1])]


def is_multiple(times: np.ndarray, step: int) -> np.ndarray:
    """Which are whole multiples. Several times as quick as a float's remainder."""
    return np.floor(times / step) * step == times


def _date_and_rest(
    first: np.ndarray, rest: list[np.ndarray]
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """The seconds that the leading keys give, if any, and the keys that are left."""
    compact = _compact(first)
    if compact is not None:
        return compact, rest
    low, high = np.nanmin(first), np.nanmax(first)
    if rest and 1000 < low <= high < 10_000:  # a year
        day = rest[1] if len(rest) > 1 else 1
        return _compact(first * 10_000 + rest[0] * 100 + day), rest[2:]
    if not rest and 1e8 < low <= high < 1e13:  # Unix time, in seconds or milliseconds
        return first / (1000 if low > 1e11 else 1), rest
    return None, rest


def _compact(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240301 or 2024030113, if they are dates. Few Unix times are."""
    values = distinct(numbers)
    middle = np.median(values) if len(values) else 0
    digits = len(f"{middle:.0f}")
    # A single 1801011600 is likelier a Unix time of 2027 than an hour of 1801.
    earliest = 1900 if digits == 10 and len(values) <= 24 else 1800
    if digits not in (6, 8, 10, 12, 14) or not earliest < middle / 10 ** (digits - 4) < 2200:
        return None
    codes, values = pd.factorize(numbers)
    dates, clocks = np.divmod(values, 10 ** max(0, digits - 8))
    if np.mean((dates % 100 <= 31)[codes] | (codes < 0)) <= MOST:
        return None  # before the slow parsing, which long runs of Unix times would reach
    layout = "%Y%m" if digits == 6 else "%Y%m%d"
    places, dates = pd.factorize(dates, use_na_sentinel=False)
    days = pd.to_datetime([f"{date:.15g}" for date in dates], format=layout, errors="coerce")
    seconds = np.where(days.isna(), np.nan, days.as_unit("s").asi8)[places]
    if digits > 8:
        clocks = clocks.round() * 10 ** (14 - digits)  # as HHMMSS
        seconds += clock_seconds(clocks // 10_000, clocks // 100 % 100, clocks % 100)
    seconds = np.append(seconds, np.nan)[codes]
    return seconds if _are_times(np.isnan(seconds) & (codes >= 0)) else None


def _are_times(faulty: np.ndarray) -> bool:
    """Whether none is faulty. A few are refused, lest they turn the rest into something else."""
    if np.mean(~faulty) > MOST:
        require(~faulty)
    return not faulty.any()
