"""What the trainings did and what they cost, from each unit's metrics."""

from collections.abc import Iterator

from matplotlib.lines import Line2D

from clearjax.learners.base import LOSSES
from clearjax.protocols.base import Row
from clearjax.report.style import Chart, colour, label, marker, panels, plain_log_ticks
from clearjax.report.summary_charts import axis_name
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


def cost(comparison: Comparison) -> Iterator[Chart]:
    timed = {
        m: comparison.rows[m] for m in comparison.ranking() if "seconds" in comparison.rows[m][0]
    }
    if len(timed) < 2:
        return
    figure, (ax,) = panels(1, 2.2 + 0.1 * len(timed))
    measure = comparison.measures.ranking
    seconds = [comparison.mean(rows, "seconds") for rows in timed.values()]
    for (method, rows), taken in zip(timed.items(), seconds, strict=True):
        look = {"color": colour(method), "label": label(comparison.label(method)), "ms": 7}
        ax.plot(taken, comparison.mean(rows, measure), marker(method), **look)
    ax.set(xscale="log", xlabel="seconds for one unit", ylabel=axis_name(comparison, measure))
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    plain_log_ticks(ax.xaxis, seconds)
    figure.legend(loc="outside upper center", ncols=2)
    yield Chart("cost", "Error against time", "Means, without the time to compile.", figure)
