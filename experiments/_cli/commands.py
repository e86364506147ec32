"""`clearjax COMMAND`, the same program as `python -m experiments.COMMAND`."""

import importlib
import sys

from experiments._cli.terminal import notify, say

COMMANDS = {
    "run": "evaluate methods on a stream",
    "sweep": "run a grid of settings, here or on a cluster",
    "report": "write figures and tables for a run or sweep",
    "reproduce": "compute a run again and compare",
    "learn": "create a model from a table, or continue it",
    "predict": "write a model's predictions, intervals and quantiles",
    "describe": "show what a model is and how it has been doing",
    "undo": "take back a model's last learn",
    "backtest": "replay learn and predict over a table's past, beside rivals",
    "score": "measure predictions made by any tool",
    "benchmark": "measure speed and accuracy beside other libraries",
}


def main() -> int:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("--help", "-h", "help"):
        say("Usage: clearjax COMMAND [--help]\n")
        for command, purpose in COMMANDS.items():
            say(f"  {command:<11}{purpose}")
        return 0
    if name not in COMMANDS:
        notify(f"Error: unknown command {name!r}; choose from {', '.join(COMMANDS)}")
        return 2
    return importlib.import_module(f"experiments.{name}").main.as_program(arguments)
