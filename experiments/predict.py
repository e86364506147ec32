"""Writes a model's prediction and interval for every row of a table, in the table's order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clearjax.api.daily import predict_file
from clearjax.api.joint import JointRequest
from clearjax.core.errors import InputError
from clearjax.core.files import is_stream
from clearjax.core.options import Options, option
from clearjax.core.quantiles import parse_levels
from clearjax.core.unused import unused_option
from clearjax.model.grouping import PathOptions, TotalOptions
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
    out: str = option("", "The file to write: CSV, or Parquet if its name ends in .parquet.")
    time: tuple[str, ...] = option((), "Columns to copy to it; by default the model's time.")
    record: bool = option(True, "Keep the forecasts for learn to score; not for what-if questions.")
    explain: bool = option(False, "Write the parts of each prediction: inputs, calendar and past.")


def predict(call: Call) -> int:
    backend.configure()
    path, out = call.path("model"), call.path("out")
    data = call.path("data") if "data" in call.options else None
    levels = parse_levels(QuantileOptions.pick(call.options).quantiles)
    job, files = JobOptions.of(call.options), Files.pick(call.options)
    if files.explain and call.options.keys() & {"paths", "quantiles"}:
        raise InputError("--explain splits the prediction alone; leave out --paths and --quantiles")
    request = _request(call.options)
    predictions = predict_file(
        path,
        data,
        out,
        levels,
        job,
        notify,
        record=files.record,
        request=request,
        explain=files.explain,
    )
    if not is_stream(out):  # or this line might end up in the table
        say(f"Wrote {len(predictions.outputs):,} rows to {out}")
    return 1 if predictions.failed else 0


def _request(options: Mapping[str, Any]) -> JointRequest | None:
    by, paths = (
        TotalOptions.pick(options).by if "by" in options else None,
        PathOptions.pick(options),
    )
    if paths.paths and "quantiles" in options:
        raise InputError("--paths and --quantiles give different tables; ask for one at a time")
    if by is not None and "time" in options:
        raise InputError("--by names the columns to keep, so leave out --time")
    if paths.paths or by is not None:
        return JointRequest(by, paths)
    if "seed" in options:
        notify(unused_option("seed", "without --paths or --by"))
    return None


OPTIONS = (Files, QuantileOptions, TotalOptions, PathOptions, BoundsOptions, Spelling)
main = Command("predict", __doc__, OPTIONS, predict)

if __name__ == "__main__":
    main.as_program()
