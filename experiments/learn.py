"""Creates a model or continues it on new rows, and reports its error before it learned them."""

from dataclasses import dataclass
from pathlib import Path

from clearjax.core.options import Options, option
from clearjax.core.text import number
from clearjax.model.describing import last_time
from clearjax.model.learning import Learned, learn_file
from clearjax.model.options import Intent, Limits, Outlook, Recipe
from clearjax.settings import Settings
from clearjax.tables.options import Columns, Spelling
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say, say_json

HELD_BACK = 3  # the exit status when some rows were
SHOWN = {"MSE": "mse", "MAE": "mae", "R²": "r2", "interval coverage": "interval_coverage"}


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file; it is created if it does not exist.")
    data: str = option("", "The table to learn from.")
    json: bool = option(False, "Print the day's figures as JSON.")
    set: tuple[str, ...] = option(
        (), "METHOD:NAME=VALUE, a setting of a new model's plug-in.", repeatable=True
    )


def learn(call: Call) -> int:
    backend.configure()
    learned = learn_file(call.path("model"), call.path("data"), call.options, notify)
    if learned.held:
        notify("If those rows are right, learn them with --accept.")
    if Files.pick(call.options).json:
        model, rows, corrected, held, findings, scores, _ = learned
        counts = {"rows": rows, "corrected": corrected, "held_back": held, "findings": findings}
        whole = {"rows_learned": model.rows_learned, "last_time": last_time(model)}
        say_json(counts | whole | {"provisional": not model.fitted, "scores": scores})
    else:
        _show(learned, call.path("model"))
    return HELD_BACK if learned.held else 0


def _show(learned: Learned, path: Path) -> None:
    model, rows, corrected, _, _, scores, changed = learned
    if not changed:
        say("No new rows with a target. Nothing was changed.")
        return
    also = f" and corrected {corrected:,}" if corrected else ""
    say(f"Learned {rows:,} rows{also}; {model.rows_learned:,} in all.")
    if not model.fitted:
        say(f"The fit is provisional until the model has {model.warmup_needs}.")
    if scores:
        measures = ", ".join(f"{label} {number(scores[name])}" for label, name in SHOWN.items())
        when = (
            "as their forecasts were issued" if model.outlook.horizon else "before it learned them"
        )
        say(f"On {scores['rows']:,} new rows, {when}: {measures}")
    say(f"Saved {path}")


main = Command(
    "learn", __doc__, (Files, Columns, Outlook, Limits, Intent, Spelling, Recipe, Settings), learn
)

if __name__ == "__main__":
    main.as_program()
