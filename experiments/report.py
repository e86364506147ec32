"""Writes report.html for a run or sweep, with its figures and main table, from the stored files."""

from pathlib import Path

from clearjax.report.page import write_report
from clearjax.study.results import load_results
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say


def report(call: Call) -> int:
    folder = Path(call.operands[0]).expanduser()
    say(f"Wrote {write_report(folder, load_results(folder, notify), notify)}")
    return 0


main = Command("report", __doc__, (), report, operands=["DIR"])

if __name__ == "__main__":
    main.as_program()
