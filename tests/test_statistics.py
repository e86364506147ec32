import numpy as np
import pytest
from scipy import stats

from clearjax import statistics


def test_five_seeds_get_a_t_interval_and_one_gets_none():
    assert statistics.mean([1, 2, 3, 4, 5]) == pytest.approx((3, 1.04, 4.96, 5, 0), abs=0.005)
    assert statistics.mean([2, np.nan]) == pytest.approx((2, np.nan, np.nan, 1, 1), nan_ok=True)


def test_interquartile_mean_by_hand():
    # Winsorised: 3 3 3 4 5 6 6 6, with squares summing to 14 about their mean.
    reach = stats.t.ppf(0.975, 3) * (14 / (4 * 3)) ** 0.5
    estimate = statistics.interquartile_mean([100, 1, 2, 3, 4, 5, 6, 7])
    assert estimate[:3] == pytest.approx((4.5, 4.5 - reach, 4.5 + reach))


def test_against_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 11))
    assert statistics.interquartile_mean(first).value == pytest.approx(stats.trim_mean(first, 0.25))
    interval = stats.ttest_rel(first, second).confidence_interval()
    assert statistics.paired_difference(first, second)[1:3] == pytest.approx(tuple(interval))


def test_wilcoxon_holm_and_improvement_by_hand():
    assert statistics.wilcoxon(np.arange(1, 7), np.zeros(6)) == 2 / 2**6
    assert statistics.wilcoxon([1, 2], [1, 2]) == 1
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert statistics.probability_of_improvement([1, 1, 2, 9], [2, 2, 2, 2]) == 2.5 / 4


def test_the_bootstrap_is_seeded_and_survives_equal_values():
    values = np.random.default_rng(0).lognormal(size=30)
    assert statistics.mean(values) == statistics.mean(values) != statistics.mean(values, seed=1)
    assert statistics.mean(np.zeros(30))[:3] == (0, 0, 0)
    assert np.isfinite(statistics.mean([0] * 29 + [1])).all()


@pytest.mark.parametrize("runs", [5, 50])
@pytest.mark.parametrize("estimate", [statistics.mean, statistics.interquartile_mean])
def test_intervals_cover_95_percent(runs, estimate):
    samples = np.random.default_rng(0).normal(size=(6000 if runs == 5 else 1500, runs))
    assert 0.93 <= np.mean([e.low <= 0 <= e.high for e in map(estimate, samples)]) <= 0.97


def test_the_serial_interval_by_hand():
    # One cosine for four values: its weights are cos(π/8), cos(3π/8) and their negatives.
    component = 0.5**0.5 * (3 * np.cos(np.pi / 8) + np.cos(3 * np.pi / 8))
    reach = stats.t.ppf(0.975, 1) * component / 2
    estimate = statistics.serial_mean([1, 2, 3, 4])
    assert (estimate.low, estimate.high) == pytest.approx((2.5 - reach, 2.5 + reach))


def test_errors_that_go_together_in_time_give_few_false_leads():
    from scipy.signal import lfilter

    noise = np.random.default_rng(0).normal(size=(1000, 365))
    differences, zeros = lfilter([1], [1, -0.7], noise), np.zeros(365)
    assert np.mean(stats.ttest_1samp(differences, 0, axis=1).pvalue < 0.05) > 0.3
    assert np.mean([statistics.diebold_mariano(d, zeros) < 0.05 for d in differences]) < 0.075
    assert np.mean([statistics.diebold_mariano(d + 0.7, zeros) < 0.05 for d in differences]) > 0.9
