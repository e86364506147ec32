import os
import pickle
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax import InputError
from clearjax.core.quantiles import LEVELS, probits
from clearjax.experts import pretrained as experts
from clearjax.experts import trail
from clearjax.features.steps.base import STEPS
from clearjax.model import setup
from clearjax.model.file import encode_model
from clearjax.storage import differences
from tests.support import FARM, TINY, hourly, tiny_forecaster

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LOAD = hourly()
PAST, DAY = LOAD[:-24], LOAD[-24:]


@pytest.fixture(scope="module")
def learned():
    return pickle.dumps(tiny_forecaster().learn(PAST))


@pytest.fixture
def model(learned):
    return pickle.loads(learned)


def error(forecast, truth):
    return np.abs(forecast["prediction"].to_numpy() - truth["load"].to_numpy()).mean()


def test_it_beats_yesterday_by_far_and_its_quantiles_never_cross(model):
    forecast = model.predict(DAY.drop(columns="load"), quantiles=99)
    assert error(forecast, DAY) < 0.4 * np.abs(LOAD["load"].diff(24)).mean()
    assert forecast["time"].equals(DAY["time"]) and forecast.shape == (24, 103)
    assert (np.diff(forecast.filter(like="q0.")) >= 0).all()
    assert forecast["q0.05"].equals(forecast["lower"])


def test_how_the_rows_come_makes_no_difference(model, tmp_path):
    other, cuts = tiny_forecaster(), [0, 1, 30, 335, 336, 350, 600, 601, len(PAST)]
    for first, last in pairwise(cuts):
        other.learn(PAST[max(0, first - 3) : last].sample(frac=1, random_state=0))
        other.save(tmp_path / "model")
        other = clearjax.Forecaster.load(tmp_path / "model")
    assert other.rows_learned == len(PAST) and other.predict(DAY).equals(model.predict(DAY))


def test_every_day_is_learned_and_scored_as_it_was_issued(model):
    issued, steps = (
        model.predict(DAY),
        model._model.fit.issuer.panel.own.deployed.state.counts["predictor"],
    )
    scores = model.learn(DAY).scores
    assert scores["mae"] == pytest.approx(error(issued, DAY), rel=1e-9)
    assert (
        scores["interval_coverage"] == DAY["load"].between(issued["lower"], issued["upper"]).mean()
    )
    assert (
        model._model.fit.issuer.panel.own.deployed.state.counts["predictor"].updates
        == steps.updates + 1
    )


def test_the_state_stops_growing(monkeypatch):
    monkeypatch.setattr(trail, "MOST_POINTS", 16)
    monkeypatch.setattr("clearjax.model.errors.DAYS", 30)
    model, rows = tiny_forecaster(), hourly(110)
    monkeypatch.setattr(differences, "LEAST_SAVING", 10**9)  # how much that saves varies
    sizes = [len(encode_model(model.learn(part)._model)) for part in (rows[: 24 * 102], rows)]
    assert sizes[1] == pytest.approx(sizes[0], abs=64)


def test_bounds_hold_every_output():
    forecast = tiny_forecaster(bounds=(19, 21)).learn(PAST).predict(DAY, quantiles=9)
    values = forecast.drop(columns="time").to_numpy()
    assert (values.min(), values.max()) == (19, 21)


@pytest.mark.parametrize(
    ("shift", "warning"),
    [
        (
            "12h",
            r"12 row\(s\) lie beyond the horizon of 1d, since the history ends at 2024-02-08 23",
        ),
        ("400D", r"24 row\(s\) lie beyond the horizon"),
        ("-2h", r"2 row\(s\) are not after the last target"),
        ("20min", "off the model's step of 1h"),
    ],
)
def test_other_rows_get_a_forecast_and_a_warning(model, shift, warning):
    with pytest.warns(UserWarning, match=warning):
        forecast = model.predict(DAY.assign(time=DAY["time"] + pd.Timedelta(shift)))
    assert forecast["prediction"].between(10, 30).all()


def test_bad_input_is_named_and_changes_nothing(model):
    before = encode_model(model._model)
    uneven = DAY.assign(time=DAY["time"] + pd.to_timedelta(np.arange(24) * 2, "min"))
    with pytest.raises(InputError, match="off the step of 1h"):
        model.learn(uneven)
    with pytest.raises(InputError, match="no column 'weather'"):
        model.learn(DAY.drop(columns="weather"))
    with pytest.raises(
        InputError, match="--data is needed, with the times to forecast and weather"
    ):
        model.predict()
    with pytest.raises(InputError, match="--horizon=15min is shorter than the rows' step of 1h"):
        tiny_forecaster("15min").learn(PAST)
    assert encode_model(model._model) == before


def test_a_mistyped_year_does_not_end_the_history(model):
    typo = DAY["time"].mask(DAY.index == DAY.index[5], pd.Timestamp("2204-02-09 05:00"))
    with pytest.warns(UserWarning, match="line 6 is far after the others"):
        model.learn(DAY.assign(time=typo))
    assert model.describe()["last_time"] == "2024-02-09 23:00:00"


def test_inputs_that_came_early_need_no_file(model):
    expected = model.predict(DAY)["prediction"].tolist()
    assert model.learn(DAY.assign(load=np.nan)).predict()["prediction"].tolist() == expected


def test_a_daily_series_of_a_time_and_a_target():
    days = pd.date_range("2023-01-01", periods=372, freq="D")
    sales = pd.DataFrame(
        {"load": 50.0 + 20 * (days.day_of_week == 5) + np.arange(372) / 30}, days.rename("time")
    )
    forecast = tiny_forecaster("7d", holidays="DE").learn(sales[:365]).predict()
    assert forecast["time"].tolist() == days[365:].tolist() and error(forecast, sales[365:]) < 2


def test_the_day_of_a_clock_change_has_its_25_hours():
    times = pd.date_range(
        "2024-10-01", "2024-10-28", freq="h", tz="Europe/Berlin", inclusive="left"
    )
    rows = pd.DataFrame({"time": times, "load": np.sin(times.hour / 24 * 2 * np.pi)})
    forecast = tiny_forecaster().learn(rows[:-25]).predict()
    assert forecast["time"].tolist() == times[-25:].tolist() and error(forecast, rows[-25:]) < 0.15


def test_sites_have_their_own_scale_and_may_come_and_go():
    sizes = {"small": 1, "large": 1000, "new": 30}
    rows = pd.concat(
        (part := hourly(seed=size)).assign(site=name, load=size * part["load"])
        for name, size in sizes.items()
    )
    day = (rows["time"] - rows["time"].min()).dt.days
    there = {"small": day != 30, "large": day >= 0, "new": day >= 34}
    kept = np.select([rows["site"] == name for name in there], [*there.values()], False)
    model = tiny_forecaster(group="site").learn(rows[kept & (day < 39)])
    forecast, truth = model.predict(rows[day == 39]), rows[day == 39]
    for name, size in sizes.items():
        own = (truth["site"] == name).to_numpy()
        assert error(forecast[own], truth[own]) < 1.2 * size
    with pytest.warns(UserWarning, match="site that has no history"):
        assert model.predict(truth[:24].assign(site="other"))["prediction"].notna().all()


def test_a_good_expert_takes_over(monkeypatch):
    def expert(known):  # which knows the rule, given the weather's scale
        assert np.isnan(known.past(known.slots[:, None])).all()
        return (20 + 5 * known.inputs**2) + 0.1 * probits(LEVELS)

    monkeypatch.setattr(experts, "pinned", lambda name: name)
    monkeypatch.setattr(experts, "load_expert", lambda name: expert)
    weather = LOAD["weather"][: 24 * 14]
    rows = LOAD.assign(
        load=20 + 5 * ((LOAD["weather"] - weather.mean()) / weather.std(ddof=0)) ** 2
    )
    model = tiny_forecaster(pretrained="plain").learn(rows[: 24 * 20])
    even = error(model.predict(rows[24 * 20 : 24 * 21]), rows[24 * 20 : 24 * 21])
    for day in range(20, 39):
        model.learn(rows[24 * day : 24 * (day + 1)])
    assert (
        model._model.fit.weights_by_lead()["pretrained"].mean() > 0.9
        and error(model.predict(rows[-24:]), rows[-24:]) < even / 3
    )


@pytest.mark.skipif("CLEARJAX_TEST_PRETRAINED" not in os.environ, reason="downloads 480 MB")
def test_chronos_on_real_days():
    farm = pd.read_csv(FARM, nrows=24 * 50, usecols=["time", "power", "wind_speed_100m"])
    options = {"horizon": "24h", "start": "2014-02-14", "every": "2d", **TINY}
    study = clearjax.backtest(farm, "power", "time", pretrained="amazon/chronos-2", **options)
    errors = study.results.set_index("method")["mae"]
    assert errors["pretrained"] < 0.6 * errors["naive"]


def test_rows_of_one_time_and_site_each_get_their_own_forecast(model):
    warm = DAY.assign(weather=DAY["weather"] + 2)
    with pytest.warns(clearjax.ForecastWarning, match="24 row.s. have the time and site of an"):
        both = model.predict(pd.concat([DAY, warm]).sort_values("time", kind="stable"))
    assert both[::2].equals(model.predict(DAY)) and both[1::2].equals(model.predict(warm))
    with pytest.raises(InputError, match="over 100 rows have the time and site of line 101"):
        model.predict(pd.concat([DAY[:1]] * 101))


def test_a_name_with_direct_in_it_is_no_direction():
    sun = LOAD.assign(sun=np.random.default_rng(1).uniform(0, 350, len(LOAD)))
    forecasts = {}
    for name in ("sun", "direct_radiation", "wind_direction"):
        rows = sun.rename(columns={"sun": name})
        model = tiny_forecaster().learn(rows[:400])
        forecasts[name] = model.predict(rows[400:408])
        assert model.describe()["directions"] == ([name] if name == "wind_direction" else [])
    assert forecasts["direct_radiation"].equals(forecasts["sun"])
    assert not forecasts["wind_direction"].equals(forecasts["sun"])
    overridden = tiny_forecaster(directions=[]).learn(rows[:400])
    assert overridden.predict(rows[400:408]).equals(forecasts["sun"])


@pytest.mark.parametrize("rows", [100, len(PAST)])
def test_a_stored_model_keeps_its_features_when_the_default_changes(monkeypatch, rows):
    old = tiny_forecaster().learn(PAST[:rows])
    stored, day = pickle.dumps(old), LOAD[rows : rows + 4]
    monkeypatch.setattr(setup, "FORECASTING", setup.FORECASTING[:2] + setup.FORECASTING[3:])

    def names(model):
        return {feature["name"] for feature in model.describe()["features"]}

    assert pickle.loads(stored).predict(day).equals(old.predict(day))
    assert names(pickle.loads(stored)) - names(tiny_forecaster().learn(PAST[:100])) == {
        "target: shift of its level",
        "target: change of its spread",
    }
    monkeypatch.delitem(STEPS, ("lead", 1))
    with pytest.raises(InputError, match="revision 1 of the features 'lead'; upgrade"):
        pickle.loads(stored)


def test_warnings_have_classes_and_point_at_the_caller():
    with pytest.warns(clearjax.UnusedOptionWarning, match="--patience has no effect") as caught:
        clearjax.Forecaster("load", "time", timedelta(days=1), patience=3).learn(PAST[:30])
    assert [warning.filename for warning in caught] == [__file__]
