"""Writes report.html for a run or sweep, with its figures and main table, from the stored files."""

import sys
from pathlib import Path

from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say

from clearjax.report.page import write_report
from clearjax.study.results import load_results


def report(call: Call) -> int:
    folder = Path(call.operands[0]).expanduser()
    say(f"Wrote {write_report(folder, load_results(folder, notify), notify)}")
    return 0


main = Command("report", __doc__, (), report, operands=["DIR"])

if __name__ == "__main__":
    sys.exit(main())
