"""Forecast models on public series. `--series` names the folder that holds their files."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.text import number
from clearjax.model.file import encode_model
from clearjax.model.replay import ALONE, EXPERT
from clearjax.protocols.backtest import BacktestRun
from clearjax.protocols.backtest_scores import row_losses, scores_by
from experiments._benchmark.context import Context
from experiments._benchmark.measured_run import peak_bytes, timed_module
from experiments._benchmark.series import DAY_AHEAD, FARM, PRICES, Series, usual_lightgbm
from experiments._cli.terminal import say

COVERAGES = ["coverage", "worst lead", "worst quarter"]
CHRONOS = "amazon/chronos-2"


def day_ahead(context: Context) -> None:
    """Day-ahead MAE of the median, beside LightGBM with the usual lags; then in the first year"""
    lines = [["series", "MAE", "LightGBM", "ratio", *COVERAGES, "first year's ratio"]]
    for name, series, frame in _found(context, DAY_AHEAD | {"bundled farm": FARM}):
        # One backtest serves both: a forecast does not depend on when scoring starts.
        year = frame[: frame.index[0] + pd.Timedelta(days=365)]
        middle = year.index[len(year) // 2].ceil("D")
        forecasts, losses, _ = _backtest(frame, start=middle)
        late, early = (
            losses[losses[" time"] >= series.start],
            losses[losses[" time"] <= year.index[-1]],
        )
        ours, theirs = _mae(late), _rival(frame, series.start).mean()
        first = _mae(early) / _rival(year, middle).mean()
        figures = map(number, (ours, theirs, ours / theirs))
        lines.append([name, *figures, *_coverages(forecasts, late), number(first)])
    context.show(lines)


def pretrained(context: Context) -> None:
    """Every fourth day, with Chronos-2: MAE over that of LightGBM with the usual lags"""
    lines = [["series", "blend", "forecaster", "Chronos-2", "coverage"]]
    for name, series, frame in _found(context, DAY_AHEAD):
        forecasts, losses, _ = _backtest(frame, start=series.start, every="4d", pretrained=CHRONOS)
        theirs = _rival(frame, series.start)[losses[" time"].unique()].mean()
        ratios = (_mae(losses, m) / theirs for m in ("forecaster", "forecaster" + ALONE, EXPERT))
        lines.append([name, *map(number, ratios), _coverages(forecasts, losses)[0]])
    context.show(lines)


def prices(context: Context) -> None:
    """German day-ahead prices, the last two years"""
    for name, series, frame in _found(context, {"Germany": PRICES}):
        forecasts, losses, _ = _backtest(frame, start=series.start)
        figures = (
            number(_mae(losses)),
            number(_mae(losses, "naive")),
            *_coverages(forecasts, losses),
        )
        context.show([["series", "MAE", "naive", *COVERAGES], [name, *figures]])


def gefcom(context: Context) -> None:
    """GEFCom2014 wind, a month ahead: pinball loss, beside LightGBM on our features"""
    if not (files := sorted(context.series.rglob("Task15_W_Zone*.csv")) if context.series else []):
        say("Left out: --series holds no Task15_W_Zone*.csv")
        return
    frame = pd.concat(map(pd.read_csv, files)).rename(columns={"TARGETVAR": "y"})
    # Its stamps mark the end of their hour.
    frame["time"] = pd.to_datetime(frame.pop("TIMESTAMP")) - pd.Timedelta(hours=1)
    options = {"horizon": "1mo", "group": "ZONEID", "bounds": "0,1", "quantiles": context.levels}
    forecasts, losses, _ = _backtest(
        frame.set_index("time"), start="2013-01-01", methods=context.rivals, **options
    )
    lines = [
        [row.method, number(row.pinball_loss, 4), *_coverages(forecasts, losses, row.method)]
        for row in scores_by(losses).itertuples()
    ]
    context.show([["method", "pinball loss", *COVERAGES], *lines])


def backtest_speed(context: Context) -> None:
    """A backtest of the bundled farm's second year, warm, with its first year learned before"""
    ((_, _, frame),) = _found(context, {"bundled farm": FARM})
    _backtest(frame[: 24 * 30])  # to compile
    _, losses, seconds = _backtest(frame, start=FARM.start, methods=context.rivals)
    context.show(
        [
            ["method", "seconds", "MAE"],
            *([m, f"{s:.1f}", number(_mae(losses, m))] for m, s in seconds.items()),
        ]
    )
    try:
        few = frame[: 24 * 100], {"start": frame.index[24 * 90].ceil("D")}
        with_it, without = (
            _backtest(few[0], **few[1], **more) for more in ({"pretrained": CHRONOS}, {})
        )
    except ValueError as error:
        say(f"Left out: {error}")
        return
    days = with_it[0]["issued"].nunique()
    context.state(
        "Chronos-2, a year at the pace of ten days",
        365 * (with_it[2]["forecaster"] - without[2]["forecaster"]) / days,
        " s",
    )


def many_sites(context: Context) -> None:
    """A year of hours at 1,000 sites, learned from a data frame in a new process"""
    for name, value in timed_module(__name__)[1].items():
        context.state(name, value)


def _found(
    context: Context, wanted: dict[str, Series]
) -> Iterator[tuple[str, Series, pd.DataFrame]]:
    for name, series in wanted.items():
        if (frame := series.read(context.series)) is None:
            say(f"Left out: --series holds no {series.file}")
        else:
            yield name, series, frame


def _backtest(
    frame: pd.DataFrame, **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, float]]:
    given = {"target": "y", "time": "time", "horizon": "24h"} | options
    backtest = BacktestRun.plan(frame, given, lambda _: None)
    forecasts, seconds = backtest.run(lambda _: None)
    return forecasts, row_losses(forecasts, backtest.replay.levels), seconds


_RIVALS: dict[tuple[int, str], pd.Series] = {}


def _rival(frame: pd.DataFrame, start: Any) -> pd.Series:
    """Its absolute errors."""
    if (key := (len(frame), str(start))) not in _RIVALS:
        _RIVALS[key] = (usual_lightgbm(frame, pd.Timestamp(start)) - frame["y"]).abs()
    return _RIVALS[key]


def _mae(losses: pd.DataFrame, method: str = "forecaster") -> float:
    return losses.loc[losses["method"] == method, "mae"].mean()


def _coverages(
    forecasts: pd.DataFrame, losses: pd.DataFrame, method: str = "forecaster"
) -> list[str]:
    """In all, at the worst lead time (for long horizons, day) and in the level's worst quarter."""
    rows = losses[losses["method"] == method]
    lead = rows[" lead"] if rows[" lead"].max() <= 25 else (rows[" lead"] - 1) // 24
    quarter = forecasts[" median"][rows.index].rank(method="first", pct=True).mul(4).apply(np.ceil)
    worst = (rows["coverage"].groupby(by).mean().min() for by in (lead, quarter))
    return [f"{share:.1%}" for share in (rows["coverage"].mean(), *worst)]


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
