"""A study's folder as an object: its tables as data frames, and its units' arrays."""

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clearjax.api.frames import PANDAS, AnyFrame, FrameKind, from_pandas
from clearjax.core.errors import InputError
from clearjax.core.notices import ResultsWarning, warn_or_log
from clearjax.learners.base import PREDICTOR
from clearjax.protocols.phases.checkpoints import PREDICTIONS, TRACE
from clearjax.protocols.tasks.files import MATRIX, TaskMatrix
from clearjax.report.markup import latex_table
from clearjax.report.outputs import report_of
from clearjax.report.study_report import StudyReport
from clearjax.storage import checkpoint, migrations
from clearjax.study import curves, record, results, unit_files
from clearjax.study.grid import spelled
from clearjax.study.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from clearjax.report.backtest_tables import ChosenForecasts


@dataclass(frozen=True)
class StoredUnit:
    """One method on one stream with one seed and setting. Arrays are named as in the files."""

    folder: Path
    _metrics: unit_files.Metrics
    _record: record.Record
    _kind: FrameKind = PANDAS

    @property
    def seconds(self) -> float | None:
        return self._metrics.seconds

    @property
    def losses(self) -> AnyFrame:
        """A row for each update."""
        return _frame(self._kind, self._metrics.losses)

    @property
    def trace(self) -> dict[str, np.ndarray]:
        return self._load(TRACE).arrays

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        return self._load(PREDICTIONS).arrays

    @property
    def matrix(self) -> np.ndarray:
        """In a study of tasks, [i, j] is the MSE on task j after task i."""
        return self._task_matrix().errors

    @property
    def tasks(self) -> list[str]:
        """The names of the matrix's rows and columns, in the order in which the tasks came."""
        return self._task_matrix().tasks

    @property
    def untrained(self) -> np.ndarray:
        """Each task's MSE before any learning, from which forward transfer is measured."""
        return self._task_matrix().untrained

    def _task_matrix(self) -> TaskMatrix:
        if not (self.folder / MATRIX).exists():
            raise InputError(f"{self.folder} has no {MATRIX}; only a study of tasks has one")
        return TaskMatrix.load(self.folder)

    def state(self, phase: str = "update") -> dict[str, np.ndarray]:
        """At the end of the "warmup" or the "update" phase."""
        if phase not in ("warmup", "update"):
            raise InputError(f'phase must be "warmup" or "update", not {phase!r}')
        spec = record.spec_of(self._record, self._metrics.rows[0]["method"])
        arrays = migrations.state(self._load(f"{phase}.npz"), spec).items()
        return {n.removeprefix("state").lstrip("/"): a for n, a in arrays if n.startswith("state")}

    def fisher(self, head: str = PREDICTOR, phase: str = "update") -> np.ndarray:
        """One number for each weight: Online-EWC's Fisher, or another anchor's importance."""
        for name, array in self.state(phase).items():
            if name.startswith(f"memory/{head}/") and name.endswith("/importance"):
                return array
        raise InputError(f"this unit keeps no importance for a head {head!r}")

    def _load(self, name: str) -> checkpoint.Checkpoint:
        if not (self.folder / name).exists():
            why = "a sweep needs keep_arrays for it, and a host model's state is never stored"
            raise InputError(f"{self.folder} has no {name}; {why}")
        return checkpoint.load(self.folder / name)


@dataclass(frozen=True, repr=False)
class StoredStudy:
    """The results in a study's folder. `run_study` and `load_study` give one."""

    folder: Path
    _results: results.Results
    _kind: FrameKind = PANDAS  # of its data, and so of its tables

    @cached_property
    def results(self) -> AnyFrame:
        """The rows and columns of `results.csv`."""
        return _frame(self._kind, self._results.rows, columns=results.result_columns(self._results))

    @cached_property
    def comparisons(self) -> AnyFrame:
        """The paired tests, each method at its chosen setting.

        Where errors are compared as ratios, a difference is that of their logarithms. For a
        measure with a nominal value, it is that of the distances from it.
        """
        return _frame(
            self._kind,
            (
                each.condition
                | {"metric": pair.metric, "first": pair.first, "second": pair.second}
                | {"difference": pair.difference.value, "low": pair.difference.low}
                | {"high": pair.difference.high, "units": pair.difference.units}
                | {"probability_of_improvement": pair.improvement, "p_value": pair.p_value}
                for each in self._report.compared
                for pair in each.main_pairs
            ),
        )

    @cached_property
    def curves(self) -> AnyFrame:
        """A row for each reading of each unit: its `row`, the `mse` since the last, and probes."""
        stored, readings = self._results, curves.all_curves(self._results)
        curves.warn_of_gaps(stored, warn_or_log)
        if lacking := sum(not unit.metrics.curves for unit in stored.units.values()):
            why = "backtests and earlier releases take no readings"
            warn_or_log(ResultsWarning(f"{lacking:,} unit(s) have no curves; {why}."))
        columns = [*curves.key_columns(stored), "row", *curves.value_columns(stored, readings)]
        return _frame(self._kind, readings, columns=columns)

    @property
    def forecasts(self) -> AnyFrame:
        """A backtest's `forecasts.csv`."""
        return from_pandas(self._backtest().forecasts, self._kind)

    @property
    def scores(self) -> AnyFrame:
        """A backtest's `scores.csv`."""
        return from_pandas(self._backtest().scores, self._kind.without_columns())

    @property
    def table(self) -> AnyFrame:
        """The report's main table, as text."""
        header, *lines = self._table
        return _frame(self._kind, lines, columns=header)

    @property
    def latex(self) -> str:
        return latex_table(self._table)

    @property
    def verdict(self) -> str:
        return "\n".join(self._report.verdicts())

    def plot(self, name: str | None = None) -> "Figure":
        """A figure of the report, by its file's name: by default a backtest's fan, or the first."""
        from clearjax.report import style

        if not self._results.rows:
            raise InputError(f"{self.folder} holds no finished unit")
        name, names = name or self._report.main_chart, []
        with style.applied(self._report.methods):
            for chart in self._report.charts():
                if name in (None, chart.name):
                    return chart.figure
                names.append(chart.name)
        raise InputError(f"this study has no figure {name!r}, only {', '.join(names)}")

    def unit(self, method: str, **keys: object) -> StoredUnit:
        """The first unit of this method with these values of `seed`, `stream` and any axis."""
        stored = self._results
        wanted = {name: spelled(value) for name, value in keys.items()} | {"method": method}
        for row in stored.rows:
            if wanted.items() <= row.items():
                path, metrics = stored.units[results.identity(row, stored.record)]
                return StoredUnit(self.folder / path, metrics, stored.record, self._kind)
        raise InputError(f"{self.folder} has no finished unit with {wanted}")

    @cached_property
    def _report(self) -> StudyReport:
        return report_of(self.folder, self._results, warn_or_log)

    @property
    def _table(self) -> Table:
        if not self._results.rows:
            raise InputError(f"{self.folder} holds no finished unit")
        return self._report.main_table()

    def _backtest(self) -> "ChosenForecasts":
        from clearjax.report.backtest_report import BacktestReport

        if not (isinstance(self._report, BacktestReport) and self._results.rows):
            raise AttributeError(f"{self.folder} holds no finished backtest")
        return self._report.chosen

    def __repr__(self) -> str:
        return f"Study in {self.folder}: {len(self._results.units):,} units. {self.verdict}"

    def _repr_html_(self) -> str | None:
        if not self._results.rows:
            return None
        header, *lines = self._table
        table = _frame(PANDAS, lines, header).to_html(index=False)
        no_formulas = "tex2jax_ignore mathjax_ignore"  # a $ in a name is text
        return f'<div class="{no_formulas}">{table}<p>{html.escape(self.verdict)}</p></div>'


def _frame(kind: FrameKind, rows: Any, columns: list[str] | None = None) -> AnyFrame:
    import pandas as pd  # which a command on generated data does not wait for

    return from_pandas(pd.DataFrame(rows, columns=columns), kind.without_columns())
