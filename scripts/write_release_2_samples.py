"""How `tests/stored/release-2` was written: run under release 2, in an empty folder.

Each model has the same story. It learns its past, is stored, predicts `ahead.csv` (`before.csv`),
learns each `more-N.csv`, and predicts `later.csv` (`after.csv`).
"""

import contextlib
import importlib
import json
import pickle
import shutil
from itertools import pairwise
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

import clearjax
from tests.support import FARM, TINY, TINY_FLAGS, TINY_SETTINGS, hourly

LEVELS = [0.05, 0.5, 0.8]
QUANTILES = "--quantiles=0.05,0.5,0.8"
# At the tests' usual rate, the forecaster's warm-up turns a CPU's last bits into other forecasts.
CALM_RATE = 0.001
CALM = f"--update_rate={CALM_RATE}"


def command(name, *flags):
    assert importlib.import_module(f"experiments.{name}").main(list(flags)) == 0


def by_time(*sites):
    return pd.concat(sites).sort_values("time", kind="stable").reset_index(drop=True)


def plant():
    """Two sites, with text of few and of many values, and some empty inputs."""
    farm = pd.read_csv(FARM, nrows=200).round(3)
    farm["side"] = np.where(farm["wind_direction_zonal"] > 0.5, "west", "other")
    farm["crew"] = [f"crew {row % 35}" for row in farm.index]
    farm.loc[[20, 35, 130, 152, 170, 196], "temperature"] = np.nan
    farm = farm[["time", "temperature", "wind_speed_100m", "side", "crew", "power"]]
    return by_time(farm.assign(site="north"), farm.assign(site="south", power=farm["power"] / 2))


def wind_farms():
    """Two sites over the spring clock change, with wind components, a direction and a gap."""
    farm = pd.read_csv(FARM)[1700:2250]
    angle = np.arctan2(farm["wind_direction_zonal"] - 0.5, farm["wind_direction_meridional"] - 0.5)
    local = pd.to_datetime(farm["time"], utc=True).dt.tz_convert("Europe/Berlin")
    farm = farm.assign(
        time=local.dt.tz_localize(None),
        U100=farm["wind_speed_100m"] * np.sin(angle),
        V100=farm["wind_speed_100m"] * np.cos(angle),
        wind_direction=np.degrees(angle) % 360,
    )[["time", "U100", "V100", "wind_direction", "temperature", "power"]]
    farm.loc[[1800, 2130, 2150], "U100"] = np.nan
    south = farm.assign(site="south", power=farm["power"] / 2, V100=farm["V100"] * 0.9)
    return by_time(farm.assign(site="north"), south.drop(range(1900, 1910))).round(
        dict.fromkeys(["U100", "V100", "wind_direction", "temperature", "power"], 3)
    )


def sales():
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=110)
    price = random.uniform(1, 2, len(days)).round(2)
    sold = 60 - 15 * price + 10 * (days.day_of_week == 5) + random.normal(size=len(days))
    return pd.DataFrame({"time": days, "price": price, "sold": sold.round(1)})


def parts(table, *cuts):
    times = pd.to_datetime(table["time"])
    edges = [times.min(), *map(pd.Timestamp, cuts)]
    return [table[times.between(*pair, inclusive="left")] for pair in pairwise(edges)]


def write_model(name, target, past, ahead, more, later, *flags, unknown=()):
    (folder := Path("models", name)).mkdir(parents=True)
    with contextlib.chdir(folder):
        past.to_csv("past.csv", index=False)
        options = f"--target={target}", "--time=time", *TINY_SETTINGS, *flags
        command("learn", "--model=work", "--data=past.csv", *options)
        shutil.copy("work", "model.npz")
        ahead.drop(columns=[target, *unknown]).to_csv("ahead.csv", index=False)
        command("predict", "--model=work", "--data=ahead.csv", "--out=before.csv", QUANTILES)
        for number, rows in enumerate(more, 1):
            rows.to_csv(f"more-{number}.csv", index=False)
            command("learn", "--model=work", f"--data=more-{number}.csv")
        later.drop(columns=[target, *unknown]).to_csv("later.csv", index=False)
        command("predict", "--model=work", "--data=later.csv", "--out=after.csv", QUANTILES)
        shutil.rmtree(".work.undo")
        for path in [Path("past.csv"), *Path().glob("*work*")]:
            path.unlink()


def write_models():
    table = plant()
    for name, cut in ("plain", 300), ("plain-warming-up", 60):
        corrected = table[cut - 4 : cut - 2].assign(power=0.3)
        more = [corrected, table[cut:390]] if cut < 100 else [table[cut:390], corrected]
        story = table[:cut], table[cut : cut + 10], more, table[390:]
        write_model(name, "power", *story, "--group=site", "--warmup=100")

    past, *more, later = parts(wind_farms(), "2014-03-30", "2014-03-31", "2014-04-03", "2014-04-04")
    flags = "--horizon=24h", "--group=site", "--observed=temperature", "--timezone=Europe/Berlin"
    story = past, more[0], more, later
    write_model("sites", "power", *story, *flags, "--holidays=DE", unknown=["temperature"])

    table = sales()
    story = table[:80], table[80:87], [table[80:87], table[87:101]], table[101:108]
    write_model("daily", "sold", *story, "--horizon=7d", "--method=analytic", "--bounds=0,")

    past, ahead, more, later = parts(hourly(), *(f"2024-01-{day}" for day in (10, 11, 17, 18)))
    story = past, ahead, [ahead, more], later
    write_model("forecast-warming-up", "load", *story, "--horizon=24h", CALM)


def dump(model, name):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
    joblib.dump(model, f"{name}.joblib", compress=3)


def write_estimators():
    table = plant().drop(columns=["time", "crew"])[:310]
    table.to_csv("plant.csv", index=False)
    x, y, outputs = table.drop(columns="power"), table["power"], {}
    for name, rows, settings in [
        ("fitted", 200, TINY),
        ("warming-up", 60, clearjax.Settings(**TINY)),
        ("unfitted", 0, clearjax.Settings(**TINY)),
    ]:
        model = clearjax.ContinualRegressor(random_state=3, warmup=100, settings=settings)
        if rows:
            model.fit(x[:rows], y[:rows])
            outputs[name, "before"] = model.predict(x[300:]), *model.predict_interval(x[300:]).T
        dump(model, f"estimator-{name}")
        model.partial_fit(x[rows:300], y[rows:300])
        outputs[name, "after"] = model.predict(x[300:]), *model.predict_interval(x[300:]).T
    columns = ["prediction", "lower", "upper"]
    frames = {key: pd.DataFrame(np.transpose(v), columns=columns) for key, v in outputs.items()}
    pd.concat(frames, names=["model", "when"]).droplevel(-1).to_csv("estimator.csv")
    dump(clearjax.Settings(**TINY), "settings")


def write_forecasters():
    table, frames = hourly(19), {}
    calm = TINY | {"update_rate": CALM_RATE}
    table.to_csv("load.csv", index=False)
    for name, days in ("fitted", 16), ("unfitted", 0):
        model = clearjax.Forecaster("load", ["time"], "24h", bounds=(17, None), seed=3, **calm)
        if days:
            model.learn(table[: 24 * days])
            frames[name, "before"] = model.predict(table[24 * days :][:24], LEVELS)
        dump(model, f"forecaster-{name}")
        frames[name, "after"] = model.learn(table[24 * days : -24]).predict(table[-24:], LEVELS)
    pd.concat(frames, names=["model", "when"]).droplevel(-1).to_csv("forecaster.csv")


def write_folders():
    grid = "--grid=threshold_factor=0.5,0.95", "--set=c:patience=1"
    command("sweep", *TINY_FLAGS, "--seeds=2", "--methods=c,linear", *grid, "--out=sweep")

    table = pd.read_csv(FARM, nrows=470).round(3)
    table.loc[5::40, "temperature"] = np.nan
    table.loc[[150, 151, 440], "wind_speed_100m"] = np.nan
    table.to_csv("gaps.csv", index=False)
    data = "--dataset=table", "--data=gaps.csv", "--target=power", "--time=time"
    methods = "--methods=c,linear"
    command("run", *TINY_FLAGS, *data, "--seeds=1", methods, "--out=run-with-gaps")

    data = "--data=pickles/load.csv", "--target=load", "--time=time", "--horizon=24h"
    replay = "--start=2024-01-16", "--methods=analytic", QUANTILES, CALM
    command("backtest", *TINY_SETTINGS, *data, *replay, "--noreport", "--out=backtest")


def make_paths_relative():
    from clearjax.study.record import REMARKS, sealed  # as release 2 has them

    for path in Path().glob("*/*run.json"):
        text = path.read_text().replace(f"{Path.cwd()}/", "").replace(str(Path.cwd()), ".")
        path.write_text(json.dumps(sealed(json.loads(text), REMARKS), indent=1))


if __name__ == "__main__":
    write_models()
    Path("pickles").mkdir()
    with contextlib.chdir("pickles"):
        write_estimators()
        write_forecasters()
    write_folders()
    make_paths_relative()
