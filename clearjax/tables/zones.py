"""Between local times and UTC, both as seconds from 1970."""

import functools
import re
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError

HOUR, DAY = 3600, 86_400
_QUARTER, _BLOCK = 900, 2**13  # clocks change on a quarter of an hour; a block is 85 days
CLOCK_RULES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens"),
    *("America/New_York", "Australia/Sydney", "Pacific/Auckland"),
)
_OFFSET = re.compile(r"(?i)(?:utc|gmt)? ?([+−-])(0?\d|1[0-4])(?::?([0-5]\d))?")


def standard_name(given: str) -> str:
    """A zone's name, with an offset such as +0530 or UTC+5:30 as +05:30. Others are refused."""
    if offset := _OFFSET.fullmatch(given.strip()):
        sign, hours, minutes = offset.groups("0")
        seconds = HOUR * int(hours) + 60 * int(minutes)
        return offset_name(seconds if sign == "+" else -seconds)
    if re.match(r"(?:UTC)?[+-]", given):  # pandas would read some part of it
        raise _unknown(given)
    zone(given)
    return given


@functools.cache
def zone(name: str) -> tzinfo:
    try:
        return pd.Timestamp(0, tz=name).tzinfo
    except (KeyError, ValueError, OSError):
        raise _unknown(name) from None


def _unknown(name: str) -> InputError:
    return InputError(f"--timezone looks like Europe/Berlin or +10:00, not {name!r}")


def offset_name(seconds: float) -> str:
    """An offset from UTC as ISO 8601 writes it, such as +05:30."""
    hours, minutes = divmod(abs(int(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def utc_offsets(instants: np.ndarray, timezone: str) -> np.ndarray:
    """What to add for the local time. From a table, as pandas is slow for a day's few rows."""
    if not (timezone and instants.size):
        return np.zeros(instants.shape, np.int64)
    quarters = (instants // _QUARTER).astype(np.int64)
    block = int(quarters.min()) // _BLOCK
    if block + 1 < quarters.max() // _BLOCK:
        distinct, places = np.unique(quarters, return_inverse=True)
        return exact_offsets(distinct * _QUARTER, timezone)[places].reshape(instants.shape)
    return _table(timezone, block)[quarters - block * _BLOCK]


def from_wall(wall: np.ndarray, timezone: str, again: np.ndarray | bool = False) -> np.ndarray:
    """Local times in UTC. A skipped one moves past the gap; a repeated one is later if `again`."""
    first, second = (wall - utc_offsets(wall + side, timezone) for side in (-DAY, DAY))
    holds = [guess + utc_offsets(guess, timezone) == wall for guess in (first, second)]
    return np.where(holds[1] & (again | ~holds[0]), second, first)


class Local(NamedTuple):
    """Rows' local times, and what tells a repeated one apart."""

    wall: np.ndarray
    sites: np.ndarray
    later: np.ndarray  # of two equal times, the greater is the second; if equal, the file's order
    days: np.ndarray  # the midnight from which the hours are numbered 1, 2 and so on, or NaN

    def to_utc(self, timezone: str) -> np.ndarray:
        """The instants; NaN for a time that does not exist.

        Only on the day of a clock change does it matter whether a stamp starts its period, ends it
        or counts the hours; and that day shows it.
        """
        wall, steps = np.nan_to_num(self.wall), np.diff(self.wall)
        position = np.arange(len(wall))
        if (steps < 0).sum() > (steps > 0).sum():  # the newest row comes first
            position = -position
        order = np.lexsort([position, self.later])
        again = self.later > 0.5  # marked as such, even where the first pass is absent
        again[order] |= repeated(self.wall[order], self.sites[order])
        readings = []
        for before in (wall, wall - 1):
            utc = from_wall(before, timezone, again)
            exists = (utc + utc_offsets(utc, timezone) == before) & ~(wall - self.days > DAY)
            readings.append(np.where(exists, utc + self.wall - before, np.nan))
        if np.isfinite(self.days).any():
            start, end = (from_wall(np.nan_to_num(self.days) + n, timezone) for n in (0, DAY))
            counted = start + self.wall - self.days
            readings.append(np.where(counted <= end, counted, np.nan))
        return min(readings, key=lambda utc: (repeated(utc, self.sites) | np.isnan(utc)).sum())

    def likely_zone(self) -> str:
        """A zone whose clock changes explain the times that repeat, if any do."""
        if np.isnan(self.days).all() and (self.wall[1:] > self.wall[:-1]).all():
            return ""  # they only rise
        day = np.floor(np.where(np.isnan(self.days), self.wall, self.days) / DAY)
        sunday = day - 7 * np.floor(day / 7) == 3
        rows = Local(*(part[sunday] for part in self))
        if not (repeated(rows.wall, rows.sites) | (rows.wall - rows.days > DAY)).any():
            return ""
        readings = {name: rows.to_utc(name) for name in CLOCK_RULES}
        lost = {
            n: np.isnan(t).sum() for n, t in readings.items() if not repeated(t, rows.sites).any()
        }
        return min(lost, key=lost.__getitem__, default="")


def repeated(times: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Which rows have the time of an earlier one at their site."""
    return pd.DataFrame({"time": times, "site": sites}).duplicated().to_numpy() & ~np.isnan(times)


def as_text(instants: np.ndarray, timezone: str, with_offset: bool = False) -> list[str]:
    """The instants in ISO 8601 and local time, with a space before the clock."""
    offsets = utc_offsets(instants, timezone)
    local = np.datetime_as_string((instants + offsets).astype(np.int64).astype("datetime64[s]"))
    stamps = [stamp.replace("T", " ") for stamp in local.tolist()]
    if not with_offset:
        return stamps
    names = {offset: offset_name(offset) for offset in np.unique(offsets)}
    return [stamp + names[offset] for stamp, offset in zip(stamps, offsets, strict=True)]


@functools.lru_cache(maxsize=16)
def _table(timezone: str, block: int) -> np.ndarray:
    return exact_offsets((block * _BLOCK + np.arange(2 * _BLOCK)) * _QUARTER, timezone)


def exact_offsets(instants: np.ndarray, timezone: str) -> np.ndarray:
    """`utc_offsets` without the table, for a zone that is asked once."""
    # Far from today no zone has rules, and pandas has no dates.
    seconds = np.clip(instants, -(2**31), 2**33).astype(np.int64)
    utc = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
    wall = utc.tz_convert(zone(timezone or "UTC")).tz_localize(None)
    return wall.to_numpy().astype("datetime64[s]").astype(np.int64) - seconds
