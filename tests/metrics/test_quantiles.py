import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from clearjax import InputError, metrics
from clearjax.api.scoring import score_table
from clearjax.core import quantiles
from clearjax.tables.options import Spelling

LEVELS = np.arange(1, 100) / 100


def test_the_pinball_loss_is_scikit_learns_and_ignores_a_masked_row():
    y, q = np.random.default_rng(0).normal(size=50), np.random.default_rng(1).normal(size=(50, 2))
    expected = np.mean(
        [mean_pinball_loss(y[1:], q[1:, i], alpha=a) for i, a in enumerate([0.1, 0.7])]
    )
    y[0] = np.nan
    loss = jax.jit(metrics.pinball_loss)(y, q, np.array([0.1, 0.7]), np.arange(50) > 0)
    assert loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("levels", [LEVELS, [0.05, 0.5, 0.95], [0.9, 0.1]], ids=len)
def test_the_crps_of_a_normal_forecast_has_its_closed_form(levels):
    y = np.array([-2.0, 0.0, 0.7, np.nan])
    exact = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - np.pi**-0.5
    forecast = np.tile(stats.norm.ppf(levels), (4, 1))
    found = jax.jit(metrics.crps)(y, forecast, np.array(levels), np.isfinite(y))
    assert found == pytest.approx(exact[:3].mean(), rel=0.001)


def test_a_table_gets_a_crps_only_from_enough_quantiles(tmp_path):
    y = stats.expon.ppf(quantiles.EVEN)  # a skewed distribution, whose mean CRPS is a half
    found, notes = [], []
    for levels in ([0.05, 0.5, 0.95], np.arange(1, 10) / 10):
        columns = {f"q{level}": stats.expon.ppf(level) for level in levels}
        pd.DataFrame({"y": y, "p": 1.0} | columns).to_csv(tmp_path / "t.csv", index=False)
        found.append(score_table(tmp_path / "t.csv", ["y", "p"], Spelling(), notes.append))
    assert "crps" not in found[0] and "pinball_loss" in found[0]
    assert len([note for note in notes if "too few for a CRPS" in note]) == 1
    assert found[1]["crps"] == pytest.approx(0.5, rel=0.01)


def test_a_normal_distribution_is_interpolated_exactly():
    known = 3 + 2 * stats.norm.ppf([quantiles.LEVELS])
    wanted = 0.001, 0.25, 0.5, 0.975
    np.testing.assert_allclose(quantiles.at_levels(known, wanted)[0], stats.norm.ppf(wanted, 3, 2))
    assert known @ quantiles.mean_weights() == pytest.approx(3)


def test_quantiles_pass_through_an_interval():
    found = quantiles.through_interval(np.array([1.0]), np.array([[0.0, 4.0]]), 0.9)
    np.testing.assert_allclose(
        quantiles.at_levels(found, (0.05, 0.5, 0.95)), [[0, 1, 4]], atol=1e-9
    )


def test_levels_as_people_give_them():
    assert quantiles.parse_levels(["99"]) == tuple(LEVELS)
    assert [*map(quantiles.column_of, quantiles.parse_levels([".50", "0.05"]))] == ["q0.05", "q0.5"]
    for wrong in (["5", "95"], ["x"], ["0"], ["1e9"]):
        with pytest.raises(InputError, match="--quantiles looks like"):
            quantiles.parse_levels(wrong)
