"""Evaluates methods on streams: warm-up, update and evaluation, over several seeds."""

import sys

from experiments._cli import backend, studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify

from clearjax.study import record, results
from clearjax.study.plan import Execution, Study
from clearjax.study.runner import Runner


def run(call: Call) -> int:
    backend.configure(deterministic=Execution.pick(call.options).deterministic)
    study = Study.load(call.options, notify)
    output = studies.Output.pick(call.options)
    folder = output.folder(study)
    study = record.join(study, folder, call.line)

    units = studies.unfinished(list(study.units()), folder, keep_arrays=True)
    failures = studies.compute(units, Runner(folder, study.execution.lanes))

    stored = results.rebuild(folder, notify)
    studies.show_trouble(stored.rows, failures)
    if stored.rows:
        studies.show_results(stored)
    studies.show_files(stored, folder, output)
    return 1 if failures else 0


main = Command("run", __doc__, studies.STUDY_OPTIONS, run)

if __name__ == "__main__":
    sys.exit(main())
