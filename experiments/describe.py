"""Shows what a model is, which inputs matter, how it has been doing, and what it held back."""

import itertools
import math
import textwrap
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from clearjax.api.daily import open_model
from clearjax.core.options import Options, option
from clearjax.core.text import number
from clearjax.model.describing import describe
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say, say_json, show_table

SHOWN_TIMES = 5  # of the experts' weights


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file.")
    json: bool = option(False, "Print JSON, with null for what is unknown.")


def show(call: Call) -> int:
    backend.configure()
    about = describe(open_model(call.path("model"), notify))
    if Files.pick(call.options).json:
        say_json(about)
        return 0
    kind = f"{about['method']} ({about['learner']}, revision {about['revision']})"
    say(f"{kind} for {about['target']['name'] or 'y'}, {_range(about['target'])}")
    for name in ("horizon", "sites", "rows_learned", "last_time", "provisional"):
        if about[name]:
            say(f"{name.replace('_', ' ')}: {about[name]}")
    say()
    lines = [[c["name"], _range(c), f"{c['importance']:.0%}"] for c in about["columns"]]
    left_out = [[name, f"left out: {why}", ""] for name, why in about["left_out"].items()]
    show_table([["input", "range", "importance"], *lines, *left_out])
    say("\nImportance is a column's share in how far forecasts move when it is shuffled.\n")
    _show_features(about["features"])
    if about["weights"]:
        _show_weights(about["weights"])
    if recent := about["recent"]:
        ours, naive = (number(recent.get(name, math.nan)) for name in ("mae", "naive_mae"))
        errors = f"MAE {ours}, a naive forecast's {naive}"
        say(f"Last {recent['rows']:,} rows: {errors}; coverage {recent['interval_coverage']:.1%}")
        say(f"  {recent['issued']:,} as they were issued, and {recent['replayed']:,} replayed")
    if awaited := about["awaited"]:
        last = awaited["last_issued"]
        say(f"Forecasts that await their targets: {awaited['rows']:,}, last issued at {last}")
    if drift := about["drift"]:
        ratio, bias = (number(drift[name]) for name in ("error_ratio", "bias"))
        change = f"The last {drift['rows']:,} have {ratio} × the error before, and a bias of {bias}"
        say(f"Drift: {'yes' if drift['drifting'] else 'no'}. {change}")
    say(f"Held back: {about['held_back']['rows']:,} rows")
    for finding in about["held_back"]["latest"]:
        say(f"  {finding}")
    if about["waiting"]:
        say("Waiting for a correction, for --accept, or to last:")
        show_table(
            [["cause", "rows", "from", "to", "target", "sites"], *map(_line, about["waiting"])]
        )
    return 0


def _line(waiting: dict[str, Any]) -> list[str]:
    times = (waiting[name] or "" for name in ("first_time", "last_time"))
    sites = textwrap.shorten(", ".join(waiting["sites"]), 40)
    return [waiting["cause"], f"{waiting['rows']:,}", *times, _range(waiting), sites]


def _show_features(features: list[dict[str, Any]]) -> None:
    say(f"Features: {len(features):,}, by step and its revision")
    for (step, revision), own in itertools.groupby(features, itemgetter("step", "revision")):
        text = f"{step} {revision}: {'; '.join(feature['name'] for feature in own)}"
        say(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="      "))
    say()


def _show_weights(weights: dict[str, Any]) -> None:
    times = weights["times"]
    places = np.unique(np.linspace(0, len(times) - 1, SHOWN_TIMES).round().astype(int))
    lines = [["expert", *(times[place][:10] for place in places), "first lead", "last lead"]]
    for name, shares in weights["over_time"].items():
        by_lead = weights["by_lead"][name]
        shown = *(shares[place] for place in places), by_lead[0], by_lead[-1]
        lines.append([name, *(f"{share:.0%}" for share in shown)])
    show_table(lines)
    say("\nEach expert's weight in the blend over time, and now at the horizon's two ends.\n")


def _range(column: dict[str, Any]) -> str:
    if "low" in column:
        kind = ", a direction in degrees" if column.get("kind") == "direction" else ""
        return f"{number(column['low'])} to {number(column['high'])}{kind}"
    return f"{column['values']:,} values of text" if "values" in column else ""


main = Command("describe", __doc__, (Files,), show)

if __name__ == "__main__":
    main.as_program()
