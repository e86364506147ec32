"""Closed times are told from gaps and outages."""

import numpy as np
import pandas as pd
import pytest

from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of
from clearjax.features.timetable import Timetable

DAYS, HOURS = Clock(86_400, 0), Clock(3600, 0, "Europe/Berlin")


def slots_of(clock, times):
    return clock.slots(times.as_unit("s").asi8)[0]


def timetable(clock, *slots_by_site):
    keys = np.concatenate([keys_of(np.array(site), own) for site, own in enumerate(slots_by_site)])
    return Timetable.of(History(keys, np.ones((len(keys), 1))), clock)


def test_each_site_has_its_own_days():
    dates = pd.date_range("2024-01-01", periods=49)
    slots, opened = slots_of(DAYS, dates), [dates.day_of_week < 5, dates.day_of_week != 0]
    found = timetable(DAYS, *(np.delete(slots[:42][own[:42]], 9) for own in opened), slots[:42])
    for site, own in enumerate([*opened, slots > 0, slots > 0]):
        np.testing.assert_array_equal(found.is_open(np.array(site), slots[42:]), own[42:])
    saturday = slots[47]
    assert (found.next_open(np.arange(2), np.full(2, saturday)) - saturday).tolist() == [2, 0]


def test_opening_hours_follow_the_wall_clock():
    times = pd.date_range("2024-03-04", "2024-04-07", freq="h", tz="Europe/Berlin")
    slots = slots_of(HOURS, times)
    opened = (times.hour >= 9) & (times.hour < 18) & (times.day_of_week < 6)
    found = timetable(HOURS, slots[opened & (times.month == 3) & (times.day < 25)])
    np.testing.assert_array_equal(found.is_open(np.array(0), slots), opened)


@pytest.mark.parametrize("clock", [DAYS, HOURS])
def test_gaps_and_outages_are_no_timetable(clock):
    random, sites = np.random.default_rng(0), []
    for _ in range(150):
        length = random.integers(5, 70) * clock.day
        start, lasting = random.integers(length), random.integers(20 * clock.day)
        kept = random.random(length) > random.choice([0, 0.05, 0.3])
        kept[start : start + lasting] = False
        sites.append(np.flatnonzero(kept))
    assert len(timetable(clock, *sites).regular) <= 1


def test_a_site_that_closed_on_holidays_will_again():
    clock = DAYS._replace(holidays="DE", customs=True)
    workdays = slots_of(clock, pd.bdate_range("2024-01-02", "2024-04-26"))
    easter = slots_of(clock, pd.DatetimeIndex(["2024-03-29", "2024-04-01"]))
    outage = np.abs(workdays - easter[0]) < 12
    found = timetable(clock, np.setdiff1d(workdays, easter), workdays, workdays[~outage])
    may_day = slots_of(clock, pd.DatetimeIndex(["2024-05-01"]))
    assert found.is_open(np.arange(3), may_day).tolist() == [False, True, True]
