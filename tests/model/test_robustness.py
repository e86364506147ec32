"""Streams on which a learner that trusts its warm-up fails."""

import numpy as np
import pandas as pd
import pytest

from clearjax import ContinualRegressor, Forecaster

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = np.arange(4000)


def base(seed=0):
    """The inputs, and the target less the share of b."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.random((4000, 2)), columns=["a", "b"])
    return x, np.sin(6 * x["a"].to_numpy()) + 0.05 * random.normal(size=4000)


def learned(x, y):
    return ContinualRegressor().fit(x[:1000], y[:1000]).partial_fit(x[1000:3500], y[1000:3500])


def score(x, y):
    return learned(x, y).score(x[3500:], y[3500:])


def coverage(model, x, y):
    lower, upper = model.predict_interval(x).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize(
    ("column", "value"), [("a", 9999), ("y", 9999), ("b", -1e30), ("y", 412.5)]
)
def test_a_wild_value_in_warm_up(column, value):
    x, rest = base()
    rows = x.assign(y=rest + x["b"])
    rows.loc[10, column] = value
    with pytest.warns(UserWarning, match=f"1 row.s. .*: '{column}' is .* in row 10"):
        assert score(rows[["a", "b"]], rows["y"]) > 0.98


@pytest.mark.parametrize("size", [1000, 0.001])
def test_an_input_that_is_zero_in_warm_up(size):
    x, rest = base()
    b = x["b"] * (ROWS >= 1000)
    assert score(x.assign(b=size * b), rest + b) > 0.97


@pytest.mark.parametrize("size", [1, 5000])
def test_a_plant_that_is_not_running_yet(size):
    x, rest = base()
    model = learned(x, y := size * (rest + x["b"]) * (ROWS >= 1000))
    assert model.score(x[3500:], y[3500:]) > 0.98
    assert 0.85 <= coverage(model, x[3500:], y[3500:]) <= 0.95


@pytest.mark.parametrize("noise", [0, 20])
def test_a_trend(noise):
    x, rest = base()
    b = ROWS + noise * np.random.default_rng(1).normal(size=4000)
    assert score(x.assign(b=b), rest + b / 100) > 0.95


@pytest.mark.parametrize("values", [4, 300])
def test_categories_that_come_late_or_in_hundreds(values):
    (x, rest), random = base(), np.random.default_rng(1)
    kind = random.integers(0, np.where(ROWS < 1000, values // 2, values))
    offsets = np.array([0, 0.5, 3, -2]) if values == 4 else 2 * random.normal(size=values)
    y = rest + x["b"] + offsets[kind]
    assert score(x.assign(kind=[f"k{each}" for each in kind]), y) > (0.97 if values == 4 else 0.9)


@pytest.mark.parametrize("dtype", [object, "boolean", "category", "Int64"])
def test_a_flag_with_an_empty_cell(dtype):
    x, rest = base()
    flag = pd.Series(x["b"] > 0.5, dtype=object).mask(ROWS == 1700).astype(dtype)
    assert score(x.assign(b=flag), rest + (x["b"] > 0.5)) > 0.98


def test_a_target_that_is_clipped_at_zero():
    x, rest = base()
    assert learned(x, np.maximum(rest + x["b"] - 0.5, 0)).predict_interval(x[3500:]).min() == 0


@pytest.mark.parametrize("rows", [20, 50, 100])
def test_early_intervals_hold(rows):
    shares = []
    for seed in range(3):
        x, rest = base(seed)
        y = rest + x["b"]
        shares.append(coverage(ContinualRegressor().fit(x[:rows], y[:rows]), x[-300:], y[-300:]))
    assert np.mean(shares) >= 0.85


def test_a_halved_target_is_followed():
    x, rest = base()
    assert score(x, (rest + x["b"]) * np.where(ROWS < 1500, 1, 0.5)) > 0.9


def test_a_missing_input_is_learned_and_gets_a_wider_interval():
    x, rest = base()
    y, gaps = rest + x["b"], np.random.default_rng(1).random(4000) < 0.2
    model = learned(x.assign(b=x["b"].mask(gaps)), y)
    assert model.n_rows_learned_ == 3500 and model.score(x[3500:], y[3500:]) > 0.99
    with pytest.warns(UserWarning, match="500 row.s. lack an input"):
        assert model.score(x[3500:].assign(b=np.nan), y[3500:]) > 0.8  # all that a can tell: 0.85
    with pytest.warns(UserWarning, match="500 row.s. (lack an input|have an input that counts as)"):
        assert 0.85 < coverage(model, x[3500:].assign(b=9999), y[3500:]) < 0.98


def test_a_few_counts_that_were_never_negative_have_no_negative_output():
    days = pd.date_range("2024-01-01", periods=30)
    sales = pd.DataFrame({"day": days, "sold": np.resize([0, 0, 7, 0, 1], 30)})
    model = Forecaster("sold", "day", "7d", method="ets").learn(sales)
    assert model.predict(quantiles=[0.01]).drop(columns="day").min(axis=None) == 0
    assert model.sample()["value"].min() == 0
