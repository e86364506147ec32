"""Runs streams × methods × settings × seeds, on this machine, in shards or on a Dask cluster."""

import math

from clearjax.api.studies import STUDY_OPTIONS
from clearjax.protocols.options import ProtocolChoice
from clearjax.report.study_report import StudyReport
from clearjax.study.options import Sweep
from clearjax.study.record import grid_columns
from clearjax.study.results import scored_rows
from clearjax.study.summary import group_by
from experiments._cli import studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import say, show_table

MOST_LINES = 60


def sweep(call: Call) -> int:
    ProtocolChoice.pick(call.options)
    job = studies.plan(call.options)
    study = job.study
    crossed = [axis for axis in study.grid if ":" not in axis and axis not in study.search.columns]
    plain = math.prod(len(study.grid[axis]) for axis in crossed)
    cells = max(plain, *(len(study.cells(method)) for method in study.specs))
    sizes = len(study.protocol.streams), len(study.specs), cells, len(study.seeds)
    say("streams × methods × settings × seeds: {} × {} × {} × {}".format(*sizes))
    share = f" in shard {job.sweep.shard}" if job.sweep.share[1] > 1 else ""
    say(f"{job.size:,} units{share}, {len(job.unfinished):,} to compute")
    if job.sweep.dry_run:
        return 0
    computed = studies.compute(job, call)
    if computed.results.rows:
        _show(computed.report)
    studies.conclude(computed)
    return 1 if studies.show_trouble(computed) else 0


def _show(report: StudyReport) -> None:
    rows, first = scored_rows(report.results), report.compared[0]
    if len(group_by(rows, "method", *grid_columns(report.record))) <= MOST_LINES:
        studies.show_results(report, rows)
    chosen = f", each {first.choice}" if first.grid else ""
    say(f"\nMeans with 95% intervals over {first.over}{chosen}\n")
    show_table(report.main_table())
    pairs = report.pairs_table()
    if pairs[1:]:
        say()
        show_table(pairs)


main = Command("sweep", __doc__, (Sweep, *STUDY_OPTIONS), sweep)

if __name__ == "__main__":
    main.as_program()
