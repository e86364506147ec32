"""Which method is best, and whether the evidence supports saying so."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearjax import statistics
from clearjax.core.text import number
from clearjax.learners.base import PREDICTOR
from clearjax.protocols.base import SERIES, Cell, Row
from clearjax.statistics import Estimate
from clearjax.study.record import Record, base_values, grid_columns, label_in, protocol_of
from clearjax.study.results import Results
from clearjax.study.summary import group_by, mark_best

LEVEL = 0.05
# The values that a measure can take, where they are not those of an error.
RANGES = {"r2": (-np.inf, 1), "generalized_r2": (-np.inf, 1), "interval_coverage": (0, 1)}

Table = list[list[str]]  # a header, then the lines


class Pair(NamedTuple):
    """The paired test of two methods in one measure."""

    metric: str
    first: str
    second: str
    difference: Estimate
    improvement: float  # the share of units in which the first is lower
    p_value: float  # after Holm's correction


class Comparison:
    """The scored head of each method under one condition, in a sweep at its best setting.

    With several streams the unit is the stream, because more seeds are not more weather. Where
    rows hold a series, it is that series' period, and the tests allow for correlation in time.
    """

    def __init__(self, record: Record, rows: list[Row], condition: Cell = ()) -> None:
        self.record, self.condition = record, dict(condition)
        self.measures = protocol_of(record).measures
        self.grid = [name for name in grid_columns(record) if name not in self.condition]
        self.all_rows = reported(rows, record)
        self.tuned_on = record["tune_on"] if len(self.all_rows) < len(rows) else []
        self.unit = "stream" if len(group_by(self.all_rows, "stream")) > 1 else "seed"
        self.in_time = self.unit == "seed" and all(SERIES in row for row in self.all_rows)
        chosen = {
            method: self._best_cell(same) for (method,), same in group_by(rows, "method").items()
        }
        self.rows = {method: same for method, same in chosen.items() if same}

    def label(self, method: str) -> str:
        return label_in(self.record, method)

    @property
    def choice(self) -> str:
        """How each method's setting was chosen."""
        if not any(self.measures.tuning in row for row in self.all_rows) and not self.tuned_on:
            return "at its first setting"
        choice = f"at the setting with its best {self.measures.heading(self.measures.tuning)}"
        if self.tuned_on:
            choice += f" on {', '.join(self.tuned_on)}, which are not reported"
        return choice

    @property
    def over(self) -> str:
        """What the intervals and tests are taken over."""
        return "periods" if self.in_time else f"{self.unit}s"

    @property
    def test(self) -> str:
        return "Diebold–Mariano" if self.in_time else "Wilcoxon"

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
        """The mean with its interval, or None if the measure does not apply."""
        values = self.values(self.rows[method], metric)
        if not values:
            return None
        if self._has_series(metric):
            estimate = statistics.serial_mean(_mean_series(self.rows[method], metric))
        else:
            estimate = statistics.mean(list(values.values()))
        is_error = metric in (*self.measures.main, self.measures.tuning)
        return estimate.within(*RANGES.get(metric, (0 if is_error else -np.inf, np.inf)))

    def setting(self, method: str) -> str:
        own, row = base_values(self.record, method), self.rows[method][0]
        return ", ".join(f"{name}={row[name]}" for name in self.grid if name in own)

    def ranking(self) -> list[str]:
        """The methods, the best first."""
        measure = self.measures.ranking
        return sorted(self.rows, key=lambda method: self._rank(self.rows[method], measure))

    def pairs(self, metric: str, methods: Sequence[tuple[str, str]] = ()) -> list[Pair]:
        """The tests of these pairs of methods, by default of all, corrected together."""
        found = []
        for first, second in methods or itertools.combinations(self.ranking(), 2):
            ours, theirs = self._paired(first, second, metric)
            if not ours:
                continue
            if self._has_series(metric):
                difference = statistics.serial_mean(np.subtract(ours, theirs))
                p_value = statistics.diebold_mariano(ours, theirs)
            else:
                difference = statistics.paired_difference(ours, theirs)
                p_value = statistics.wilcoxon(ours, theirs)
            improvement = statistics.probability_of_improvement(ours, theirs)
            found.append(Pair(metric, first, second, difference, improvement, p_value))
        corrected = statistics.holm([pair.p_value for pair in found]) if found else []
        return [pair._replace(p_value=p) for pair, p in zip(found, corrected, strict=True)]

    @cached_property
    def main_pairs(self) -> list[Pair]:
        """All pairs of a few methods; of many, the best against each of the others."""
        best, *others = self.ranking()
        chosen = [(best, other) for other in others] if len(others) > 4 else []
        return [pair for metric in self.measures.tested for pair in self.pairs(metric, chosen)]

    def verdict(self) -> str:
        return f"With {self.where}, {self._verdict()}" if self.condition else self._verdict()

    def _verdict(self) -> str:
        best, measure = self.ranking()[0], self.measures.ranking
        name, heading = self.label(best), self.measures.heading(measure)
        error = number(self.mean(self.rows[best], measure))
        rival = next((p for p in self.main_pairs if p.metric == measure and p.first == best), None)
        if rival is None:
            at = f" at its best setting, {self.setting(best)}" if self.setting(best) else ""
            return f"{name} has a {heading} of {error}{at}; no other method was compared."
        _, theirs = self._paired(best, rival.second, measure)
        gap, level = rival.difference, np.mean(theirs)
        lead = f"{-gap.value / level if level else 0:.1%} below {self.label(rival.second)}"
        if np.isfinite(gap.low):
            lead += f" (paired difference {with_interval(gap)} at 95%)"
        return f"{name} has the lowest {heading}, {error}, {lead}; {self._evidence(rival)}."

    def _evidence(self, pair: Pair) -> str:
        units, tests = pair.difference.units, sum(p.metric == pair.metric for p in self.main_pairs)
        # Wilcoxon's p is at least 2 / 2ⁿ, and Holm multiplies the smallest by the number of tests.
        needed = next(n for n in itertools.count(1) if tests * 2 / 2**n < LEVEL)
        if units < needed and not self.in_time:
            return f"a test of this comparison needs {needed} {self.over}, and it has {units}"
        established = pair.p_value < LEVEL and (self.in_time or pair.improvement > 0.5)
        verb = "support" if established else "do not establish"
        scope = " on this one stream" if self.unit == "seed" else ""
        test = f"{self.test} and Holm, p = {pair.p_value:.2g}"
        return f"the {units} {self.over} {verb} that lead{scope} ({test})"

    def _has_series(self, metric: str) -> bool:
        return self.in_time and metric in self.all_rows[0][SERIES]

    def _paired(self, first: str, second: str, metric: str) -> tuple[list[float], list[float]]:
        """Two methods' values from the runs that both have, so that pairs are like for like."""
        runs = [group_by(self.rows[method], "stream", "seed") for method in (first, second)]
        shared = [run for run in runs[0] if run in runs[1]]
        our_rows, their_rows = ([side[run][0] for run in shared] for side in runs)
        if shared and self._has_series(metric):
            return _mean_series(our_rows, metric), _mean_series(their_rows, metric)
        ours, theirs = self.values(our_rows, metric), self.values(their_rows, metric)
        units = [unit for unit in ours if unit in theirs]
        return [ours[unit] for unit in units], [theirs[unit] for unit in units]

    def _best_cell(self, rows: list[Row]) -> list[Row]:
        """A method's rows at its chosen setting.

        Reported rows never choose it, so without the tuning measure it needs streams to tune on.
        """
        tuning = [row for row in rows if row["stream"] in self.tuned_on]
        cells = group_by(tuning if self.tuned_on else rows, *self.grid)
        if not cells:  # it has not run on those streams: its first setting, and no choice
            return next(iter(group_by(rows, *self.grid).values()))
        metric = self.measures.tuning
        if tuning and metric not in tuning[0]:
            metric = self.measures.ranking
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
    conditions = protocol_of(results.record).Conditions.names()
    names = [name for name in results.record["grid"] if name in conditions]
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
    if estimate.undefined:
        text += f" ({estimate.undefined} undefined)"
    return text


def main_table(comparison: Comparison) -> Table:
    """The main measures with 95% intervals, the best method first."""
    measures = comparison.measures
    ranking = measures.heading(measures.ranking).removesuffix(" error")
    header = ["method", *map(measures.heading, measures.main), f"{ranking} IQM"]
    if comparison.grid:
        header.append("best setting")
    lines, values = [], []
    for method in comparison.ranking():
        errors = comparison.values(comparison.rows[method], measures.ranking)
        estimates = [comparison.estimate(method, metric) for metric in measures.main]
        estimates.append(statistics.interquartile_mean(list(errors.values())).within(0))
        values.append([estimate.value if estimate else np.nan for estimate in estimates])
        lines.append([comparison.label(method), *map(with_interval, estimates)])
        if comparison.grid:
            lines[-1].append(comparison.setting(method))
    for column, means in enumerate(zip(*values, strict=True), 1):
        mark_best(lines, column, means)
    return [header, *lines]


def pairs_table(comparison: Comparison) -> Table:
    lines = [
        [
            comparison.measures.heading(pair.metric),
            f"{comparison.label(pair.first)} − {comparison.label(pair.second)}",
            with_interval(pair.difference),
            f"{pair.improvement:.0%}",
            f"{pair.p_value:.2g}",
        ]
        for pair in comparison.main_pairs
    ]
    return [["metric", "pair", "difference", "first is lower", "p, Holm"], *lines]


def _mean_series(rows: Sequence[Row], metric: str) -> list[float]:
    """Each period's mean over the seeds."""
    return np.array([row[SERIES][metric] for row in rows], float).mean(axis=0).tolist()


def _defined_mean(values: list[float]) -> float:
    defined = [value for value in values if np.isfinite(value)]
    return sum(defined) / len(defined) if defined else np.nan
