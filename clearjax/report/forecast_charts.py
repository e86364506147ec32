"""The fan of a forecast: for a backtest's report, and after a model's history."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clearjax.report import style

BANDS = ((0.05, 0.95), (0.25, 0.75))  # from the widest
MOST_LABELS = 5
COLOUR = style.COLOURS[3]


class SiteFan(NamedTuple):
    """One site's panel. Both tables are indexed by rising local times."""

    name: str
    history: pd.Series
    forecast: pd.DataFrame  # `prediction`, and a column for each level of `BANDS`


def history_and_fans(
    sites: Sequence[SiteFan], target: str, labels: Callable[[np.ndarray], list[str]] | None
) -> Figure:
    """`labels` names local times, if the table has periods in their place."""
    columns = 1 if len(sites) <= 3 else 2
    figure, panels = style.panels(
        -(-len(sites) // columns), 2.6 if len(sites) == 1 else 1.7, columns
    )
    figure.set_figwidth(1.5 * style.WIDTH + 2 * (columns - 1))
    for axes, (name, history, forecast) in zip(panels, sites, strict=False):
        times = forecast.index.to_numpy()
        dots = {"marker": ".", "markersize": 2.5 if history.isna().any() else 0}
        axes.plot(history.index, history, color="black", linewidth=0.9, label="history", **dots)
        marker = "." if len(times) <= 12 else ""
        axes.plot(times, forecast["prediction"], color=COLOUR, marker=marker, label="prediction")
        for low, high in BANDS:
            edges = forecast[low].to_numpy(), forecast[high].to_numpy()
            band(axes, times, *edges, 0.2, COLOUR, f"{low:.0%} to {high:.0%}")
        axes.set_title(style.label(name))
        every = np.union1d(history.index.to_numpy(times.dtype), times)
        if labels:
            labelled(axes, every, labels(every))
        else:
            dates(axes, every)
    for axes in panels[len(sites) :]:
        axes.remove()
    lines, names = panels[0].get_legend_handles_labels()
    key = figure.legend(lines, names, loc="outside upper left", ncols=len(names))
    key.legend_handles[-1].set_alpha(0.36)  # type: ignore[union-attr]  # it lies on the wider band
    figure.supylabel(style.label(target), fontsize="medium")
    return figure


def band(
    axes: Axes,
    times: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    alpha: float,
    colour: str,
    label: str = "",
) -> None:
    if len(times) == 1:  # an area would have no width
        axes.vlines(times, low, high, linewidth=8, alpha=alpha, color=colour, label=label)
    else:
        axes.fill_between(times, low, high, linewidth=0, alpha=alpha, color=colour, label=label)


def dates(axes: Axes, times: Sequence[Any] | np.ndarray) -> None:
    """Ticks for rising times, and their span below."""
    axes.set_xlabel(f"{pd.Timestamp(times[0]):%Y-%m-%d} to {pd.Timestamp(times[-1]):%Y-%m-%d}")
    locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    # The offset would name the last tick's month, which a week may only just reach.
    axes.xaxis.set_major_formatter(
        matplotlib.dates.ConciseDateFormatter(locator, show_offset=False)
    )


def labelled(axes: Axes, times: np.ndarray, labels: Sequence[str]) -> None:
    """Ticks at a few of the times, counted from the last."""
    few = slice(None, None, -max(1, -(-len(times) // MOST_LABELS)))
    axes.set_xticks(times[few], [*map(style.label, labels[few])])
