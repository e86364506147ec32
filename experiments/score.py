"""Gives every regression measure for predictions made by any tool."""

import json
import math
import sys
from dataclasses import dataclass

from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say, show_table

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.data.tables.checks import marker_warnings
from clearjax.data.tables.options import Spelling
from clearjax.data.tables.table import Table
from clearjax.evaluation.scores import score_forecast
from clearjax.study.summary import number


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(Options):
    """What to score"""

    data: str = option("", "The table.")
    target: str = option("", "The column of true values.")
    prediction: str = option("", "The column of predictions.")
    reference: str = option(
        "", "A simpler model's predictions, for generalised R²; by default the targets' mean."
    )
    json: bool = option(False, "Print JSON, with null for what is undefined.")


def score(call: Call) -> int:
    options = ScoreOptions.pick(call.options)
    names = [
        call.required("target"),
        call.required("prediction"),
        *filter(None, [options.reference]),
    ]
    table = Table(call.path("data"), names, Spelling.pick(call.options))
    columns = np.stack([table.numbers(name) for name in names])
    notify(table.describe())
    for warning in marker_warnings(dict(zip(names, columns, strict=True)), table.lines):
        notify(warning)
    target, prediction, *reference = columns[:, np.isfinite(columns).all(axis=0)]
    if not target.size:
        raise InputError(f"{table.name} has no row with a value in each of {', '.join(names)}")
    # Taken from one of its values, the mean of a constant target is exactly that constant.
    mean = np.full_like(target, target[0] + np.mean(target - target[0]))
    scores = score_forecast(target, prediction, reference[0] if reference else mean)
    scores["skipped_rows"] = len(table) - len(target)

    if options.json:
        say(json.dumps({name: v if math.isfinite(v) else None for name, v in scores.items()}))
    else:
        lines = [[n, f"{v:,}" if isinstance(v, int) else number(v, 6)] for n, v in scores.items()]
        show_table([["measure", "value"], *lines])
        say(f"\nGeneralised R² is against {options.reference or 'the mean of the targets'}.")
    return 0


main = Command("score", __doc__, (ScoreOptions, Spelling), score)

if __name__ == "__main__":
    sys.exit(main())
