"""The steps that `run` and `sweep` share."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from experiments._cli.terminal import notify, progress_bar, say, show_table

from clearjax.core.options import Options, option
from clearjax.data.sources import DataOptions
from clearjax.evaluation.scenario import Scenario
from clearjax.settings import Settings
from clearjax.study import record, unit_files
from clearjax.study.plan import Execution, Scope, Study, Unit
from clearjax.study.results import Results
from clearjax.study.runner import Runner
from clearjax.study.summary import ablation_table, summary_table
from clearjax.study.unit_files import Outcome, Row


@dataclass(frozen=True, kw_only=True)
class Output(Options):
    """Output"""

    out: str = option("", "The run's folder; by default one for each configuration under runs/.")
    report: bool = option(True, "Write report.html and its figures.")

    def folder(self, study: Study) -> Path:
        return Path(self.out).expanduser() if self.out else study.default_folder()


STUDY_OPTIONS = (DataOptions, Scope, Output, Scenario, Settings, Execution)


def unfinished(units: list[Unit], folder: Path, *, keep_arrays: bool) -> list[Unit]:
    left = [
        unit
        for unit in units
        if not unit_files.is_finished(folder / unit.path, keep_arrays=keep_arrays, notify=notify)
    ]
    if len(left) < len(units):
        notify(f"{len(units) - len(left):,} of {len(units):,} units are already finished.")
        for difference in (
            record.environment_differences(record.read_record(folder)) if left else []
        ):
            notify(f"Warning: the environment has changed. {difference}")
    return left


def compute(
    units: list[Unit],
    runner: Runner,
    run: Callable[[Runner, list[Unit]], Iterable[Outcome]] = Runner.run,
) -> list[Outcome]:
    """Runs the units under a progress bar and returns those that failed."""
    with progress_bar(len(units)) as bar:
        lock = threading.Lock()

        def advance(done: float) -> None:
            with lock:
                bar.update(min(done, bar.total - bar.n))

        outcomes = run(replace(runner, advance=advance), units)
        return [outcome for outcome in outcomes if outcome.failure]


def show_results(results: Results) -> None:
    stored, rows, ablation = results
    streams, seeds = (list(dict.fromkeys(row[name] for row in rows)) for name in ("stream", "seed"))
    where = streams[0] if len(streams) == 1 else f"Mean over {len(streams)} streams"
    spread = f"mean ± standard deviation over {len(seeds)} seeds" if len(seeds) > 1 else "one seed"
    say(f"\n{where}: {spread}\n")
    show_table(summary_table(rows, list(stored["grid"])))
    say(f"\nGeneralised R² is against {stored['reference'] or 'the mean of the seen rows'}.")
    if ablation:
        say("\nEach feature's generalised R²: the model with it, against one trained without it\n")
        show_table(ablation_table(ablation))


def show_trouble(rows: list[Row], failures: list[Outcome]) -> bool:
    """Names what failed or diverged, and says whether anything did."""
    trouble = [f"Failed: {outcome.path}: {outcome.failure}" for outcome in failures] + [
        f"Diverged: {row['stream']}, {row['method']}, seed {row['seed']}, {row['head']}: "
        f"{row['diverged']} training(s) kept their last good weights"
        for row in rows
        if row["diverged"]
    ]
    for line in trouble[:10]:
        notify(line)
    if len(trouble) > 10:
        notify(f"And {len(trouble) - 10:,} more: see failure.json files and the diverged column.")
    return bool(trouble)


def show_files(results: Results, folder: Path, output: Output) -> None:
    say(f"\nResults: {folder / 'results.csv'}")
    if output.report and results.rows:
        from clearjax.report.page import write_report

        say(f"Report:  {write_report(folder, results, notify)}")
