"""Creates a model or continues it on new rows, and reports its error before it learned them."""

from dataclasses import dataclass

from clearjax.core.options import Options, option
from clearjax.core.text import number
from clearjax.data.tables.options import Columns, Spelling
from clearjax.forecasting.options import Limits, Outlook, Recipe
from clearjax.serving.learning import learn_file
from clearjax.settings import Settings
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say

SHOWN = {"MSE": "mse", "MAE": "mae", "R²": "r2", "interval coverage": "interval_coverage"}


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file; it is created if it does not exist.")
    data: str = option("", "The table to learn from.")
    set: tuple[str, ...] = option(
        (), "METHOD:NAME=VALUE, a setting of a new model's plug-in.", repeatable=True
    )


def learn(call: Call) -> int:
    backend.configure()
    if not (learned := learn_file(call.path("model"), call.path("data"), call.options, notify)):
        say("No new rows with a target. Nothing was changed.")
        return 0
    model, rows, scores = learned
    say(f"Learned {rows:,} rows; {model.rows_learned:,} in all.")
    if not model.fitted:
        say(f"The fit is provisional until the model has {model.warmup_needs}.")
    if scores:
        measures = ", ".join(f"{label} {number(scores[name])}" for label, name in SHOWN.items())
        when = (
            "as their forecasts were issued" if model.outlook.horizon else "before it learned them"
        )
        say(f"On {scores['rows']:,} new rows, {when}: {measures}")
    say(f"Saved {call.path('model')}")
    return 0


main = Command(
    "learn", __doc__, (Files, Columns, Outlook, Limits, Spelling, Recipe, Settings), learn
)

if __name__ == "__main__":
    main.as_program()
