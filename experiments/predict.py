"""Writes a model's prediction and interval for every row of a table, in the table's order."""

import csv
import io
import sys
from dataclasses import dataclass

from experiments._cli import backend
from experiments._cli.command import Call, Command
from experiments._cli.terminal import notify, say

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import spreadsheet_text, write_atomically
from clearjax.core.options import Options, option
from clearjax.data.tables.options import Spelling
from clearjax.data.tables.table import Table
from clearjax.serving.model_file import load_model

OUTPUTS = ("prediction", "lower", "upper")


@dataclass(frozen=True, kw_only=True)
class Files(Options):
    """Files"""

    model: str = option("", "The model's file.")
    data: str = option("", "The table of features.")
    out: str = option("", "The CSV file to write.")
    time: tuple[str, ...] = option((), "Columns to copy to it; by default the model's time.")


def predict(call: Call) -> int:
    backend.configure()
    path, data, out = (call.path(name) for name in ("model", "data", "out"))
    if out.exists() and any(out.samefile(source) for source in (path, data)):
        raise InputError("--out would overwrite the model or the data")
    if out.suffix.lower() in (".xlsx", ".parquet", ".gz", ".tsv"):
        raise InputError("--out is written as CSV; give it a name that ends in .csv")
    model = load_model(path)
    categories = model.current().encoding.categories
    table = Table(data, categories, Spelling.pick(call.options), model.job)
    columns = {n: table.text(n) if values else table.numbers(n) for n, values in categories.items()}
    outputs = model.predict(pd.DataFrame(columns))
    notify(table.describe())

    usual = [name for name in model.job.get("time", ()) if table.matches(name)]
    kept = [table.find(name) for name in Files.pick(call.options).time or usual]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(spreadsheet_text, kept), *OUTPUTS])
    for *times, values in zip(*map(table.as_written, kept), outputs.tolist(), strict=True):
        writer.writerow([*map(spreadsheet_text, times), *("" if v != v else v for v in values)])
    write_atomically(out, text.getvalue())

    if (lacking := np.isnan(outputs[:, 0])).any():
        first = table.lines[np.argmax(lacking)]
        notify(f"Warning: {lacking.sum():,} rows lack a feature and stay empty; see line {first:,}")
    if not model.fitted:
        notify(f"The fit is provisional until the model has {model.recipe.warmup:,} rows.")
    say(f"Wrote {len(table):,} rows to {out}")
    return 0


main = Command("predict", __doc__, (Files, Spelling), predict)

if __name__ == "__main__":
    sys.exit(main())
