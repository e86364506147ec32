"""The whole panel: against its own members, its leaks, its names, and counts."""

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax import InputError
from clearjax.core.notices import ignore
from clearjax.core.quantiles import MEDIAN
from clearjax.experts.blend import JUDGED
from clearjax.experts.registry import LATEST_EXPERTS
from clearjax.learners.forecaster.learner import QuantileNetworks
from clearjax.model.options import JobOptions
from clearjax.model.reading import table_to_predict
from tests.support import hourly, tiny_forecaster

pytestmark = pytest.mark.filterwarnings("ignore::clearjax.DataWarning")


def whole_forecast(model, rows):
    live = model._model
    return live.predict(table_to_predict(live, rows, JobOptions.of({}), ignore).rows, ignore)[0]


def drawn(seed, days):
    """A trend, a break, a walk, two seasons and noise, each there or not."""
    random, rows = np.random.default_rng(seed), hourly(days, seed)
    day = np.arange(len(rows)) / 24
    parts = [
        0.8 * day,
        random.choice([-25, 25]) * (day > random.uniform(15, days - 22)),
        np.cumsum(random.normal(size=len(rows))),
        8 * np.sin(2 * np.pi * day),
        6 * (rows["time"].dt.day_of_week >= 5),
        3 * rows["weather"],
    ]
    load = sum(part for part in parts if random.random() < 0.5)
    return rows.assign(load=100 + load + random.normal(size=len(rows)))


def errors_beside_the_experts(rows, days):
    model, ours, theirs = tiny_forecaster(accept=True).learn(rows[: -24 * days]), [], []
    for day in np.split(np.arange(-24 * days, 0), days):
        forecast, y = whole_forecast(model, rows.iloc[day]), rows["load"].to_numpy()[day]
        ours.append(forecast.quantiles[:, MEDIAN] - y)
        theirs.append(forecast.members.quantiles[..., JUDGED.index(MEDIAN)] - y[:, None])
        model.learn(rows.iloc[day])
    return np.abs(ours).mean(), np.abs(theirs).mean(axis=(0, 1))


@pytest.mark.parametrize("seed", range(4))
def test_after_warm_up_it_is_within_a_tenth_of_its_best_expert(seed):
    ours, theirs = errors_beside_the_experts(drawn(seed, 44), days=16)
    assert len(theirs) == 7 and ours < 1.1 * theirs.min()


def weekly(weeks):
    return hourly(3)[:weeks].assign(time=pd.date_range("2022-01-03", periods=weeks, freq="7D"))


def without_networks(horizon="7d", **options):
    return clearjax.Forecaster(
        "load", "time", horizon, method="ets", experts=["default"], **options
    )


@pytest.mark.parametrize("step", ["hours", "weeks"])
def test_no_expert_and_no_weight_knows_what_comes_after_the_cut_off(step):
    """The model is given the later rows too, without their targets, as for their inputs."""
    rows, known = (hourly(18), 24 * 17) if step == "hours" else (weekly(64), 60)

    def members(since):
        changed = rows.assign(load=rows["load"] + 0.5 * (rows.index >= since))
        model = tiny_forecaster() if step == "hours" else without_networks("28d")
        model.learn(changed.assign(load=changed["load"].mask(rows.index >= known)))
        return whole_forecast(model, changed[known:]).members

    untouched, later, earlier = members(len(rows)), members(known), members(0)
    assert {*untouched.names, "last_year", "last_day", "last_week"} >= set(LATEST_EXPERTS)
    awake = np.isfinite(untouched.quantiles).all(axis=(0, 2))
    assert awake.sum() == (7 if step == "hours" else 4)  # the ridge needs years of weeks
    assert np.array_equal(later.quantiles, untouched.quantiles, equal_nan=True)
    assert np.array_equal(later.shares, untouched.shares)
    assert (earlier.quantiles != untouched.quantiles).any(axis=(0, 2)).all()


def test_an_expert_is_a_method_and_a_plug_in_joins_the_panel(tmp_path):
    rows = hourly(16)
    alone = clearjax.Forecaster("load", "time", "24h", method="last_day").learn(rows[:-24])
    assert whole_forecast(alone, rows[-24:]).members.names == ("last_day",)
    assert alone.describe()["weights"] == {}
    with pytest.raises(InputError, match="last_year does not suit rows with a step of 1h"):
        clearjax.Forecaster("load", "time", "24h", method="last_year").learn(rows)
    with pytest.raises(InputError, match="unknown method 'etss'"):
        tiny_forecaster(experts=["etss"]).learn(rows)

    settings = tiny_forecaster()._given.items()
    tiny = {name: value for name, value in settings if hasattr(QuantileNetworks, name)}
    clearjax.register_method("mine", QuantileNetworks(**tiny))
    model = tiny_forecaster(experts=["persistence", "mine"]).learn(rows[:-24])
    model.save(tmp_path / "model")
    assert list(model.describe()["weights"]["now"]) == ["networks", "persistence", "mine"]
    again = clearjax.Forecaster.load(tmp_path / "model")
    assert again.predict(rows[-24:]).equals(model.predict(rows[-24:]))


def test_counts_get_whole_quantiles_and_other_sites_do_not():
    random, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=70)
    sales = random.poisson(3, (2, 70)) * (random.random((2, 70)) < 0.25)
    sites = {"spares": sales[0], "rain": sales[1] * random.random(70)}
    rows = pd.concat(pd.DataFrame({"time": times, "site": n, "load": y}) for n, y in sites.items())
    forecast = without_networks(group="site").learn(rows).predict(quantiles=19).set_index("site")
    spares, rain = (forecast.loc[name].drop(columns=["time", "prediction"]) for name in sites)
    assert (spares % 1 == 0).all(axis=None) and (rain["q0.95"] % 1 != 0).all()
    assert (spares[["lower", "q0.25", "q0.5"]] == 0).all(axis=None) and spares["q0.95"].min() >= 2
    assert forecast.loc["spares", "prediction"].mean() == pytest.approx(sales[0].mean(), rel=0.35)


def test_after_three_years_of_months_it_keeps_near_the_filters():
    """So few periods teach the blend little, so this rests on the weights that it starts with."""
    month = np.arange(48)
    signal = 200 + 2 * month + 30 * np.sin(2 * np.pi * month / 12)
    rows = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=48, freq="MS")})
    rows["load"] = signal + np.random.default_rng(0).normal(scale=3, size=48)
    forecast = whole_forecast(without_networks("12mo").learn(rows[:36]), rows[36:])
    ours = np.abs(forecast.quantiles[:, MEDIAN] - signal[36:]).mean()
    filters = np.abs(forecast.members.quantiles[:, 0, JUDGED.index(MEDIAN)] - signal[36:]).mean()
    assert ours < 1.2 * filters < 24  # last year's values miss by 24
