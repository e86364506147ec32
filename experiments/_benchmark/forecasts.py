"""Forecast models on public series. `--series` names the folder that holds their files."""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.text import number
from clearjax.model.file import encode_model
from clearjax.model.replay import ALONE, EXPERT
from experiments._benchmark.backtests import COVERAGES, OURS, backtest, chosen_of, coverages, score
from experiments._benchmark.context import Context
from experiments._benchmark.measured_run import peak_bytes, timed_module
from experiments._benchmark.series import (
    DAY_AHEAD,
    FARM,
    PRICES,
    MissingFile,
    Series,
    usual_lightgbm,
)
from experiments._cli.terminal import say

CHRONOS = "amazon/chronos-2"


def day_ahead(context: Context) -> None:
    """Day-ahead MAE of the median, beside LightGBM with the usual lags; then in the first year"""
    lines = [["series", "MAE", "LightGBM", "ratio", *COVERAGES, "first year's ratio"]]
    for name, series, frame in _found(context, DAY_AHEAD | {"bundled farm": FARM}):
        # One backtest serves both: a forecast does not depend on when scoring starts.
        year = frame[: frame.index[0] + pd.Timedelta(days=365)]
        middle = year.index[len(year) // 2].ceil("D")
        study = backtest(frame, start=middle)
        times = chosen_of(study).keys["time"]
        late, early = (times >= series.start).to_numpy(), (times <= year.index[-1]).to_numpy()
        ours, theirs = score(study, "mae", among=late), _rival(frame, series.start).mean()
        first = score(study, "mae", among=early) / _rival(year, middle).mean()
        figures = map(number, (ours, theirs, ours / theirs))
        lines.append([name, *figures, *coverages(study, among=late), number(first)])
    context.show(lines)


def pretrained(context: Context) -> None:
    """Every fourth day, with Chronos-2: MAE over that of LightGBM with the usual lags"""
    lines = [["series", "blend", "forecaster", "Chronos-2", "coverage"]]
    for name, series, frame in _found(context, DAY_AHEAD):
        study = backtest(frame, start=series.start, every="4d", pretrained=CHRONOS)
        times = chosen_of(study).keys.dropna(subset="target")["time"].unique()
        theirs = _rival(frame, series.start)[times].mean()
        ratios = (score(study, "mae", method) / theirs for method in (OURS, OURS + ALONE, EXPERT))
        lines.append([name, *map(number, ratios), coverages(study)[0]])
    context.show(lines)


def prices(context: Context) -> None:
    """German day-ahead prices, the last two years"""
    for name, series, frame in _found(replace(context, tasks=()), {"Germany": PRICES}):
        study = backtest(frame, start=series.start)
        errors = (number(score(study, "mae", method)) for method in (OURS, "naive"))
        context.show([["series", "MAE", "naive", *COVERAGES], [name, *errors, *coverages(study)]])


def gefcom(context: Context) -> None:
    """GEFCom2014 wind, a month ahead: pinball loss, beside LightGBM on our features"""
    files = sorted(context.series.rglob("Task15_W_Zone*.csv")) if context.series else []
    if not files:
        say("Left out: --series holds no Task15_W_Zone*.csv")
        return
    frame = pd.concat(map(pd.read_csv, files)).rename(columns={"TARGETVAR": "y"})
    # Its stamps mark the end of their hour.
    frame["time"] = pd.to_datetime(frame.pop("TIMESTAMP")) - pd.Timedelta(hours=1)
    options: dict[str, Any] = {"horizon": "1mo", "group": "ZONEID", "bounds": "0,1"}
    options |= {"quantiles": context.levels}
    study = backtest(frame.set_index("time"), start="2013-01-01", methods=context.rivals, **options)
    lines = [
        [method, number(score(study, "pinball_loss", method), 4), *coverages(study, method)]
        for method in chosen_of(study).listed
    ]
    context.show([["method", "pinball loss", *COVERAGES], *lines])


def backtest_speed(context: Context) -> None:
    """A backtest of the bundled farm's second year, warm, with its first year learned before"""
    frame = FARM.read(None)
    backtest(frame[: 24 * 30])  # to compile
    # Ours is timed without its rivals, which run beside it on other cores.
    lines = [["method", "seconds", "MAE"]]
    ours = _seconds(frame, start=FARM.start)
    study = backtest(frame, start=FARM.start, methods=context.rivals)
    for method in (OURS, *context.rivals):
        seconds = ours if method == OURS else study.unit(method).seconds
        lines.append([method, f"{seconds:.1f}", number(score(study, "mae", method))])
    context.show(lines)

    days = 10
    few, start = frame[: 24 * (90 + days)], frame.index[24 * 90].ceil("D")
    try:
        more = _seconds(few, start=start, pretrained=CHRONOS) - _seconds(few, start=start)
    except ValueError as error:
        say(f"Left out: {error}")
        return
    context.state("Chronos-2, a year at the pace of ten days", 365 * more / days, " s")


def many_sites(context: Context) -> None:
    """A year of hours at 1,000 sites, learned from a data frame in a new process"""
    for name, value in timed_module(__name__)[1].items():
        context.state(name, value)


def _found(
    context: Context, wanted: dict[str, Series]
) -> Iterator[tuple[str, Series, pd.DataFrame]]:
    for name in filter(context.wants, wanted):
        try:
            yield name, wanted[name], wanted[name].read(context.series)
        except MissingFile as error:
            say(f"Left out: {error}")


def _seconds(frame: pd.DataFrame, **options: Any) -> float:
    """The wall time of a backtest of our method alone."""
    start = time.perf_counter()
    backtest(frame, **options)
    return time.perf_counter() - start


_RIVALS: dict[tuple[int, str], pd.Series] = {}


def _rival(frame: pd.DataFrame, start: Any) -> pd.Series:
    """The absolute errors of LightGBM with the usual lags."""
    key = len(frame), str(start)
    if key not in _RIVALS:
        _RIVALS[key] = (usual_lightgbm(frame, pd.Timestamp(start)) - frame["y"]).abs()
    return _RIVALS[key]


def _learn_many_sites(sites: int = 1000) -> None:
    from clearjax import Forecaster

    random, hours = np.random.default_rng(0), pd.date_range("2023", periods=8760, freq="h")
    weather = random.normal(size=(len(hours), sites)).astype(np.float32)
    load = random.lognormal(size=sites) * (3 + np.sin(hours.hour.to_numpy() / 4)[:, None] + weather)
    columns = {"time": hours.repeat(sites), "site": np.tile(np.arange(sites), len(hours))}
    frame = pd.DataFrame(columns | {"weather": weather.ravel(), "y": load.ravel()})
    start = time.perf_counter()
    model = Forecaster("y", "time", "24h", group="site").learn(frame)
    figures = {"seconds": time.perf_counter() - start, "peak memory, GB": peak_bytes() / 1e9}
    json.dump(figures | {"model, MB": len(encode_model(model._learned())) / 1e6}, sys.stdout)


if __name__ == "__main__":
    _learn_many_sites()
