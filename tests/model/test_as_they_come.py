"""A forecast model on closed times, staggered weeks, late and coarse inputs, and a new site."""

import warnings

import numpy as np
import pandas as pd
import pytest

from clearjax import Forecaster, InputError
from clearjax.core.notices import ForecastWarning
from tests.support import tiny_forecaster

WEEK = np.array([1, 1.1, 1.1, 1.05, 1.2, 0.7, 0.55])


@pytest.fixture(autouse=True)
def no_false_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ForecastWarning)
        yield


def networks(horizon, **options):
    return tiny_forecaster(horizon, experts=["none"], **options)


def table(times, level=100, **columns):
    noise = np.random.default_rng(0).normal(1, 0.01, len(times))
    return pd.DataFrame({"time": times, "load": level * WEEK[times.day_of_week] * noise, **columns})


def reopened(model, folder):
    model.save(folder / "model")
    return Forecaster.load(folder / "model")


def test_each_site_is_forecast_on_its_own_days():
    days = pd.date_range("2024-01-01", "2024-02-02")  # to a Friday
    office, shop = days[days.day_of_week < 5], days[days.day_of_week != 0]
    rows = pd.concat([table(office, site="office"), table(shop, site="shop")])
    coming = networks("7d", group="site").learn(rows).predict()
    found = coming.groupby("site")["time"].agg(lambda times: times.dt.day.tolist())
    assert found.to_dict() == {"office": [5, 6, 7, 8, 9], "shop": [3, 4, 6, 7, 8, 9]}


def test_three_days_a_week_are_days_and_no_step_of_two():
    days = pd.date_range("2024-01-01", "2024-02-02")
    model = Forecaster("load", "time", "7d", method="last_week")
    coming = model.learn(table(days[days.day_of_week.isin([0, 2, 4])])).predict()
    assert coming["time"].dt.day.tolist() == [5, 7, 9]


def test_after_a_weekend_the_next_opening_hours_are_within_the_horizon():
    hours = pd.date_range("2024-01-01", "2024-01-29 23:00", freq="h")
    rows = table(hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 17)])
    past, monday = rows[:-8], rows[-8:]
    model = networks("24h").learn(past)
    assert not model.describe()["provisional"]
    assert model.predict()["time"].tolist() == monday["time"].tolist()
    assert model.predict(monday)["prediction"].notna().all()
    with pytest.warns(ForecastWarning, match="beyond the horizon"):
        model.predict(monday.assign(time=monday["time"] + pd.Timedelta(days=1)))


def test_sites_keep_the_weekdays_of_their_weeks(tmp_path):
    mondays = pd.date_range("2023-01-02", periods=31, freq="7D")
    thursdays = mondays[:-1] + pd.Timedelta(days=3)
    rows = pd.concat([table(mondays, site="a"), table(thursdays, 10, site="b")])
    model = reopened(networks("7d", group="site").learn(rows), tmp_path)
    coming = model.predict()
    assert coming["time"].dt.strftime("%a %d").tolist() == ["Thu 03", "Mon 07"]
    np.testing.assert_allclose(coming["prediction"], [10.5, 100], rtol=0.05)
    assert model.learn(table(pd.DatetimeIndex(["2023-08-03"]), 10, site="b")).scores["mae"] < 0.5
    with pytest.raises(InputError, match="off the step"):
        model.learn(table(pd.date_range("2023-08-07", periods=7), site="a"))


def test_late_inputs_are_used_once_they_come_and_needed_only_then(tmp_path):
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=157)
    price, offer = random.normal(1000, 2, len(days)), random.choice(["usual", "sale"], len(days))
    rows = table(days, price=price, offer=offer, remark=np.nan)
    rows.loc[:39, ["price", "offer"]] = None
    rows.loc[40:, "load"] += (20 * (offer == "sale") - 10 * (price - 1000))[40:]
    past, week = rows[:-7], rows[-7:].drop(columns="remark")

    model = networks("7d").learn(rows[:35]).learn(rows[35:38][["time", "load"]])
    assert len(model.predict(record=False)) == 7
    assert set(model.describe()["left_out"]) == {"price", "offer", "remark"}
    model = reopened(model.learn(rows[38:45]), tmp_path).learn(rows[45:55])
    at_once = networks("7d").learn(rows[:55])
    pd.testing.assert_frame_equal(
        *(each.predict(rows[55:62], record=False) for each in (model, at_once))
    )
    model.learn(past[55:])
    about = model.describe()
    kinds = {column["name"]: column["kind"] for column in about["columns"]}
    assert (kinds["price"], kinds["offer"], [*about["left_out"]]) == ("number", "text", ["remark"])

    def medians(**inputs):
        return model.predict(week.assign(**inputs), quantiles=[0.5], record=False)["q0.5"]

    assert np.mean(medians(price=price[-7:] - 1) - medians()) > 5
    assert np.mean(medians(offer="sale") - medians(offer="usual")) > 5
    with pytest.warns(ForecastWarning, match="lack an input"):
        medians(price=np.nan)


def test_coarse_inputs_are_not_missing_and_later_ones_change_nothing():
    random, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=24 * 22, freq="h")
    hours = np.arange(len(times))
    wind = np.interp(hours, hours[::3], random.uniform(2, 12, len(times) // 3))
    tariff = random.choice(["low", "high"], 22).repeat(24)
    rows = pd.DataFrame({"time": times, "load": 5 * wind + 20 * (tariff == "low")})
    rows["wind"] = pd.Series(wind).where(hours % 3 == 0)
    rows["tariff"] = pd.Series(tariff).where(hours % 24 == 0)
    model = networks("24h").learn(rows[:-48])
    day = model.predict(rows[-48:-24], record=False)
    assert np.abs(day["prediction"] - rows["load"][-48:-24].to_numpy())[:-2].mean() < 3
    model.learn(rows[-24:].assign(load=np.nan))
    pd.testing.assert_frame_equal(model.predict(rows[-48:-24]), day)


def test_a_new_site_gets_its_level_from_its_area():
    days = pd.date_range("2024-01-01", periods=49)
    areas = np.geomspace(50, 2000, 8).round()
    rows = pd.concat(table(days[:-7], 3 * area, area=area, site=f"{area}") for area in areas)
    model, week = networks("7d", group="site").learn(rows), table(days[-7:], area=1500, site="new")
    with pytest.warns(ForecastWarning, match="no history yet"):
        first = model.predict(week)
    np.testing.assert_allclose(first["prediction"], 4500 * WEEK, rtol=0.15)
    assert len(model.predict()) == 7 * len(areas)  # a site's area need not be given again
