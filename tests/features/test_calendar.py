"""Local days and days off, against zoneinfo and known dates."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from clearjax.features.clock import Clock, Span

ZONES = "America/Santiago", "America/Havana", "Asia/Beirut", "Australia/Lord_Howe", "America/Nuuk"


@pytest.mark.parametrize("zone", [*ZONES, "Africa/Cairo", "Europe/Berlin"])
def test_each_day_ends_where_the_next_starts(zone):
    days = [datetime(2024, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(n) for n in range(367)]
    starts = np.array([day.timestamp() for day in days])
    halves, daily = Clock(1800, 0, zone), Clock.fit(starts, np.zeros(len(starts)), zone, "")
    assert np.ptp(np.diff(starts)) >= 3600
    for count, span in ((1, "1d"), (7, "7d")):
        ends = [halves.after(start, Span.parse(span, "horizon")) for start in starts[:-count]]
        assert ends == starts[count:].tolist()
    assert [daily.first_from(start) for start in starts] == daily.slots(starts)[0].tolist()


def fitted(place):
    return Clock.fit(np.array([0.0, 3600]), np.zeros(2), "", place)


@pytest.mark.parametrize(
    ("place", "day", "is_off", "was_off"),
    [
        ("SA", date(2024, 5, 3), True, False),  # a Friday
        ("SA", date(2024, 5, 5), False, True),  # a Sunday
        ("AE", date(2021, 10, 1), True, False),  # a Friday, before the weekend moved
        ("AE", date(2022, 9, 30), False, False),
        ("SE", date(2024, 12, 24), True, False),  # de facto
        ("CN", date(2024, 2, 4), False, True),  # a Sunday that is worked for the New Year
        ("DE-Augsburg", date(2024, 8, 8), True, True),
        ("de-bayern", date(2024, 11, 1), True, True),
        ("DE", date(2024, 11, 1), False, False),
        ("NYSE", date(2024, 3, 29), True, True),  # Good Friday
    ],
)
def test_days_off_are_the_places_own_and_a_stored_clock_keeps_its(place, day, is_off, was_off):
    days = np.array([day], "datetime64[D]").astype(int)
    stored = {"step": 3600, "phase": 0, "timezone": "", "holidays": place, "local": False}
    assert fitted(place).is_day_off(days).tolist() == [is_off]
    assert Clock(**stored).is_day_off(days).tolist() == [was_off]


def test_a_de_facto_holiday_is_one_and_a_weekend_is_none():
    days = np.array(["2024-12-24", "2024-12-28"], "datetime64[D]").astype(int)
    assert fitted("SE").is_holiday(days).tolist() == [True, False]
