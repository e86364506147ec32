"""The place in the month, and the calendar of steps longer than a day, against known dates."""

import numpy as np
import pandas as pd
import pytest

from clearjax.features import months
from clearjax.features.clock import Clock
from clearjax.features.history import History
from clearjax.features.known import Known, Query
from clearjax.features.layout import Layout
from clearjax.features.scaling import Scale
from clearjax.features.steps.calendar import StepCalendar

DATES = pd.date_range("2022-01-01", "2023-06-30")
WORKDAYS = pd.Series(DATES[DATES.day_of_week < 5])
BY_MONTH = WORKDAYS.groupby(WORKDAYS.dt.to_period("M"))
RULES = {
    "none": np.zeros(len(DATES), bool),
    "both ends": DATES.is_month_start | DATES.is_month_end,
    "the 15th": DATES.day == 15,
    "the third working day": DATES.isin(BY_MONTH.nth(2)),
    "the last working day and the 10th": DATES.isin(BY_MONTH.nth(-1)) | (DATES.day == 10),
}


def days(*dates):
    return np.array(dates, "datetime64[D]").astype(int)


def known_at(clock, slots, cutoffs, history):
    query = Query.with_all_inputs(np.zeros(len(slots), int), slots, cutoffs)
    inputs = np.empty((len(slots), 0))
    return Known(Layout((), clock, 0), history, query, inputs, Scale.identity(len(slots)))


def test_days_are_counted_from_both_ends_and_working_days_past_holidays():
    clock = Clock(86_400, 0, holidays="DE", customs=True)
    found = months.places(clock, days("2024-05-01", "2024-05-02", "2024-02-29", "2024-03-28"))
    assert found.tolist() == [[1, 31, 0, 0], [2, 30, 1, 20], [29, 1, 21, 1], [28, 4, 20, 1]]


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_of_the_month_is_found_and_no_other(rule):
    effect = 60.0 * RULES[rule]
    y = 100 - 40 * (DATES.day_of_week >= 5) + effect
    y = y + np.random.default_rng(0).normal(0, 3, len(y))
    slots = days(*DATES)
    history = History(slots, np.array(y)[:, None])
    known = known_at(Clock(86_400, 0), slots[-90:], slots[-90:] - 6, history)
    np.testing.assert_allclose(months.effects(known), effect[-90:], atol=10)


def test_hours_show_a_rule_after_two_months_and_one_odd_day_is_none():
    slots = 24 * days("2023-01-01")[0] + np.arange(24 * 90)
    dates = pd.to_datetime(slots, unit="h")
    y = np.random.default_rng(0).normal(0, 3, len(slots)) + 20 * np.sin(dates.hour / 3.82)
    y = y + 30 * (dates.day == 15) + 50 * (dates.day_of_year == 51)
    asked = 24 * days("2023-03-14", "2023-03-15", "2023-03-20") + 12
    known = known_at(Clock(3600, 0), asked, asked - 12, History(slots, np.array(y)[:, None]))
    np.testing.assert_allclose(months.effects(known), [0, 30, 0], atol=4)


@pytest.mark.parametrize(
    ("frequency", "stamp", "working", "holidays", "moving", "easter"),
    [
        ("W-MON", "2024-03-25", 4, 1, 1, 1),
        ("W-MON", "2024-12-23", 3, 2, 0, 0),
        ("MS", "2024-03-01", 20, 1, 1, 1),
        ("MS", "2023-03-01", 23, 0, 0, 0),
        ("ME", "2024-05-31", 20, 3, 2, 0),
        ("QE", "2024-03-31", 63, 2, 1, 1),
        ("QS", "2024-04-01", 61, 4, 3, 0),
    ],
)
def test_a_long_step_counts_its_days(frequency, stamp, working, holidays, moving, easter):
    instants = 86_400.0 * days(*pd.date_range(end=stamp, periods=9, freq=frequency))
    clock = Clock.fit(instants, np.zeros(9), "", "DE")
    slots = clock.slots(instants[-1:])[0]
    known, step = known_at(clock, slots, slots, History.empty(1)), StepCalendar()
    found = dict(
        zip([each.name for each in step.features(known.layout)], step(known)[0], strict=True)
    )
    names = "working days", "holidays", "moving holidays", "Easter"
    assert [found[name] for name in names] == [working, holidays, moving, easter]
