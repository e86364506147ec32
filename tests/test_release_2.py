"""What release 2 stored. All of it must open, and go on as it did, for ever."""

import pickle
import shutil

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import clearjax
from experiments import backtest, learn, predict, report, reproduce, sweep
from tests.support import FARM, STORED, TINY_FLAGS, TINY_SETTINGS, learned, read_results

EXPECTED = STORED / "models-2" / "predictions.csv"
SAMPLES = STORED / "release-2"
PICKLES = SAMPLES / "pickles"
MODELS = ["plain", "plain-warming-up", "sites", "daily", "forecast-warming-up"]
LEVELS, QUANTILES = [0.05, 0.5, 0.8], "--quantiles=0.05,0.5,0.8"
pytestmark = pytest.mark.filterwarnings("ignore:.*lack an input", "ignore:.*has no effect")
LOADERS = {"pickle": lambda path: pickle.loads(path.read_bytes()), "joblib": joblib.load}
# Last bits differ between CPUs, and further learning carries them along.
AS_STORED, AFTER_LEARNING = {"rtol": 1e-4, "atol": 1e-4}, {"rtol": 1e-3, "atol": 1e-3}


def assert_same(now, then, tolerance):
    now, then = now.reset_index(drop=True), then.reset_index(drop=True)
    pd.testing.assert_frame_equal(now, then, check_dtype=False, **tolerance)


def two_sites():
    """The table that the models of `models-2` learned the start of."""
    farm = pd.read_csv(FARM, nrows=120, usecols=["time", "wind_speed_100m", "power"])
    sites = farm.assign(site="north"), farm.assign(site="south", power=farm["power"] / 2)
    return pd.concat(sites).sort_values("time", kind="stable")


@pytest.mark.parametrize("name", ["plain", "forecast", "collecting"])
def test_a_model_predicts_what_it_did_and_goes_on(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "models-2" / f"{name}.npz", "model")
    two_sites().to_csv("all.csv", index=False)
    two_sites()[-48:].to_csv("day.csv", index=False)
    if name != "collecting":
        assert predict.main(["--model=model", "--data=day.csv", "--out=out.csv"]) == 0
        expected = pd.read_csv(EXPECTED, index_col="model").loc[name].select_dtypes(float)
        np.testing.assert_allclose(pd.read_csv("out.csv")[[*expected]].tail(4), expected, atol=1e-4)
    assert learn.main(["--model=model", "--data=all.csv"]) == 0
    assert "; 240 in all" in capsys.readouterr().out


def predicted(data):
    assert predict.main(["--model=model.npz", f"--data={data}", "--out=out.csv", QUANTILES]) == 0
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_what_it_did(in_scratch, name):
    shutil.copytree(SAMPLES / "models" / name, ".", dirs_exist_ok=True)
    assert_same(predicted("ahead.csv"), pd.read_csv("before.csv"), AS_STORED)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_what_it_would_have(in_scratch, name):
    """One of a plain model's two files corrects a recent target."""
    shutil.copytree(SAMPLES / "models" / name, ".", dirs_exist_ok=True)
    for path in ("more-1.csv", "more-2.csv"):
        assert learn.main(["--model=model.npz", f"--data={path}"]) == 0
    # Release 2 left a site's scale and a text's mean as the wrong target had made them.
    tolerance = {"rtol": 0.05} if name == "plain" else AFTER_LEARNING
    assert_same(predicted("later.csv"), pd.read_csv("after.csv"), tolerance)


def test_the_rows_that_a_plain_model_kept_are_learned_again_as_they_were(in_scratch):
    shutil.copytree(SAMPLES / "models" / "plain", ".", dirs_exist_ok=True)
    assert learn.main(["--model=model.npz", "--data=more-1.csv"]) == 0
    expected, row = predicted("later.csv"), pd.read_csv("more-1.csv")[:1]
    for power in (0.9, row["power"]):
        assert learned(row.assign(power=power), model="model.npz") == 0
    assert_same(predicted("later.csv"), expected, AS_STORED)


def outputs_then(kind, name, when, **reading):
    table = pd.read_csv(PICKLES / f"{kind}.csv", **reading)
    return table[(table.pop("model") == name) & (table.pop("when") == when)]


@pytest.mark.parametrize("suffix", LOADERS)
@pytest.mark.parametrize(("name", "rows"), [("fitted", 200), ("warming-up", 60), ("unfitted", 0)])
def test_a_pickled_estimator_predicts_what_it_did_and_goes_on(name, rows, suffix):
    model = LOADERS[suffix](PICKLES / f"estimator-{name}.{suffix}")
    x = pd.read_csv(PICKLES / "plant.csv")
    y = x.pop("power")

    def outputs():
        lower, upper = model.predict_interval(x[300:]).T
        return pd.DataFrame({"prediction": model.predict(x[300:]), "lower": lower, "upper": upper})

    assert clone(model).get_params()["settings__basis_size"] == 16
    if rows:
        assert_same(outputs(), outputs_then("estimator", name, "before"), AS_STORED)
    assert model.partial_fit(x[rows:300], y[rows:300]).n_rows_learned_ == 300
    assert_same(outputs(), outputs_then("estimator", name, "after"), AFTER_LEARNING)


@pytest.mark.parametrize("suffix", LOADERS)
@pytest.mark.parametrize(("name", "rows"), [("fitted", 24 * 16), ("unfitted", 0)])
def test_a_pickled_forecaster_predicts_what_it_did_and_goes_on(name, rows, suffix, request):
    if not rows:  # it has no model yet, and would get today's
        request.getfixturevalue("forecasts_of_release_2")
    model = LOADERS[suffix](PICKLES / f"forecaster-{name}.{suffix}")
    table = pd.read_csv(PICKLES / "load.csv", parse_dates=["time"])
    after = outputs_then("forecaster", name, "after", parse_dates=["time"])
    assert model.rows_learned == rows
    if rows:
        before = outputs_then("forecaster", name, "before", parse_dates=["time"])
        assert_same(model.predict(table[rows : rows + 24], LEVELS), before, AS_STORED)
    assert_same(model.learn(table[rows:-24]).predict(table[-24:], LEVELS), after, AFTER_LEARNING)


def test_a_pickled_forecaster_keeps_its_options_for_a_new_fit(forecasts_of_release_2):
    model = joblib.load(PICKLES / "forecaster-fitted.joblib")
    table = pd.read_csv(PICKLES / "load.csv", parse_dates=["time"])
    expected = outputs_then("forecaster", "unfitted", "after", parse_dates=["time"])
    assert_same(model.fit(table[:-24]).predict(table[-24:], LEVELS), expected, AFTER_LEARNING)


@pytest.mark.parametrize("suffix", LOADERS)
def test_pickled_settings_open(suffix):
    settings = LOADERS[suffix](PICKLES / f"settings.{suffix}")
    assert isinstance(settings, clearjax.Settings)
    assert (settings.basis_size, settings.encoder_widths, settings.ewc_gamma) == (16, (3,), 0.9)


def test_a_run_opens_whole():
    study = clearjax.load_study(STORED / "run-2")
    stored, unit = pd.read_csv(STORED / "run-2" / "results.csv"), study.unit("c")
    np.testing.assert_allclose(study.results["prediction_error"], stored["prediction_error"])
    assert len(unit.trace["prediction"]) == 300 and unit.fisher("predictor").any()


def test_a_sweep_resumes_with_all_its_rows(tmp_path, capsys):
    folder = shutil.copytree(SAMPLES / "sweep", tmp_path / "sweep")
    (folder / "results.csv").unlink()
    grid = "--grid=threshold_factor=0.5,0.95", "--set=c:patience=1"
    flags = *TINY_FLAGS, "--seeds=2", "--methods=c,linear", *grid
    assert sweep.main([*flags, f"--out={folder}"]) == 0
    assert " 0 to compute" in capsys.readouterr().out
    for then, now in zip(read_results(SAMPLES / "sweep"), read_results(folder), strict=True):
        assert then.items() <= now.items()
    assert len(clearjax.load_study(folder).comparisons)


def test_a_run_that_dropped_rows_with_empty_inputs_still_reproduces(tmp_path, capsys):
    folder = shutil.copytree(SAMPLES / "run-with-gaps", tmp_path / "run")
    flags = f"--data={SAMPLES / 'gaps.csv'}", "--tolerance=0.002"
    assert reproduce.main([str(folder), *flags]) == 0
    assert capsys.readouterr().out.splitlines()[-1] in ("identical", "within tolerance")
    assert report.main([str(folder)]) == 0


def test_a_backtest_runs_again_in_its_folder_and_gives_what_it_did(
    tmp_path, forecasts_of_release_2
):
    folder = shutil.copytree(SAMPLES / "backtest", tmp_path / "backtest")
    for name in ("forecasts.csv", "scores.csv"):
        (folder / name).write_text("stale\n")
    data = f"--data={PICKLES / 'load.csv'}", "--target=load", "--time=time", "--horizon=24h"
    replay = "--start=2024-01-16", "--methods=analytic", QUANTILES, "--update_rate=0.001"
    assert backtest.main([*TINY_SETTINGS, *data, *replay, f"--out={folder}"]) == 0
    for name in ("forecasts.csv", "scores.csv"):
        then = pd.read_csv(SAMPLES / "backtest" / name)
        now = pd.read_csv(folder / name)[list(then)]
        now = now[now["method"].isin(then["method"])]  # more rules are scored
        assert_same(now.reset_index(drop=True), then, AFTER_LEARNING)
