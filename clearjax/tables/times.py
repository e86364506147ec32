"""Dates and times as seconds. Done by hand because pandas guesses day or month row by row."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clearjax.core.errors import InputError
from clearjax.tables.options import DATE_ORDERS
from clearjax.tables.zones import DAY, HOUR

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
OFFSETS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
OFFSETS |= {
    "mez": 1,
    "mesz": 2,
    "eet": 2,
    "eest": 3,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
}
OFFSETS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
AGAIN = r"[bx*]|dst"  # marks of the second pass through an autumn hour
MOST = 0.8  # of a column's cells, for it to hold times

_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
_PART = rf"(?:\d\d?(?:st|nd|rd|th)?|{_MONTH})"
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?:(?:\d{{4}}|{_PART})[-/._ ]+{_PART}[-/.,_ ]+|\d\d{_MONTH})(?:\d{{4}}|\d\d?)"
)
# A period counts from its start, so an end that has a date or is a duration is dropped here.
_STAMP = (
    rf"^(?:(?P<date>{DATE}|\d{{4}}-\d\d$)(?:[t_:.-]|,? |\b)|(?P<compact>\d{{8}})[t_:., -]?)?"
    rf"(?P<clock>.*?)(?:(?: ?[-–/] ?| to )(?:{DATE}|\d{{8}}|p[t\d]).*)?$"
)
_END = re.compile(r"(?<=\S)(?: [-–] |[–/]| to )\d.*")
_RANGE = re.compile(r"(\d\d?)([:.]?\d\d)?(?::\d\d)?-(\d\d?)([:.]?\d\d)?(?::\d\d)?")
_CLOCK = re.compile(
    r"(?:- |he? ?)?(?P<hour>\d\d?)(?P<letter>[ab](?=:))?"
    r"(?:(?P<mark>[:.h_-]?)(?P<minute>\d\d)(?:(?:(?P=mark)|[:.])(?P<second>\d\d(?:[.,]\d+)?))?)?"
    rf" ?(?:h|uhr|(?P<half>[ap])\.?m?\.?|(?P<again>{AGAIN}))? ?\(?(?P<zone>{'|'.join(OFFSETS)})?"
    r" ?(?:(?P<sign>[+-])(?P<zone_hour>0?\d|1[0-4]):?(?P<zone_minute>[0-5]\d)?)?\)?(?:\[\S+\])?"
)


class Stamps(NamedTuple):
    seconds: np.ndarray  # as the clock shows them: from 1970, or without dates from midnight
    offsets: np.ndarray  # from UTC; NaN where there is none
    again: np.ndarray  # 1 where marked as the second pass through an hour
    timed: np.ndarray  # 1 where there is a time of day
    dated: bool
    order: str  # of day, month and year, where the file had to show it


class BadTime(InputError):
    """A cell that is no date or time."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


def look_like_times(texts: pd.Series) -> bool:
    """Not plain numbers or codes: 12.30 could be a time, but is likelier a value."""
    sample = texts.dropna().head(50)
    marked = sample.str.contains(r"(?i)[-/_\s]|:\d\d|\..*\.|\d[a-z]+\d|^\d{8}\.\d{4}(?:\d\d)?$")
    dates, clocks = _split(sample)
    timed = [re.search(r"[:h]\d\d|\d ?[ap]m", clock) for clock in clocks]
    readable = ~np.isnan(_clocks(clocks)[:, 0]) & ((dates != "") | np.array(timed, bool))
    return len(sample) > 0 and bool((readable & marked).mean() > MOST)


def parse_times(
    texts: pd.Series, order: str = "", usual_order: str = "", *, beside_date: bool = False
) -> Stamps:
    """`texts` has no missing values.

    `order` is that of day, month and year; `usual_order` settles dates that leave it open.
    """
    # 18.00.00 has the form of a date, but no day or month is 00.
    if texts.str.fullmatch(r"\d\d?\.\d\d\.\d\d").all() and (
        beside_date or texts.str.contains(r"\.00").any()
    ):
        texts = texts.str.replace(".", ":")
    dates, clocks = _split(texts)
    seconds, offsets, again = _clocks(clocks).T
    dated = bool(np.mean(dates != "") >= 0.5)
    _require(~np.isnan(seconds) & ((dates != "") == dated))
    days, order = _days(dates, order, usual_order) if dated else (0, "")
    return Stamps(days * DAY + seconds, offsets, again, 1.0 * (clocks != ""), dated, order)


def combined(keys: Sequence[np.ndarray], dated: bool) -> np.ndarray | None:
    """Seconds from a date with any hour and minute, from a year, month and so on, or a number.

    None if the keys are no times; `BadTime` if only a few are none.
    """
    first, *rest = keys
    if not all(np.isfinite(key).any() for key in keys):
        return first + np.nan
    if not dated and (compact := _compact(first)) is not None:
        first = compact
    elif not dated and rest and 1000 < np.nanmin(first) <= np.nanmax(first) < 10_000:
        month, day, *rest = rest if rest[1:] else [rest[0], np.ones(len(first))]
        if (date := _compact(first * 10_000 + month * 100 + day)) is None:
            return None
        first = date
    elif not dated and not rest and 1e8 < np.nanmin(first) <= np.nanmax(first) < 1e13:
        first = first / (1000 if np.nanmin(first) > 1e11 else 1)
    elif not dated:
        return None
    if len(rest) == 1 and np.nanmax(rest[0]) >= 100:  # such as 1330
        hour, minute = np.divmod(rest[0], 100)
        rest = [np.where((hour >= 24) & (minute > 0), np.inf, hour), minute]
    beyond = [part > limit for part, limit in zip(rest, (25, 59, 60), strict=False)]
    if rest and (len(rest) > 3 or np.nanmax(first % DAY) or not _are_times(np.any(beyond, axis=0))):
        return None
    return first + sum(unit * part for unit, part in zip((HOUR, 60, 1), rest, strict=False))


def at_clock(dates: np.ndarray | None, clock: np.ndarray) -> np.ndarray | None:
    """None unless there are dates, and they have no time of day of their own."""
    return None if dates is None or (dates % DAY > 0).any() else dates + clock


def seconds_of(keys: np.ndarray) -> np.ndarray | None:
    """`combined` for sort keys, (rows, keys), of which nobody noted what each one was."""
    last = keys[np.isfinite(keys[:, -1]), -1]
    if keys.shape[1] > 1 and (last > 2400).any() and not (last % 60).any():  # a clock's seconds
        return at_clock(seconds_of(keys[:, :-1]), keys[:, -1])
    first = keys[np.isfinite(keys[:, 0]), 0]
    try:
        dated = (abs(first) > 1e8).all() and not (first % 60).any() and _compact(first) is None
        return combined(list(keys.T), bool(dated))
    except BadTime:
        return None


def _compact(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240301 or 2024030113, if they are dates. Few Unix times are."""
    codes, distinct = pd.factorize(numbers)
    middle = np.median(distinct) if len(distinct) else 0
    digits = len(f"{middle:.0f}")
    # A single 1801011600 is likelier a Unix time of 2027 than an hour of 1801.
    earliest = 1900 if digits == 10 and len(distinct) <= 24 else 1800
    if digits not in (6, 8, 10, 12, 14) or not earliest < middle / 10 ** (digits - 4) < 2200:
        return None
    dates, clocks = np.divmod(distinct, 10 ** max(0, digits - 8))
    if np.mean((dates % 100 <= 31)[codes] | (codes < 0)) <= MOST:
        return None  # before the slow parsing, which long runs of Unix times would reach
    layout = "%Y%m" if digits == 6 else "%Y%m%d"
    days = pd.to_datetime([f"{date:.15g}" for date in dates], format=layout, errors="coerce")
    times = np.array([f"{clock:0{digits - 8}.0f}" if digits > 8 else "" for clock in clocks])
    seconds = np.where(days.isna(), np.nan, days.as_unit("s").asi8 + _clocks(times)[:, 0])
    seconds = np.append(seconds, np.nan)[codes]
    return seconds if _are_times(np.isnan(seconds) & (codes >= 0)) else None


def _are_times(faulty: np.ndarray) -> bool:
    """One mistyped time must not turn all the others into something else."""
    if np.mean(~faulty) > MOST:
        _require(~faulty)
    return not faulty.any()


def _split(texts: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each one's date and clock, either of which may be empty."""
    tidy = pc.replace_substring_regex(pa.array(texts, pa.string()), "[\\s\u00a0\u202f]+", " ")
    parts = pc.extract_regex(pc.utf8_lower(tidy), _STAMP)
    date, compact, clock = (pc.struct_field(parts, n) for n in ("date", "compact", "clock"))
    compact = pc.replace_substring_regex(compact, r"^(\d{4})(\d\d)", r"\1-\2-")
    return np.asarray(date) + np.asarray(compact), np.asarray(clock)


def _each_once(read: Callable[[str], Any], texts: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return np.array([read(text) for text in distinct], float)[codes]


def _clocks(texts: np.ndarray) -> np.ndarray:
    """Each one's seconds, offset and mark; NaN seconds if it is no time of day."""
    periods = _are_periods(pd.unique(texts)[:200])

    def read(text: str) -> tuple[float, float, bool]:
        text = _END.sub("", text)
        text = text.partition("-")[0] if periods and _RANGE.match(text) else text
        if not (clock := _CLOCK.fullmatch(text or "0")):
            return np.nan, np.nan, False
        names = "hour", "minute", "second", "zone_hour", "zone_minute"
        hour, minute, second, *offset = (float((clock[n] or "0").replace(",", ".")) for n in names)
        fits = minute < 60 and second < 61 and (hour <= 12 or not clock["half"])
        hour = hour % 12 + 12 * (clock["half"] == "p") if clock["half"] else hour
        seconds = HOUR * hour + 60 * minute + second
        stated = (
            float(f"{clock['sign']}1") * (offset[0] + offset[1] / 60) if clock["sign"] else None
        )
        hours = OFFSETS.get(clock["zone"], np.nan) if stated is None else stated
        again = bool(clock["again"]) or clock["letter"] == "b"
        return seconds if fits and seconds <= DAY else np.nan, HOUR * hours, again

    return _each_once(read, texts).reshape(-1, 3)


def _are_periods(texts: np.ndarray) -> bool:
    """00:00-01:00 may also be a time and its offset. But offsets do not move along with times."""
    ranges = [match.groups("0") for text in texts if (match := _RANGE.fullmatch(text))]
    if 2 * len(ranges) <= len(texts):
        return False
    parts = np.array([[int(part.lstrip(":.")) for part in each] for each in ranges])
    starts, ends = 60 * parts[:, ::2].T + parts[:, 1::2].T
    lengths = (ends - starts - 1) % 1440 + 1
    usual = np.bincount(lengths).argmax()
    moving = np.mean(lengths == usual) > 0.5 and (usual <= 60 or len({*ends}) > 1)
    return bool(moving or (ends.max() > 14 * 60 and ":" in texts[0]))


def _days(dates: np.ndarray, order: str, usual_order: str) -> tuple[np.ndarray, str]:
    readings = {
        name: _each_once(lambda text: _day(text, name), dates)  # noqa: B023
        for name in ([order] if order else DATE_ORDERS)
    }
    _require(np.isfinite(min(readings.values(), key=lambda days: np.isnan(days).sum())))
    possible = {name: days for name, days in readings.items() if np.isfinite(days).all()}
    # 15/01/24 could have its year first, but then each day's rows would lie a year apart.
    if "ymd" in possible and np.ptp(possible["ymd"]) > min(map(np.ptp, possible.values())):
        del possible["ymd"]
    if usual_order in possible:
        return possible[usual_order], ""
    # Hours that run on from day to day are not those of the first day of each month.
    unbroken = {
        n: d for n, d in possible.items() if np.ptp(d) + 1 == len(np.unique(d)) <= len(d) / 4
    }
    possible = unbroken or possible
    name, days = next(iter(possible.items()))
    if any((days != other).any() for other in possible.values()):
        flags = " or ".join(f"--date_order={name}" for name in possible)
        raise InputError(f"the dates do not show whether day or month comes first; pass {flags}")
    return days, name if len(possible) == 1 else ""


def _day(text: str, order: str) -> float:
    """NaN if no such date exists. A long year or a month's name settles its own order."""
    parts = [*re.findall(rf"\d+|{'|'.join(MONTHS)}", text), "1"][:3]
    named = [part in MONTHS for part in parts]
    order = "ymd" if len(parts[0]) == 4 else "mdy" if named[0] else "dmy" if named[1] else order
    numbers = (MONTHS.index(part) + 1 if part in MONTHS else int(part) for part in parts)
    date = dict(zip(order, numbers, strict=True))
    if len(parts[order.index("y")]) < 4:
        date["y"] += 2000 if date["y"] < 70 else 1900
    try:
        return float(np.datetime64("{y:04}-{m:02}-{d:02}".format(**date), "D").astype(int))
    except ValueError:
        return np.nan


def _require(valid: np.ndarray) -> None:
    if not np.all(valid):
        raise BadTime(int(np.argmin(valid)))
