"""Paths and totals, from Python and from the commands."""

import pickle

import numpy as np
import pandas as pd
import pytest

import clearjax
from experiments import predict

SHOPS = {"a": "north", "b": "north", "c": "south"}
RULE = {"group": "shop", "method": "ets", "bounds": (0, None)}


def sales(days):
    """The shops' noise has the variance 1 and the correlation 0.8."""
    random, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=days)
    common = 0.8**0.5 * random.normal(size=days)
    shops = [
        pd.DataFrame({"day": times, "shop": shop, "region": region}).assign(
            y=10 + common + 0.2**0.5 * random.normal(size=days)
        )
        for shop, region in SHOPS.items()
    ]
    return pd.concat(shops).sort_values(["day", "shop"], ignore_index=True)


TABLE = sales(103)
PAST, COMING = TABLE[:300], TABLE[300:].drop(columns="y")


@pytest.fixture(scope="module")
def model():
    return clearjax.Forecaster("y", "day", "3d", **RULE).learn(PAST)


def test_paths_have_the_forecasts_quantiles_and_the_errors_dependence(model):
    forecast = model.predict(COMING, [0.1, 0.5, 0.9])
    paths = model.sample(COMING, paths=2000)
    assert paths.columns.tolist() == ["day", "shop", "path", "value"]
    wide = paths.pivot(index="path", columns=["day", "shop"], values="value")
    np.testing.assert_allclose(wide.quantile([0.1, 0.5, 0.9]).T, forecast.iloc[:, -3:], atol=0.01)
    np.testing.assert_allclose(wide.mean(), forecast["prediction"], atol=0.02)
    # The forecasts' own noise is less alike than the shops'.
    assert 0.55 < wide.corr().iloc[0, 1] < 0.85


def test_paths_follow_the_seed_alone(model):
    def drawn(model, rows, seed=0):
        paths = model.sample(rows, 5, seed=seed)
        return paths.sort_values(["path", "day", "shop"])["value"].tolist()

    first = drawn(model, COMING)
    assert drawn(pickle.loads(pickle.dumps(model)), COMING[::-1]) == first
    assert drawn(model, None) == drawn(model, COMING.set_index("day")) == first
    assert drawn(model, COMING, seed=1) != first


def test_the_errors_do_not_depend_on_how_the_table_was_cut(model):
    other = clearjax.Forecaster("y", "day", "3d", **RULE).learn(PAST[:200]).learn(PAST[200:])
    assert other.sample(paths=3).equals(model.sample(paths=3))


@pytest.mark.parametrize("by", [["day"], ["shop"], ["day", "region"], ["region"], []])
def test_totals_are_sums_of_the_rows_and_of_their_paths(model, by):
    rows = model.predict(COMING).assign(region=COMING["region"], every=0)
    totals = model.predict(COMING, [0.5], by=by)
    assert totals.columns.tolist() == [*by, "prediction", "lower", "upper", "q0.5"]
    expected = rows.groupby(by or "every")["prediction"].sum()
    np.testing.assert_allclose(totals["prediction"], expected, rtol=1e-14)
    pd.testing.assert_frame_equal(model.predict(None, [0.5], by=by), totals, check_dtype=False)

    paths = model.sample(COMING, 1000)
    sums = paths.assign(region=paths["shop"].map(SHOPS)).groupby(["path", *by])["value"].sum()
    np.testing.assert_allclose(model.sample(COMING, 1000, by=by)["value"], sums)
    ends = np.quantile(sums.to_numpy().reshape(1000, -1), [0.05, 0.95], axis=0, method="nearest")
    np.testing.assert_allclose(totals[["lower", "upper"]], ends.T, rtol=0.005)


def test_counts_have_whole_paths_within_the_bounds():
    counts = PAST[:60].assign(y=np.random.default_rng(0).poisson(1, 60))
    model = clearjax.Forecaster("y", "day", "3d", **RULE).learn(counts)
    values = model.sample(paths=200)["value"]
    assert values.min() == 0 and values.max() > 2 and (values % 1 == 0).all()


@pytest.mark.parametrize(
    ("rows", "by", "lacking"),
    [
        (COMING.drop(304), "time", "1 row.*'b' at 2024-04-11"),
        (COMING.query("shop != 'c'"), "time", "3 row.*'c' at 2024-04-10"),
        (COMING[:6], "shop", "3 row.*'a' at 2024-04-12"),
    ],
)
def test_a_short_total_gets_a_warning(model, rows, by, lacking):
    with pytest.warns(clearjax.ForecastWarning, match=f"short of {lacking}"):
        model.predict(rows, by=by)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (pd.concat([COMING, COMING[:1]]), {"by": "time"}, "count it twice"),
        (COMING.replace("c", None), {"by": "time"}, "lacks a time or a site"),
        (COMING.replace("south", None), {"by": "region"}, "has no 'region'"),
        (COMING, {"by": "colour"}, "it takes time, shop"),
        (COMING, {"paths": 0}, "at least 1"),
        (COMING, {"paths": 10**9}, "at most 100000"),
        (TABLE, {"paths": 100_000}, "fewer --paths"),
    ],
)
def test_what_would_be_wrong_is_refused(model, rows, options, cause):
    with pytest.raises(clearjax.InputError, match=cause):
        model.sample(rows, **options)


def test_the_command_writes_what_python_gives(model, tmp_path):
    model.save(tmp_path / "m")
    flags = [f"--model={tmp_path / 'm'}", f"--out={tmp_path / 'out.csv'}"]
    for more, expected in [
        (["--paths=4", "--seed=2"], model.sample(paths=4, seed=2)),
        (["--by=time,region", "--quantiles=0.3"], model.predict(None, [0.3], by="day,region")),
    ]:
        assert predict.main([*flags, *more]) == 0
        written = pd.read_csv(tmp_path / "out.csv", parse_dates=["day"])
        pd.testing.assert_frame_equal(written, expected, check_dtype=False)


def test_a_backtest_scores_totals_against_the_actual_sums(tmp_path):
    table = TABLE[:180].copy()
    table.loc[177, "y"] = np.nan
    options = {"start": "2024-02-15", "by": "time,region", "quantiles": [0.5, 0.9], **RULE}
    study = clearjax.backtest(table, "y", "day", "3d", out=tmp_path, report=False, **options)
    ours = study.forecasts.query("method == 'ets'")
    actual = table[135:].groupby(["day", "region"])["y"].agg(lambda y: y.sum(skipna=False))
    np.testing.assert_allclose(ours["target"], actual)
    assert ours["target"].isna().sum() == 1 and "shop" not in ours
    assert set(study.scores["site"].dropna()) == {"north", "south"}
    errors = (ours["q0.5"] - ours["target"]).abs()
    assert study.scores["mae"][0] == pytest.approx(errors.mean(), rel=1e-5)

    first = clearjax.Forecaster("y", "day", "3d", **RULE).learn(table[:135])
    issued = first.predict(None, [0.9], by="time,region")
    np.testing.assert_allclose(ours[["prediction", "q0.9"]][:6], issued[["prediction", "q0.9"]])
    week_before = table[114:159].groupby(["day", "region"])["y"].sum()
    np.testing.assert_allclose(
        study.forecasts.query("method == 'naive'")["prediction"], week_before
    )


def test_a_level_may_be_one_of_several_keys_or_sum_several_targets():
    past = PAST[:60]
    keyed = clearjax.Forecaster("y", "day", "3d", group="region,shop", method="ets").learn(past)
    expected = keyed.predict().groupby(["day", "region"], as_index=False)["prediction"].sum()
    totals = keyed.predict(by="time,region")
    pd.testing.assert_frame_equal(totals[list(expected)], expected, check_dtype=False)

    wide = past.pivot(index="day", columns="shop", values="y").reset_index()
    options = {"method": "ets", "start": "2024-01-18", "by": "site"}
    forecasts = clearjax.backtest(wide, "a,b,c", "day", "3d", **options).forecasts
    sums = forecasts.query("method == 'ets'").set_index("site")["target"].to_dict()
    assert sums == pytest.approx(wide[-3:].drop(columns="day").sum().to_dict())


def test_a_backtest_says_that_totals_are_short():
    with pytest.warns(clearjax.ForecastWarning, match="short of 1 row.*'b' at 2024-01-18"):
        clearjax.backtest(TABLE[:60].drop(52), "y", "day", "3d", start="2024-01-15", by=[], **RULE)


def test_a_backtest_of_one_total_has_its_report(tmp_path):
    options = {"start": "2024-01-15", "by": "none", **RULE}
    study = clearjax.backtest(TABLE[:60], "y", "day", "3d", out=tmp_path, **options)
    sums = [TABLE["y"][42:51].sum(), TABLE["y"][51:60].sum()]
    np.testing.assert_allclose(study.forecasts.query("method == 'ets'")["target"], sums)
    assert (tmp_path / "report/fan.png").exists()


def test_a_level_may_be_a_part_of_a_periods_label():
    year, month = np.divmod(np.arange(45), 12)
    past = pd.DataFrame({"year": 2020 + year, "month": month + 1, "y": 10.5 + month})
    model = clearjax.Forecaster("y", ["year", "month"], "6mo", method="ets").learn(past)
    expected = model.predict().groupby("year", as_index=False)["prediction"].sum()
    assert expected["year"].tolist() == [2023, 2024]
    pd.testing.assert_frame_equal(model.predict(by="year")[["year", "prediction"]], expected)
    assert model.predict(by="month")["month"].tolist() == [10, 11, 12, 1, 2, 3]
