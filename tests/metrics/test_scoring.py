import numpy as np
import pytest

from clearjax.metrics.scoring import score_groups, score_on_host


def test_every_measure_of_a_table_worked_by_hand():
    scores = score_on_host(
        np.array([1.0, 3.0, np.nan, 5.0]),
        np.array([2.0, 6.0, 0.0, np.nan]),
        median=np.array([1.0, 5.0, 0.0, 0.0]),
        lower=np.array([0.0, 4.0, 0.0, 0.0]),
        upper=np.array([2.0, 8.0, 0.0, 0.0]),
        coverage=0.5,
        quantiles=np.array([[0.0, 2.0], [4.0, 8.0], [0.0, 0.0], [0.0, 0.0]]),
        levels=(0.25, 0.75),
        reference=np.array([5.0, 5.0, 0.0, 0.0]),
    )
    # Those quartiles are N(1, 1.4826²) and N(6, 2.9652²), whose closed forms give 0.3465, 1.8127.
    assert scores.pop("crps") == pytest.approx(1.0796, rel=0.002)
    assert scores == pytest.approx(
        {
            "rows": 2,
            "sse": 10,
            "mse": 5,
            "rmse": 5**0.5,
            "mae": 1,
            "median_absolute_error": 1,
            "r2": -4,
            "bias": 2,
            "generalized_r2": 0.5,
            "generalized_r2_mae": 2 / 3,
            "generalized_r2_median_absolute_error": 2 / 3,
            "interval_coverage": 0.5,
            "interval_width": 3,
            "interval_score": 5,
            "pinball_loss": 0.625,
        }
    )


def test_groups_of_any_length_are_scored_apart_and_in_float64():
    random = np.random.default_rng(0)
    lengths = [0, 100, *random.integers(1, 16, 600)]
    groups = random.permutation(np.repeat(np.arange(len(lengths)), lengths))
    errors = random.normal(size=len(groups))
    target = np.full(len(groups), 1e9)
    scores = score_groups(groups, target, target + errors, measures=("rows", "mse"))
    assert scores["rows"].tolist() == lengths
    assert np.isnan(scores["mse"][0])
    expected = [np.mean(errors[groups == group] ** 2) for group in range(1, len(lengths))]
    np.testing.assert_allclose(scores["mse"][1:], expected, atol=1e-5)


def test_no_rows_give_no_figures():
    scores = score_on_host(np.zeros(0), np.zeros(0), measures=("rows", "mse"))
    assert scores["rows"] == 0
    assert np.isnan(scores["mse"])
