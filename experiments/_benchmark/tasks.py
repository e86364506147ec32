"""Public forecasting tasks, each of which scores the last windows of one or more series."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.api.stored_study import StoredStudy
from experiments._benchmark.backtests import backtest
from experiments._benchmark.series import PRICES, find, read_columns

POLLUTANTS, AIR = ["CO(GT)", "C6H6(GT)", "NOx(GT)", "NO2(GT)"], ["T", "RH", "AH"]
CHANNELS = ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"]
FUELS = ["GLPs", "Gasolinas", "Querosenos", "Gasoleos", "Fueloleos"]


class Task(NamedTuple):
    """A table, and how its end is forecast. One model learns on, with the series as its sites."""

    read: Callable[[Path | None], pd.DataFrame]  # its `time`, `y`, any `site`, and inputs
    horizon: str
    steps: int  # the last so many are scored
    every: str | None = None  # by default the windows lie back to back

    def options(self, frame: pd.DataFrame) -> dict[str, Any]:
        start = pd.Timestamp(np.unique(frame["time"])[-self.steps])
        group = "site" if "site" in frame else None
        return {"horizon": self.horizon, "start": start, "every": self.every, "group": group}

    def backtest(self, folder: Path | None, **options: Any) -> StoredStudy:
        """With any further options of `clearjax.backtest`."""
        frame = self.read(folder)
        return backtest(frame, **self.options(frame) | options)


def _as_sites(series: pd.DataFrame) -> pd.DataFrame:
    return series.reset_index().melt("time", var_name="site", value_name="y")


def _prices(folder: Path | None) -> pd.DataFrame:
    return PRICES.read(folder).reset_index()


def _air_quality(folder: Path | None, daily: bool = False) -> pd.DataFrame:
    file = find(folder, "AirQualityUCI.csv")
    frame = read_columns(file, "Date,Time", POLLUTANTS + AIR, missing=("-200",))
    if daily:
        frame = frame.resample("D").mean().iloc[1:-1]  # the first and last day are incomplete
    return _as_sites(frame[POLLUTANTS]).join(frame[AIR], on="time")


def _transformers(kind: str, folder: Path | None) -> pd.DataFrame:
    both = (
        read_columns(find(folder, f"ETT{kind}{number}.csv*"), "date", CHANNELS).add_suffix(number)
        for number in "12"
    )
    return _as_sites(pd.concat(both, axis=1))


def _fuel(folder: Path | None) -> pd.DataFrame:
    return _as_sites(read_columns(find(folder, "fuel.csv"), "Fecha", FUELS)[:"2019"])


def _tourism(folder: Path | None) -> pd.DataFrame:
    trips = pd.read_csv(find(folder, "tourism.csv"), parse_dates=["date_time"])
    sites = trips["Region"] + "/" + trips["Purpose"]
    return pd.DataFrame({"time": trips["date_time"], "site": sites, "y": trips["Trips"]})


def _madrid(folder: Path | None) -> pd.DataFrame:
    modes = ["metro", "bus", "road", "train"]
    return _as_sites(read_columns(find(folder, "madrid.csv"), "date", modes))


def _victoria(folder: Path | None) -> pd.DataFrame:
    """By half hours, at UTC+10."""
    demand = read_columns(find(folder, "vic_electricity.csv"), "Time", ["Demand"])["Demand"]
    return pd.DataFrame({"time": demand.index + pd.Timedelta(hours=10), "y": demand.to_numpy()})


TASKS = {
    "epf_de": Task(_prices, "24h", 24 * 20),
    "uci_air_quality_1H": Task(_air_quality, "7d", 168 * 20),
    "uci_air_quality_1D": Task(partial(_air_quality, daily=True), "28d", 28 * 11),
    "ETT_1H": Task(partial(_transformers, "h"), "7d", 168 * 20),
    "ETT_15T": Task(partial(_transformers, "m"), "24h", 96 * 20),
    "fuel": Task(_fuel, "12mo", 12 * 10),
    "tourism": Task(_tourism, "12mo", 4 * 3),
    "madrid": Task(_madrid, "7d", 7 * 52),
    "vic_electricity": Task(_victoria, "24h", 48 * 60, every="5h"),
}
