import numpy as np
import pandas as pd
import pytest

from clearjax.core.quantiles import LEVELS, MEDIAN, probits
from clearjax.experts.base import Assignment
from clearjax.experts.rules import RULES, LastDay, LastValue, LastWeek, LastYear, even_quantiles
from clearjax.features.clock import MONTH, Clock
from clearjax.features.layout import Layout
from clearjax.tables.zones import DAY, HOUR
from tests.experts.series import forecast

HOURS, DAYS, WEEKS, MONTHS = (Clock(step, 0) for step in (HOUR, DAY, 7 * DAY, MONTH))
SEASONS = [
    (LastValue, HOURS, 1),
    (LastValue, MONTHS, 1),
    (LastDay, HOURS, 24),
    (LastWeek, HOURS, 168),
    (LastWeek, DAYS, 7),
    (LastYear, DAYS, 364),
    (LastYear, WEEKS, 52),
    (LastYear, MONTHS, 12),
    (LastYear, Clock(24 * MONTH, 0), 1),
]


@pytest.mark.parametrize(("rule", "clock", "season"), SEASONS)
def test_the_median_is_the_latest_known_target_of_the_season(rule, clock, season):
    random = np.random.default_rng(0)
    series = np.where(random.random(1500) < 0.2, np.nan, random.normal(size=1500))
    cutoffs = random.integers(1000, size=200)
    slots = cutoffs + random.integers(500, size=200)

    def latest(slot, cutoff):
        times = range(slot % season, cutoff, season)
        if rule is LastYear:  # it gives up two years past the nearest that could be known
            times = [
                t for t in times if t >= slot - (max(1, (slot - cutoff) // season) + 2) * season
            ]
        known = [series[t] for t in times if np.isfinite(series[t])]
        return known[-1] if known else np.nan

    quantiles = forecast(rule, clock, series, slots, cutoffs)
    np.testing.assert_array_equal(quantiles[:, MEDIAN], list(map(latest, slots, cutoffs)))
    given = ~np.isnan(quantiles[:, MEDIAN])
    assert (np.diff(quantiles[given]) > 0).all()
    assert np.isnan(quantiles[~given]).all()


@pytest.mark.parametrize(("rule", "clock", "season"), SEASONS)
def test_a_rule_reads_only_its_reach_before_the_cut_off(rule, clock, season):
    series = np.random.default_rng(1).normal(size=4012)
    reach = rule(Assignment(Layout((), clock, 1), 12, 0)).reach
    slots, kept = 4000 + np.arange(12), series[4000 - reach : 4000]
    np.testing.assert_array_equal(
        forecast(rule, clock, series, slots, 4000),
        forecast(rule, clock, kept, slots, 4000, first=4000 - reach),
    )


@pytest.mark.parametrize("rule", [LastDay, LastWeek])
@pytest.mark.parametrize(("day", "hours"), [("2024-10-27", 25), ("2024-03-31", 23)])
def test_the_local_time_is_kept_when_the_clock_changes(rule, day, hours):
    cutoff = int(pd.Timestamp(day, tz="Europe/Berlin").timestamp()) // HOUR
    slots = np.arange(cutoff - 200, cutoff + hours)
    times = pd.to_datetime(slots, unit="h", utc=True).tz_convert("Europe/Berlin")
    series = (100 * times.day_of_year + times.hour).to_numpy()
    clock = Clock(HOUR, 0, "Europe/Berlin")
    medians = forecast(rule, clock, series, slots[200:], cutoff, first=slots[0])[:, MEDIAN]
    np.testing.assert_array_equal(medians, series[200:] - (100 if rule is LastDay else 700))


def test_monday_follows_friday_in_a_series_of_working_days():
    hours = np.arange(24 * 14)
    series = np.where(hours // 24 % 7 < 5, hours, np.nan)
    assert forecast(LastValue, HOURS, series, 336 + 9, 336)[0, MEDIAN] == 11 * 24 + 23
    assert forecast(LastDay, HOURS, series, 336 + 9, 336)[0, MEDIAN] == 11 * 24 + 9


def test_the_interval_of_a_random_walk_grows_with_the_root_of_the_lead():
    walks = np.random.default_rng(2).normal(size=(300, 100)).cumsum(axis=1)
    for steps in (1, 4):
        quantiles = forecast(LastValue, DAYS, walks, 99 + steps, 100, sites=np.arange(300))
        offsets = (quantiles - walks[:, -1:]).mean(axis=0)
        np.testing.assert_allclose(offsets, np.sqrt(steps) * probits(LEVELS), rtol=0.08, atol=1e-9)


def test_even_quantiles_of_worked_errors():
    errors = np.array([[1, -2, np.nan, 4, -8], [np.nan] * 5])
    upper = np.array([1, 2, 4, 8, 9, 9.8])
    quantiles = even_quantiles(errors)
    np.testing.assert_allclose(quantiles[0], [*-upper[::-1], 0, *upper])
    assert np.isnan(quantiles[1, 0])


@pytest.mark.parametrize(
    ("clock", "names"),
    [
        (HOURS, ["persistence", "last_day", "last_week"]),
        (DAYS, ["persistence", "last_week", "last_year"]),
        (WEEKS, ["persistence", "last_year"]),
    ],
)
def test_the_rules_that_suit_a_step(clock, names):
    assert [rule.name for rule in RULES if rule.suits(clock)] == names
