"""Dates and times of day as seconds. Not by pandas, which guesses day or month row by row."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clearjax.core.errors import InputError
from clearjax.tables.forms import Alike, Text, matches
from clearjax.tables.options import DATE_ORDERS
from clearjax.tables.zones import DAY, HOUR

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
OFFSETS = {  # from UTC, in hours
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2},
    **{"mez": 1, "mesz": 2, "eet": 2, "eest": 3, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
AGAIN = r"[bx*]|dst"  # marks of the second pass through an autumn hour
NUMBERED_HOUR = rf"(?i)^(?:he? ?)?(\d\d?) ?(?:a|{AGAIN})?$"  # such as HE2 or 2B
CLOCKS_SEEN = 200  # distinct ones, to tell periods from offsets
MOST = 0.8  # of a column's cells, for it to hold times

MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
_PART = rf"(?:\d\d?(?:st|nd|rd|th)?|{MONTH})"
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?:(?:\d{{4}}|{_PART})[-/._ ]+{_PART}[-/.,_ ]+|\d\d{MONTH})(?:\d{{4}}|\d\d?)"
)
_DATE_PART = re.compile(rf"(?<!\d)\d{{4}}|\d\d?|{'|'.join(MONTHS)}")
_SPACE = re.compile("[\\s\u00a0\u202f]+", re.ASCII)
# A period counts from its start, so an end that has a date or is a duration is dropped here.
_STAMP = re.compile(
    rf"^(?:(?P<date>{DATE}|\d{{4}}-\d\d$)(?:[t_:.-]|,? |\b)|(?P<compact>\d{{8}})[t_:., -]?)?"
    rf"(?P<clock>.*?)(?:(?: ?[-–/] ?| to )(?:{DATE}|\d{{8}}|p[t\d]).*)?$",
    re.ASCII,
)
_END = re.compile(r"(?<=\S)(?: [-–] |[–/]| to )\d.*")
_RANGE = re.compile(r"(\d\d?)([:.]?\d\d)?(?::\d\d)?-(\d\d?)([:.]?\d\d)?(?::\d\d)?")
_CLOCK = re.compile(
    r"(?:- |he? ?)?(?P<hour>\d\d?)(?P<letter>[ab](?=:))?"
    r"(?:(?P<mark>[:.h_-]?)(?P<minute>\d\d)(?:(?:(?P=mark)|[:.])"
    r"(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,12})\d*)?)?)?"
    rf" ?(?:h|uhr|(?P<half>[ap])\.?m?\.?|(?P<again>{AGAIN}))? ?\(?(?P<zone>{'|'.join(OFFSETS)})?"
    r" ?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?\)?(?:\[\S+\])?",
    re.ASCII,
)


class Stamps(NamedTuple):
    """What the cells of a column of dates or times say."""

    seconds: np.ndarray  # as the clock shows them: from 1970, or without dates from midnight
    offsets: np.ndarray  # from UTC; NaN where there is none
    again: np.ndarray  # whether marked as the second pass through an hour
    timed: np.ndarray  # whether there is a time of day
    dated: bool = True
    order: str = ""  # of day, month and year, where the file had to show it

    def spread(self, rows: np.ndarray, size: int) -> "Stamps":
        """These stamps in `rows` of a column, and none in its other rows."""
        if len(rows) == size:
            return self
        seconds, offsets = np.full((2, size), np.nan)
        again, timed = np.zeros((2, size), bool)
        seconds[rows], offsets[rows] = self.seconds, self.offsets
        again[rows], timed[rows] = self.again, self.timed
        return Stamps(seconds, offsets, again, timed, self.dated, self.order)


class BadTime(InputError):
    """A cell that is no date or time."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


def look_like_times(text: Text) -> bool:
    """Whether most cells are dates or times. 12.30 could be one, but is likelier a value."""
    marked = text.having(r"(?i)[-/_\s]|:\d\d|\..*\.|\d[a-z]+\d|^\d{8}\.\d{4}(?:\d\d)?$")
    if not marked.any():
        return False
    dates, clocks = _split(text)
    telling = np.zeros(len(text), bool)
    for date, clock in zip(dates, clocks, strict=True):
        telling[date.rows] = bool(date.form or re.search(r"[:h]\d\d|\d ?[ap]m", clock.form))
    readable = ~np.isnan(_read_clocks(clocks, len(text)).seconds)
    return bool(np.mean(marked & telling & readable) > MOST)


def from_text(text: Text, order: str, usual_order: str, *, beside_date: bool) -> Stamps:
    """The stamps of cells, none of which is missing.

    `order` is that of day, month and year, or ""; `usual_order` settles dates that leave it open.
    """
    # 18.00.00 has the form of a date, but no day or month is 00.
    dotted = text.having(r"^\d\d?\.\d\d\.\d\d$").all()
    if dotted and (beside_date or matches(text.cells, r"\.00").any()):
        text = text.replace(r"\.", ":")
    dates, clocks = _split(text)
    stamps = _read_clocks(clocks, len(text))
    has_date = np.zeros(len(text), bool)
    for date in dates:
        has_date[date.rows] = bool(date.form)
    dated = bool(has_date.mean() >= 0.5)
    require(~np.isnan(stamps.seconds) & (has_date == dated))
    if not dated:
        return stamps
    readings = _read_dates(dates, len(text), (order,) if order else DATE_ORDERS)
    days, order = _choose_order(readings, usual_order, text)
    return stamps._replace(seconds=days * DAY + stamps.seconds, dated=True, order=order)


def from_typed(values: pa.Array) -> Stamps:
    """The stamps of Arrow's dates or timestamps."""
    timed = np.asarray(values.is_valid()) & pa.types.is_timestamp(values.type)
    again = np.zeros(len(values), bool)
    if getattr(values.type, "tz", None) is None:
        return Stamps(_seconds(values), np.full(len(values), np.nan), again, timed)
    wall = _seconds(pa.array(values.to_pandas().dt.tz_localize(None)))
    return Stamps(wall, np.round(wall - _seconds(values)), again, timed)


def clock_seconds(hour: np.ndarray, minute: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Seconds from midnight, up to 24:00; NaN where no clock shows that."""
    seconds = HOUR * hour + 60 * minute + second
    return np.where((minute < 60) & (second < 61) & (seconds <= DAY), seconds, np.nan)


def require(valid: np.ndarray) -> None:
    if not valid.all():
        raise BadTime(int(np.argmin(valid)))


def _seconds(values: pa.Array) -> np.ndarray:
    moments = values.to_numpy(zero_copy_only=False)
    whole, second = moments.astype("datetime64[s]"), np.timedelta64(1, "s")
    return whole.astype(np.int64) + (moments - whole) / second


def _split(text: Text) -> tuple[list[Alike], list[Alike]]:
    """The date and the clock of each form, either of which may be empty."""
    dates, clocks = [], []
    for written in text.by_form():
        alike = written._replace(form=_SPACE.sub(" ", written.form).lower())
        stamp = _STAMP.fullmatch(alike.form)
        assert stamp, "whatever is no date counts as the clock"
        dates.append(alike.part(0, len(stamp["date"] or stamp["compact"] or "")))
        clocks.append(alike.part(*stamp.span("clock")))
    return dates, clocks


def _read_clocks(clocks: list[Alike], size: int) -> Stamps:
    """NaN seconds where there is no time of day."""
    seconds, offsets = np.full((2, size), np.nan)
    again, timed = np.zeros((2, size), bool)
    periods = _are_periods(clocks)
    for clock in clocks:
        form = _END.sub("", clock.form)
        if periods and _RANGE.match(form):
            form = form.partition("-")[0]
        if not form:
            seconds[clock.rows] = 0
        elif parts := _CLOCK.fullmatch(form):
            seconds[clock.rows], offsets[clock.rows] = _read_clock(clock, parts)
            again[clock.rows] = bool(parts["again"]) or parts["letter"] == "b"
            timed[clock.rows] = True
    return Stamps(seconds, offsets, again, timed, dated=False)


def _read_clock(clock: Alike, parts: re.Match[str]) -> tuple[np.ndarray, np.ndarray | float]:
    """The seconds from midnight, and the offset from UTC."""

    def number(name: str) -> np.ndarray:
        return clock.part(*parts.span(name)).number()

    hour, second = number("hour"), number("second")
    if parts["fraction"]:
        second = second + number("fraction") / 10 ** len(parts["fraction"])
    if parts["half"]:
        noon = 12 if parts["half"] == "p" else 0
        hour = np.where(hour <= 12, hour % 12 + noon, np.nan)
    seconds = clock_seconds(hour, number("minute"), second)
    if not parts["sign"]:
        return seconds, HOUR * OFFSETS.get(parts["zone"], np.nan)
    hours, minutes = number("zone_hour"), number("zone_minute")
    offset = HOUR * hours + 60 * minutes
    seconds[(hours > 14) | (minutes >= 60)] = np.nan
    return seconds, -offset if parts["sign"] == "-" else offset


def _are_periods(clocks: list[Alike]) -> bool:
    """Whether 00:00-01:00 is a period, or a time and its offset, which would not move with it."""
    if not any(_RANGE.fullmatch(clock.form) for clock in clocks):
        return False
    first_rows: dict[int, str] = {}
    for clock in clocks:
        distinct, _ = clock.distinct()
        first_rows |= {row: distinct.cell(i) for i, row in enumerate(distinct.rows[:CLOCKS_SEEN])}
    texts = list(dict.fromkeys(first_rows[row] for row in sorted(first_rows)))[:CLOCKS_SEEN]
    ranges = [match.groups("0") for text in texts if (match := _RANGE.fullmatch(text))]
    if len(ranges) <= len(texts) / 2:
        return False
    parts = np.array([[int(part.lstrip(":.")) for part in each] for each in ranges])
    start_hour, start_minute, end_hour, end_minute = parts.T
    starts, ends = 60 * start_hour + start_minute, 60 * end_hour + end_minute
    lengths = (ends - starts - 1) % 1440 + 1
    usual = np.bincount(lengths).argmax()
    moving = np.mean(lengths == usual) > 0.5 and (usual <= 60 or len(set(ends)) > 1)
    return bool(moving or (ends.max() > 14 * 60 and ":" in texts[0]))


def _read_dates(dates: list[Alike], size: int, orders: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Days from 1970 in each order; NaN where no such date exists."""
    readings = {order: np.empty(size) for order in orders}
    for date in dates:
        # A day's rows share their date, so each is worked out once.
        distinct, places = date.distinct()
        for order in orders:
            readings[order][date.rows] = _read_date(distinct, order)[places]
    return readings


def _read_date(date: Alike, order: str) -> np.ndarray:
    """A long year or a month's name settles its own order."""
    parts = list(_DATE_PART.finditer(date.form))
    if len(parts[0][0]) == 4:
        order = "ymd"
    elif parts[0][0] in MONTHS:
        order = "mdy"
    elif parts[1][0] in MONTHS:
        order = "dmy"
    fields = {"d": np.ones(len(date.rows), int)}
    for field, part in zip(order, parts, strict=False):
        if part[0] in MONTHS:
            fields[field] = np.full(len(date.rows), MONTHS.index(part[0]) + 1)
        else:
            fields[field] = date.part(*part.span()).number()
        if field == "y" and len(part[0]) < 4:
            fields[field] += np.where(fields[field] < 70, 2000, 1900)
    month = (12 * (fields["y"] - 1970) + fields["m"] - 1).astype("datetime64[M]")
    day = month.astype("datetime64[D]") + fields["d"] - 1
    exists = (fields["m"] >= 1) & (fields["m"] <= 12) & (day.astype("datetime64[M]") == month)
    return np.where(exists, day.astype(int), np.nan)


def _choose_order(
    readings: dict[str, np.ndarray], usual_order: str, text: Text
) -> tuple[np.ndarray, str]:
    """The days, and their order if the dates have shown it."""
    require(np.isfinite(min(readings.values(), key=lambda days: np.isnan(days).sum())))
    possible = {order: days for order, days in readings.items() if np.isfinite(days).all()}
    # 15/01/24 could have its year first, but then each day's rows would lie a year apart.
    if "ymd" in possible and np.ptp(possible["ymd"]) > min(map(np.ptp, possible.values())):
        del possible["ymd"]
    if usual_order in possible:
        return possible[usual_order], ""
    if not _agree(possible):
        # Hours that run on from day to day are not those of the first day of each month.
        most_days = len(text.cells.unique()) / 4
        unbroken = {
            order: days
            for order, days in possible.items()
            if np.ptp(days) + 1 == len(np.unique(days)) <= most_days
        }
        possible = unbroken or possible
    if not _agree(possible):
        flags = " or ".join(f"--date_order={order}" for order in possible)
        raise InputError(f"the dates do not show whether day or month comes first; pass {flags}")
    order, days = next(iter(possible.items()))
    return days, order if len(possible) == 1 else ""


def _agree(readings: dict[str, np.ndarray]) -> bool:
    first, *others = readings.values()
    return all(np.array_equal(first, other) for other in others)
