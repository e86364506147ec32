"""`explain`, on series whose causes are known."""

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.core.notices import ignore
from clearjax.features.clock import Clock
from clearjax.features.history import History
from clearjax.model import explaining, reading
from clearjax.model.options import JobOptions
from clearjax.model.usual import usual_past
from experiments import predict
from tests.support import STORED, hourly


def linear(rows, **options):
    return clearjax.Forecaster("load", "time", "24h", method="window_ridge", **options).learn(rows)


def slope(truth, found):
    return np.polyfit(truth, found, 1)[0]


def adds_up(parts):
    summed = parts.loc[:, "base":"past"].sum(axis=1)
    return np.allclose(summed, parts["prediction"], rtol=0, atol=1e-9)


@pytest.fixture(scope="module")
def rows():
    rows = hourly(days=41)  # its last day is a Saturday
    return rows.assign(useless=np.random.default_rng(1).normal(size=len(rows)))


@pytest.fixture(scope="module")
def model(rows):
    return linear(rows[:-24])


def test_each_cause_gets_its_own_effect(model, rows):
    day = rows[-24:]
    parts = model.explain(day)
    assert [*parts] == ["time", "base", "weather", "useless", "calendar", "past", "prediction"]
    assert parts["prediction"].equals(model.predict(day, record=False)["prediction"])
    assert adds_up(parts) and not len(model._model.record)
    assert slope(day["weather"], parts["weather"]) == pytest.approx(2, rel=0.2)
    assert parts["useless"].abs().mean() < 0.15
    wave = np.sin(2 * np.pi * np.arange(24) / 24)
    assert slope(wave, parts["calendar"]) == pytest.approx(3, rel=0.2)
    assert parts["calendar"].mean() == pytest.approx(-2 * 5 / 7, abs=0.5)
    assert parts["base"].tolist() == pytest.approx([20 - 2 * 2 / 7] * 24, abs=0.3)


def test_order_targets_and_empty_cells_of_the_rows(model, rows):
    day = rows[-24:]
    other = model.explain(day[::-1].assign(load=1e6)).sort_index()
    pd.testing.assert_frame_equal(other, model.explain(day))
    with pytest.warns(clearjax.ForecastWarning, match="lack an input"):
        parts = model.explain(day.assign(weather=np.nan))
    assert adds_up(parts) and np.allclose(parts["weather"], 0)


def test_a_prediction_that_does_not_come_again_is_not_explained(model, rows):
    read = reading.table_to_predict(model._model, rows[-24:], JobOptions.of({}), ignore)
    with pytest.raises(clearjax.InputError, match="when asked again"):
        explaining.Explainer.of(read.model, read.rows).explanation(np.zeros(24))


def test_models_of_release_2(in_scratch, capsys):
    def run(name):
        folder = STORED / "release-2/models" / name
        files = [f"--model={folder}/model.npz", f"--data={folder}/ahead.csv", "--out=why.csv"]
        return predict.main([*files, "--explain", "--norecord"]), pd.read_csv(folder / "before.csv")

    status, before = run("sites")
    parts = pd.read_csv("why.csv")
    assert status == 0 and adds_up(parts)
    assert np.allclose(parts["prediction"], before["prediction"], atol=1e-3)
    assert run("plain-warming-up")[0] == 2 and "--horizon" in capsys.readouterr().err


def test_what_cannot_be_explained_is_refused(model, rows, monkeypatch):
    with pytest.raises(clearjax.InputError, match="line 1 is not after"):
        model.explain(rows[-25:])
    with pytest.raises(clearjax.InputError, match="explain them in turn"):
        model.explain(rows.iloc[[-1, -1]])
    monkeypatch.setattr(explaining, "MOST_FORECASTS", 100)
    with pytest.raises(clearjax.InputError, match="takes 20 rows, not 24"):
        model.explain(rows[-24:])


def test_a_shift_of_the_level_is_the_pasts():
    days = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=200), "load": 10.5})
    days["load"] += np.random.default_rng(0).normal(0, 0.02, 200) + 10 * (days.index >= 196)
    parts = (
        clearjax.Forecaster("load", "time", "2d", method="persistence", accept=True)
        .learn(days)
        .explain()
    )
    assert np.allclose(parts[["base", "calendar", "past"]], [10.7, 0, 9.8], atol=0.15)


def test_sites_totals_and_names_that_are_ours(in_scratch):
    sites = [hourly(20, seed).assign(past=name) for seed, name in enumerate(["a", "b", "new"])]
    rows = pd.concat(sites).rename(columns={"weather": "base"})
    rows["calendar"] = np.random.default_rng(0).choice(["x", "y"], len(rows))
    coming = rows["time"] >= "2024-01-20"
    model = linear(rows[~coming & (rows["past"] != "new")], group="past")
    with pytest.warns(clearjax.ForecastWarning):
        parts, totals = model.explain(rows[coming]), model.explain(rows[coming], by="time")
    assert [*parts][1:5] == ["past (data)", "base", "base (data)", "calendar (data)"]
    assert adds_up(parts) and adds_up(totals)
    assert np.allclose(totals.iloc[:, 1:], parts.groupby("time").sum(numeric_only=True))

    model.save("model")
    rows[coming].to_csv("day.csv", index=False)
    flags = ["--model=model", "--data=day.csv", "--out=why.csv", "--explain"]
    assert predict.main(flags) == 0 and predict.main([*flags, "--quantiles=0.5"]) == 2
    assert np.allclose(pd.read_csv("why.csv").iloc[:, 2:], parts.iloc[:, 2:])


@pytest.mark.parametrize("count", [3, 9, 40])
def test_the_interplay_of_two_is_shared_evenly(count):
    names = tuple(map(str, range(count)))

    def value(chosen):
        return np.array([sum(map(int, chosen)) + 10.0 * ({"0", "1"} <= chosen)])

    parts = explaining.shapley_values(names, value, value(set()), value(set(names)))
    assert np.allclose(np.ravel([*parts.values()]), [5, 6, *range(2, count)])


def test_the_usual_past_keeps_a_pattern_and_no_noise_or_shift():
    slots, noise = np.arange(7 * 40), np.random.default_rng(0).normal(size=7 * 40)
    weekly = 3.0 * (slots % 7 == 0)
    values = np.column_stack([weekly + 0.1 * noise, noise, 5.0 * (slots >= 140)])
    usual = usual_past(History(slots, values), Clock(86_400, 0))
    assert np.allclose(usual[:, 0], weekly, atol=0.1)
    assert np.allclose(usual[:, 1:], [0, 2.5], atol=0.25)
