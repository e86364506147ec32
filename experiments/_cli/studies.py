"""The steps that `run` and `sweep` share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from clearjax.report.outputs import require_libraries, write_outputs
from clearjax.study.comparison import comparisons, reported
from clearjax.study.grid import columns_of
from clearjax.study.job import Job
from clearjax.study.options import Execution, Output, Sweep
from clearjax.study.record import label_in
from clearjax.study.results import Results
from clearjax.study.summary import ablation_table, summary_table
from clearjax.study.unit_files import Outcome, Row, by_cause
from experiments._cli import backend
from experiments._cli.command import Call
from experiments._cli.terminal import notify, progress_bar, say, show_table


def plan(options: Mapping[str, Any]) -> Job:
    backend.configure(deterministic=Execution.pick(options).deterministic)
    if (sweep := Sweep.pick(options)).scheduler or sweep.workers:
        backend.leave_devices_to_workers(remote=bool(sweep.scheduler))
    require_libraries(Output.pick(options))
    return Job.plan(options, notify)


def compute(job: Job, call: Call) -> tuple[Results, list[Outcome]]:
    prepare = partial(backend.configure, deterministic=job.study.execution.deterministic)
    with progress_bar(len(job.unfinished)) as advance:
        return job.run(call.line, advance, prepare)


def show_results(results: Results) -> None:
    stored, rows, ablation, _ = results
    rows, label = reported(rows, stored), partial(label_in, stored)
    streams, seeds = (list(dict.fromkeys(row[name] for row in rows)) for name in ("stream", "seed"))
    where = streams[0] if len(streams) == 1 else f"Mean over {len(streams)} streams"
    spread = f"mean ± standard deviation over {len(seeds)} seeds" if len(seeds) > 1 else "one seed"
    say(f"\n{where}: {spread}\n")
    show_table(summary_table(rows, list(columns_of(stored["grid"])), label))
    reference = stored["reference"] or "the mean of the seen rows"
    say(f"\n* is the best. Generalised R² is against {reference}.")
    if ablation:
        say("\nEach feature's generalised R²: the model with it, against one trained without it\n")
        show_table(ablation_table(ablation, label))


def show_trouble(rows: list[Row], failures: list[Outcome]) -> bool:
    """Names what failed or diverged, and says whether anything did."""
    trouble = [f"Failed: {line}" for line in by_cause(failures)] + [
        f"Diverged: {row['stream']}, {row['method']}, seed {row['seed']}, {row['head']}: "
        f"{row['diverged']} training(s) kept their last good weights"
        for row in rows
        if row.get("diverged")
    ]
    for line in trouble[:10]:
        notify(line)
    if len(trouble) > 10:
        notify(f"And {len(trouble) - 10:,} more: see failure.json files and the diverged column.")
    return bool(trouble)


def conclude(results: Results, job: Job, call: Call) -> None:
    say(f"\nResults: {job.folder / 'results.csv'}")
    for name, path in write_outputs(job.folder, results, Output.pick(call.options), notify).items():
        say(f"{name + ':':<8} {path}")
    for comparison in comparisons(results):
        say(f"\n{comparison.verdict()}")
