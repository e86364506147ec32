"""How the measures move along a sweep's axes: a line for one axis, heat maps for more."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from clearjax.protocols.base import Row
from clearjax.report.style import Chart, colour, label, marker, panels, plain_log_ticks
from clearjax.report.summary_charts import heat_map
from clearjax.study.comparison import Comparison
from clearjax.study.record import base_values
from clearjax.study.summary import group_by
from clearjax.study.unit_files import folder_name


def sweep(comparison: Comparison) -> Iterator[Chart]:
    if comparison.record["searched"]:
        yield from _draws(comparison)
        return
    along: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    unmoved = {}
    for (method,), rows in group_by(comparison.all_rows, "method").items():
        read = base_values(comparison.record, method)
        axes = [name for name in comparison.grid if name in read and len(group_by(rows, name)) > 1]
        if len(axes) > 1:
            yield _maps(comparison, method, rows, axes)
        elif axes:
            along[axes[0]][method] = rows
        else:
            unmoved[method] = rows
    for axis, methods in along.items():
        name = "sweep" if len(along) == 1 else folder_name(f"sweep-along-{axis}")
        yield _lines(comparison, name, axis, methods, unmoved)


def _shown(comparison: Comparison) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*comparison.measures.main, comparison.measures.tuning]))


def _draws(comparison: Comparison) -> Iterator[Chart]:
    """A search fills no grid, so each axis gets a panel with a mark for each cell."""
    metric, record = comparison.measures.ranking, comparison.record
    cells = {method: comparison.cells(method) for method in comparison.ranking()}
    moved = {
        axis: [m for m in cells if axis in base_values(record, m) and len(cells[m]) > 1]
        for axis in record["searched"]
    }
    moved = {axis: methods for axis, methods in moved.items() if methods}
    if not moved:
        return
    figure, axes = panels(len(moved), 1.8, sharey=True)
    keys = {}
    for ax, (axis, methods) in zip(axes, moved.items(), strict=True):
        values = dict.fromkeys(cell[0][axis] for method in methods for cell in cells[method])
        places = _places(ax, list(values), label_each=False)
        for method in methods:
            sound = [cell for cell in cells[method] if not comparison.divergence(cell)]
            x, y = [places[c[0][axis]] for c in sound], [comparison.mean(c, metric) for c in sound]
            (keys[method],) = ax.plot(x, y, marker(method), color=colour(method), ms=4.5)
            chosen = comparison.rows[method]
            place = places[chosen[0][axis]], comparison.mean(chosen, metric)
            ax.plot(*place, "o", color=colour(method), mfc="none", ms=11)
        ax.set_xlabel(label(axis))
    figure.supylabel(comparison.heading(metric), size="medium")
    names = [label(comparison.label(method)) for method in keys]
    figure.legend(keys.values(), names, loc="outside upper center", ncols=2)
    caption = (
        f"Each mark is a setting that did not diverge, as a mean over {comparison.unit}s. "
        "A ring marks the chosen one."
    )
    yield Chart("search", "The search", caption, figure)


def _lines(
    comparison: Comparison,
    name: str,
    axis: str,
    methods: dict[str, list[Row]],
    unmoved: dict[str, list[Row]],
) -> Chart:
    metrics = [m for m in _shown(comparison) if any(m in rows[0] for rows in methods.values())]
    values = list(dict.fromkeys(row[axis] for rows in methods.values() for row in rows))
    figure, axes = panels(len(metrics), 1.35 + 0.05 * len(methods | unmoved), sharex=True)
    places = _places(axes[-1], values)
    for ax, metric in zip(axes, metrics, strict=True):
        for method, rows in methods.items():
            cells = sorted(group_by(rows, axis).items(), key=lambda cell: places[cell[0][0]])
            x = [places[value] for (value,), _ in cells]
            cut = [comparison.interval(same, metric) for _, same in cells]
            mean, low, high = np.array([(each.value, each.low, each.high) for each in cut]).T
            ax.fill_between(x, low, high, color=colour(method), alpha=0.18, lw=0)
            look = {"color": colour(method), "marker": marker(method), "ms": 4}
            ax.plot(x, mean, label=label(comparison.label(method)), **look)
        for method, rows in unmoved.items():
            look = {"color": colour(method), "ls": "--", "lw": 1}
            level = [comparison.mean(rows, metric)] * 2
            span = min(places.values()), max(places.values())
            ax.plot(span, level, label=label(comparison.label(method)), **look)
        ax.set_title(comparison.heading(metric))
    axes[-1].set_xlabel(label(axis))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    caption = f"Means with 95% bands over {comparison.over}."
    caption += _lost_runs(
        comparison, [row for rows in (methods | unmoved).values() for row in rows]
    )
    if unmoved:
        caption += " A dashed method does not move along this axis."
    return Chart(name, f"The sweep, along {axis}", caption, figure)


def _lost_runs(comparison: Comparison, rows: list[Row]) -> str:
    lost = sum(map(comparison.has_diverged, rows))
    return f" {lost} of {len(rows)} runs diverged; means are of the finite values." if lost else ""


def _places(ax: Any, values: list[Any], label_each: bool = True) -> dict[Any, float]:
    """Numbers stand at their size, on a log scale if they span one; all else in order."""
    numeric = all(type(value) in (int, float) for value in values)
    ranked = sorted(values) if numeric else values
    wide = numeric and ranked[-1] > 20 * min(value for value in (*ranked, np.inf) if value > 0)
    if wide and ranked[0] > 0:
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis, ranked)
    to_scale = numeric and (not wide or ranked[0] > 0)
    places = {value: value if to_scale else rank for rank, value in enumerate(ranked)}
    if (len(places) <= 8 and label_each) or not to_scale:
        ax.set_xticks([*places.values()], [f"{v:g}" if numeric else label(v) for v in places])
        ax.minorticks_off()
    return places


def _maps(comparison: Comparison, method: str, rows: list[Row], axes: list[str]) -> Chart:
    across, down, *rest = axes
    metrics = [metric for metric in (*_shown(comparison), "updates") if metric in rows[0]]
    cells = group_by(rows, down, across)
    ys, xs = (list(dict.fromkeys(values)) for values in zip(*cells, strict=True))
    figure, panes = panels(len(metrics), 0.45 + 0.24 * len(ys), sharex=True)
    for ax, metric in zip(panes, metrics, strict=True):
        table = [[comparison.mean(cells.get((y, x), []), metric) for x in xs] for y in ys]
        heat_map(ax, np.array(table), ys, xs)
        ax.set_title(comparison.heading(metric))
    figure.supylabel(label(down), size="medium")
    panes[-1].set_xlabel(label(across))
    averaged = "".join(f", and over {name}" for name in rest)
    caption = f"Means over {comparison.unit}s{averaged}. In each panel, darker is higher."
    caption += _lost_runs(comparison, rows)
    title = f"The sweep, for {comparison.label(method)}"
    return Chart(folder_name(f"sweep-{method}"), title, caption, figure)
