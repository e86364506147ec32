"""From a table's time columns to when its rows are. Clock changes are settled here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning
from clearjax.tables import times, zones
from clearjax.tables.table import Table
from clearjax.tables.zones import DAY, HOUR


class Written(NamedTuple):
    keys: list[np.ndarray]  # to sort by; a date and its clock are one
    wall: np.ndarray | None  # seconds as the clock shows them, if the keys give dates
    offsets: np.ndarray  # from UTC, or NaN
    again: np.ndarray  # whether marked as the second pass through an hour
    days: np.ndarray  # as `zones.Local` has them
    fault: int | None  # the first row whose numbers keep the keys from giving dates


def time_keys(table: Table, names: Sequence[str], sites: pd.Series | None = None) -> np.ndarray:
    """Sort keys as (rows, keys); NaN where missing. Numbers stay as they are if they can."""
    read = written(table, names)
    if read.wall is None and not table.spelling.timezone:
        return np.column_stack(read.keys)
    seconds = _instants(table, names, read, sites)
    table.settled["instants"] = bool(table.zone or table.known_spelling().get("instants"))
    return seconds[:, None] if table.settled["instants"] else np.column_stack(read.keys)


def instants(table: Table, names: Sequence[str], sites: pd.Series | None = None) -> np.ndarray:
    """Seconds from 1970 in UTC. Without an offset or a time zone, times stand as they are."""
    return _instants(table, names, written(table, names), sites)


def written(table: Table, names: Sequence[str]) -> Written:
    keys, clocks, dates = list[np.ndarray](), list[np.ndarray](), list[int]()
    offsets, days = np.full((2, len(table)), np.nan)
    again, timed = np.zeros((2, len(table)), bool)
    table.time_columns |= {*map(table.find, names)}
    for name in map(table.find, names):
        if not table.holds_times(name) and table.holds_numbers(name):
            keys.append(table.numbers(name))
            again |= (
                table.text(name)
                .str.contains(rf"(?i)\d ?(?:{times.AGAIN})$", na=False)
                .to_numpy(bool)
            )
            continue
        stamps = _stamps(table, name, beside_date=bool(dates))
        dates += [len(keys)] * stamps.dated
        (keys if stamps.dated else clocks).append(stamps.seconds - np.nan_to_num(stamps.offsets))
        offsets, again = np.fmin(offsets, stamps.offsets), again | (stamps.again > 0)
        timed |= stamps.timed > 0
    if dates and clocks:
        keys[dates[0]] += clocks.pop(0)
    parts = sorted(range(len(keys)), key=lambda place: place not in dates)
    usable = keys and not (dates and clocks)  # a second clock only orders the rows
    try:
        seconds = times.combined([keys[i] for i in parts], bool(dates)) if usable else None
        fault = None
    except times.BadTime as error:
        seconds, fault = None, error.position
    for clock in clocks:  # beside a date that is written as numbers
        seconds = times.at_clock(seconds, clock)
    if (
        seconds is not None
        and not timed.any()
        and keys[1:]
        and np.nanmin([*keys[parts[-1]], 99]) >= 1
    ):
        days = seconds - HOUR * keys[parts[-1]]
        days = np.where(days % DAY == 0, days, np.nan)
    wall = None if seconds is None else seconds + np.nan_to_num(offsets)
    if timed.any():  # a midnight may have been saved as its date alone
        offsets = np.where(timed, offsets, pd.Series(offsets).bfill().ffill())
    return Written(keys + clocks, wall, offsets, again, days, fault)


def _stamps(table: Table, name: str, *, beside_date: bool) -> times.Stamps:
    # Each spelling once: a long table repeats it for every site.
    codes, texts = pd.factorize(table.text(name))
    orders = table.spelling.date_order.removeprefix("auto"), table.earlier.get("date_order", "")
    try:
        stamps = times.parse_times(pd.Series(texts), *orders, beside_date=beside_date)
    except times.BadTime as error:
        row = int(np.argmax(codes == error.position))
        raise table.refusal(name, row, "is no date or time") from None
    except InputError as error:
        raise InputError(f"{table.name}, column {name!r}: {error}") from None
    if stamps.order:
        table.settled["date_order"] = stamps.order
    return times.Stamps(*(np.append(part, np.nan)[codes] for part in stamps[:4]), *stamps[4:])  # type: ignore[call-arg,arg-type]


def _instants(
    table: Table, names: Sequence[str], read: Written, sites: pd.Series | None
) -> np.ndarray:
    if read.fault is not None:
        cells = ",".join(table.written(name)[read.fault][:20] for name in names)
        raise InputError(
            f"{table.name}, line {table.lines[read.fault]:,}, --time={','.join(names)}: "
            f"{cells!r} is no date or time"
        )
    if read.wall is None:
        serial = np.all((read.keys[0] > 2e4) & (read.keys[0] < 8e4) | np.isnan(read.keys[0]))
        hint = (
            "if these are a spreadsheet's day numbers, format them as dates and save again"
            if serial
            else "name a date, or a year, month and day, and then any hour and minute"
        )
        raise InputError(f"{table.name}: --time={','.join(names)} does not give dates; {hint}")
    wall, stated = _with_closing_midnights(table, read.wall), _follows_offsets(table, read)
    later = read.again - np.nan_to_num(read.offsets) / (4 * DAY)  # summer time comes first
    codes = np.zeros(len(wall), int) if sites is None else pd.factorize(sites)[0]
    local = zones.Local(np.where(stated, np.nan, wall), codes, later, read.days)
    if not table.zone and (zone := local.likely_zone()):
        table.settled["clock"] = zone
        table.remarks["autumn"] = (
            f"  an hour is repeated by a clock change, so clocks are taken to change as in {zone}; "
            "--timezone names another zone"
        )
    utc = local.to_utc(table.zone) if table.zone and not stated.all() else local.wall
    if (lost := np.isnan(utc) & ~np.isnan(local.wall)).any():
        table.remarks["spring"] = DataWarning(
            f"{lost.sum():,} time(s) do not exist in {table.zone}, as on line "
            f"{table.lines[lost.argmax()]:,}. Times without an offset are taken as local"
        )
    return np.where(stated, wall - read.offsets, utc)


def _follows_offsets(table: Table, read: Written) -> np.ndarray:
    """Which rows go by their offset. Beside local times of no known zone, none can."""
    assert read.wall is not None
    stated, before = ~np.isnan(read.offsets), table.earlier.get("offsets")
    every = bool(stated.any() and stated[~np.isnan(read.wall)].all())
    table.settled["offsets"] = follows = every if before is None else before
    if table.spelling.timezone:
        return stated
    if stated.any() and not read.offsets[stated].any() and not follows:
        if not every:
            raise InputError(
                f"{table.name}: some times have an offset from UTC and some have none; "
                "pass --timezone for those"
            )
        table.settled["offsets"] = follows = True
        table.assumed = (
            f"these times are in UTC, and the earlier ones are taken to be in {table.zone or 'UTC'}"
        )
    elif follows and not every:
        table.assumed = f"times without an offset are taken to be in {table.zone or 'UTC'}"
    elif follows and not table.zone and (first := read.offsets[stated][0]):
        table.settled["clock"] = zones.offset_name(first)
    table.settled["instants"] = table.known_spelling().get("instants") or bool(stated.any())
    return stated & follows


def _with_closing_midnights(table: Table, wall: np.ndarray) -> np.ndarray:
    """A 00:00 closes its day if it stands beside that day's last time, and not its first."""
    path = wall[~np.isnan(wall)]
    path = path[np.diff(path, prepend=np.nan) != 0]  # without further sites at the same time
    step = 1.1 * np.median(np.diff(np.unique(path))) if len(path) > 1 else DAY
    if step < DAY / 2 and np.median(np.abs(np.diff(path))) <= step:
        at = np.flatnonzero(path % DAY == 0)
        beside = np.append(path, np.nan)[[at - 1, at + 1]] - path[at]
        opens, closes = ((np.abs(beside - n) <= step).any(axis=0).sum() for n in (0, DAY))
        if opens != closes and (closes > opens or table.earlier.get("midnight") == "end"):
            table.settled["midnight"] = "end" if closes > opens else "start"
    if table.known_spelling()["midnight"] != "end":
        return wall
    table.settled["instants"] = True
    table.remarks["midnight"] = "  00:00 is taken to close its day, as 24:00 does"
    return wall + DAY * (wall % DAY == 0)
