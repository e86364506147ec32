"""Creates a model or continues it on new rows, and reports its error before it learned them."""

from dataclasses import dataclass
from pathlib import Path

from clearjax.api.daily import Update, learn_file
from clearjax.core.options import Options, option
from clearjax.core.text import number
from clearjax.model.describing import last_time
from clearjax.model.options import (
    BoundsOptions,
    ForecastOptions,
    JobOptions,
    ModelOptions,
    ScreenOptions,
)
from clearjax.settings import Settings
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.zones import as_text
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say, say_json

HELD_BACK = 3  # the exit status when some rows were
SHOWN = {"MSE": "mse", "MAE": "mae", "R²": "r2", "interval coverage": "interval_coverage"}


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file; it is created if it does not exist.")
    data: str = option("", "The table to learn from. --accept needs none.")
    json: bool = option(False, "Print the day's figures as JSON.")
    set: tuple[str, ...] = option(
        (), "NAME=VALUE or METHOD:NAME=VALUE, a setting of a new model.", repeatable=True
    )


def learn(call: Call) -> int:
    backend.configure()
    data = call.path("data") if "data" in call.options else None
    update = learn_file(call.path("model"), data, JobOptions.of(call.options), notify)
    if waiting := update.model.rows_waiting:
        advice = "send the right ones, or learn them with --accept"
        notify(f"{waiting:,} row(s) wait, as describe lists them: {advice}.")
    if Files.pick(call.options).json:
        say_json(_figures(update))
    else:
        _show(update, call.path("model"))
    if update.failed:
        return 1
    return HELD_BACK if update.held else 0


def _figures(update: Update) -> dict[str, object]:
    return {
        "rows": update.rows,
        "corrected": update.corrected,
        "held_back": update.held,
        "released": update.released,
        "waiting": update.model.rows_waiting,
        "findings": update.findings,
        "rows_learned": update.model.rows_learned,
        "last_time": last_time(update.model),
        "provisional": update.model.fit is None,
        "scores": update.scores,
        "scored": update.origins,
    }


def _show(update: Update, path: Path) -> None:
    model, scores = update.model, update.scores
    if not update.changed:
        say("No new rows with a target. Nothing was changed.")
        return
    also = f" and corrected {update.corrected:,}" if update.corrected else ""
    say(f"Learned {update.rows:,} rows{also}; {model.rows_learned:,} in all.")
    if len(model.runs):
        (latest,) = as_text(model.runs.issued.max(keepdims=True), model.table.zone)
        say(f"Its latest run was issued at {latest}.")
    if update.released:
        say(f"Released {update.released:,} rows that had waited.")
    if model.rows_learned and not model.fit:
        say(f"The fit is provisional until the model has {model.warmup_needs}.")
    if scores:
        measures = ", ".join(f"{label} {number(scores[name])}" for label, name in SHOWN.items())
        say(f"On {scores['rows']:,} new rows, {_whence(**update.origins)}: {measures}")
    say(f"Saved {path}")


def _whence(issued: int, replayed: int) -> str:
    if issued and replayed:
        return f"{issued:,} as their forecasts were issued and {replayed:,} replayed"
    return "as their forecasts were issued" if issued else "replayed before it learned them"


OPTIONS = (
    Files,
    Columns,
    ForecastOptions,
    BoundsOptions,
    ScreenOptions,
    Spelling,
    ModelOptions,
    Settings,
)
main = Command("learn", __doc__, OPTIONS, learn)

if __name__ == "__main__":
    main.as_program()
