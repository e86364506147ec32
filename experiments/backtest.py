"""Replays the daily job of learn and predict over a table's past, and scores its forecasts."""

from dataclasses import dataclass

from clearjax.core.options import Options, option
from clearjax.model.options import (
    BacktestOptions,
    BoundsOptions,
    ForecastOptions,
    ModelOptions,
    QuantileOptions,
    ScreenOptions,
)
from clearjax.protocols import backtest_scores
from clearjax.protocols.backtest import BacktestRun
from clearjax.report import backtest_files
from clearjax.settings import Settings
from clearjax.tables.options import Columns, Spelling
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, progress_bar, say, show_table


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    data: str = option("", "The table.")
    out: str = option("", "The folder for forecasts.csv, scores.csv and report.html.")
    report: bool = option(True, "Write report.html and its figures.")
    set: tuple[str, ...] = option((), "METHOD:NAME=VALUE, a method's setting.", repeatable=True)


def backtest(call: Call) -> int:
    backend.configure()
    backtest_files.check_folder(folder := call.path("out"), call.path("data"))
    run = BacktestRun.plan(call.path("data"), call.options, notify)
    plan = run.replay
    with progress_bar(len(run.specs) * len(plan.issues), "forecasts") as advance:
        forecasts, _ = run.run(notify, advance)
    losses = backtest_files.write_tables(folder, plan, forecasts)
    say()
    show_table(backtest_scores.main_table(losses))
    say("\n* is the best. MAE is that of the median; generalised R² is against naive.")
    say(f"\nForecasts: {folder / 'forecasts.csv'}\nScores:    {folder / 'scores.csv'}")
    if Files.pick(call.options).report:
        say(f"Report:    {backtest_files.write_report(folder, plan, forecasts, losses, call.line)}")
    say(f"\n{backtest_scores.verdict(losses, plan.setup.coverage)}")
    return 0


OPTIONS = (
    Files,
    Columns,
    ForecastOptions,
    BacktestOptions,
    QuantileOptions,
    BoundsOptions,
    ScreenOptions,
    Spelling,
    ModelOptions,
    Settings,
)
main = Command("backtest", __doc__, OPTIONS, backtest)

if __name__ == "__main__":
    main.as_program()
