"""The calibration and accuracy of totals."""

import numpy as np
import pandas as pd

import clearjax
from clearjax.core.text import number
from experiments._benchmark.backtests import OURS, backtest, score
from experiments._benchmark.context import Context
from experiments._benchmark.series import find
from experiments._benchmark.tasks import TASKS

# The MAE of AutoETS in statsforecast 2.1.1, with a season of 4, refitted on the total each year.
AUTO_ETS_ON_TOTAL = 831.6
LEVELS = ("time,State,Purpose", "time,State", "time,Purpose", "time")


def totals(context: Context) -> None:
    """Weather runs and their totals: MAE and coverage; and how totals of tourism.csv add up"""
    runs = pd.read_csv(find(context.series, "weather_runs.csv.gz")).rename(columns={"power": "y"})
    wind = {"gap": "12h", "group": "farm", "issued": "issued", "start": "2010-07-01"}
    lines = [["table", "by", "totals", "MAE", "naive", "coverage"]]
    for by in (None, "time", "farm"):
        study = backtest(runs, by=by, **wind)
        errors = (number(score(study, "mae", method), 4) for method in (OURS, "naive"))
        count, held = score(study, "rows"), score(study, "interval_coverage")
        lines.append(["weather_runs", by or "time,farm", f"{count:,.0f}", *errors, f"{held:.1%}"])
    context.show(lines)
    _tourism(context)


def _tourism(context: Context) -> None:
    """By the daily job, so that one model gives every level."""
    labels = pd.read_csv(find(context.series, "tourism.csv"), usecols=["State", "Purpose"])
    trips = TASKS["tourism"].read(context.series).join(labels)
    model = clearjax.Forecaster("y", "time", "12mo", group="site")
    starts, apart = np.unique(trips["time"])[-12::4], 0.0
    scored: dict[str, list[pd.DataFrame]] = {by: [] for by in LEVELS}
    model.learn(trips[trips["time"] < starts[0]])
    for start in starts:
        year = trips[trips["time"].between(start, start + np.timedelta64(360, "D"))]
        rows = year.assign(prediction=model.predict(year)["prediction"])
        for by, parts in scored.items():
            sums = rows.groupby(by.split(","))[["y", "prediction"]].sum()
            level = model.predict(year, [0.5], by=by).set_index(by.split(","))
            apart = max(apart, (level["prediction"] / sums["prediction"] - 1).abs().max())
            parts.append(level.join(sums["y"]))
        model.learn(year)
    lines = [["tourism by", "totals", "MAE", "MAE of the mean", "bias", "coverage"]]
    for by, parts in scored.items():
        level = pd.concat(parts)
        median, mean = (level[name] - level["y"] for name in ("q0.5", "prediction"))
        errors = median.abs().mean(), mean.abs().mean(), mean.mean()
        held = level["y"].between(level["lower"], level["upper"]).mean()
        lines.append([by, f"{len(level):,}", *map(number, errors), f"{held:.1%}"])
    context.show(lines)
    context.state("greatest relative gap between a total and its rows' sum", apart)
    context.state("the total's MAE over AutoETS's", errors[0] / AUTO_ETS_ON_TOTAL)
