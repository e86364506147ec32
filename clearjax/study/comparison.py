"""Which method is best, and whether the evidence supports saying so."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearjax import statistics
from clearjax.core.text import number
from clearjax.learners.base import PREDICTOR
from clearjax.protocols.phases.scenario import Scenario
from clearjax.statistics import Estimate
from clearjax.study.grid import Cell, columns_of
from clearjax.study.record import Record, base_values, label_in
from clearjax.study.results import Results
from clearjax.study.summary import MAIN_METRICS, group_by, mark_best
from clearjax.study.unit_files import Row

LEVEL = 0.05
RANGES = dict.fromkeys((*MAIN_METRICS, "prequential_error", "mse", "rmse", "mae"), (0.0, np.inf))
RANGES |= {"r2": (-np.inf, 1), "generalized_r2": (-np.inf, 1), "interval_coverage": (0, 1)}

Table = list[list[str]]  # a header, then the lines


class Pair(NamedTuple):
    metric: str
    first: str
    second: str
    difference: Estimate
    improvement: float
    p_value: float  # after Holm's correction


class Comparison:
    """The scored head of each method under one condition, in a sweep at its best setting.

    With several streams the unit is the stream, because more seeds are not more weather.
    """

    def __init__(self, record: Record, rows: list[Row], condition: Cell = ()) -> None:
        self.record, self.condition = record, dict(condition)
        self.grid = [name for name in columns_of(record["grid"]) if name not in self.condition]
        self.all_rows = reported(rows, record)
        self.tuned_on = record["tune_on"] if len(self.all_rows) < len(rows) else []
        self.unit = "stream" if len(group_by(self.all_rows, "stream")) > 1 else "seed"
        self.rows = {m: self._best_cell(same) for (m,), same in group_by(rows, "method").items()}
        self.rows = {method: chosen for method, chosen in self.rows.items() if chosen}

    def label(self, method: str) -> str:
        return label_in(self.record, method)

    @property
    def choice(self) -> str:
        """How each method's setting was chosen."""
        where = f" on {', '.join(self.tuned_on)}, which are not reported" * bool(self.tuned_on)
        return f"at the setting with its best prequential error{where}"

    @property
    def where(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.condition.items())

    def values(self, rows: Sequence[Row], metric: str) -> dict[object, float]:
        """One number for each unit to which the metric applies."""
        units = group_by([row for row in rows if metric in row], self.unit)
        return {unit: _defined_mean([r[metric] for r in same]) for (unit,), same in units.items()}

    def mean(self, rows: Sequence[Row], metric: str) -> float:
        return _defined_mean(list(self.values(rows, metric).values()))

    def estimate(self, method: str, metric: str) -> Estimate | None:
        values = self.values(self.rows[method], metric)
        return (
            statistics.mean(list(values.values())).within(*RANGES.get(metric, (-np.inf, np.inf)))
            if values
            else None
        )

    def setting(self, method: str) -> str:
        own, row = base_values(self.record, method), self.rows[method][0]
        return ", ".join(f"{name}={row[name]}" for name in self.grid if name in own)

    def ranking(self) -> list[str]:
        return sorted(
            self.rows, key=lambda method: self._rank(self.rows[method], "prediction_error")
        )

    def pairs(self, metric: str, methods: Sequence[tuple[str, str]] = ()) -> list[Pair]:
        """By default every pair of methods, corrected together."""
        found = []
        for first, second in methods or itertools.combinations(self.ranking(), 2):
            if any(sides := self._paired(first, second, metric)):
                difference = statistics.paired_difference(*sides)
                chance = statistics.probability_of_improvement(*sides)
                found.append(
                    Pair(metric, first, second, difference, chance, statistics.wilcoxon(*sides))
                )
        corrected = statistics.holm([pair.p_value for pair in found]) if found else []
        return [pair._replace(p_value=p) for pair, p in zip(found, corrected, strict=True)]

    @cached_property
    def main_pairs(self) -> list[Pair]:
        """All pairs of a few methods; of many, the best against each of the others."""
        best, *others = self.ranking()
        chosen = [(best, other) for other in others] if len(others) > 4 else []
        metrics = ("prediction_error", "forgetting_ratio")
        return [pair for metric in metrics for pair in self.pairs(metric, chosen)]

    def verdict(self) -> str:
        return f"With {self.where}, {self._verdict()}" if self.condition else self._verdict()

    def _verdict(self) -> str:
        name = self.label(best := self.ranking()[0])
        error = number(self.mean(self.rows[best], "prediction_error"))
        rival = next((p for p in self.main_pairs if p[:2] == ("prediction_error", best)), None)
        if rival is None:
            at = f" at its best setting, {self.setting(best)}" if self.setting(best) else ""
            return f"{name} has a prediction error of {error}{at}; no other method was compared."
        theirs = np.mean(self._paired(best, rival.second, "prediction_error")[1])
        gap = rival.difference
        lead = f"{-gap.value / theirs if theirs else 0:.1%} below {self.label(rival.second)}"
        if np.isfinite(gap.low):
            lead += f" (paired difference {with_interval(gap)} at 95%)"
        return f"{name} has the lowest prediction error, {error}, {lead}; {self._evidence(rival)}."

    def _evidence(self, pair: Pair) -> str:
        units, tests = pair.difference.units, sum(p.metric == pair.metric for p in self.main_pairs)
        # Wilcoxon's p is at least 2 / 2ⁿ, and Holm multiplies the smallest by the number of tests.
        needed = next(n for n in itertools.count(1) if tests * 2 / 2**n < LEVEL)
        if units < needed:
            return f"a test of this comparison needs {needed} {self.unit}s, and it has {units}"
        verb = "support" if pair.p_value < LEVEL and pair.improvement > 0.5 else "do not establish"
        scope = " on this one stream" * (self.unit == "seed")
        test = f"Wilcoxon and Holm, p = {pair.p_value:.2g}"
        return f"the {units} {self.unit}s {verb} that lead{scope} ({test})"

    def _paired(self, first: str, second: str, metric: str) -> tuple[list[float], list[float]]:
        """Only runs that both methods have, so that the pairs are like for like."""
        runs = [group_by(self.rows[method], "stream", "seed") for method in (first, second)]
        ours, theirs = (
            self.values([side[run][0] for run in runs[0] if run in runs[1]], metric)
            for side in runs
        )
        units = [unit for unit in ours if unit in theirs]
        return [ours[unit] for unit in units], [theirs[unit] for unit in units]

    def _best_cell(self, rows: list[Row]) -> list[Row]:
        """Never by reported evaluation rows, so an offline method needs streams to tune on."""
        tuning = [row for row in rows if row["stream"] in self.tuned_on]
        cells = group_by(tuning if self.tuned_on else rows, *self.grid)
        if not cells:  # it has not run on those streams: its first setting, and no choice
            return next(iter(group_by(rows, *self.grid).values()))
        offline = bool(tuning) and "prequential_error" not in tuning[0]
        metric = "prediction_error" if offline else "prequential_error"
        most_runs = max(map(len, cells.values()))
        complete = [cell for cell in cells if len(cells[cell]) == most_runs]
        best = min(complete, key=lambda cell: self._rank(cells[cell], metric))
        return [r for r in group_by(rows, *self.grid)[best] if r["stream"] not in self.tuned_on]

    def _rank(self, rows: Sequence[Row], metric: str) -> float:
        values = list(self.values(rows, metric).values())
        return float(np.mean(values)) if values and np.isfinite(values).all() else np.inf


def reported(rows: list[Row], record: Record) -> list[Row]:
    """Without the streams that were tuned on, once there are others."""
    return [row for row in rows if row["stream"] not in record["tune_on"]] or rows


def scored_rows(results: Results) -> list[Row]:
    return group_by(results.rows, "head").get((PREDICTOR,), results.rows)


def comparisons(results: Results) -> list[Comparison]:
    """One for each condition of the grid. A user cannot choose those, so they are never tuned."""
    names = [name for name in results.record["grid"] if name in Scenario.names()]
    return [
        Comparison(results.record, rows, tuple(zip(names, values, strict=True)))
        for values, rows in group_by(scored_rows(results), *names).items()
    ]


def by_condition(compared: Sequence[Comparison], table: Callable[[Comparison], Table]) -> Table:
    """The comparisons' tables as one, with a first column for each axis of the conditions."""
    lines = [[*map(str, c.condition.values()), *line] for c in compared for line in table(c)[1:]]
    return [[*compared[0].condition, *table(compared[0])[0]], *lines]


def with_interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "n/a"
    text = number(estimate.value)
    if np.isfinite(estimate.low):
        text += f" [{number(estimate.low)}, {number(estimate.high)}]"
    return text + f" ({estimate.undefined} undefined)" * bool(estimate.undefined)


def main_table(comparison: Comparison) -> Table:
    """The three metrics with 95% intervals, the best method first."""
    header = ["method", *(metric.replace("_", " ") for metric in MAIN_METRICS), "prediction IQM"]
    lines, values = [], []
    for method in comparison.ranking():
        errors = comparison.values(comparison.rows[method], "prediction_error")
        estimates = [comparison.estimate(method, metric) for metric in MAIN_METRICS]
        estimates.append(statistics.interquartile_mean(list(errors.values())).within(0))
        values.append([estimate.value if estimate else np.nan for estimate in estimates])
        setting = [comparison.setting(method)] * bool(comparison.grid)
        lines.append([comparison.label(method), *map(with_interval, estimates), *setting])
    for column, means in enumerate(zip(*values, strict=True), 1):
        mark_best(lines, column, means)
    return [header + ["best setting"] * bool(comparison.grid), *lines]


def pairs_table(comparison: Comparison) -> Table:
    lines = [
        [
            *(pair.metric.replace("_", " "), " − ".join(map(comparison.label, pair[1:3]))),
            *(with_interval(pair.difference), f"{pair.improvement:.0%}", f"{pair.p_value:.2g}"),
        ]
        for pair in comparison.main_pairs
    ]
    return [["metric", "pair", "difference", "first is lower", "p, Holm"], *lines]


def _defined_mean(values: list[float]) -> float:
    defined = [value for value in values if np.isfinite(value)]
    return sum(defined) / len(defined) if defined else np.nan
