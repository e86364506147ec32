"""The public series of the forecast benchmark, and the LightGBM that a forecaster would build."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.data.farms import BUNDLED_FARM
from clearjax.model.rivals import BOOSTING, TREES, require_lightgbm
from clearjax.tables import timing
from clearjax.tables.options import Spelling
from clearjax.tables.table import Table


class Series(NamedTuple):
    """A public series: its file, its columns, and the span that is scored."""

    file: str
    time: str
    columns: str  # the target, then the inputs
    start: str  # of scoring
    end: str = "2100"
    hours_ahead: int = 0  # of UTC

    def read(self, folder: Path | None) -> pd.DataFrame:
        """Hourly means, with the target as y."""
        file = BUNDLED_FARM if self.file == BUNDLED_FARM.name else find(folder, self.file)
        names = self.columns.split(",")
        frame = read_columns(file, self.time, names).shift(self.hours_ahead, freq="h")
        return frame.resample("h").mean()[: self.end].rename(columns={names[0]: "y"})


class MissingFile(InputError):
    """The folder of public series lacks one."""


def find(folder: Path | None, pattern: str) -> Path:
    found = sorted(folder.rglob(pattern)) if folder else []
    if not found:
        raise MissingFile(f"--series holds no {pattern}")
    return found[0]


def read_columns(
    file: Path, time: str, names: list[str], missing: tuple[str, ...] = ()
) -> pd.DataFrame:
    """As numbers, by `time`. That names one column, or several with commas between them."""
    table = Table(file, names, Spelling(missing=missing))
    times = pd.to_datetime(timing.instants(table, time.split(",")), unit="s")
    columns = {name: table.values(name) for name in names}
    numbers = {n: c if c.dtype == float else c == "TRUE" for n, c in columns.items()}
    return pd.DataFrame(numbers, dtype=float).set_axis(times).rename_axis("time")


DAY_AHEAD = {
    "bikes": Series(
        "hour.csv", "dteday,hr", "cnt,holiday,weathersit,temp,atemp,hum,windspeed", "2012-01-03"
    ),
    "Victoria": Series(
        "vic_electricity.csv", "Time", "Demand,Temperature,Holiday", "2013-07-02", hours_ahead=10
    ),
    "London": Series(
        "london_merged.csv",
        "timestamp",
        "cnt,t1,t2,hum,wind_speed,weather_code,is_holiday",
        "2016-01-04",
    ),
    "Valencia": Series(
        "air_quality_valencia.csv", "datetime", "no2,veloc.,direc.", "2020-06-27", "2021"
    ),
}
FARM = Series(
    BUNDLED_FARM.name,
    "time",
    "power,wind_speed_100m,wind_speed_10m,wind_direction_zonal,wind_direction_meridional,air_density",
    "2015-01-01",
)
PRICES = Series(
    "price_DE.csv", "date", "OT,Wind power forecast,Ampirion zonal load forecast", "2016-01-04"
)


def usual_lightgbm(frame: pd.DataFrame, start: pd.Timestamp) -> pd.Series:
    """Day-ahead, with the usual lags, retrained every 14 days; the better of two objectives."""
    y, inputs, days = frame["y"], frame.drop(columns="y"), frame.index.floor("D")
    daily = y.resample("D").agg(["mean", "min", "max", "last"]).shift()
    daily["week"] = daily["mean"].rolling(7, min_periods=1).mean()
    lags = pd.concat([y.shift(24 * back) for back in (1, 2, 3, 4, 5, 6, 7, 14)], axis=1)
    parts = inputs, inputs.diff(24), lags.iloc[:, [0, 1, 2, 6, 7]], lags.iloc[:, :7].mean(axis=1)
    x = np.column_stack([*parts, daily.loc[days], frame.index.hour, frame.index.day_of_week])
    lightgbm = require_lightgbm()
    forecasts: dict[str, Any] = {}
    for issue in pd.date_range(start, frame.index[-1], freq="14D"):
        known = (days < issue) & y.notna()
        coming = (issue <= days) & (days < issue + pd.Timedelta(days=14))
        data = lightgbm.Dataset(x[known], y[known])
        for objective in ("l1", "l2"):
            model = lightgbm.train(BOOSTING | {"objective": objective}, data, TREES)
            forecasts.setdefault(objective, y * np.nan)[coming] = model.predict(x[coming])
    return min(forecasts.values(), key=lambda forecast: (forecast - y).abs().mean())
