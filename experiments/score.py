"""Gives every regression measure for predictions made by any tool."""

from dataclasses import dataclass

from clearjax.api.scoring import score_table
from clearjax.core.options import Options, option
from clearjax.core.text import number
from clearjax.tables.options import Spelling
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say, say_json, show_table


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(Options):
    """What to score"""

    data: str = option("", "The table.")
    target: str = option("", "The column of true values, or one for each site.")
    prediction: str = option("", "The column of predictions, or one for each target.")
    reference: str = option(
        "", "A simpler model's predictions, for generalised R²; by default the targets' mean."
    )
    json: bool = option(False, "Print JSON, with null for what is undefined.")


def score(call: Call) -> int:
    options = ScoreOptions.pick(call.options)
    names = [call.required("target"), call.required("prediction")]
    if options.reference:
        names.append(options.reference)
    scores = score_table(call.path("data"), names, Spelling.pick(call.options), notify)
    if options.json:
        say_json(scores)
    else:
        lines = [[n, f"{v:,}" if isinstance(v, int) else number(v, 6)] for n, v in scores.items()]
        show_table([["measure", "value"], *lines])
        say(f"\nGeneralised R² is against {options.reference or 'the mean of the targets'}.")
    return 0


main = Command("score", __doc__, (ScoreOptions, Spelling), score)

if __name__ == "__main__":
    main.as_program()
