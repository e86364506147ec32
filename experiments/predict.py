"""Writes a model's prediction and interval for every row of a table, in the table's order."""

from dataclasses import dataclass

from clearjax.core.options import Options, option
from clearjax.model.options import Limits, Quantiles
from clearjax.model.predicting import predict_file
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
    say(f"Wrote {predict_file(path, data, out, call.options, notify):,} rows to {out}")
    return 0


main = Command("predict", __doc__, (Files, Quantiles, Limits, Spelling), predict)

if __name__ == "__main__":
    main.as_program()
