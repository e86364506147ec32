"""Between local times and UTC, both as seconds from 1970."""

import functools
from datetime import tzinfo

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError

HOUR, DAY = 3600, 86_400
_QUARTER, _BLOCK = 900, 2**13  # clocks change on a quarter of an hour; a block is 85 days


@functools.cache
def zone(name: str) -> tzinfo:
    try:
        return pd.Timestamp(0, tz=name).tzinfo
    except (KeyError, ValueError, OSError):
        raise InputError(f"--timezone looks like Europe/Berlin or +10:00, not {name!r}") from None


def offset_name(seconds: float) -> str:
    return "{}{:02}:{:02}".format("-" if seconds < 0 else "+", *divmod(abs(int(seconds)) // 60, 60))


def utc_offsets(instants: np.ndarray, timezone: str) -> np.ndarray:
    """What to add for the local time. From a table, as pandas is slow for a day's few rows."""
    if not (timezone and instants.size):
        return np.zeros(instants.shape, np.int64)
    quarters = (instants // _QUARTER).astype(np.int64)
    if (block := int(quarters.min()) // _BLOCK) + 1 < quarters.max() // _BLOCK:
        distinct, places = np.unique(quarters, return_inverse=True)
        return _offsets(timezone, distinct)[places].reshape(instants.shape)
    return _table(timezone, block)[quarters - block * _BLOCK]


def from_wall(wall: np.ndarray, timezone: str, again: np.ndarray | bool = False) -> np.ndarray:
    """A time that a clock change skips moves past it. A repeated one is the later if `again`."""
    first, second = (wall - utc_offsets(wall + side, timezone) for side in (-DAY, DAY))
    holds = [guess + utc_offsets(guess, timezone) == wall for guess in (first, second)]
    return np.where(holds[1] & (again | ~holds[0]), second, first)


def to_utc(wall: np.ndarray, timezone: str, sites: np.ndarray | None = None) -> np.ndarray:
    """NaN for a time that a clock change skips. A repeated one is the later hour when it has
    already occurred at its site.
    """
    known = np.nan_to_num(wall)
    newest_first = (np.diff(known) < 0).sum() > (np.diff(known) > 0).sum()
    again = _again(wall, sites, keep="last" if newest_first else "first")
    utc = from_wall(known, timezone, again)
    return np.where(utc + utc_offsets(utc, timezone) == wall, utc, np.nan)


def autumn_repeats(wall: np.ndarray, sites: np.ndarray | None) -> np.ndarray:
    """The second pass through an hour that a clock change in some zone may have repeated."""
    again = _again(wall, sites) & ~np.isnan(wall)
    hours = pd.to_datetime(np.unique(wall[again] // HOUR).clip(0, 2e6), unit="h")
    night = (hours.day_of_week == 6) & (hours.hour <= 3) & hours.month.isin([3, 4, 9, 10, 11])
    return again & bool(night.all() and hours.year.is_unique)


def as_text(instants: np.ndarray, timezone: str, with_offset: bool = False) -> list[str]:
    """ISO 8601, in local time."""
    offsets = utc_offsets(instants, timezone)
    stamps = np.datetime_as_string((instants + offsets).astype(np.int64).astype("datetime64[s]"))
    names = {offset: offset_name(offset) * with_offset for offset in np.unique(offsets)}
    return [f"{s[:-9]} {s[-8:]}{names[o]}" for s, o in zip(stamps.tolist(), offsets, strict=True)]


def _again(wall: np.ndarray, sites: np.ndarray | None, keep: str = "first") -> np.ndarray:
    return pd.DataFrame({"time": wall, "site": sites}).duplicated(keep=keep).to_numpy()


@functools.lru_cache(maxsize=16)
def _table(timezone: str, block: int) -> np.ndarray:
    return _offsets(timezone, block * _BLOCK + np.arange(2 * _BLOCK))


def _offsets(timezone: str, quarters: np.ndarray) -> np.ndarray:
    # Far from today no zone has rules, and pandas has no dates.
    seconds = np.clip(quarters * _QUARTER, -(2**31), 2**33)
    utc = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
    wall = utc.tz_convert(zone(timezone)).tz_localize(None)
    return wall.to_numpy().astype("datetime64[s]").astype(np.int64) - seconds
