"""From a table's time columns to when its rows are. Clock changes are settled here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning
from clearjax.tables import stamps, times, zones
from clearjax.tables.offsets import fitting_zones, fixed_zone
from clearjax.tables.stamps import BadTime, Stamps
from clearjax.tables.table import Table
from clearjax.tables.zones import DAY, HOUR


class Written(NamedTuple):
    """What a table's time columns say, before any time zone is applied."""

    keys: list[np.ndarray]  # to sort by; a date and its clock are one
    wall: np.ndarray | None  # seconds as the clock shows them, if the keys give dates
    offsets: np.ndarray  # from UTC, or NaN
    again: np.ndarray  # whether marked as the second pass through an hour
    days: np.ndarray  # as `zones.Local` has them
    fault: int | None  # the first row whose numbers keep the keys from giving dates


def time_keys(table: Table, names: Sequence[str], sites: pd.Series | None = None) -> np.ndarray:
    """Sort keys as (rows, keys); NaN where missing. Numbers stay as they are if they can."""
    if table.instants is not None:
        return table.instants[:, None]
    read = written(table, names)
    if read.wall is None and not table.spelling.timezone:
        return np.column_stack(read.keys)
    seconds = _instants(table, names, read, sites)
    table.settled["instants"] = bool(table.zone or table.known_spelling().get("instants"))
    return seconds[:, None] if table.settled["instants"] else np.column_stack(read.keys)


def instants(table: Table, names: Sequence[str], sites: pd.Series | None = None) -> np.ndarray:
    """Seconds from 1970 in UTC. Without an offset or a time zone, times stand as they are."""
    if table.instants is not None:
        return table.instants.copy()
    return _instants(table, names, written(table, names), sites)


def written(table: Table, names: Sequence[str]) -> Written:
    """Reads the time columns, each as a date, a time of day or a number."""
    keys: list[np.ndarray] = []
    clocks: list[np.ndarray] = []
    dates: list[int] = []  # the places of dates among the keys
    offsets = np.full(len(table), np.nan)
    again, timed = np.zeros((2, len(table)), bool)
    names = [table.find(name) for name in names]
    table.time_columns.update(names)
    for name in names:
        if not table.holds_times(name) and table.holds_numbers(name):
            keys.append(table.numbers(name))
            if table.column(name).kind == "text":
                marked = table.column(name).text.having(rf"(?i)\d ?(?:{stamps.AGAIN})$")
                again |= marked & table.present(name)
            continue
        read = _stamps(table, name, beside_date=bool(dates))
        utc = read.seconds - np.nan_to_num(read.offsets)
        if read.dated:
            dates.append(len(keys))
            keys.append(utc)
        else:
            clocks.append(utc)
        offsets = np.fmin(offsets, read.offsets)
        again |= read.again
        timed |= read.timed
    if dates and clocks:
        keys[dates[0]] += clocks.pop(0)

    parts = [keys[place] for place in dates]
    parts += [key for place, key in enumerate(keys) if place not in dates]
    seconds, fault = None, None
    if parts and not (dates and clocks):  # a second clock only orders the rows
        try:
            seconds = times.combined(parts, bool(dates))
        except BadTime as error:
            fault = error.position
    for clock in clocks:  # beside a date that is written as numbers
        seconds = times.at_clock(seconds, clock)

    days = np.full(len(table), np.nan)
    if seconds is not None and len(parts) > 1 and not timed.any() and not (parts[-1] < 1).any():
        midnights = seconds - HOUR * parts[-1]
        days = np.where(times.is_multiple(midnights, DAY), midnights, np.nan)
    wall = None if seconds is None else seconds + np.nan_to_num(offsets)
    if timed.any() and not timed.all():  # a midnight may have been saved as its date alone
        offsets = np.where(timed, offsets, pd.Series(offsets).bfill().ffill())
    return Written(keys + clocks, wall, offsets, again, days, fault)


def _stamps(table: Table, name: str, *, beside_date: bool) -> Stamps:
    column = table.column(name)
    if column.kind == "time":
        return stamps.from_typed(column.typed)
    rows = np.flatnonzero(table.present(name))
    text = column.text.take(rows)
    order = "" if table.spelling.date_order == "auto" else table.spelling.date_order
    usual_order = table.earlier.get("date_order", "")
    try:
        read = stamps.from_text(text, order, usual_order, beside_date=beside_date)
    except BadTime as error:
        raise table.refusal(name, rows[error.position], "is no date or time") from None
    except InputError as error:
        raise InputError(f"{table.name}, column {name!r}: {error}") from None
    if read.order:
        table.settled["date_order"] = read.order
    return read.spread(rows, len(table))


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
        if len(names) == 1 and not (read.keys[0] % 1 > 0).any():
            hint += ". If they count steps, a new forecast model takes --period=step"
        raise InputError(f"{table.name}: --time={','.join(names)} does not give dates; {hint}")
    wall = _with_closing_midnights(table, read.wall)
    stated = _follows_offsets(table, read)
    if not table.spelling.timezone:
        _infer_zone(table, _named_zone(table, names), wall - read.offsets, read.offsets)
    codes = np.zeros(len(wall), int) if sites is None else pd.factorize(sites)[0]
    # A mark tells the second pass through an hour; failing that, summer's greater offset is first.
    later = np.where(read.again, 1, 0) - np.nan_to_num(read.offsets) / (4 * DAY)
    local = zones.Local(np.where(stated, np.nan, wall), codes, later, read.days)
    if not table.zone and (zone := local.likely_zone()):
        table.settled["clock"] = zone
        table.remarks["autumn"] = (
            f"  an hour is repeated by a clock change, so clocks are taken to change as in {zone}; "
            "--timezone names another zone"
        )
    utc = local.to_utc(table.zone) if table.zone and not stated.all() else local.wall
    lost = np.isnan(utc) & ~np.isnan(local.wall)
    if lost.any():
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
    follows = every if before is None else before
    table.settled["offsets"] = follows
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
    table.settled["instants"] = table.known_spelling().get("instants") or bool(stated.any())
    return stated & follows


def _named_zone(table: Table, names: Sequence[str]) -> str:
    """The zone of a frame's or Parquet file's times, unless it is UTC or only an offset."""
    name = next(filter(None, (table.column(name).zone for name in names)), "")
    return "" if name == "UTC" or name.startswith(("+", "-")) else name


def _infer_zone(table: Table, named: str, utc: np.ndarray, offsets: np.ndarray) -> None:
    """Settles on the likeliest zone that fits the offsets of all files so far."""
    stated = ~np.isnan(utc)
    if not stated.any() or table.assumed:
        return
    utc, offsets = utc[stated], offsets[stated]
    if not table.settled["offsets"]:  # these times are read as local, like the earlier ones
        if named and not table.zone and fitting_zones(utc, offsets, named, None) == (named,):
            table.settled["clock"] = named
        return
    earlier = table.earlier.get("zones", (table.zone,) if table.zone else None)
    fitting = fitting_zones(utc, offsets, named, earlier)
    if fitting:
        table.settled |= {"zones": fitting, "clock": fitting[0]}
        if table.zone not in (named, fixed_zone(offsets[0]), table.earlier.get("clock")):
            table.remarks["zone"] = (
                f"  the offsets from UTC change as in {table.zone}; --timezone names another zone"
            )
        return
    if not (earlier or table.zone):
        table.settled |= {"zones": (fixed_zone(offsets[0]),), "clock": fixed_zone(offsets[0])}
    if offsets.any():
        table.remarks["zone"] = (
            "  the offsets from UTC fit no one time zone, so the calendar is that of "
            f"{table.zone or 'UTC'}; --timezone names another zone"
        )


def _with_closing_midnights(table: Table, wall: np.ndarray) -> np.ndarray:
    """The times, with 00:00 as 24:00 if it stands beside its day's last time and not its first."""
    path = wall[~np.isnan(wall)]
    path = path[np.diff(path, prepend=np.nan) != 0]  # without further sites at the same time
    step = 1.1 * np.median(np.diff(times.distinct(path))) if len(path) > 1 else DAY
    if step < DAY / 2 and np.median(np.abs(np.diff(path))) <= step:
        midnights = np.flatnonzero(times.is_multiple(path, DAY))
        neighbours = np.append(path, np.nan)[[midnights - 1, midnights + 1]] - path[midnights]
        opens = (np.abs(neighbours) <= step).any(axis=0).sum()
        closes = (np.abs(neighbours - DAY) <= step).any(axis=0).sum()
        if opens != closes and (closes > opens or table.earlier.get("midnight") == "end"):
            table.settled["midnight"] = "end" if closes > opens else "start"
    if table.known_spelling()["midnight"] != "end":
        return wall
    table.settled["instants"] = True
    table.remarks["midnight"] = "  00:00 is taken to close its day, as 24:00 does"
    return np.where(times.is_multiple(wall, DAY), wall + DAY, wall)
