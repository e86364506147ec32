"""What release 1 stored. All of it must open for ever."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from clearjax import ContinualRegressor
from experiments import learn, predict, report, run, sweep
from tests.support import FARM, STORED, read_results

MODELS = pd.read_csv(STORED / "models-1" / "predictions.csv")


def plant():
    """The table that the models of `models-1` learned the start of."""
    farm = pd.read_csv(FARM, nrows=305)
    farm["side"] = np.where(farm["wind_direction_zonal"] > 0.5, "west", "other")
    farm.loc[[20, 130], "pressure"] = np.nan
    return farm.drop(columns=["wind_direction_zonal", "wind_direction_meridional"])


def flags_of(folder):
    record = json.loads((folder / "run.json").read_text())
    options = record["settings"] | {"methods": record["methods"], "seeds": len(record["seeds"])}

    def text(value):
        return ",".join(map(str, value)) if isinstance(value, list) else value

    grid = [f"--grid={name}={text(values)}" for name, values in record["grid"].items()]
    return [*(f"--{name}={text(value)}" for name, value in options.items()), *grid, "--noreport"]


@pytest.mark.parametrize("name", MODELS["model"].unique())
def test_a_model_of_each_method_predicts_what_it_did_and_goes_on(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "models-1" / f"{name}.npz", "model")
    plant()[:300].to_csv("past.csv", index=False)
    plant()[300:].to_csv("ahead.csv", index=False)

    def predicted():
        assert predict.main(["--model=model", "--data=ahead.csv", "--out=out.csv"]) == 0
        return pd.read_csv("out.csv", index_col="time")

    before = predicted()
    expected = MODELS[MODELS["model"] == name].set_index("time").drop(columns="model")
    pd.testing.assert_frame_equal(before, expected, atol=1e-4)
    assert learn.main(["--model=model", "--data=past.csv"]) == 0
    assert ContinualRegressor.load("model").n_rows_learned_ == 300  # with those lacking an input
    after = predicted()
    assert np.isfinite(after).all(axis=None) and not after.equals(before)


@pytest.mark.parametrize(("name", "rows"), [("model-1-collecting", 60), ("model-1", 170)])
def test_a_model_opens_in_the_estimator(tmp_path, name, rows):
    path, farm = shutil.copy(STORED / f"{name}.npz", tmp_path), pd.read_csv(FARM, nrows=200)
    model = ContinualRegressor.load(path)
    assert model.n_rows_learned_ == rows
    if name == "model-1":
        expected = pd.read_csv(STORED / "model-1-predictions.csv")
        np.testing.assert_allclose(model.predict(farm[-5:]), expected["prediction"], rtol=1e-4)
    assert model.partial_fit(farm[rows:], farm["power"][rows:]).n_rows_learned_ == 200


def test_a_run_opens_and_its_checkpoints_give_its_results(tmp_path):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    assert report.main([str(folder)]) == 0
    for path in folder.rglob("metrics.json"):
        path.unlink()
    assert run.main([*flags_of(folder), f"--out={folder}"]) == 0
    checkpoints = list(folder.glob("*/*/*/update.npz"))
    assert len(checkpoints) == 3
    for path in checkpoints:  # so nothing was trained again
        assert path.read_bytes() == (STORED / "run-1" / path.relative_to(folder)).read_bytes()
    for then, now in zip(read_results(STORED / "run-1"), read_results(folder), strict=True):
        for name in ("prediction_error", "fitting_error", "warmup_before", "updates"):
            assert float(now[name]) == pytest.approx(float(then[name]), rel=1e-3)


def test_a_sweep_opens_with_all_its_rows(tmp_path, capsys):
    folder = shutil.copytree(STORED / "sweep-1", tmp_path / "sweep")
    (folder / "results.csv").unlink()
    assert sweep.main([*flags_of(folder), f"--out={folder}"]) == 0
    assert " 0 to compute" in capsys.readouterr().out
    for then, now in zip(read_results(STORED / "sweep-1"), read_results(folder), strict=True):
        assert then.items() <= now.items()
    assert report.main([str(folder)]) == 0
