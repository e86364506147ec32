"""Runs streams × methods × settings × seeds, on this machine, in shards or on a Dask cluster."""

import math

from clearjax.study.comparison import (
    by_condition,
    comparisons,
    main_table,
    pairs_table,
    scored_rows,
)
from clearjax.study.grid import columns_of
from clearjax.study.options import STUDY_OPTIONS, Sweep
from clearjax.study.results import Results
from clearjax.study.summary import group_by
from experiments._cli import studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import say, show_table

MOST_LINES = 60


def sweep(call: Call) -> int:
    job = studies.plan(call.options)
    study = job.study
    plain = math.prod(len(values) for axis, values in study.grid.items() if ":" not in axis)
    cells = max(plain, *(len(study.cells(method)) for method in study.specs))
    sizes = len(study.sources), len(study.specs), cells, len(study.seeds)
    say("streams × methods × settings × seeds: {} × {} × {} × {}".format(*sizes))
    share = f" in shard {job.sweep.shard}" if job.sweep.share[1] > 1 else ""
    say(f"{job.size:,} units{share}, {len(job.unfinished):,} to compute")
    if job.sweep.dry_run:
        return 0
    results, failures = studies.compute(job, call)
    if results.rows:
        _show(results)
    studies.conclude(results, job, call)
    return 1 if studies.show_trouble(results.rows, failures) else 0


def _show(results: Results) -> None:
    compared, rows = comparisons(results), scored_rows(results)
    if len(group_by(rows, "method", *columns_of(results.record["grid"]))) <= MOST_LINES:
        studies.show_results(results._replace(rows=rows))
    chosen = f", each {compared[0].choice}" * bool(compared[0].grid)
    say(f"\nMeans with 95% intervals over {compared[0].unit}s{chosen}\n")
    show_table(by_condition(compared, main_table))
    if (pairs := by_condition(compared, pairs_table))[1:]:
        say()
        show_table(pairs)


main = Command("sweep", __doc__, (Sweep, *STUDY_OPTIONS), sweep)

if __name__ == "__main__":
    main.as_program()
