"""Figures drawn from the rows of results."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

from clearjax.core.text import number
from clearjax.metrics.directions import ERRORS, LOWER
from clearjax.protocols.base import Row
from clearjax.report.style import Chart, colour, label, marker, panels, plain_log_ticks
from clearjax.statistics import Estimate
from clearjax.study.comparison import Comparison
from clearjax.study.record import grid_columns
from clearjax.study.summary import group_by

MOST_FEATURES = 30


def axis_name(comparison: Comparison, metric: str) -> str:
    """A measure's heading. One that is just called an error is an MSE."""
    heading = comparison.heading(metric)
    is_mse = metric in ERRORS and metric.endswith("_error") and "absolute" not in metric
    return f"{heading} (MSE)" if is_mse and not comparison.as_ratios else heading


def method_name(comparison: Comparison, method: str) -> str:
    """A method's label for a figure, with what its means leave out."""
    name, shortfall = label(comparison.label(method)), comparison.shortfall(method)
    return f"{name} ({shortfall})" if shortfall else name


def metric_intervals(comparison: Comparison) -> Iterator[Chart]:
    methods = comparison.ranking()
    shown: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for metric, method in itertools.product(comparison.measures.main, methods):
        if estimate := comparison.estimate(method, metric):
            shown[metric][method] = estimate
    heights = [0.55 + 0.22 * len(estimates) for estimates in shown.values()]
    figure, axes = panels(len(shown), float(np.mean(heights)), height_ratios=heights)
    for ax, (metric, estimates) in zip(axes, shown.items(), strict=True):
        for place, (method, estimate) in enumerate(estimates.items()):
            values = list(comparison.values(comparison.rows[method], metric).values())
            ax.plot(values, [place] * len(values), "|", color=colour(method), alpha=0.5, ms=9)
            ax.plot([estimate.low, estimate.high], [place] * 2, color=colour(method), lw=2.2)
            look = {"color": colour(method), "ms": 6.5, "mec": "white", "mew": 0.6}
            ax.plot(estimate.value, place, marker(method), **look)
        ax.set_yticks(range(len(estimates)), [method_name(comparison, m) for m in estimates])
        for best in comparison.contenders(metric)[:1]:
            ax.get_yticklabels()[list(estimates).index(best)].set_fontweight("bold")
        ax.set_ylim(len(estimates) - 0.4, -0.6)
        ax.set_xlabel(axis_name(comparison, metric))
        if comparison.is_geometric(metric):
            ax.set_xscale("log")
            ax.axvline(1, color="grey", lw=0.8)
            plain_log_ticks(ax.xaxis, ax.get_xlim())
            continue
        if comparison.limits(metric) == (0, np.inf):
            ax.set_xlim(0, None)
        ax.locator_params(axis="x", nbins=6)
    caption = f"Means with 95% intervals; each tick is one {comparison.unit}. The best is bold."
    yield Chart("metrics", "The main measures", caption, figure)


def per_stream(comparison: Comparison) -> Iterator[Chart]:
    if comparison.unit != "stream":
        return
    methods = comparison.ranking()
    measure = comparison.measures.ranking
    errors = [comparison.values(comparison.rows[method], measure) for method in methods]
    streams = list(dict.fromkeys(stream for values in errors for stream in values))
    table = np.array([[values.get(stream, np.nan) for values in errors] for stream in streams])
    figure, (ax,) = panels(1, 1.1 + 0.21 * len(streams))
    names = [comparison.label(method) for method in methods]
    is_error = comparison.goal(measure) == LOWER and measure in ERRORS
    if is_error and not comparison.as_ratios:
        ranked = [not (comparison.is_bound(m) or comparison.diverged(m)) for m in methods]
        best = np.fmin.reduce(np.where(ranked, table, np.nan), axis=1, keepdims=True)
        ratios = table / np.where(best > 0, best, np.nan)
        form = "{:.1f}" if len(methods) > 7 else "{:.2f}"
        image = heat_map(ax, ratios, streams, names, form, LogNorm(1, 3))
        bar = figure.colorbar(image, location="top", aspect=35, extend="max", pad=0.01)
        bar.set_label(f"{comparison.measures.heading(measure)} over the stream's best")
        plain_log_ticks(bar.ax.xaxis, [1, 3])
        caption = "1 marks the best method on a stream. Errors are means over seeds."
    else:
        heat_map(ax, table, streams, names)
        ax.set_title(comparison.heading(measure))
        caption = "Means over seeds. Darker is higher."
    ax.set(xlabel="method", ylabel="stream")
    yield Chart("streams", "Stream by stream", caption, figure)


def ablation(comparison: Comparison, rows: Sequence[Row]) -> Iterator[Chart]:
    shown = {method: same[0] for method, same in comparison.rows.items()}
    axes = grid_columns(comparison.record)
    chosen = [
        r for r in rows if r["method"] in shown and all(r[n] == shown[r["method"]][n] for n in axes)
    ]
    gains = {
        key: comparison.mean(same, "generalized_r2")
        for key, same in group_by(chosen, "method", "feature").items()
    }
    if not gains:
        return
    methods = [method for method in comparison.ranking() if any(method == key[0] for key in gains)]
    features = sorted({key[1] for key in gains}, key=lambda f: (-gains.get((methods[0], f), 0), f))
    features = features[:MOST_FEATURES]
    figure, (ax,) = panels(1, 1 + 0.26 * len(features))
    for method in methods:
        values = [gains.get((method, feature), np.nan) for feature in features]
        ax.plot(
            values,
            range(len(features)),
            marker(method),
            color=colour(method),
            label=label(comparison.label(method)),
        )
    ax.axvline(0, color="grey", lw=0.8)
    ax.set_yticks(range(len(features)), [label(feature) for feature in features])
    ax.grid(axis="y", color="#eeeeee")
    ax.set(xlabel="generalised R² of the feature", ylim=(len(features) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=2)
    caption = (
        "The share of the prediction error that a feature removes, against the same method "
        "trained without it. Features that can stand in for each other all score low. "
        f"The top {MOST_FEATURES} at most are shown."
    )
    yield Chart("ablation", "What each feature adds", caption, figure)


def heat_map(
    ax: Any,
    table: np.ndarray,
    rows: Sequence[Any],
    columns: Sequence[Any],
    form: str = "",
    norm: Any = None,
) -> Any:
    """Draws the table with each value in its cell, and returns the image for a colour bar."""
    image = ax.imshow(table, cmap="Purples", norm=norm, aspect="auto")
    ax.set_yticks(range(len(rows)), [label(name) for name in rows])
    crowded = max(len(label(name)) for name in columns) * len(columns) > 44
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(columns)), [label(name) for name in columns], **slant)
    shades = np.ma.filled(image.norm(np.ma.masked_invalid(table)), 0)
    for (y, x), value in np.ndenumerate(table):
        text = form.format(value) if form else number(value)
        if np.isnan(value):
            text = "n/a"
        ink = "white" if shades[y, x] > 0.6 else "black"
        size = 7 if len(columns) > 7 else 8.5
        ax.text(x, y, text, ha="center", va="center", color=ink, size=size, in_layout=False)
    return image
