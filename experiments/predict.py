"""Writes a model's prediction and interval for every row of a table, in the table's order."""

from dataclasses import dataclass

from clearjax.api.daily import predict_file
from clearjax.core.options import Options, option
from clearjax.core.quantiles import parse_levels
from clearjax.model.options import BoundsOptions, JobOptions, QuantileOptions
from clearjax.tables.options import Spelling
from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file.")
    data: str = option("", "The rows to predict. A forecast model without inputs needs none.")
    out: str = option("", "The CSV file to write.")
    time: tuple[str, ...] = option((), "Columns to copy to it; by default the model's time.")


def predict(call: Call) -> int:
    backend.configure()
    path, out = call.path("model"), call.path("out")
    data = call.path("data") if "data" in call.options else None
    levels = parse_levels(QuantileOptions.pick(call.options).quantiles)
    rows = predict_file(path, data, out, levels, JobOptions.of(call.options), notify)
    say(f"Wrote {rows:,} rows to {out}")
    return 0


main = Command("predict", __doc__, (Files, QuantileOptions, BoundsOptions, Spelling), predict)

if __name__ == "__main__":
    main.as_program()
