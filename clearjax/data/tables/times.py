"""Dates and times as seconds. Done by hand because pandas guesses day or month row by row."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.data.tables.options import DATE_ORDERS
from clearjax.data.tables.zones import DAY

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/. ]+(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?"
    r"[-/., ]+(?P<c>\d{4}|\d\d?)"
)
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?|(?=\s?[ap]m))"
    r"\s?(?P<half>[ap])?\.?m?\.?\s?(?P<zone>z|utc|gmt)?"
    r"\s?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
)
STAMP = re.compile(rf"^(?:{_DATE}(?:[t_, ]+|$))?(?:{_CLOCK})?$")
_PERIOD = (
    r"^(.{4,}?\d\S*) (?:-|–|to) \d.*[-:./].*$|^(\d{4}-\d\d-\d\d[^/]*)/(?:P\w+|[\dT]{2,}[-:].*)$"
)
_REWRITES = {
    r"^(\d{8})[-_.](?=\d)": r"\1 ",
    r"^(\d{4})(\d\d)(\d\d)(?=[t ]|$)": r"\1-\2-\3",
    r"(?<=-\d\d[t ])(\d\d)(\d\d)(\d\d)?(?=[z+-]|$)": lambda m: f"{m[1]}:{m[2]}:{m[3] or '00'}",
    r"^(\d{4}[-/]\d\d?[-/]\d\d?[t ]\d\d?)$": r"\1:00",
    r"^(\d{4})-(\d\d)$": r"\1-\2-01",
}


class Stamps(NamedTuple):
    seconds: np.ndarray  # from 1970 in UTC, or from midnight if there are no dates
    dated: bool
    order: str  # of day, month and year, where the file had to show it
    offset: float | None = None  # the first time's from UTC, if they have one


class BadTime(InputError):
    """A cell that is no date or time."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


def look_like_times(texts: pd.Series) -> bool:
    sample = _starts(texts.dropna().head(50))
    # Not plain numbers: 12.30 could be a time, but is likelier a value.
    marked = sample.str.contains(r"[-/:_\s]|\..*\.|\dT\d")
    return len(sample) > 0 and bool((_fields(sample).notna().any(axis=1) & marked).mean() > 0.8)


def parse_times(
    texts: pd.Series, order: str = "", usual_order: str = "", *, beside_date: bool = False
) -> Stamps:
    """`texts` has no missing values. Times without an offset are taken as they stand.

    `order` is that of day, month and year; `usual_order` settles dates that leave it open.
    """
    # 18.00.00 has the form of a date, but no day or month is 00.
    if texts.str.fullmatch(r"\d\d?\.\d\d\.\d\d").all() and (
        beside_date or texts.str.contains(r"\.00").any()
    ):
        texts = texts.str.replace(".", ":")
    fields = _fields(_starts(texts))
    dated, zoned = fields["a"].notna(), fields["zone"].notna() | fields["sign"].notna()
    timed = fields["hour"].notna()
    _require(dated | timed)
    _require(dated == dated.iloc[0])
    if zoned.any() and not zoned[timed].all():
        raise InputError("some times have an offset from UTC and some have none")
    offset = 3600 * _number(fields["zone_hour"]) + 60 * _number(fields["zone_minute"])
    offset = np.where(fields["sign"].isin(["-"]), -offset, offset)
    seconds = _clock_seconds(fields) - offset
    if not dated.iloc[0]:
        return Stamps(seconds, False, "")
    days, order = _days(fields, order, usual_order)
    return Stamps(days * DAY + seconds, True, order, offset[0] if zoned.any() else None)


def combined(keys: list[np.ndarray], dated: bool) -> np.ndarray | None:
    """Seconds from a date with any hour and minute, from a year, month and so on, or a number."""
    first, *rest = keys
    if not dated and (compact := _compact(first)) is not None:
        first = compact
    elif not dated and rest and 1000 < np.nanmin(first) < 10_000:
        months = (
            np.nan_to_num(12 * (first - 1970) + rest[0] - 1).astype(int).astype("datetime64[M]")
        )
        first = months.astype("datetime64[s]").astype(float) + 0 * (first + rest.pop(0))
        first += DAY * (rest.pop(0) - 1) if rest else 0
    elif not dated and not rest and 1e8 < np.nanmin(first) < 1e13:
        first = first / (1000 if np.nanmin(first) > 1e11 else 1)
    elif not dated:
        return None
    units = (3600, 60, 1)[: len(rest)]
    if len(rest) > 3 or any(
        np.nanmax(p) > most for p, most in zip(rest, (24, 59, 60), strict=False)
    ):
        return None
    return first + sum(unit * part for unit, part in zip(units, rest, strict=True))


def seconds_of(keys: np.ndarray) -> np.ndarray | None:
    """The same for sort keys, (rows, keys), of which nobody noted whether they were dates."""
    return combined(list(keys.T), dated=abs(keys[0, 0]) > 1e8 and not (keys[:, 0] % 60).any())


def _compact(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240301 or 2024030113, if all are dates. Unix times never all are."""
    codes, distinct = pd.factorize(numbers)
    digits = len(f"{distinct[0]:.0f}") if len(distinct) else 0
    if digits not in (6, 8, 10, 12, 14) or not 1800 < distinct[0] / 10 ** (digits - 4) < 2200:
        return None
    texts = [f"{number:.15g}" for number in distinct]
    stamps = pd.to_datetime(texts, format="%Y%m%d%H%M%S"[: digits - 2], errors="coerce")
    return None if stamps.hasnans else np.append(stamps.as_unit("s").asi8, np.nan)[codes]


def _starts(texts: pd.Series) -> pd.Series:
    """A period counts from its start."""
    texts = texts.str.replace(_PERIOD, r"\1\2", regex=True)
    # 00:00-01:00 may also be a time and its offset. But offsets do not move along with the times.
    clocks = texts.head(100).str.extract(r"(\d\d?):(\d\d)[-–](\d\d?):(\d\d)$").astype(float)
    lengths = (clocks @ np.array([-60, -1, 60, 1]) % 1440).unique()
    if (
        len(lengths) == 1
        and lengths[0] >= 0
        and (clocks[[2, 3]].nunique().max() > 1 or 0 < lengths[0] <= 60)
    ):
        return texts.str.replace(r"[-–]\d\d?:\d\d$", "", regex=True)
    return texts


def _fields(texts: pd.Series) -> pd.DataFrame:
    """In slices, because a million rows of Python strings would take gigabytes."""

    def extract(part: pd.Series) -> pd.DataFrame:
        part = part.astype(object).str.lower().str.replace(r"\s+", " ", regex=True)
        fields = part.str.extract(STAMP)
        if fields["a"].isna().any():
            for pattern, replacement in _REWRITES.items():
                part = part.str.replace(pattern, replacement, regex=True)
            fields = part.str.extract(STAMP)
        return fields.astype("string[pyarrow]")

    parts = [extract(texts.iloc[i : i + 50_000]) for i in range(0, max(1, len(texts)), 50_000)]
    return pd.concat(parts)


def _number(field: pd.Series) -> np.ndarray:
    return field.str.replace(",", ".").fillna("0").astype("float64[pyarrow]").to_numpy(float)


def _clock_seconds(fields: pd.DataFrame) -> np.ndarray:
    hour, minute, second = (_number(fields[name]) for name in ("hour", "minute", "second"))
    half = fields["half"].fillna("").to_numpy()
    _require((hour <= np.where(half == "", 24, 12)) & (minute < 60) & (second < 61))
    _require((hour < 24) | (minute + second == 0))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    return 3600 * hour + 60 * minute + second


def _days(fields: pd.DataFrame, order: str, usual_order: str) -> tuple[np.ndarray, str]:
    parts = [fields[name] for name in "abc"]
    named = [part.str.isalpha().to_numpy(bool) for part in parts]
    long = [(part.str.len() == 4).to_numpy(bool) & ~n for part, n in zip(parts, named, strict=True)]
    month_numbers = {name: str(number) for number, name in enumerate(MONTHS, 1)}
    values = np.stack(
        [_number(p.where(~p.str.isalpha(), p.str[:3].map(month_numbers))) for p in parts]
    )

    def read_as(order: str) -> np.ndarray:
        """NaN where no such date exists. A long year or a month's name settles its own row."""
        each = np.select([long[0], named[0], named[1]], ["ymd", "mdy", "dmy"], order)
        year = np.where(each == "ymd", values[0], values[2])
        year += np.where(long[0] | long[2], 0, np.where(year < 70, 2000, 1900))
        month = np.where(each == "mdy", values[0], values[1])
        day = np.select([each == "ymd", each == "mdy"], [values[2], values[1]], values[0])
        first = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
        start, end = (
            m.astype("datetime64[D]").astype(float) for m in (first, first + np.timedelta64(1, "M"))
        )
        exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
        return np.where(exists & ~((each == "ymd") & long[2]), start + day - 1, np.nan)

    readings = {name: read_as(name) for name in ([order] if order else DATE_ORDERS)}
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


def _require(valid: np.ndarray | pd.Series) -> None:
    if not np.all(valid):
        raise BadTime(int(np.argmin(valid)))
