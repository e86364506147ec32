"""However the times tell their zone, the forecasts are those of --timezone."""

import numpy as np
import pandas as pd
import pytest

from clearjax.data.options import CompleteRowsOnly, DataOptions
from clearjax.data.sources import load_sources
from experiments import backtest, learn, predict
from tests.support import TINY_SETTINGS, hourly, tiny_forecaster

BERLIN = "Europe/Berlin"
JOB = ["--target=load", "--time=time", "--horizon=24h", *TINY_SETTINGS]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_from(start, zone, days=26):
    rows = hourly(days)
    return rows.assign(time=pd.date_range(start, periods=len(rows), freq="h", tz=zone))


def written(frame):
    frame.to_csv("data.csv", index=False)
    return "--data=data.csv"


def test_a_daily_job_that_began_in_winter():
    rows = rows_from("2024-03-08", BERLIN)
    dates = rows["time"].dt.strftime("%m-%d")

    def forecasts(model, *flags):
        assert learn.main([*JOB, model, written(rows[dates < "03-30"]), *flags]) == 0
        for _, day in rows[dates.between("03-30", "04-01")].groupby(dates):
            # A model drops its record of forecasts when it learns its zone, so neither keeps one.
            ahead = written(day.drop(columns="load"))
            assert predict.main([model, ahead, "--out=f.csv", "--norecord"]) == 0
            yield pd.read_csv("f.csv").to_dict()
            assert learn.main([model, written(day)]) == 0

    assert list(forecasts("--model=a")) == list(forecasts("--model=b", f"--timezone={BERLIN}"))
    last = written(rows[dates > "04-01"])
    assert learn.main(["--model=a", last, "--timezone=Europe/Paris"]) == 0


def test_a_backtest_and_a_study():
    data = written(rows_from("2024-03-08", BERLIN))

    def results(zone):
        flags = f"--out=out{len(zone)}", "--noreport", "--start=2024-03-30", f"--timezone={zone}"
        assert backtest.main([*JOB, data, *flags]) == 0
        columns = {"target": "load", "time": ("time",), "context": True, "timezone": zone}
        sizes = {"warmup": 0.2, "update": 0.6, "evaluation": 0.2}
        options = DataOptions(dataset="table", data=("data.csv",), **columns, **sizes)
        x = load_sources(options, lambda _: None)[0].stream(0).x
        return pd.read_csv(f"out{len(zone)}/forecasts.csv").to_dict(), x.tolist()

    assert results("") == results(BERLIN)


def test_a_frame_in_cet():
    rows = rows_from("2024-03-08", "CET", 23)[["time", "load"]]
    own, given = (tiny_forecaster(timezone=zone).learn(rows).predict() for zone in (None, BERLIN))
    assert len(own) == 23
    np.testing.assert_array_equal(own["prediction"], given["prediction"])


@pytest.mark.parametrize(("day", "length"), [("2024-09-08", 23), ("2024-04-06", 25)])
def test_a_day_in_santiago(day, length):
    rows = rows_from(pd.Timestamp(day) - pd.Timedelta(days=23), "America/Santiago", 23)
    times = tiny_forecaster("1d").learn(rows[["time", "load"]]).predict()["time"]
    assert times.dt.strftime("%F").tolist() == [day] * length


@pytest.mark.parametrize(("given", "as_read"), [("", "+01:00"), ("+0530", "+05:00")])
def test_a_folder_of_release_2_keeps_its_calendar(given, as_read):
    written(rows_from("2024-03-08", BERLIN))

    def features(kind, zone):
        columns = {"target": "load", "time": ("time",), "context": True, "timezone": zone}
        sizes = {"warmup": 0.2, "update": 0.6, "evaluation": 0.2}
        options = kind(dataset="table", data=("data.csv",), **columns, **sizes)
        return load_sources(options, lambda _: None)[0].stream(0).x.tolist()

    then = features(CompleteRowsOnly, given)
    assert then == features(DataOptions, as_read) and then != features(DataOptions, given)
