"""A backtest's simple rules, its scaled measures, its verdict, and who has the weight."""

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.methods import METHODS
from clearjax.protocols.backtest.protocol import Backtesting
from experiments import describe
from tests.support import hourly

pytestmark = pytest.mark.filterwarnings("ignore::clearjax.ClearjaxWarning")

START, DECILES = pd.Timestamp("2024-01-17"), np.arange(1, 10) / 10


@pytest.fixture(scope="module")
def table():
    """Two sites of other sizes whose weeks repeat, one with gaps, and one that never changes."""
    random, times = np.random.default_rng(0), hourly(19)["time"]
    week = np.resize(random.normal(size=168), len(times))
    loads = {
        "small": 10 + week + 0.1 * random.normal(size=len(times)),
        "large": 1000 + 100 * week + 10 * random.normal(size=len(times)),
        "still": np.full(len(times), 5.0),
    }
    loads["large"][[30, 31, 222, 390]] = np.nan
    return pd.DataFrame(loads, index=times)


@pytest.fixture(scope="module")
def study(table):
    """Of a panel without networks, which is quick."""
    rows = table.reset_index().melt("time", var_name="site", value_name="load")
    options = {"group": "site", "start": START, "gap": "6h", "quantiles": 19}
    options |= {"method": "last_day", "experts": ["persistence", "last_week"]}
    options |= {"methods": "last_week", "metrics": "mase"}
    return clearjax.backtest(rows, "load", "time", "24h", **options)


def test_the_rules_are_scored_and_only_named_ones_are_written(study, table):
    methods = ["last_day", "last_week", "persistence", "last_day rule", "naive"]
    assert study.results["method"].tolist() == study.scores["method"].unique().tolist() == methods
    assert study.forecasts["method"].unique().tolist() == ["last_day", "last_week", "naive"]
    assert study.results["rows"].nunique() == 1

    issues = table[START:].index.floor("D")
    latest = table.ffill().loc[issues - pd.Timedelta("7h")].to_numpy()
    weekly = table.shift(168).fillna(table.shift(336))[START:]
    errors = study.results.set_index("method")["mae"]
    for rule, forecast in {"persistence": latest, "last_week": weekly}.items():
        assert errors[rule] == pytest.approx(np.nanmean(np.abs(table[START:] - forecast)))


def test_the_scaled_measures_take_deciles_and_each_sites_past(study, table):
    written = study.forecasts.dropna(subset="target")
    results = study.results.set_index("method")
    for method, rows in written[written["site"] != "still"].groupby("method"):
        mase, loss = [], []
        for (site, issued), window in rows.groupby(["site", "issued"]):
            before = table[site][: pd.Timestamp(issued) - pd.Timedelta("7h")]
            scale = before.diff(24).abs().mean()
            errors = window[["target"]].to_numpy() - window.filter(regex=r"^q0\.\d$").to_numpy()
            mase.append(np.abs(errors[:, 4]).mean() / scale)
            loss.append(2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean() / scale)
        assert results["mase"][method] == pytest.approx(np.mean(mase))
        assert results["scaled_quantile_loss"][method] == pytest.approx(np.mean(loss))
        assert results["unscaled"][method] == 3
    by_site = study.scores.query("method == 'naive' and lead.isna()").set_index("site")
    assert np.isnan(by_site["mase"]["still"]) and by_site["unscaled"]["still"] == 3


def test_the_verdict_names_the_best_rule_in_the_chosen_measure(study):
    assert "The best of the simple rules is last_week. In MASE, last_day is " in study.verdict
    pair, mase = study.comparisons.iloc[0], study.results.set_index("method")["mase"]
    assert pair["difference"] == pytest.approx(mase[pair["first"]] - mase[pair["second"]])
    by_mae = clearjax.load_study(study.folder, metrics=[]).verdict
    assert "last_week, the best of the simple rules" in by_mae and "naive" not in by_mae


def test_the_backtest_and_describe_show_the_weight_going_to_the_best_expert(study, table):
    weights = study._report.chosen.weights
    assert weights.index.tolist() == pd.date_range(START, periods=3).tolist()
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert weights.iloc[-1].idxmax() == "last_week"
    shown = {line[0]: line[-1] for line in study._report.sections()[0].table}
    assert shown["last_week"] == f"{weights['last_week'].iloc[-1]:.0%}"

    model = clearjax.Forecaster("large", "time", "24h", method="persistence", experts=["last_week"])
    about = model.learn(table[["large"]].reset_index()).describe()["weights"]
    shares = about["over_time"]["last_week"]
    assert about["now"]["last_week"] == shares[-1] > max(0.5, shares[0])
    assert len(about["times"]) == len(shares) and len(about["by_lead"]["last_week"]) == 24


def test_describe_prints_the_weights(table, tmp_path, capsys):
    model = clearjax.Forecaster("large", "time", "24h", method="persistence", experts=["last_week"])
    model.learn(table[["large"]].reset_index()).save(tmp_path / "model")
    assert describe.main([f"--model={tmp_path / 'model'}"]) == 0
    (line,) = (
        line for line in capsys.readouterr().out.splitlines() if line.startswith("last_week")
    )
    assert line.split()[-3] == f"{model.describe()['weights']['now']['last_week']:.0%}"


def planned(data, **options):
    options |= {"data": [data], "target": "load", "time": ("time",), "horizon": "7d"}
    return Backtesting(options, lambda notice: None)


def test_a_plug_in_keeps_its_name_and_the_rule_still_runs(monkeypatch):
    monkeypatch.setitem(METHODS, "last_week", lambda settings, shape: None)
    protocol = planned(hourly(20), methods=("last_week",))
    methods = ("forecaster", "last_week", "persistence", "last_day", "last_week rule", "naive")
    assert protocol.methods(("last_week",)) == methods
    assert protocol.specify(protocol.meant_by("last_week"), {}).code


def test_the_rules_suit_the_step_and_the_tables_length():
    days = hourly(400)[::24]
    methods = ("forecaster", "persistence", "last_week", "last_year", "naive")
    assert planned(days).methods(()) == methods
    assert "last_year" not in planned(days[:300]).methods(())
    with pytest.raises(clearjax.InputError, match="last_day does not suit the rows' step of 1d"):
        planned(days, methods=("last_day",))
