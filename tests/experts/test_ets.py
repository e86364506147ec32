import numpy as np
import pandas as pd
import pytest

from clearjax.core.quantiles import LEVELS, MEDIAN
from clearjax.experts import ets_bank
from clearjax.experts.base import Assignment
from clearjax.experts.ets import Ets, filter_weights
from clearjax.experts.ets_bank import FAST, FORMS, LATEST, NEVER, OUTLIER, Bank
from clearjax.features.clock import MONTH, Clock
from clearjax.features.layout import Layout
from clearjax.tables.zones import DAY, HOUR
from tests.experts.series import forecast

HOURS, DAYS, WEEKS, MONTHS, YEARS = (Clock(s, 0) for s in (HOUR, DAY, 7 * DAY, MONTH, 12 * MONTH))
BERLIN = Clock(HOUR, 0, "Europe/Berlin")
WEEKDAYS = np.array([1, 1.1, 1.1, 1.05, 1.2, 0.7, 0.55])


def ending(clock, series, horizon):
    """The quantiles of each site's last values, from all before: (sites, horizon, levels)."""
    series = np.atleast_2d(series)
    cutoff = series.shape[1] - horizon
    sites, leads = np.indices((len(series), horizon)).reshape(2, -1)
    quantiles = forecast(Ets, clock, series, cutoff + leads, cutoff, sites, horizon=horizon)
    return quantiles.reshape(len(series), horizon, -1)


def error(clock, series, horizon):
    return np.abs(ending(clock, series, horizon)[..., MEDIAN] - series[..., -horizon:]).mean()


def fading_mean(values, weights, end, half_life):
    times = [t for t in range(end + 1) if not np.isnan(values[t])]
    fading = [weights[t] * 0.5 ** ((end - t) / half_life) for t in times]
    return np.average(values[times], weights=fading) if times else np.nan


def plain_forecasts(values, lead, lives):
    """Each form's forecast of a series without a season, one number at a time."""
    end, even = len(values) - 1, np.ones(len(values))
    levels = [np.nan] + [fading_mean(values, even, t, lives[FAST]) for t in range(end)]
    sizes = np.abs(values - levels)
    trust = [
        np.fmin(1, OUTLIER * fading_mean(sizes, even, t, 24) / sizes[t]) for t in range(end + 1)
    ]
    times = np.where(np.isnan(values), np.nan, np.arange(end + 1))

    def point(speed):
        if speed == LATEST:
            return np.nanmax(times), values[int(np.nanmax(times))]
        return [fading_mean(each, trust, end, lives[speed]) for each in (times, values)]

    for form in FORMS:
        time, level = point(form.level)
        damping = 1 if form.damping == NEVER else 0.5 ** (1 / lives[form.damping])
        if form.slope:
            run, rise = np.subtract(*map(point, form.slope))
            level += rise / run * (end - time + sum(damping**step for step in range(lead + 1)))
        elif form.towards:
            goal = point(form.towards)[1]
            level = goal + (level - goal) * damping ** (lead + 1)
        yield level


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_filters_agree_with_plain_sums():
    values = 30 + np.random.default_rng(0).normal(size=36).cumsum()
    values[[0, 7, 8, 29]], values[20] = np.nan, 60
    bank = Bank(values[None], Clock(12 * MONTH, 0), 72, np.array([0]), np.array([30]))
    forecasts = bank.forecasts(np.array([[0]]), np.array([3]))[0, 0]
    lives, past = ets_bank.half_lives(72), values[:30]
    logarithms = list(plain_forecasts(np.log(past), 3, lives))
    expected = [*plain_forecasts(past, 3, lives), *np.exp(logarithms)]
    np.testing.assert_allclose(forecasts, expected, rtol=1e-6)


def test_weights_are_a_power_of_the_inverse_error():
    forecasts = np.array([[[11, 8, 9], [0, 0, 99]]] * 2, float)
    targets = np.array([[10, np.nan], [np.nan, np.nan]])
    weights = filter_weights(forecasts, targets, cycles=np.zeros(2))
    np.testing.assert_allclose(weights, [np.array([64, 1, 64]) / 129, [1 / 3] * 3])


@pytest.mark.parametrize("clock", [HOURS, BERLIN, DAYS, WEEKS, MONTHS, YEARS])
def test_a_row_depends_on_its_reach_alone_and_on_no_other_row(clock):
    random = np.random.default_rng(1)
    series = 50 + random.normal(size=(2, 1600)).cumsum(axis=1)
    series[random.random(series.shape) < 0.1] = np.nan
    first = 480_560 - 1500 if clock.step == HOUR else -1000  # the clock goes back at 480,553
    sites, cutoffs = random.integers(2, size=40), first + random.integers(1480, 1520, size=40)
    slots = cutoffs + random.integers(12, size=40)
    together = forecast(Ets, clock, series, slots, cutoffs, sites, first)
    assert (np.diff(together) > 0).all()

    reach = Ets(Assignment(Layout((), clock, 2), 12, 0)).reach
    for row in range(5):
        start = cutoffs[row] - reach
        past = series[sites[row], start - first : cutoffs[row] - first]
        alone = forecast(Ets, clock, past, slots[row], cutoffs[row], first=start)
        np.testing.assert_array_equal(alone[0], together[row])


@pytest.mark.parametrize("clock", [HOURS, DAYS, MONTHS])
@pytest.mark.parametrize("length", [1, 2, 5, 60])
def test_a_constant_goes_on(clock, length):
    constants = np.array([0, -3, 7, 1e15])[:, None]
    quantiles = ending(clock, constants + np.zeros(length + 12), 12)
    assert np.isfinite(quantiles).all()
    np.testing.assert_allclose(quantiles[..., MEDIAN], constants + np.zeros(12), rtol=1e-9)


def test_without_a_target_there_is_no_forecast():
    assert np.isnan(ending(DAYS, np.full(40, np.nan), 7)).all()
    assert forecast(Ets, DAYS, [1.0], np.zeros(0, int), 1).shape == (0, len(LEVELS))


def test_the_latest_values_outlast_a_long_gap():
    series = np.r_[np.full(200, 5.0), np.full(1500, np.nan), np.zeros(4)]
    np.testing.assert_allclose(ending(Clock(900, 0), series, 4)[..., MEDIAN], 5)


def test_wild_values_give_finite_quantiles():
    series = np.exp(20 * np.random.default_rng(2).normal(size=(8, 40)))
    assert np.isfinite(ending(MONTHS, series, 36)).all()


@pytest.mark.parametrize("offset", [0, -500, 1e10])
def test_a_line_goes_on_past_gaps(offset):
    series = offset + 3 * np.arange(42) + 0.3 * np.random.default_rng(3).normal(size=(5, 42))
    series[:, [10, 11, 25]] = np.nan
    assert error(DAYS, series, 7) < 0.5


def test_a_drop_in_level_is_followed_within_two_weeks():
    days = np.arange(200)
    noise = 1 + 0.03 * np.random.default_rng(4).normal(size=(10, 200))
    series = 500 * WEEKDAYS[days % 7] * np.where(days < 179, 1, 0.35) * noise
    assert error(DAYS, series, 7) < 10  # the drop is over 300, and noise alone gives 4


def test_three_years_teach_a_trend_and_a_season():
    months = np.arange(48)
    noise = 3 * np.random.default_rng(5).normal(size=(10, 48))
    series = (200 + 1.5 * months) * (1 + 0.25 * np.sin(2 * np.pi * months / 12)) + noise
    assert error(MONTHS, series, 12) < 9  # last year's values are 18 off


def test_a_random_walk_gets_nearly_its_last_value_and_fair_intervals():
    walks = 100 + np.random.default_rng(6).normal(size=(60, 200)).cumsum(axis=1)
    quantiles, truth = ending(DAYS, walks, 4), walks[:, -4:]
    last_value = np.abs(truth - walks[:, -5:-4]).mean()
    assert np.abs(quantiles[..., MEDIAN] - truth).mean() < 1.15 * last_value
    widths = (quantiles[..., -2] - quantiles[..., 1]).mean(axis=0)
    np.testing.assert_allclose(widths, 3.29 * np.sqrt([1, 2, 3, 4]), rtol=0.15)


def test_opening_hours_keep_their_local_time_after_the_clock_changes():
    slots = 480_553 + np.arange(-600, 70)
    times = pd.to_datetime(slots, unit="h", utc=True).tz_convert("Europe/Berlin")
    is_open = (times.hour >= 8) & (times.hour < 18)
    series = np.where(is_open, 100 + 10 * (times.hour % 3), np.nan)
    quantiles = forecast(Ets, BERLIN, series, slots[-48:], slots[-48], first=slots[0], horizon=48)
    asked = is_open[-48:]
    np.testing.assert_allclose(quantiles[asked, MEDIAN], series[-48:][asked], atol=0.5)
