"""Evaluates methods on streams: warm-up, update and evaluation, over several seeds."""

from clearjax.api.studies import STUDY_OPTIONS
from clearjax.protocols.options import ProtocolChoice
from experiments._cli import studies
from experiments._cli.command import Call, Command
from experiments._cli.terminal import say, show_table


def run(call: Call) -> int:
    ProtocolChoice.pick(call.options)
    job = studies.plan(call.options | {"keep_arrays": True})
    computed = studies.compute(job, call)
    troubled = studies.show_trouble(computed)
    if computed.results.rows:
        studies.show_results(computed.report, computed.results.rows)
        if computed.report.compared[0].as_ratios:
            say("\nOver all streams, as ratios to the reference, with 95% intervals\n")
            show_table(computed.report.main_table())
    studies.conclude(computed)
    return 1 if troubled else 0


main = Command("run", __doc__, STUDY_OPTIONS, run)

if __name__ == "__main__":
    main.as_program()
