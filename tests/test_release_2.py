"""Samples of format 2. They must open for ever."""

import shutil

import numpy as np
import pandas as pd
import pytest

import clearjax
from experiments import learn, predict
from tests.support import FARM, STORED

EXPECTED = STORED / "models-2" / "predictions.csv"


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


def test_a_run_opens_whole():
    study = clearjax.load_study(STORED / "run-2")
    stored, unit = pd.read_csv(STORED / "run-2" / "results.csv"), study.unit("c")
    np.testing.assert_allclose(study.results["prediction_error"], stored["prediction_error"])
    assert len(unit.trace["prediction"]) == 300 and unit.fisher("predictor").any()
