"""The steps that the commands of studies share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from clearjax.api.studies import Computed, compute_study, plan_study
from clearjax.protocols.base import Row
from clearjax.report.study_report import StudyReport
from clearjax.study.comparison import Comparison, reported
from clearjax.study.job import Job
from clearjax.study.options import Execution, Sweep
from clearjax.study.record import grid_columns, label_in
from clearjax.study.summary import ablation_table, group_by, summary_table
from clearjax.study.unit_files import by_cause
from experiments._cli import backend
from experiments._cli.command import Call
from experiments._cli.terminal import notify, progress_bar, say, show_table

MOST_TROUBLE = 10  # lines


def plan(options: Mapping[str, Any]) -> Job:
    backend.configure(deterministic=Execution.pick(options).deterministic)
    sweep = Sweep.pick(options)
    if sweep.scheduler or sweep.workers:
        backend.leave_devices_to_workers(remote=bool(sweep.scheduler))
    return plan_study(options, notify)


def compute(job: Job, call: Call) -> Computed:
    prepare = partial(backend.configure, deterministic=job.study.execution.deterministic)
    with progress_bar(len(job.unfinished)) as advance:
        return compute_study(job, call.line, advance, prepare)


def show_summary(report: StudyReport, rows: list[Row]) -> None:
    """These rows of the results, by head, method and setting. Units are never mixed in a mean."""
    rows = reported(rows, report.record)
    for same in group_by(rows, "stream").values() if report.compared[0].as_ratios else [rows]:
        _show_means(report, same)


def _show_means(report: StudyReport, rows: list[Row]) -> None:
    streams, seeds = (list(dict.fromkeys(row[name] for row in rows)) for name in ("stream", "seed"))
    where = streams[0] if len(streams) == 1 else f"Mean over {len(streams)} streams"
    spread = f"mean ± standard deviation over {len(seeds)} seeds" if len(seeds) > 1 else "one seed"
    say(f"\n{where}: {spread}\n")
    comparison = Comparison(report.record, rows)
    table = summary_table(
        rows,
        report.summary_columns(),
        report.measures.main,
        list(grid_columns(report.record)),
        comparison.label,
        comparison.ranked_loss,
        comparison.divergence,
    )
    show_table(table)


def show_results(report: StudyReport, rows: list[Row]) -> None:
    """The summary, and what an ablation found."""
    show_summary(report, rows)
    reference = report.record["reference"] or "the mean of the seen rows"
    note = f" Generalised R² is against {reference}." if "generalized_r2" in rows[0] else ""
    say(f"\n* is the best.{note}")
    if report.results.ablation:
        say("\nEach feature's generalised R²: the model with it, against one trained without it\n")
        show_table(ablation_table(report.results.ablation, partial(label_in, report.record)))


def show_trouble(computed: Computed) -> bool:
    """Names what failed or diverged, and says whether anything did."""
    trouble = [f"Failed: {line}" for line in by_cause(computed.failures)] + [
        f"Diverged: {row['stream']}, {row['method']}, seed {row['seed']}, {row['head']}: "
        f"{row['diverged']} training(s) gave numbers that are not finite"
        for row in computed.results.rows
        if row.get("diverged")
    ]
    for line in trouble[:MOST_TROUBLE]:
        notify(line)
    more = len(trouble) - MOST_TROUBLE
    if more > 0:
        notify(f"And {more:,} more: see failure.json files and the diverged column.")
    return bool(trouble)


def conclude(computed: Computed) -> None:
    """Where the files are, and the verdict."""
    say()
    width = max(map(len, computed.written)) + 1
    for name, path in computed.written.items():
        say(f"{name + ':':<{width}} {path}")
    for verdict in computed.report.verdicts():
        say(f"\n{verdict}")
