"""How `tests/stored/pickles-1` was written: run under release 1, in an empty folder."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from clearjax import ContinualRegressor, Settings

ROOT = Path(__file__).resolve().parent.parent
MODELS = ROOT / "tests/stored/models-1"
METHODS = "a", "b", "c", "recommended", "replay", "der", "si", "mas", "lwf", "l2"


def plant():
    farm = pd.read_csv(ROOT / "clearjax/data/la_haute_borne.csv.gz", nrows=305)
    farm["side"] = np.where(farm["wind_direction_zonal"] > 0.5, "west", "other")
    farm.loc[[20, 130], "pressure"] = np.nan
    return farm.drop(columns=["time", "wind_direction_zonal", "wind_direction_meridional"])


def main():
    x, outputs = plant(), {}
    y = x.pop("power")

    def dump(name, model, *suffixes):
        if "pickle" in suffixes:
            Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        if "joblib" in suffixes:
            joblib.dump(model, f"{name}.joblib", compress=3)

    def predict(name, model, rows=x):
        outputs[name] = pd.DataFrame({"prediction": model.predict(rows[300:])})
        if isinstance(model, ContinualRegressor):
            outputs[name][["lower", "upper"]] = model.predict_interval(rows[300:])

    for method in METHODS:
        model = ContinualRegressor.load(MODELS / f"{method}.npz")
        predict(method, model)
        dump(method, model, "joblib")

    tiny = model.settings
    model = ContinualRegressor("c", 3, 100, Settings(**tiny)).fit(x[:200], y[:200])
    predict("fitted", model)
    dump("fitted", model, "pickle")

    model = ContinualRegressor("recommended", 3, 100, tiny).fit(x[:60], y[:60])
    dump("warming-up", model, "pickle", "joblib")
    predict("warming-up", model)
    dump("warming-up-after-predicting", model, "pickle")
    dump("warming-up-with-defaults", ContinualRegressor().fit(x[:60], y[:60]), "pickle")

    for kind, settings in ("dict", tiny), ("settings", Settings(**tiny)):
        dump(f"unfitted-with-{kind}", ContinualRegressor("recommended", 3, 100, settings), "pickle")

    numbers = x.drop(columns="side").to_numpy()
    pipeline = make_pipeline(StandardScaler(), ContinualRegressor(warmup=100, settings=tiny))
    predict("pipeline", pipeline.fit(numbers[:200], y[:200]), numbers)
    dump("pipeline", pipeline, "joblib")
    pd.concat(outputs, names=["model"]).droplevel(-1).to_csv("predictions.csv")


if __name__ == "__main__":
    main()
