"""Reshaped tables through whole jobs."""

import pickle

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax import Forecaster, InputError
from experiments.learn import main as learn
from experiments.predict import main as predict
from experiments.undo import main as undo
from tests.tables.test_logs import random_log

QUARTERS = pd.period_range("2015Q1", periods=20, freq="Q")
SITES = pd.DataFrame({"a": 10.0 + np.arange(20) % 4, "b": 100.0 + np.arange(20) % 4})


def test_a_frame_gets_its_own_periods_back(tmp_path):
    frame = SITES.set_axis(QUARTERS.rename("when"))
    Forecaster(["a", "b"], "when", 2, method="ets").learn(frame).save(tmp_path / "m")
    model = pickle.loads(pickle.dumps(Forecaster.load(tmp_path / "m")))
    for forecast in (model.predict(), model.fit(frame).predict()):
        assert forecast["when"].tolist() == [*(QUARTERS[-2:] + 2).repeat(2)]
        assert forecast["site"].tolist() == ["a", "b"] * 2
        assert forecast["prediction"].tolist() == pytest.approx([10, 100, 11, 101], abs=0.5)
    asked = model.predict(pd.DataFrame({"when": QUARTERS[-2:] + 2}))
    assert asked.drop(columns="site").equals(forecast.drop(columns="site"))
    assert model.describe()["last_time"] == "2019Q4"


@pytest.mark.parametrize("labels", [QUARTERS.strftime("Q%q %Y"), np.arange(101, 121)])
def test_a_backtest_goes_by_the_labels(labels):
    table, options = SITES.assign(when=labels), {"method": "ets", "start": labels[16]}
    forecasts = clearjax.backtest(table, ["a", "b"], "when", 2, **options).forecasts
    ours = forecasts[forecasts["method"] == "ets"]
    assert ours["issued"].tolist() == [str(labels[16])] * 4 + [str(labels[18])] * 4
    assert ours["when"].tolist() == [*map(str, np.repeat(labels[16:], 2))]
    assert ours["site"].tolist() == ["a", "b"] * 4
    assert ours["target"].tolist() == SITES[16:].to_numpy().ravel().tolist()
    with pytest.raises(InputError, match=f"they run from {labels[0]} to {labels[-1]}"):
        clearjax.backtest(table, "a", "when", 2, method="ets", start=labels[0])


def test_a_log_gives_one_model_however_it_comes(tmp_path, capsys):
    log = random_log(0, days=40)
    flags = "--target=y --time=time --group=site --step=1d --aggregate=sum --horizon=3 --method=ets"

    def job(name, lines):
        lines.to_csv(tmp_path / "t.csv", index=False)
        assert not learn([f"--model={tmp_path / name}", f"--data={tmp_path}/t.csv", *flags.split()])

    def forecast(name):
        assert not predict([f"--model={tmp_path / name}", f"--out={tmp_path}/o.csv", "--norecord"])
        return pd.read_csv(tmp_path / "o.csv")

    job("whole", log)
    for start, end in [(0, 1), (1, 2), (2, 200), (150, 350), (350, 351), (351, 400)]:
        job("parts", log[start:end])
    capsys.readouterr()
    job("parts", log[351:])
    assert "Nothing was changed" in capsys.readouterr().out
    assert not undo([f"--model={tmp_path / 'parts'}"])
    job("parts", log[351:])
    pd.testing.assert_frame_equal(forecast("parts"), forecast("whole"))
