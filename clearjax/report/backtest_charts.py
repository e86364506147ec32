"""A backtest's figures: a fan chart, the error by lead time and by month, and calibration."""

import math
from collections.abc import Iterator

import matplotlib.axes
import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from clearjax.core.quantiles import column_of
from clearjax.report import style
from clearjax.report.backtest_tables import ChosenForecasts
from clearjax.report.forecast_charts import band, dates, labelled
from clearjax.report.style import Chart

FAN_ROWS, MOST_BANDS, MOST_TICKS = 168, 5, 6


def charts(chosen: ChosenForecasts, methods: list[str], step: str) -> Iterator[Chart]:
    """Of these methods."""
    yield _fan(chosen)
    yield _by_lead(chosen, methods, step)
    yield _by_month(chosen, methods)
    yield _calibration(chosen, methods)
    if not chosen.weights.empty:
        yield _weights(chosen)


def _fan(chosen: ChosenForecasts) -> Chart:
    """The last forecasts of our method for the first site."""
    method, outputs = next(iter(chosen.outputs.items()))
    keys = chosen.keys[chosen.reported]
    site = keys["site"].iloc[0]
    keys = keys[keys["site"] == site].drop_duplicates("time", keep="last")
    keys = keys.sort_values("time").tail(FAN_ROWS)
    times, rows = keys["time"], keys.index.to_numpy()

    edges = dict(zip(map(column_of, chosen.levels), outputs.quantiles[rows].T, strict=True))
    pairs = list(zip(edges, reversed(edges), strict=True))[: len(edges) // 2]
    pairs = pairs[:: max(1, len(pairs) // MOST_BANDS)] or [("lower", "upper")]
    edges |= {"lower": outputs.lower[rows], "upper": outputs.upper[rows]}
    figure, (axes,) = style.panels(1, 2.6)
    alpha = 0.35 / len(pairs) ** 0.7
    for low, high in pairs:
        band(axes, times.to_numpy(), edges[low], edges[high], alpha, style.colour(method))
    axes.plot(times, outputs.median[rows], color=style.colour(method), label="median")
    axes.plot(times, keys["target"], color="black", linewidth=0.9, label="target")
    figure.legend(loc="outside upper left", ncols=2)
    if labels := chosen.period_labels(rows):
        labelled(axes, times.to_numpy(), labels)
    else:
        dates(axes, times.to_numpy())
    axes.set_ylabel(style.label(chosen.target))
    axes.set_title(style.label(site))
    where = f" for {site}" if chosen.has_sites else ""
    caption = f"The last forecasts{where}, shaded from {' to '.join(pairs[0])}."
    return Chart("fan", "Forecasts and targets", caption, figure)


def _by_lead(chosen: ChosenForecasts, methods: list[str], step: str) -> Chart:
    scores = chosen.scores[chosen.scores["method"].isin(methods)]
    scores = scores[scores["site"].isna() & scores["lead"].notna()]
    figure, (error, held) = style.panels(2, 1.7, sharex=True)
    _lines(error, scores, "lead", "mae", "MAE")
    aim = chosen.coverage(next(iter(chosen.outputs)))
    held.axhline(aim, color="black", linewidth=0.7, linestyle=":")
    _lines(held, scores, "lead", "coverage", "coverage", legend=False)
    held.set_xlabel(f"lead time, in steps of {step}")
    held.xaxis.set_major_locator(MaxNLocator(integer=True))
    return Chart("lead", "By lead time", "The dotted line is the coverage aimed at.", figure)


def _by_month(chosen: ChosenForecasts, methods: list[str]) -> Chart:
    month = chosen.keys["time"].dt.to_period("M").dt.to_timestamp()
    scores = chosen.scores_by(month.to_frame("month"))
    scores = scores[scores["method"].isin(methods)]
    figure, (axes,) = style.panels(1, 2.6)
    _lines(axes, scores, "month", "mae", "MAE")
    months = np.unique(scores["month"])
    ticks = months[:: math.ceil(len(months) / MOST_TICKS)]
    axes.set_xticks(ticks, np.datetime_as_string(ticks, "M"))
    return Chart("month", "By month", "The median's mean absolute error.", figure)


def _calibration(chosen: ChosenForecasts, methods: list[str]) -> Chart:
    target, shares = chosen.keys["target"].to_numpy(), []
    for method in methods:
        outputs = chosen.outputs[method]
        known = chosen.reported & np.isfinite(target + outputs.prediction)
        below = (target[known, None] <= outputs.quantiles[known]).sum(axis=0) / max(1, known.sum())
        excess = below - chosen.levels
        shares.append(pd.DataFrame({"method": method, "level": chosen.levels, "excess": excess}))
    figure, (axes,) = style.panels(1, 2.6)
    axes.axhline(0, color="black", linewidth=0.7, linestyle=":")
    _lines(axes, pd.concat(shares), "level", "excess", "share below, less the level")
    axes.set(xlabel="level of the quantile", xlim=(0, 1))
    caption = "At zero, each quantile has as many targets at or below it as its level says."
    return Chart("calibration", "Calibration", caption, figure)


def _weights(chosen: ChosenForecasts) -> Chart:
    weights = chosen.weights
    # A forecast's weights hold until the next one's, and the last one's until its end.
    edges = [*weights.index, chosen.keys["time"].max()]
    shares = np.vstack([weights, weights.tail(1)]).T
    figure, (axes,) = style.panels(1, 2.6)
    bands = axes.stackplot(edges, shares, step="post", colors=style.COLOURS, linewidth=0)
    names = [style.label(expert) for expert in weights]
    figure.legend(bands[::-1], names[::-1], loc="outside right upper")
    axes.set(ylabel="weight", ylim=(0, 1))
    axes.margins(x=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    dates(axes, edges)
    caption = "Each expert's weight in each forecast, as a mean over its sites and lead times."
    return Chart("weights", "Who has the weight", caption, figure)


def _lines(
    axes: matplotlib.axes.Axes, scores: pd.DataFrame, x: str, y: str, name: str, legend: bool = True
) -> None:
    lines, names = [], []
    for method, rows in scores.groupby("method", sort=False):
        marker = style.marker(method) if len(rows) <= 30 else ""
        lines += axes.plot(
            rows[x], rows[y], color=style.colour(method), marker=marker, markersize=3.5
        )
        names.append(style.label(method))
    axes.set_ylabel(name)
    if y == "mae":
        axes.set_ylim(0, 1.08 * np.max(scores[y]) or 1)
    if legend:
        axes.figure.legend(lines, names, loc="outside upper left", ncols=3)
