"""A comparison as tables of text."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from clearjax import statistics
from clearjax.core.text import number
from clearjax.metrics.directions import HIGHER, LOWER
from clearjax.protocols.base import Row
from clearjax.statistics import Estimate
from clearjax.study.comparison import Comparison, Pair
from clearjax.study.summary import group_by, mark_best

Table = list[list[str]]  # a header, then the lines


def by_condition(compared: Sequence[Comparison], table: Callable[[Comparison], Table]) -> Table:
    """The comparisons' tables as one, with a first column for each axis of the conditions."""
    lines = [[*map(str, c.condition.values()), *line] for c in compared for line in table(c)[1:]]
    return [[*compared[0].condition, *table(compared[0])[0]], *lines]


def with_interval(estimate: Estimate | None, count_undefined: bool = True) -> str:
    if estimate is None:
        return "n/a"
    text = number(estimate.value)
    if np.isfinite(estimate.low):
        text += f" [{number(estimate.low)}, {number(estimate.high)}]"
    if estimate.undefined and count_undefined:
        text += f" ({estimate.undefined} undefined)"
    return text


def main_table(comparison: Comparison) -> Table:
    """The main measures with 95% intervals, the best method first."""
    measures, methods = comparison.measures, comparison.ranking()
    header, lines = ["method"], [[comparison.label(method)] for method in methods]

    def add(heading: str, cells: Sequence[str], losses: Sequence[float] = ()) -> None:
        header.append(heading)
        for line, cell in zip(lines, cells, strict=True):
            line.append(cell)
        if losses:
            mark_best(lines, len(header) - 1, losses)

    for metric in measures.main:
        cells = [_mean_cell(comparison, method, metric) for method in methods]
        add(comparison.heading(metric), cells, [comparison.standing(m, metric) for m in methods])

    leading, goal = measures.ranking, comparison.goal(measures.ranking)
    contenders = comparison.contenders(leading)
    if comparison.as_ratios:
        ranks = comparison.mean_ranks
        cells = [f"{ranks[m]:.2f}" if m in ranks else "n/a" for m in methods]
        add(
            "mean rank",
            cells,
            [ranks.get(m, np.nan) if m in contenders else np.nan for m in methods],
        )
    elif goal in (LOWER, HIGHER):
        middles = {method: _interquartile_mean(comparison, method) for method in methods}
        cells = [with_interval(middles[m], not comparison.diverged(m)) for m in methods]
        sign = -1 if goal == HIGHER else 1
        losses = {m: sign * each.value for m, each in middles.items() if each and m in contenders}
        heading = f"{measures.heading(leading).removesuffix(' error')} IQM"
        add(heading, cells, [losses.get(method, np.nan) for method in methods])
    if comparison.grid:
        add("best setting", [comparison.setting(method) for method in methods])
    return [header, *lines]


def _mean_cell(comparison: Comparison, method: str, metric: str) -> str:
    """The leading measure's cell also says what the method's means leave out."""
    estimate, reason = comparison.estimate(method, metric), comparison.why_unranked(method)
    if reason and metric == comparison.measures.ranking:
        return f"{with_interval(estimate, count_undefined=False)} ({reason})"
    return with_interval(estimate, count_undefined=not comparison.diverged(method))


def _interquartile_mean(comparison: Comparison, method: str) -> Estimate | None:
    metric = comparison.measures.ranking
    values = list(comparison.values(comparison.rows[method], metric).values())
    if not values:
        return None
    return statistics.interquartile_mean(values).within(*comparison.limits(metric))


def pairs_table(comparison: Comparison) -> Table:
    line = partial(_pair_line, comparison)
    header = ["metric", "pair", "difference", "first is better", "p, Holm"]
    return [header, *map(line, comparison.main_pairs)]


def _pair_line(comparison: Comparison, pair: Pair) -> list[str]:
    heading, first, second = comparison.heading(pair.metric), pair.first, pair.second
    operation, difference = "−", pair.difference
    if comparison.is_geometric(pair.metric):
        heading = comparison.measures.heading(pair.metric)
        operation, difference = "/", difference.exponentiated()
    if comparison.goal(pair.metric) not in (LOWER, HIGHER):
        heading += ", distance from nominal"
    return [
        heading,
        f"{comparison.label(first)} {operation} {comparison.label(second)}",
        with_interval(difference),
        f"{pair.improvement:.0%}",
        f"{pair.p_value:.2g}",
    ]


def streams_table(comparison: Comparison) -> Table:
    """The leading measure in each stream's own units, with 95% intervals over its seeds."""
    metric, methods = comparison.measures.ranking, comparison.ranking()
    streams = [stream for (stream,) in group_by(comparison.all_rows, "stream")]

    def cell(rows: list[Row]) -> str:
        values, divergence = [r[metric] for r in rows if metric in r], comparison.divergence(rows)
        if not values:
            return "n/a"
        estimate = statistics.mean(values).within(*comparison.limits(metric))
        text = with_interval(estimate, not divergence)
        return f"{text} ({divergence})" if divergence else text

    lines = []
    for method in methods:
        own = group_by(comparison.rows[method], "stream")
        lines.append([comparison.label(method), *(cell(own[stream,]) for stream in streams)])
    return [["method", *streams], *lines]
