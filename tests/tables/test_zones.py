"""The zone of a table's calendar: as it is given, carried by the times, or shown by offsets."""

from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import pytest

from clearjax import InputError
from clearjax.tables.offsets import CHANGING_ZONES
from clearjax.tables.options import Spelling
from clearjax.tables.table import Table
from clearjax.tables.timing import instants
from clearjax.tables.zones import utc_offsets
from tests.support import reported

BERLIN = "Europe/Berlin"


def hours(first, last, zone):
    return pd.date_range(first, last, freq="h", tz="UTC", name="time").tz_convert(zone)


def after(times, earlier=None, **spelling):
    """The table, once its times are read; and they must be the instants that they were."""
    table = Table(pd.DataFrame({"time": times}), (), Spelling(**spelling), earlier)
    expected = pd.to_datetime(times, utc=True).as_unit("s").asi8
    assert instants(table, ["time"]).tolist() == expected.tolist()
    return table


def as_text(times):
    return [time.isoformat() for time in times]


def is_local(table, times):
    offsets = (times.tz_localize(None) - times.tz_convert(None)).total_seconds().tolist()
    return utc_offsets(times.as_unit("s").asi8, table.zone).tolist() == offsets


@pytest.mark.parametrize(
    "zone", ["CET", ZoneInfo(BERLIN), dateutil.tz.gettz(BERLIN), timezone(timedelta(hours=-3.5))]
)
@pytest.mark.parametrize("form", ["column", "index", "parquet"])
def test_times_that_carry_their_zone_tell_of_the_summer_in_winter(tmp_path, zone, form):
    source = pd.DataFrame({"power": 1.0}, hours("2024-01-01", "2024-01-03", zone))
    if form != "index":
        source = source.reset_index()
    if form == "parquet":
        source.to_parquet(tmp_path / "t.parquet")
        source = tmp_path / "t.parquet"
    table = Table(source, ["power"], Spelling())
    instants(table, ["time"])
    assert is_local(table, hours("2024-01-01", "2025-01-01", zone))


@pytest.mark.parametrize("zone", [*CHANGING_ZONES, "Europe/Lisbon", "America/Toronto", "UTC"])
def test_a_year_of_offsets_shows_its_zone(zone):
    times = hours("2015-01-01", "2016-01-01", zone)[::7]
    assert is_local(after(as_text(times)), times)


@pytest.mark.parametrize(
    "zone", [BERLIN, "Europe/London", "America/Chicago", "Australia/Adelaide", "America/Santiago"]
)
def test_a_job_follows_the_offsets_from_file_to_file(zone):
    known = None
    for times in np.split(np.arange(24 * 360), 18):
        times = hours("2024-01-01", "2025-01-01", zone)[times]
        table = after(as_text(times), known)
        known = table.known_spelling()
        assert is_local(table, times)
    assert table.zone == zone


@pytest.mark.parametrize("form", [as_text, list])
@pytest.mark.parametrize(("first", "later"), [(BERLIN, "UTC"), ("UTC", BERLIN), (BERLIN, "Japan")])
def test_times_converted_to_another_zone_leave_the_calendar(form, first, later):
    table = after(form(hours("2024-03-01", "2024-03-09", first)))
    converted = after(form(hours("2024-03-09", "2024-04-09", later)), table.known_spelling())
    assert converted.zone == table.zone


def test_offsets_that_fit_no_zone_are_named():
    table = after(["2024-01-01T00:00+01:00", "2024-01-01T12:00+05:00"])
    assert table.zone == "+01:00" and "fit no one time zone" in reported(table)


def test_a_source_on_winter_time_all_year_stays_so():
    assert after(as_text(hours("2024-03-01", "2024-05-01", "+01:00"))).zone == "+01:00"


def test_a_model_of_release_2_keeps_its_first_offset():
    stored = {"clock": "+01:00", "offsets": True, "instants": True}
    table = after(as_text(hours("2024-03-30", "2024-04-02", BERLIN)), stored)
    assert table.zone == "+01:00" and "--timezone" in reported(table)


@pytest.mark.parametrize(
    ("given", "minutes"),
    [
        *((name, 330) for name in ("+0530", "+05:30", "+5:30", "+530", "UTC+5:30", "gmt+0530")),
        *(("-0330", -210), ("UTC-03:30", -210), ("+10", 600), ("-5", -300), ("+1245", 765)),
    ],
)
def test_an_offset_as_the_zone(read, given, minutes):
    table = read("time,power\n1970-01-02 00:00,1\n", timezone=given)
    later = read("time,power\n1970-01-02 00:00,1\n", earlier=table.known_spelling())
    for each in (table, later):
        assert instants(each, ["time"]).tolist() == [86_400 - 60 * minutes]


@pytest.mark.parametrize("given", ["+05:75", "+25:00", "+5.5", "UTC+05:3", "+05:30:10"])
def test_an_offset_is_not_read_in_part(read, given):
    with pytest.raises(InputError, match="--timezone looks like"):
        read("time,power\n2024-01-01,1\n", timezone=given)
