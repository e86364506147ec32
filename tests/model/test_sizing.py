"""A new model's networks get the memory that suits its sites and its step."""

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.core.notices import ignore
from clearjax.features.clock import Clock
from clearjax.features.layout import Layout
from clearjax.model import period_fit, sizing
from clearjax.model.file import load_model
from tests.model.daily_job import FIRST, LOAD, Job, day
from tests.support import STORED, TINY, TINY_SETTINGS

HOUR, DAY = 3600, 86400
SUITED = {name: TINY[name] for name in sizing.SIZED}  # so that no other shape is compiled


@pytest.mark.parametrize(
    ("sites", "step", "features", "memory", "latest"),
    [
        (0, HOUR, 60, 6000, 1000),
        (1, HOUR // 4, 127, 6000, 1000),
        (0, HOUR, 160, 4000, 1000),
        (0, HOUR, 2000, 1000, 1000),
        (2, HOUR, 60, 12_000, 8000),
        (3, HOUR, 160, 24_000, 16_000),
        (10, HOUR, 220, 30_000, 30_000),
        (1000, HOUR, 90, 80_000, 80_000),
        (20, DAY, 60, 6000, 1000),
        (90, DAY, 60, 24_000, 16_000),
        (300, 7 * DAY, 60, 12_000, 8000),
        (300, 91 * DAY, 60, 6000, 1000),
    ],
)
def test_the_memory_follows_the_rows_of_a_day_within_limits(sites, step, features, memory, latest):
    clock = Clock.fit(np.arange(30.0) * step, np.zeros(30, int), "", "")
    chosen = sizing.suited(Layout((), clock, sites), features)
    assert chosen == {"memory_rows": memory, "latest_rows": latest}


def test_what_warm_up_chose_is_stored_as_the_models_setting(in_scratch, monkeypatch):
    given = Job.begin("forecast")
    monkeypatch.setattr(sizing, "suited", lambda *_: SUITED)
    flags = [flag for flag in TINY_SETTINGS if flag[2:].partition("=")[0] not in SUITED]
    job = Job("open")
    job.learn(LOAD[:48], "--target=load", "--time=time", "--horizon=24h", *flags)
    job.learn(LOAD[48 : 24 * FIRST])

    monkeypatch.setattr(sizing, "suited", None)  # a stored model is not sized again
    assert load_model(job.path, ignore).setup.spec.settings.items() >= SUITED.items()
    for each in (job, given):
        each.learn(day(FIRST), "--memory_rows=400")
    pd.testing.assert_frame_equal(job.predict(day(FIRST + 1)), given.predict(day(FIRST + 1)))


@pytest.mark.parametrize(
    ("given", "memory"),
    [
        ({}, 400),
        ({"memory_rows": 6000}, 6000),
        ({"set": "memory_rows=6000"}, 6000),
        ({"grid": {"memory_rows": [6000]}}, 6000),
    ],
)
def test_a_value_that_is_given_acts_though_it_is_the_default(monkeypatch, given, memory):
    seen = []

    def stop(setup, *_):
        seen.append({name: setup.spec.settings[name] for name in SUITED})
        raise clearjax.InputError("seen enough")

    monkeypatch.setattr(sizing, "suited", lambda *_: SUITED)
    monkeypatch.setattr(period_fit, "new_panel", stop)
    options = {"target": "load", "time": "time", "horizon": "24h"} | given
    with pytest.warns(match="seen enough"):
        clearjax.backtest(LOAD[: 24 * 20], start="2024-01-19", **options)
    assert seen[0] == {"memory_rows": memory, "latest_rows": 100}


def test_set_counts_as_given():
    assert sizing.left_open({"members": 2}, ["forecaster:memory_rows=6000"]) == ("latest_rows",)
    assert sizing.left_open({}, ["latest_rows=1000"]) == ("memory_rows",)


def test_a_model_of_an_earlier_release_leaves_nothing_open():
    assert load_model(STORED / "models-2" / "forecast.npz", ignore).setup.left_open == ()
