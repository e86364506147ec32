"""What was issued is what is scored and calibrated on."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.model import record
from clearjax.model.widening import Widening, shifts
from experiments import learn, predict, undo
from tests.model.daily_job import FIRST, KINDS, LOAD, Job, day, load
from tests.support import in_new_process, tiny_forecaster

pytestmark = pytest.mark.usefixtures("in_scratch")
TODAY = day(FIRST)


@pytest.fixture(params=KINDS)
def job(request, in_scratch):
    return Job.begin(request.param)


def off(rows, degrees=4):
    return rows.assign(temperature=rows["temperature"] + degrees)


def mae(forecast, rows=TODAY):
    return np.abs(forecast["prediction"].to_numpy() - rows["load"].to_numpy()).mean()


def covered(forecast, rows):
    y = rows["load"].to_numpy()
    return ((forecast["lower"] <= y) & (y <= forecast["upper"])).to_numpy()


def test_learn_and_describe_score_the_last_forecast_issued(job):
    twin, before = job.twin(), job.path.read_bytes()
    job.predict(off(TODAY, -8))
    issued = job.predict(off(TODAY))
    job.predict(off(TODAY, 9), "--norecord")
    assert job.path.read_bytes() == before and job.describe()["awaited"]["rows"] == 24

    figures, replayed = job.learn(TODAY), twin.learn(TODAY)
    assert figures["scores"]["mae"] == pytest.approx(mae(issued))
    assert figures["scores"]["interval_coverage"] == pytest.approx(covered(issued, TODAY).mean())
    assert figures["scored"] == {"issued": 24, "replayed": 0}
    assert replayed["scored"] == {"issued": 0, "replayed": 24}
    assert replayed["scores"]["mae"] != pytest.approx(mae(issued), rel=0.05)
    ours, theirs = job.describe()["recent"], twin.describe()["recent"]
    assert (ours["issued"], theirs["issued"]) == (24, 0) and not job.describe()["awaited"]
    assert ours["mae"] != theirs["mae"]

    assert undo.main(["--model=model"]) == 0
    assert job.learn(TODAY) == figures


def test_rows_without_a_forecast_are_replayed_and_said_to_be(job):
    job.predict(TODAY[:10])
    TODAY.to_csv("today.csv", index=False)
    assert "10 as their forecasts were issued and 14 replayed" in job.run(learn, "--data=today.csv")


def test_a_forecast_that_knew_its_target_is_not_recorded(job):
    job.learn(TODAY)
    job.predict(TODAY)
    assert undo.main(["--model=model"]) == 0
    assert job.learn(TODAY)["scored"]["issued"] == 0


def test_a_record_that_cannot_be_written_or_read_costs_only_a_notice(job):
    expected = job.predict(TODAY, "--norecord")
    Path(".model.issued").mkdir()
    assert job.predict(TODAY).equals(expected) and job.status == 0 and "not recorded" in job.said
    Path(".model.issued").rmdir()
    Path(".model.issued").write_bytes(b"cut")
    assert job.learn(TODAY)["scored"]["replayed"] == 24 and "cannot be read" in job.said


def test_a_new_model_does_not_inherit_the_record():
    job = Job.begin("forecast")
    job.predict(TODAY)
    job.path.unlink()
    assert Job.begin("forecast", LOAD.copy()).learn(TODAY)["scored"]["issued"] == 0


def test_the_record_is_bounded(monkeypatch):
    monkeypatch.setattr(record, "MOST_FORECASTS", 30)
    job = Job.begin("plain")
    for number in range(3):
        job.predict(day(FIRST + number))
    assert job.describe()["awaited"]["rows"] == 30
    assert job.learn(LOAD[24 * FIRST : 24 * (FIRST + 3)])["scored"]["issued"] == 30


@pytest.mark.parametrize("way", ["memory", "file", "pickle", "command"])
def test_a_forecaster_keeps_and_saves_its_record(way):
    model = tiny_forecaster().learn(LOAD[: 24 * FIRST])
    model.save("model")
    issued = Job().predict(off(TODAY)) if way == "command" else model.predict(off(TODAY))
    model.predict(off(TODAY, 9), record=False)
    if way == "file":
        model.save("model")
    if way in ("file", "command"):
        model = clearjax.Forecaster.load("model")
    if way == "pickle":
        model = pickle.loads(pickle.dumps(model))
    assert model.learn(TODAY).scores["mae"] == pytest.approx(mae(issued))
    assert model.scored == {"issued": 24, "replayed": 0}


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_come_to_allow_for_the_errors_of_the_weather_forecast(kind):
    random, hits = np.random.default_rng(0), []
    table = LOAD.assign(load=100 - 3 * LOAD["temperature"] + random.normal(0, 2, len(LOAD)))
    job = Job.begin(kind, table)
    for number in range(FIRST, FIRST + 40):
        rows = day(number, table)
        hits.append(
            covered(
                job.predict(off(rows, random.normal(0, 4, 24))),
                rows,
            )
        )
        job.learn(rows)
    assert np.mean(hits[:2]) < 0.7 and 0.87 <= np.mean(hits[20:]) <= 0.93


def test_intervals_hold_again_soon_after_the_capacity_doubles():
    rows = load(70)
    rows.loc[24 * 60 :, "load"] *= 2
    model, hits = tiny_forecaster().learn(rows[: 24 * 60]), []
    for number in range(60, 68):
        hits.append(covered(model.predict(day(number, rows)), day(number, rows)))
        model.learn(day(number, rows))
    assert np.mean(hits[0]) < 0.3 and np.mean(hits[2:]) > 0.7


def test_earlier_forecasts_of_a_row_calibrate_their_own_leads():
    def corrections(shift):
        model = tiny_forecaster("3d").learn(LOAD[: 24 * FIRST])
        for number in range(FIRST, FIRST + 4):
            ahead = LOAD[24 * number : 24 * (number + 3)]
            model.predict(off(ahead, np.repeat([0, 0, shift], 24)))
            scores = model.learn(day(number)).scores
        return scores, model._model.fit.issuer.calibration.corrections

    (scores, usual), (other_scores, shifted) = corrections(0), corrections(8)
    assert other_scores["mae"] == pytest.approx(scores["mae"], rel=0.1)
    moved = np.abs(shifted - usual).sum(axis=1)[1:13]
    assert moved[8:].sum() > 5 * moved[:4].sum()


def test_the_widening_is_a_weighted_quantile_of_the_misses():
    random = np.random.default_rng(0)
    y, interval = 5 + 12 * random.normal(size=4000), np.tile([3.0, 7.0], (4000, 1))
    widening = Widening.none().judged(interval, y, np.full(4000, 1 / 4000))
    assert widening.factor(0.9) == pytest.approx(np.quantile(np.abs(y - 5) / 2, 0.9), rel=0.05)
    ends = interval[:1] + shifts(interval[:1], widening.factor(0.9), 0.9, (0.05, 0.95))
    assert np.mean((ends[0, 0] <= y) & (y <= ends[0, 1])) == pytest.approx(0.905, abs=0.01)
    faded = widening.judged(interval, np.full(4000, 5.0), np.full(4000, 0.9 / 4000))
    assert faded.factor(0.9) == 1


def test_a_backtest_issues_what_the_daily_job_does():
    rows = LOAD[: 24 * 36]
    model = tiny_forecaster().learn(rows[: 24 * FIRST])
    settings = model._model.setup.spec.settings
    study = clearjax.backtest(rows, "load", "time", "24h", start="2024-01-31", **settings)
    daily = []
    for number in range(FIRST, 36):
        daily.append(model.predict(day(number)))
        model.learn(day(number))
    ours = study.forecasts.query("method == 'forecaster'")["prediction"]
    np.testing.assert_allclose(ours, pd.concat(daily)["prediction"], rtol=1e-6)


def test_forecasts_go_into_a_pipe_or_to_the_standard_output():
    job = Job.begin("plain")
    expected = job.predict(TODAY).to_csv(index=False)
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        piped = pool.submit(pd.read_csv, "pipe")
        job.run(predict, "--data=rows.csv", "--out=pipe")
    assert piped.result().to_csv(index=False) == expected and Path("pipe").is_fifo()
    flags = (
        f"--{name}={Path(file).resolve()}"
        for name, file in (("model", "model"), ("data", "rows.csv"))
    )
    printed = in_new_process("-m", "experiments.predict", *flags, "--out=/dev/stdout").stdout
    assert printed == Path("out.csv").read_text()
