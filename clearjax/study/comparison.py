"""Which method is best, and whether the evidence supports saying so."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearjax import statistics
from clearjax.metrics import directions
from clearjax.metrics.directions import AIMED_COVERAGE, HIGHER, LOWER, Goal
from clearjax.protocols.base import SERIES, Cell, Row
from clearjax.statistics import Estimate
from clearjax.study.choice import goal_of, is_users, measures_of
from clearjax.study.ratios import Relative, relative_to_reference, units_differ
from clearjax.study.record import Record, base_values, grid_columns, label_in, protocol_of
from clearjax.study.results import Results, scored_rows
from clearjax.study.summary import defined_mean, group_by

LEVEL = 0.05
ALL_PAIRS_UP_TO = 5  # methods


class Pair(NamedTuple):
    """The paired test of two methods in one measure."""

    metric: str
    first: str
    second: str
    difference: Estimate  # of what `Comparison.tested_values` gives
    improvement: float  # the share of units in which the first is better
    p_value: float  # after Holm's correction


class Comparison:
    """The scored head of each method under one condition, in a sweep at its best setting.

    With several streams the unit is the stream, because more seeds are not more weather. Where
    rows hold a series, it is that series' period, and the tests allow for correlation in time.
    Where the streams' units differ, values are relative to a reference method's.
    """

    def __init__(self, record: Record, rows: list[Row], condition: Cell = ()) -> None:
        self.record, self.condition = record, dict(condition)
        self.measures = measures_of(record)
        self.error = protocol_of(record).measures.ranking  # whichever measure leads
        self.grid = [name for name in grid_columns(record) if name not in self.condition]
        self.all_rows = reported(rows, record)
        self.tuned_on = record["tune_on"] if len(self.all_rows) < len(rows) else []
        self.unit = "stream" if len(group_by(self.all_rows, "stream")) > 1 else "seed"
        self.in_time = self.unit == "seed" and all(SERIES in row for row in self.all_rows)
        self.as_ratios = self.unit == "stream" and units_differ(record)
        self._relatives: dict[str, Relative | None] = {}
        chosen = {
            method: self._best_cell(same) for (method,), same in group_by(rows, "method").items()
        }
        self.rows = {method: same for method, same in chosen.items() if same}

    def label(self, method: str) -> str:
        label = label_in(self.record, method)
        unmarked = self.is_bound(method) and "bound" not in label.casefold()
        return f"{label} (bound)" if unmarked else label

    def is_bound(self, method: str) -> bool:
        """A bound, NAME or NAME_METHOD, trains another method's learner.

        A plug-in that has taken such a name has its own, and is a method like any other.
        """
        is_alias = self.record["learners"][method]["learner"] != method
        return is_alias and method.partition("_")[0] in self.measures.bounds

    def heading(self, metric: str, name: str = "") -> str:
        """A measure's name, with what it is relative to."""
        heading, relative = name or self.measures.heading(metric), self.relative(metric)
        if relative is None:
            return heading
        reference = self.label(relative.reference)
        if relative.measure != metric:
            reference = f"{self.measures.heading(relative.measure)} of {reference}"
        return f"{heading} {'−' if relative.subtracts else '/'} {reference}"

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
        """What the intervals and tests of the leading measure are taken over."""
        return self.units_of(self.measures.ranking)

    def units_of(self, metric: str) -> str:
        return "periods" if self.has_series(metric) else f"{self.unit}s"

    def test_of(self, metric: str) -> str:
        return "Diebold–Mariano" if self.has_series(metric) else "Wilcoxon"

    def has_series(self, metric: str) -> bool:
        return self.in_time and metric in self.all_rows[0][SERIES]

    @property
    def where(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.condition.items())

    def setting(self, method: str) -> str:
        own, row = base_values(self.record, method), self.rows[method][0]
        return ", ".join(f"{name}={row[name]}" for name in self.grid if name in own)

    def cells(self, method: str) -> list[list[Row]]:
        """The reported rows of each setting that the method has tried."""
        own = base_values(self.record, method)
        rows = [row for row in self.all_rows if row["method"] == method]
        return list(group_by(rows, *(name for name in self.grid if name in own)).values())

    def goal(self, metric: str) -> Goal:
        return goal_of(self.record, metric)

    def limits(self, metric: str) -> tuple[float, float]:
        """The values that a measure can take."""
        if self.is_geometric(metric):
            return 0, np.inf
        signed = (*directions.ERROR_DIFFERENCES, *directions.LOG_DENSITIES, "bias")
        if is_users(self.record, metric) or metric in signed:
            return -np.inf, np.inf
        if metric in directions.EXPLAINED:
            return -np.inf, 1
        return (0, 1) if metric in directions.COVERAGES else (0, np.inf)

    def relative(self, metric: str) -> Relative | None:
        """How the measure is freed of the streams' units, if it has to be."""
        if self.as_ratios and metric not in self._relatives:
            wanted = self.record.get("reference")
            order = sorted(self.rows, key=lambda m: (bool(self.diverged(m)), m != wanted))
            rows = {method: self.rows[method] for method in order}
            self._relatives[metric] = relative_to_reference(self.record, rows, metric)
        return self._relatives.get(metric)

    def is_geometric(self, metric: str) -> bool:
        relative = self.relative(metric)
        return relative is not None and relative.geometric

    def values(self, rows: Sequence[Row], metric: str) -> dict[object, float]:
        """One number for each unit to which the metric applies."""
        units = group_by([row for row in rows if metric in row], self.unit)
        means = {unit: defined_mean([r[metric] for r in same]) for (unit,), same in units.items()}
        if relative := self.relative(metric):
            return {stream: relative.of(mean, stream) for stream, mean in means.items()}
        return means

    def tested_values(self, rows: Sequence[Row], metric: str) -> dict[object, float]:
        """What is ranked and tested: a value, its distance from a nominal one, or a log ratio."""
        if self.goal(metric) not in (LOWER, HIGHER):
            rows = [row | {metric: self._miss(row, metric)} for row in rows if metric in row]
        values = self.values(rows, metric)
        if self.is_geometric(metric):
            return {unit: float(np.log(value)) for unit, value in values.items()}
        return values

    def mean(self, rows: Sequence[Row], metric: str) -> float:
        values = list(self.values(rows, metric).values())
        if self.is_geometric(metric):
            return float(np.exp(defined_mean(np.log(values).tolist())))
        return defined_mean(values)

    def estimate(self, method: str, metric: str) -> Estimate | None:
        """The mean with its interval, or None if the measure does not apply."""
        rows = self.rows[method]
        return self.interval(rows, metric) if any(metric in row for row in rows) else None

    def interval(self, rows: Sequence[Row], metric: str) -> Estimate:
        values = list(self.values(rows, metric).values())
        if values and self.has_series(metric):
            estimate = statistics.serial_mean(_mean_series(rows, metric))
        elif self.is_geometric(metric):
            estimate = statistics.mean(np.log(values)).exponentiated()
        else:
            estimate = statistics.mean(values)
        return estimate.within(*self.limits(metric))

    def has_diverged(self, row: Row) -> bool:
        """Whether a run ended without a finite error, or had to give up a training."""
        errors = [row[name] for name in (self.error, self.measures.tuning) if name in row]
        return bool(row.get("diverged")) or not np.isfinite(errors).all()

    def divergence(self, rows: Sequence[Row]) -> str:
        """How many of these rows' seeds diverged on any stream, if any did."""
        lost = {row["seed"] for row in rows if self.has_diverged(row)}
        return f"{len(lost)} of {len(group_by(rows, 'seed'))} seeds diverged" if lost else ""

    def diverged(self, method: str) -> str:
        return self.divergence(self.rows[method])

    def shortfall(self, method: str) -> str:
        """Why a method's means do not stand for the whole study, if they do not."""
        streams = {name: len(group_by(rows, "stream")) for name, rows in self.rows.items()}
        if streams[method] < max(streams.values()) and not self.diverged(method):
            return f"ran on {streams[method]} of {max(streams.values())} streams"
        return self.diverged(method)

    def why_unranked(self, method: str) -> str:
        """Its shortfall, or else in how many seeds the leading measure has no value."""
        rows, metric = self.rows[method], self.measures.ranking
        lost = {row["seed"] for row in rows if not np.isfinite(row.get(metric, 0))}
        if self.shortfall(method) or not lost:
            return self.shortfall(method)
        return f"undefined in {len(lost)} of {len(group_by(rows, 'seed'))} seeds"

    def loss(self, rows: Sequence[Row], metric: str) -> float:
        """The lower the better, whatever the goal. It is infinite unless all runs have a value."""
        values = [row[metric] for row in rows if metric in row]
        mean = defined_mean(list(self.tested_values(rows, metric).values()))
        if not np.isfinite([*values, mean]).all():
            return np.inf
        return -mean if self.goal(metric) == HIGHER else mean

    def ranked_loss(self, rows: Sequence[Row], metric: str) -> float:
        """The loss of one method's rows. It is infinite for a bound, and after a divergence."""
        if self.is_bound(rows[0]["method"]) or self.divergence(rows):
            return np.inf
        return self.loss(rows, metric)

    def standing(self, method: str, metric: str) -> float:
        """A method's loss, or infinity if it may not be called the best."""
        return np.inf if self.shortfall(method) else self.ranked_loss(self.rows[method], metric)

    def contenders(self, metric: str) -> list[str]:
        """The methods that may be called the best in this measure, the best first."""
        standings = {method: self.standing(method, metric) for method in self.rows}
        return sorted(
            (m for m in standings if np.isfinite(standings[m])), key=standings.__getitem__
        )

    def ranking(self) -> list[str]:
        """The methods, the best first, and the bounds last."""

        def place(method: str) -> tuple[bool, bool, float]:
            loss = self.loss(self.rows[method], self.measures.ranking)
            return self.is_bound(method), bool(self.shortfall(method)), loss

        return sorted(self.rows, key=place)

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        """Over the streams, in the leading measure. Where a method diverged, it comes last.

        Only methods that have the measure on all streams are ranked, and no bounds.
        """
        from scipy.stats import rankdata

        metric, losses = self.measures.ranking, {}
        streams = group_by(self.all_rows, "stream")
        for method, rows in self.rows.items():
            own = group_by([row for row in rows if metric in row], "stream")
            if own.keys() == streams.keys() and not self.is_bound(method):
                losses[method] = [self.ranked_loss(own[stream], metric) for stream in streams]
        if not losses:
            return {}
        ranks = rankdata(list(losses.values()), axis=0).mean(axis=1)
        return dict(zip(losses, ranks.tolist(), strict=True))

    def pairs(self, metric: str, methods: Sequence[tuple[str, str]]) -> list[Pair]:
        """The tests of these pairs of methods, corrected together."""
        return [self._pair(metric, *pair, p) for pair, p in self._p_values(metric, methods).items()]

    @cached_property
    def p_values(self) -> dict[str, dict[tuple[str, str], float]]:
        """By tested measure, those of all pairs, but for bounds and methods that diverged.

        The best method is picked by the same numbers, so any pair could have been the one shown,
        and the correction is for all of them.
        """
        methods = [m for m in self.ranking() if not (self.is_bound(m) or self.diverged(m))]
        pairs = list(itertools.combinations(methods, 2))
        return {metric: self._p_values(metric, pairs) for metric in self.measures.tested}

    @cached_property
    def main_pairs(self) -> list[Pair]:
        """All pairs of a few methods. Of many, those with the best, and the protocol's question."""
        shown = []
        for metric, tests in self.p_values.items():
            methods = list(dict.fromkeys(method for pair in tests for method in pair))
            for pair, p_value in tests.items():
                asked = set(pair) == set(self.measures.question)
                if len(methods) <= ALL_PAIRS_UP_TO or pair[0] == methods[0] or asked:
                    shown.append(self._pair(metric, *pair, p_value))
        return shown

    def pair(self, metric: str, first: str, second: str) -> Pair | None:
        """One of the corrected tests, in this order, or None if the two were not tested."""
        tests = self.p_values[metric]
        p_value = tests.get((first, second), tests.get((second, first)))
        return None if p_value is None else self._pair(metric, first, second, p_value)

    def paired(self, first: str, second: str, metric: str) -> tuple[list[float], list[float]]:
        """Two methods' values from the runs that both have, so that pairs are like for like."""
        runs = [group_by(self.rows[method], "stream", "seed") for method in (first, second)]
        shared = [run for run in runs[0] if run in runs[1]]
        our_rows, their_rows = ([side[run][0] for run in shared] for side in runs)
        if shared and self.has_series(metric):
            return _mean_series(our_rows, metric), _mean_series(their_rows, metric)
        ours, theirs = self.tested_values(our_rows, metric), self.tested_values(their_rows, metric)
        units = [unit for unit in ours if unit in theirs]
        return [ours[unit] for unit in units], [theirs[unit] for unit in units]

    def _p_values(
        self, metric: str, methods: Sequence[tuple[str, str]]
    ) -> dict[tuple[str, str], float]:
        test = statistics.diebold_mariano if self.has_series(metric) else statistics.wilcoxon
        found = {}
        for first, second in methods:
            ours, theirs = self.paired(first, second, metric)
            if ours:
                found[first, second] = test(ours, theirs)
        corrected = statistics.holm(list(found.values())) if found else []
        return dict(zip(found, corrected, strict=True))

    def _pair(self, metric: str, first: str, second: str, p_value: float) -> Pair:
        ours, theirs = self.paired(first, second, metric)
        if self.has_series(metric):
            difference = statistics.serial_mean(np.subtract(ours, theirs))
        else:
            difference = statistics.paired_difference(ours, theirs)
        is_lower = statistics.probability_of_improvement(ours, theirs)
        improvement = 1 - is_lower if self.goal(metric) == HIGHER else is_lower
        return Pair(metric, first, second, difference, improvement, p_value)

    def _miss(self, row: Row, metric: str) -> float:
        """The distance of a run's value from the nominal one."""
        nominal = self.goal(metric)
        if nominal == AIMED_COVERAGE:
            # A backtest's rival has no settings, and aims at what the first method does.
            learners = self.record["learners"]
            own = learners[row["method"]]
            aims = [about["settings"].get("coverage") for about in (own, *learners.values())]
            on_axis = None if is_users(self.record, "coverage") else row.get("coverage")
            on_own_axis = row.get(f"{row['method']}:coverage")
            nominal = next(aim for aim in (on_own_axis, on_axis, *aims) if aim is not None)
        return abs(row[metric] - nominal)

    def _best_cell(self, rows: list[Row]) -> list[Row]:
        """A method's rows at its chosen setting, which is among those that diverged least.

        Reported rows never choose it, so without the tuning measure it needs streams to tune on.
        """
        tuning = [row for row in rows if row["stream"] in self.tuned_on]
        cells = group_by(tuning if self.tuned_on else rows, *self.grid)
        if not cells:  # it has not run on those streams: its first setting, and no choice
            return next(iter(group_by(rows, *self.grid).values()))
        metric = self.measures.tuning
        if tuning and metric not in tuning[0]:
            metric = self.error
        most_runs = max(map(len, cells.values()))
        complete = [cell for cell in cells if len(cells[cell]) == most_runs]
        best = min(complete, key=lambda cell: self._tuning_loss(cells[cell], metric))
        return [r for r in group_by(rows, *self.grid)[best] if r["stream"] not in self.tuned_on]

    def _tuning_loss(self, rows: Sequence[Row], metric: str) -> tuple[int, float]:
        """The number of runs that diverged, and then the error."""
        rows = [row for row in rows if metric in row]
        streams = group_by(rows, "stream").values()
        errors = [defined_mean([row[metric] for row in same]) for same in streams]
        if units_differ(self.record):  # or the stream with the largest numbers would choose alone
            errors = np.log(np.maximum(errors, np.finfo(float).tiny)).tolist()
        mean = defined_mean(errors)
        return sum(map(self.has_diverged, rows)), mean if np.isfinite(mean) else np.inf


def reported(rows: list[Row], record: Record) -> list[Row]:
    """Without the streams that were tuned on, once there are others."""
    return [row for row in rows if row["stream"] not in record["tune_on"]] or rows


def comparisons(results: Results) -> list[Comparison]:
    """One for each condition of the grid. A user cannot choose those, so they are never tuned."""
    conditions = protocol_of(results.record).Conditions.names()
    names = [name for name in results.record["grid"] if name in conditions]
    return [
        Comparison(results.record, rows, tuple(zip(names, values, strict=True)))
        for values, rows in group_by(scored_rows(results), *names).items()
    ]


def _mean_series(rows: Sequence[Row], metric: str) -> list[float]:
    """Each period's mean over the seeds."""
    return np.array([row[SERIES][metric] for row in rows], float).mean(axis=0).tolist()
