"""Runs streams × methods × settings × seeds, on this machine, in shards or on a Dask cluster."""

import re
import sys
from dataclasses import dataclass
from functools import partial

from experiments._cli import backend, studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say, show_table

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.study import cluster, record, results
from clearjax.study.comparison import Comparison, main_table, pairs_table
from clearjax.study.plan import Execution, Grid, Study, Unit
from clearjax.study.runner import Runner
from clearjax.study.schedule import shard
from clearjax.study.summary import group_by
from clearjax.study.unit_files import Outcome

MOST_LINES = 60


@dataclass(frozen=True, kw_only=True)
class SweepOptions(Options):
    """Sweep"""

    grid: tuple[str, ...] = option(
        (), "FLAG=V1,V2,... for a setting or a condition; repeat it for more.", repeatable=True
    )
    keep_arrays: bool = option(False, "Keep checkpoints, predictions and traces, as run does.")
    dry_run: bool = option(False, "Only print the size of the job.")
    shard: str = option("0/1", "I/N: do only share I of N, counted from 0.")
    scheduler: str = option("", "The address of a running Dask scheduler.")
    workers: int = option(0, "Start a local Dask cluster of this many workers.", at_least=0)


def sweep(call: Call) -> int:
    options = SweepOptions.pick(call.options)
    if options.scheduler and options.workers:
        raise InputError("give --scheduler or --workers, not both")
    index, count = _shard(options.shard)
    _configure(call)()
    study = Study.load(call.options, notify, _grid(options.grid))
    output = studies.Output.pick(call.options)
    folder = output.folder(study)
    study = (
        record.agree(study, folder)[0] if options.dry_run else record.join(study, folder, call.line)
    )

    mine = shard(list(study.units()), index, count)
    units = studies.unfinished(mine, folder, keep_arrays=options.keep_arrays)
    sizes = len(study.sources), len(study.scope.methods), len(study.cells()), len(study.seeds)
    say("streams × methods × settings × seeds: {} × {} × {} × {}".format(*sizes))
    share = f" in shard {options.shard}" if count > 1 else ""
    say(f"{len(mine):,} units{share}, {len(units):,} to compute")
    if options.dry_run:
        return 0

    failures = _compute(units, Runner(folder, study.execution.lanes, options.keep_arrays), call)
    stored = results.rebuild(folder, notify)
    if stored.rows:
        _show(stored)
    studies.show_files(stored, folder, output)
    return 1 if studies.show_trouble(stored.rows, failures) else 0


def _grid(entries: tuple[str, ...]) -> Grid:
    grid: dict[str, list[str]] = {}
    for entry in entries:
        name, _, values = entry.lstrip("-").partition("=")
        if not values:
            raise InputError(f"--grid looks like FLAG=V1,V2,..., not {entry!r}")
        grid.setdefault(name, []).extend(value.strip() for value in values.split(","))
    return grid


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not parts or int(parts[1]) >= int(parts[2]):
        raise InputError(f"--shard looks like I/N with I from 0 to N-1, not {text!r}")
    return int(parts[1]), int(parts[2])


def _configure(call: Call) -> partial[None]:
    return partial(backend.configure, deterministic=Execution.pick(call.options).deterministic)


def _compute(units: list[Unit], runner: Runner, call: Call) -> list[Outcome]:
    options = SweepOptions.pick(call.options)
    if not units or not (options.scheduler or options.workers):
        return studies.compute(units, runner)
    with cluster.connect(options.scheduler, options.workers) as client:
        if not client.nthreads():
            notify("The cluster has no workers yet; waiting for one.")
            client.wait_for_workers(1)
        record.note_workers(runner.folder, cluster.environments(client, _configure(call)))
        return studies.compute(
            units, runner, partial(cluster.run_on_cluster, client, _configure(call))
        )


def _show(stored: results.Results) -> None:
    comparison = Comparison(stored)
    if len(group_by(comparison.all_rows, "method", *comparison.grid)) <= MOST_LINES:
        studies.show_results(stored._replace(rows=comparison.all_rows))
    chosen = ", each at its setting with the best prequential error" * bool(comparison.grid)
    say(f"\nMeans with 95% intervals over {comparison.unit}s{chosen}\n")
    show_table(main_table(comparison))
    if pairs := comparison.main_pairs:
        say()
        show_table(pairs_table(pairs))
    say(f"\n{comparison.verdict()}")


main = Command("sweep", __doc__, (SweepOptions, *studies.STUDY_OPTIONS), sweep)

if __name__ == "__main__":
    sys.exit(main())
