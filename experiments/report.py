"""Writes report.html for a run or sweep, with its figures and main table, from the stored files."""

from dataclasses import dataclass
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.report.outputs import report_of, require_libraries, write_outputs
from clearjax.study import record
from clearjax.study.choice import chosen_again
from clearjax.study.options import Output, Showing
from clearjax.study.results import load_results
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    """Report"""

    tune_on: tuple[str, ...] = option((), "Streams to choose settings on; by default the run's.")
    tensorboard: bool = option(False, "Export losses and measures to report/tensorboard.")


def report(call: Call) -> int:
    folder, wanted = Path(call.operands[0]).expanduser(), Output.pick(call.options)
    require_libraries(wanted)
    results = load_results(folder, notify)
    stored = results.record
    if not results.rows:
        raise InputError(f"{folder} holds no finished unit")
    if edits := record.code_changes(stored, record.loaded_code(stored)):
        raise InputError(f"{edits[0]}. Repeat the run to compute it again, or leave out --plugin")
    if names := ReportOptions.pick(call.options).tune_on:
        stored["tune_on"] = record.tuning_streams(names, stored["streams"])
    shown = report_of(folder, chosen_again(results, call.options), notify)
    for path in write_outputs(shown, wanted).values():
        say(f"Wrote {path}")
    for verdict in shown.verdicts():
        say(f"\n{verdict}")
    return 0


main = Command("report", __doc__, (ReportOptions, Showing), report, operands=["DIR"])

if __name__ == "__main__":
    main.as_program()
