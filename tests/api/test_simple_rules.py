"""A backtest's simple rules, its scaled measures and its verdict."""

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.methods import METHODS
from clearjax.protocols.backtest.protocol import Backtesting
from tests.support import TINY, hourly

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
    rows = table.reset_index().melt("time", var_name="site", value_name="load")
    options = {"group": "site", "start": START, "gap": "6h", "quantiles": 19}
    options |= {"method": "analytic", "methods": "last_week", "metrics": "mase"}
    return clearjax.backtest(rows, "load", "time", "24h", **TINY | options)


def test_the_rules_are_scored_and_only_named_ones_are_written(study, table):
    methods = ["analytic", "last_week", "persistence", "last_day", "naive"]
    assert study.results["method"].tolist() == study.scores["method"].unique().tolist() == methods
    assert study.forecasts["method"].unique().tolist() == ["analytic", "last_week", "naive"]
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
    assert "The best of the simple rules is last_week. In MASE, analytic is " in study.verdict
    pair, mase = study.comparisons.iloc[0], study.results.set_index("method")["mase"]
    assert pair["difference"] == pytest.approx(mase[pair["first"]] - mase[pair["second"]])
    by_mae = clearjax.load_study(study.folder, metrics=[]).verdict
    assert "last_week, the best of the simple rules" in by_mae and "naive" not in by_mae


def planned(data, **options):
    options |= {"data": [data], "target": "load", "time": ("time",), "horizon": "7d"}
    return Backtesting(options, lambda notice: None)


def test_a_plug_in_keeps_its_name_and_the_rule_still_runs(monkeypatch):
    monkeypatch.setitem(METHODS, "last_week", lambda settings, shape: None)
    protocol = planned(hourly(20), methods=("last_week",))
    methods = ("forecaster", "last_week", "persistence", "last_day", "last_week rule", "naive")
    assert protocol.methods(("last_week",)) == methods
    assert protocol.specify(protocol.meant_by("last_week"), {}).code


def test_the_rules_suit_the_step():
    days = hourly(60)[::24]
    methods = ("forecaster", "persistence", "last_week", "last_year", "naive")
    assert planned(days).methods(()) == methods
    with pytest.raises(clearjax.InputError, match="last_day does not suit the rows' step of 1d"):
        planned(days, methods=("last_day",))
