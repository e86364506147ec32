"""What the trainings did and what they cost, from each unit's metrics."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.lines import Line2D

from clearjax.learners.base import LOSSES
from clearjax.protocols.base import Row
from clearjax.report.style import Chart, colour, label, marker, panels, plain_log_ticks
from clearjax.report.summary_charts import axis_name, method_name
from clearjax.study.comparison import Comparison
from clearjax.study.results import Results, identity

MOST_PANELS = 5
LOOKS = {"training": {"ls": "-"}, "validation": {"ls": "--", "mfc": "white"}}


def losses(comparison: Comparison, results: Results) -> Iterator[Chart]:
    firsts = {method: comparison.rows[method][0] for method in comparison.ranking()}
    shown: dict[str, list[Row]] = {}
    for method, row in firsts.items():
        updates = results.units[identity(row, results.record)].metrics.losses
        own = [update for update in updates if update["head"] == row["head"]]
        if own and len(shown) < MOST_PANELS:
            shown[method] = own
    if not shown:
        return
    figure, axes = panels(len(shown), 1.25 if len(shown) > 1 else 2, sharex=True)
    for ax, (method, updates) in zip(axes, shown.items(), strict=True):
        for kind, look in zip(LOSSES, LOOKS.values(), strict=True):
            points = ([update[name] for update in updates] for name in ("row", kind))
            ax.plot(*points, color=colour(method), marker="o", ms=3.5, lw=1.1, **look)
        ax.set(title=label(comparison.label(method)), ylim=(0, None))
    axes[-1].set_xlabel("row")
    figure.supylabel("loss, on scaled values", size="medium")
    keys = [Line2D([], [], color="k", marker="o", ms=3.5, **look) for look in LOOKS.values()]  # type: ignore[arg-type]
    figure.legend(keys, list(LOOKS), loc="outside upper center", ncols=2)
    first = firsts[next(iter(shown))]
    caption = (
        f"Stream {first['stream']}, seed {first['seed']}: the {first['head']}'s loss after each "
        "update, without any penalty. Behind a novelty gate the training rows are the hard ones."
    )
    yield Chart("losses", "Losses of each update", caption, figure)


def cost(comparison: Comparison, costs: Mapping[str, str]) -> Iterator[Chart]:
    """The leading measure against each of these columns, by their names in the figure."""
    measure, rows = comparison.measures.ranking, comparison.all_rows
    cells = {
        m: comparison.cells(m) for m in comparison.ranking() if comparison.estimate(m, measure)
    }
    shown = [name for name in costs if any(row.get(name) for row in rows)]
    if not shown or (len(cells) < 2 and not comparison.record["searched"]):
        return
    figure, axes = panels(len(shown), 1.7 + 0.1 * len(cells) / len(shown), sharey=True)
    for ax, name in zip(axes, shown, strict=True):
        spent: list[float] = []
        for method, tried in cells.items():
            sound = [cell for cell in tried if not comparison.divergence(cell)]
            x, y = ([comparison.mean(cell, each) for cell in sound] for each in (name, measure))
            ax.plot(x, y, marker(method), color=colour(method), ms=3.5, alpha=0.35, mew=0)
            chosen = [comparison.mean(comparison.rows[method], each) for each in (name, measure)]
            look = {"color": colour(method), "label": method_name(comparison, method), "ms": 7}
            ax.plot(*chosen, marker(method), clip_on=False, **look)
            spent += [*x, chosen[0]]
        ax.set_xlabel(costs[name])
        if all(value > 0 for value in spent if np.isfinite(value)) and np.isfinite(spent).any():
            ax.set_xscale("log")
            plain_log_ticks(ax.xaxis, spent)
    if comparison.limits(measure) == (0, np.inf):
        axes[0].set_ylim(0, 1.05 * axes[0].get_ylim()[1])
    figure.supylabel(axis_name(comparison, measure), size="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    caption = "Means for one unit, without the time to compile."
    if any(len(tried) > 1 for tried in cells.values()):
        caption += " Small marks are the other settings that were tried and did not diverge."
    yield Chart("cost", "Error against cost", caption, figure)
