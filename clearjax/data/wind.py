"""Real wind power: the bundled La Haute Borne farm, and EuropeWindFarm files."""

from pathlib import Path

import numpy as np
import pandas as pd

from clearjax.data.stream import Notify, Phases, Stream
from clearjax.errors import InputError

BUNDLED_FARM = Path(__file__).with_name("la_haute_borne.csv.gz")

TARGET = "PowerGeneration"
WEATHER = ("AirPressure", "Temperature", "Humidity", "WindSpeed100m", "WindSpeed10m")
DIRECTIONS = ("WindDirectionZonal", "WindDirectionMeridional")


def bundled_farm(sizes: tuple[float, float, float]) -> Stream:
    farm = pd.read_csv(BUNDLED_FARM, index_col="time")
    phases = Phases.fit(sizes, len(farm), "la_haute_borne")
    rows = farm.to_numpy()[: phases.total]
    return Stream(rows[:, :-1], rows[:, -1:], phases, tuple(farm.columns[:-1]), "power")


def europe_wind_farm(path: Path, sizes: tuple[float, float, float], notify: Notify) -> Stream:
    farm = pd.read_csv(path).rename(columns={f"{name}100m": name for name in DIRECTIONS})
    names = [*WEATHER, *DIRECTIONS, TARGET]
    if absent := [name for name in names if name not in farm]:
        raise InputError(f"{path} has no column {absent[0]}")
    rows = farm[names].to_numpy(float)
    usable = np.isfinite(rows).all(axis=1)
    if not usable.all():
        notify(f"{path.name}: skipped {np.sum(~usable)} rows with missing values")
    phases = Phases.fit(sizes, usable.sum(), path.name)
    rows = rows[usable][: phases.total]
    return Stream(rows[:, :-1], rows[:, -1:], phases, tuple(names[:-1]), TARGET, True)
