"""A backtest's figures: a fan chart, the error by lead time and by month, and calibration."""

from collections.abc import Iterator

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from clearjax.core.quantiles import column_of
from clearjax.protocols.backtest_scores import scores_by
from clearjax.report import style
from clearjax.report.style import Chart

FAN_ROWS = 168


def charts(
    forecasts: pd.DataFrame,
    losses: pd.DataFrame,
    levels: tuple[float, ...],
    step: str,
    coverage: float,
) -> Iterator[Chart]:
    yield _fan(forecasts, levels)
    by_lead = scores_by(losses.sort_values(" lead", kind="stable"), [" lead"])
    figure, (error, held) = style.panels(2, 1.7, sharex=True)
    _lines(error, by_lead, " lead", "mae", "MAE")
    held.axhline(coverage, color="black", linewidth=0.7, linestyle=":")
    _lines(held, by_lead, " lead", "coverage", "coverage", legend=False)
    held.set_xlabel(f"lead time, in steps of {step}")
    held.xaxis.set_major_locator(MaxNLocator(integer=True))
    yield Chart("lead", "By lead time", "The dotted line is the coverage aimed at.", figure)

    month = losses[" time"].dt.to_period("M").dt.to_timestamp().rename("month")
    figure, (axes,) = style.panels(1, 2.6)
    _lines(axes, scores_by(losses, [month]), "month", "mae", "MAE")
    axes.set_xticks(ticks := (months := np.unique(month))[:: -(-len(months) // 6)])
    axes.set_xticklabels(np.datetime_as_string(ticks, "M"))
    yield Chart("month", "By month", "The median's mean absolute error.", figure)

    figure, (axes,) = style.panels(1, 2.6)
    axes.axhline(0, color="black", linewidth=0.7, linestyle=":")
    shares = [
        (method, level, (rows["target"] <= rows[column_of(level)]).mean() - level)
        for method, rows in forecasts.loc[losses.index].groupby("method", sort=False)
        for level in levels
    ]
    _lines(
        axes,
        pd.DataFrame(shares, columns=["method", "level", "excess"]),
        "level",
        "excess",
        "share below, less the level",
    )
    axes.set(xlabel="level of the quantile", xlim=(0, 1))
    caption = "At zero, each quantile has as many targets at or below it as its level says."
    yield Chart("calibration", "Calibration", caption, figure)


def _fan(forecasts: pd.DataFrame, levels: tuple[float, ...]) -> Chart:
    method, site = forecasts[["method", " site"]].iloc[0]
    rows = forecasts[(forecasts["method"] == method) & (forecasts[" site"] == site)]
    rows = rows.drop_duplicates(" time", keep="last").sort_values(" time").tail(FAN_ROWS)
    figure, (axes,) = style.panels(1, 2.6)
    pairs = [
        (column_of(low), column_of(high))
        for low, high in zip(levels, levels[::-1], strict=True)
        if low < high
    ]
    pairs = pairs[:: max(1, len(pairs) // 5)] or [("lower", "upper")]
    for low, high in pairs:
        shade = {"alpha": 0.35 / len(pairs) ** 0.7, "linewidth": 0, "color": style.colour(method)}
        axes.fill_between(rows[" time"], rows[low], rows[high], **shade)
    axes.plot(rows[" time"], rows[" median"], color=style.colour(method), label="median")
    axes.plot(rows[" time"], rows["target"], color="black", linewidth=0.9, label="target")
    figure.legend(loc="outside upper left", ncols=2)
    _dates(axes)
    axes.set_xlabel(f"{rows[' time'].iloc[0]:%Y-%m-%d} to {rows[' time'].iloc[-1]:%Y-%m-%d}")
    caption = (
        f"The last forecasts{f' for {site}' * bool(site)}, shaded from {' to '.join(pairs[0])}."
    )
    return Chart("fan", "Forecasts and targets", caption, figure)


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


def _dates(axes: matplotlib.axes.Axes) -> None:
    axes.xaxis.set_major_locator(
        locator := matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
    )
    # The offset would name the last tick's month, which a week may only just reach.
    axes.xaxis.set_major_formatter(
        matplotlib.dates.ConciseDateFormatter(locator, show_offset=False)
    )
