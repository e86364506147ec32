"""Curves along the stream and the calibration of distributions, as means over seeds."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from clearjax.protocols.base import Row
from clearjax.report.style import Chart, colour, label, marker, panels
from clearjax.study.comparison import Comparison
from clearjax.study.curves import unit_curves, value_columns
from clearjax.study.results import Results, identity
from clearjax.study.summary import group_by

MOST_STREAMS = 4
HEADINGS = {"mse": "MSE since the last reading"}

Units = list[Sequence[Row]]  # the points of each


def curves(comparison: Comparison, results: Results) -> Iterator[Chart]:
    """A figure for each of the first streams, with a panel for the error and for each probe."""
    streams = [stream for (stream,) in group_by(comparison.all_rows, "stream")]
    for index, stream in enumerate(streams[:MOST_STREAMS]):
        by_method: dict[str, Units] = {}
        for method in comparison.ranking():
            rows = [row for row in comparison.rows[method] if row["stream"] == stream]
            by_method[method] = [own for row in rows if (own := unit_curves(results, row))]
        readings = [each for units in by_method.values() for unit in units for each in unit]
        names = [n for n in value_columns(results, readings) if any(n in r for r in readings)]
        if not names:
            continue
        caption = f"Stream {stream}: means over seeds, with 95% t intervals."
        if len(streams) > MOST_STREAMS:
            caption += f" The first {MOST_STREAMS} of {len(streams)} streams are drawn."
        name = f"curves-{index + 1}" if index else "curves"
        figure = _curves_figure(comparison, by_method, names)
        yield Chart(name, "Curves along the stream", caption, figure)


def _curves_figure(comparison: Comparison, by_method: dict[str, Units], names: list[str]) -> Any:
    columns = min(2, len(names))
    figure, axes = panels(math.ceil(len(names) / columns), 2.0, columns)
    lines = {}
    for ax, name in zip(axes, names, strict=False):
        for method, units in by_method.items():
            having = [unit for unit in units if any(name in reading for reading in unit)]
            if having:
                lines[method] = _mean_with_band(ax, method, having, "row", name)
        ax.set_title(HEADINGS.get(name) or label(name.replace("_", " ")))
        ax.locator_params(nbins=3)
    for ax in axes[len(names) :]:
        ax.remove()
    figure.supxlabel("row", size="medium")
    _legend(figure, comparison, lines)
    return figure


def calibration(comparison: Comparison, results: Results) -> Iterator[Chart]:
    """For the methods that have a distribution of their own."""
    by_method: dict[str, Units] = {}
    for method in comparison.ranking():
        units = (results.units[identity(row, results.record)] for row in comparison.rows[method])
        if own := [unit.metrics.calibration for unit in units if unit.metrics.calibration]:
            by_method[method] = own
    if not by_method:
        return
    figure, (ax,) = panels(1, 3.4)
    ax.plot([0, 1], [0, 1], "k--", lw=0.8)
    lines = {m: _mean_with_band(ax, m, own, "level", "observed") for m, own in by_method.items()}
    ax.set(xlabel="level of the quantile", ylabel="share of the targets at or below it")
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    _legend(figure, comparison, lines)
    caption = (
        "Each learner's own distribution on the rows that it never learned: means over all its "
        "units, with 95% t intervals. A calibrated one follows the diagonal, and one that is too "
        "sure of itself is flatter."
    )
    yield Chart("calibration", "Calibration", caption, figure)


def _mean_with_band(ax: Any, method: str, units: Units, x: str, y: str) -> Any:
    """Draws the mean over units at each `x`, and gives its line. A unit's NaN leaves a gap."""
    points = sorted(group_by([point for unit in units for point in unit], x).items())
    places = [place for (place,), _ in points]
    estimates = [_estimate([point.get(y, np.nan) for point in same]) for _, same in points]
    mean, reach = np.transpose(estimates)
    ax.fill_between(places, mean - reach, mean + reach, color=colour(method), alpha=0.18, lw=0)
    (line,) = ax.plot(places, mean, color=colour(method), marker=marker(method), ms=2.5, lw=1.1)
    return line


def _estimate(values: list[float]) -> tuple[float, float]:
    """The mean, and half the width of its interval."""
    count = len(values)
    if count == 1:
        return values[0], 0
    error = np.std(values, ddof=1) / math.sqrt(count)
    return float(np.mean(values)), float(stdtrit(count - 1, 0.975) * error)


def _legend(figure: Any, comparison: Comparison, lines: dict[str, Any]) -> None:
    names = [label(comparison.label(method)) for method in lines]
    figure.legend(list(lines.values()), names, loc="outside upper center", ncols=2)
