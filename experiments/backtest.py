"""Replays the daily job of learn and predict over a table's past, and scores its forecasts."""

from dataclasses import dataclass
from typing import cast

from clearjax.api.backtest import study_options
from clearjax.core.options import Options, option
from clearjax.model.grouping import TotalOptions
from clearjax.model.options import (
    BacktestOptions,
    BoundsOptions,
    ForecastOptions,
    ModelOptions,
    QuantileOptions,
    ScreenOptions,
)
from clearjax.protocols.backtest.protocol import TuningOptions
from clearjax.report.backtest_report import BacktestReport
from clearjax.settings import Settings
from clearjax.tables.options import Columns, Spelling
from experiments._cli import studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import say, show_table


@dataclass(frozen=True, kw_only=True)
class BacktestFiles(Options):
    """Files"""

    data: str = option("", "The table.")
    out: str = option("", "The folder for forecasts.csv, scores.csv, results.csv and report.html.")
    report: bool = option(True, "Write report.html and its figures.")


@dataclass(frozen=True, kw_only=True)
class BacktestScope(Options):
    """Seeds and settings"""

    seeds: int = option(1, "How many seeds, counted from --seed.")
    set: tuple[str, ...] = option(
        (), "NAME=VALUE or METHOD:NAME=VALUE, a setting of ours or of a rival.", repeatable=True
    )
    grid: tuple[str, ...] = option(
        (), "NAME=V1,V2,... or METHOD:NAME=V1,V2,..., settings to try.", repeatable=True
    )
    search: int = option(0, "Draw this many settings for each method from --grid and its ranges.")
    search_seed: int = option(0, "The seed of those draws.")
    metrics: tuple[str, ...] = option(
        (), "Columns of results.csv for the table and the tests; the first gives the verdict."
    )
    workers: int = option(0, "Start a local Dask cluster of this many workers.")


def backtest(call: Call) -> int:
    call.required("out")
    call.required("data")
    computed = studies.compute(studies.plan(study_options(call.options)), call)
    troubled = studies.show_trouble(computed)
    if computed.results.rows:
        _show(cast(BacktestReport, computed.report))
    studies.conclude(computed)
    return 1 if troubled else 0


def _show(report: BacktestReport) -> None:
    comparison, seeds = report.compared[0], len(report.record["seeds"])
    if any(len(values) > 1 for values in report.record["grid"].values()):
        studies.show_summary(report, report.results.rows)
        say(f"\nEach method {comparison.choice}")
    say()
    show_table(report.main_table())
    say("\n* is the best. MAE is that of the median; generalised R² is against naive.")
    say(report.scaled_note())
    if seeds > 1:
        say(f"These are means over {seeds} seeds; forecasts.csv and scores.csv hold the first.")


OPTIONS = (
    *(BacktestFiles, Columns, ForecastOptions, BacktestOptions, BacktestScope, TuningOptions),
    *(
        QuantileOptions,
        TotalOptions,
        BoundsOptions,
        ScreenOptions,
        Spelling,
        ModelOptions,
        Settings,
    ),
)
main = Command("backtest", __doc__, OPTIONS, backtest)

if __name__ == "__main__":
    main.as_program()
