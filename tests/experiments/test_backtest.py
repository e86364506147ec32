import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments import backtest, learn, predict, score
from tests.support import TINY_SETTINGS, hourly

COLUMNS = ["--target=load", "--time=time", *TINY_SETTINGS]
JOB = [*COLUMNS, "--horizon=24h"]
LEVELS = "--quantiles=0.05,0.5,0.95"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(frame, name="data.csv"):
    frame.to_csv(name, index=False)
    return f"--data={name}"


def read(name):
    """Exact to the last digit, which pandas' own parser is only from version 3.1."""
    return pd.read_csv(name, engine="pyarrow")


def replayed(frame, *flags, report="--noreport"):
    assert backtest.main([*JOB, written(frame), "--out=out", report, *flags]) == 0
    return read("out/forecasts.csv")


def test_sixty_days_of_learn_and_predict_give_its_forecasts(capsys):
    rows = hourly(80).drop(index=[500, 719, *range(900, 930)])
    day = (rows["time"] - rows["time"][0]).dt.days
    forecasts = replayed(rows, "--start=2024-01-21")
    assert learn.main([*JOB, "--model=model", written(rows[day < 20])]) == 0
    issued = []
    for today in (rows[day == number] for number in range(20, 80)):
        assert (
            predict.main(
                ["--model=model", written(today.drop(columns="load")), "--out=f.csv", LEVELS]
            )
            == 0
        )
        assert learn.main(["--model=model", written(today)]) == 0
        issued.append(read("f.csv").drop(columns=["lower", "upper"]))
    issued, ours = (
        pd.concat(issued, ignore_index=True),
        forecasts[forecasts["method"] == "forecaster"],
    )
    pd.testing.assert_frame_equal(ours[issued.columns], issued, rtol=1e-13)
    assert "new rows, as their forecasts were issued" in capsys.readouterr().out


def test_intervals_start_wide_and_settle_at_their_level():
    ours = replayed(hourly(240), "--start=2024-01-21").query("method == 'forecaster'")
    held = ours["target"].between(ours["q0.05"], ours["q0.95"]).to_numpy()
    assert held[: 24 * 30].mean() > 0.92
    assert held[-24 * 120 :].mean() == pytest.approx(0.9, abs=0.02)  # 3.5 standard errors


@pytest.mark.parametrize("flags", [[], ["--gap=9h", "--every=18h"], ["--horizon=3d", "--every=1d"]])
def test_nothing_from_the_cut_off_on_changes_one_bit(flags):
    rows = hourly(24).assign(meter=np.random.default_rng(1).normal(size=24 * 24))
    issue = "2024-01-20 00:00:00"
    cutoff = pd.Timestamp(issue) - pd.Timedelta("9h" if "--gap=9h" in flags else "0h")

    def forecasts(since):
        later = rows["time"] >= since
        changed = rows.assign(
            load=rows["load"].mask(later, -rows["load"]), meter=rows["meter"] + later
        )
        changed.loc[later & (changed.index % 5 == 0), "load"] = np.nan
        found = replayed(changed, "--observed=meter", "--start=2024-01-17", *flags)
        return found[found["issued"] == issue].drop(columns="target")

    untouched = forecasts(pd.Timestamp("2100"))
    assert len(untouched) >= 48 and forecasts(cutoff).equals(untouched)
    assert not forecasts(cutoff - pd.Timedelta("2h")).equals(untouched)


def test_scores_rivals_and_report(capsys):
    names = ["=1+1", "<b>x</b>"]
    rows = pd.concat(hourly(32, seed).assign(site=name) for seed, name in enumerate(names))
    flags = "--group=site", "--methods=lightgbm,analytic", "--start=2024-01-28"
    forecasts = replayed(rows, *flags, report="--report")
    keys = ["method", "issued", "time", "site", "target", "prediction", "q0.05", "q0.5", "q0.95"]
    assert list(forecasts) == keys and set(forecasts["site"]) == {"'=1+1", "<b>x</b>"}
    assert "below last_week, the best of the simple rules" in capsys.readouterr().out

    by_method = dict(list(forecasts.groupby("method")))
    yesterday = rows.set_index(["site", "time"])["load"].groupby("site").shift(24)
    assert sorted(by_method["naive"]["prediction"]) == sorted(
        yesterday[yesterday.index.get_level_values(1) >= "2024-01-28"]
    )
    scores = read("out/scores.csv")
    assert len(scores) == 7 * (1 + 2) * (1 + 24)
    scores = scores[scores["method"].isin(by_method)]
    overall = scores[scores["site"].isna() & scores["lead"].isna()]
    assert len(overall) == 4
    for row in overall.itertuples():
        own, naive = (by_method[method] for method in (row.method, "naive"))
        errors = own["prediction"] - own["target"]
        assert row.mae == pytest.approx((own["q0.5"] - own["target"]).abs().mean())
        assert row.bias == pytest.approx(errors.mean())
        assert row.generalized_r2 == pytest.approx(
            1 - (errors**2).mean() / ((naive["prediction"] - naive["target"]) ** 2).mean()
        )
        assert row.generalized_r2 == 0 if row.method == "naive" else row.generalized_r2 > 0.6
        assert (
            score.main([written(own), "--target=target", "--prediction=prediction", "--json"]) == 0
        )
        assert json.loads(capsys.readouterr().out)["pinball_loss"] == pytest.approx(
            row.pinball_loss
        )

    page = Path("out/report.html").read_text("utf-8")
    assert page.count("<figure") == 5 and "&lt;b&gt;x" in page and "<b>x" not in page


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--horizon=soon", "--horizon looks like 15min"),
        ("--horizon=1000y", "at most 10 years"),
        ("--start=2030-01-01", "the first issue needs targets before it and after"),
        ("--every=1min", "shorter than the rows' step"),
        ("--timezone=Mars/Olympus", "--timezone looks like"),
        ("--bounds=1,0", "--bounds looks like"),
        ("--observed=nothing", "no column 'nothing'"),
        ("--methods=trees", "offline method"),
    ],
)
def test_bad_flags(flag, cause, capsys):
    assert backtest.main([*JOB, written(hourly(20)), "--out=out", flag]) == 2
    assert cause in capsys.readouterr().err


def test_a_model_remembers_its_options(capsys):
    data = written(hourly(3))
    assert learn.main([*JOB, "--model=model", data, "--timezone=Asia/Tokyo"]) == 0
    assert "provisional until the model has 336 steps" in capsys.readouterr().out
    assert learn.main(["--model=model", data, "--horizon=1d"]) == 0
    for flag, has in [
        ("--horizon=2d", "--horizon=1d"),
        ("--gap=1h", "no --gap"),
        ("--timezone=UTC", "--timezone=asia/tokyo"),
    ]:
        assert learn.main(["--model=model", data, flag]) == 2
        assert f"this model has {has}" in capsys.readouterr().err


def test_a_plain_model_hints_at_a_horizon_only_if_its_errors_have_a_season(capsys):
    for name, rows in {
        "load": hourly(30),
        "noise": hourly(30).assign(load=hourly(30, 1)["weather"]),
    }.items():
        assert learn.main([*COLUMNS, f"--model={name}", "--warmup=100", written(rows)]) == 0
        assert ("the errors have a daily pattern" in capsys.readouterr().err) == (name == "load")


def test_a_plain_model_has_sites_quantiles_and_bounds(capsys):
    rows = pd.concat(hourly(15, size).assign(site=f"T{size}") for size in (1, 100))
    rows["load"] = (10 + rows["weather"]) * rows["site"].str[1:].astype(int)
    flags = [*COLUMNS, "--model=model", "--warmup=100", written(rows)]
    assert learn.main(flags) == 2 and "pass --group=site" in capsys.readouterr().err
    assert learn.main([*flags, "--group=site", "--bounds=9,"]) == 0
    assert learn.main(flags) == 0 and "No new rows" in capsys.readouterr().out
    assert predict.main(["--model=model", "--data=data.csv", "--out=f.csv", LEVELS]) == 0
    forecast = read("f.csv")
    np.testing.assert_allclose(forecast["prediction"], rows["load"].clip(9), rtol=0.1)
    np.testing.assert_allclose(forecast[["q0.05", "q0.95"]], forecast[["lower", "upper"]])
    assert forecast["lower"].min() == 9 and forecast["site"].tolist() == rows["site"].tolist()


def test_every_method_has_the_same_limits():
    rows = hourly(24)
    rows["load"] = (rows["load"] - rows["load"].min()) ** 3
    forecasts = replayed(rows, "--start=2024-01-20", "--quantiles=0.001,0.5")
    assert forecasts.groupby("method")["q0.001"].min().tolist() == [0, 0]
