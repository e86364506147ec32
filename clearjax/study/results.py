"""`results.csv`, rebuilt from the units that a folder holds."""

import csv
import io
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clearjax.core.errors import DamagedFile, Notify
from clearjax.core.files import spreadsheet_text, write_atomically
from clearjax.learners.base import PREDICTOR
from clearjax.study.plan import folder_name
from clearjax.study.record import Record, folder_lock, read_record
from clearjax.study.unit_files import METRICS, Row, read_metrics

COLUMNS = (
    *("prediction_error", "fitting_error", "forgetting_ratio", "warmup_before", "warmup_after"),
    *("prequential_error", "backward_transfer", "updates", "steps", "diverged", "state_bytes"),
    *("sse", "mse", "rmse", "mae", "median_absolute_error", "r2", "generalized_r2"),
    *("interval_coverage", "interval_width", "interval_score", "evaluation_coverage"),
)


def key_columns(record: Record) -> list[str]:
    return ["stream", "method", *record["grid"], "seed", "head"]


def collect(folder: Path, record: Record, notify: Notify) -> list[Row]:
    """The rows of every finished unit, in the order of the record's streams, methods and grid."""
    rows = []
    for unit_folder in _finished_units(folder, record):
        try:
            rows += read_metrics(unit_folder)
        except DamagedFile as error:
            notify(f"{error}. It is left out.")
    orders = {"stream": record["streams"], "method": record["methods"], **record["grid"]}
    ranks = {name: {value: i for i, value in enumerate(order)} for name, order in orders.items()}

    def position(row: Row) -> list[object]:
        listed = [(rank.get(row[name], len(rank)), str(row[name])) for name, rank in ranks.items()]
        return [*listed, row.get("without", ""), row["seed"]]

    return sorted(rows, key=position)


class Results(NamedTuple):
    record: Record
    rows: list[Row]
    ablation: list[Row]


def load_results(folder: Path, notify: Notify) -> Results:
    record = read_record(folder)
    rows, keys = collect(folder, record, notify), key_columns(record)
    whole = [row for row in rows if "without" not in row]
    with_feature = _errors_by(whole, keys)
    ablation = [
        {name: row[name] for name in keys}
        | {"feature": row["without"], "error_with": error, "error_without": row["prediction_error"]}
        | {"generalized_r2": _gain(error, row["prediction_error"])}
        for row in rows
        if "without" in row and row["head"] == PREDICTOR
        if (error := with_feature.get(tuple(row[name] for name in keys))) is not None
    ]
    if record["reference"]:
        _compare_with(record["reference"], whole, [name for name in keys if name != "method"])
    return Results(record, whole, ablation)


def rebuild(folder: Path, notify: Notify) -> Results:
    """Writes `results.csv` and, if features were ablated, `ablation.csv`."""
    with folder_lock(folder):
        record, rows, ablation = results = load_results(folder, notify)
        write_atomically(folder / "results.csv", as_csv(rows, result_columns(record, rows)))
        if ablation:
            write_atomically(folder / "ablation.csv", as_csv(ablation, list(ablation[0])))
    return results


def result_columns(record: Record, rows: list[Row]) -> list[str]:
    present = sorted({name for row in rows for name in row})
    return list(dict.fromkeys([*key_columns(record), *COLUMNS, *present]))


def as_csv(rows: list[Row], columns: list[str]) -> str:
    """Empty where a measure does not apply, `nan` where it is undefined."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        cells = (row.get(name, "") for name in columns)
        writer.writerow(spreadsheet_text(c) if isinstance(c, str) else c for c in cells)
    return text.getvalue()


def _finished_units(folder: Path, record: Record) -> Iterator[Path]:
    for stream in record["streams"]:
        for parent, _, files in os.walk(folder / folder_name(stream)):
            if METRICS in files:
                yield Path(parent)


def _compare_with(method: str, rows: list[Row], keys: list[str]) -> None:
    """Replaces generalised R² against the mean by that against the same seed of `method`."""
    references = _errors_by([row for row in rows if row["method"] == method], keys)
    for row in rows:
        del row["generalized_r2"]
        if (reference := references.get(tuple(row[name] for name in keys))) is not None:
            row["generalized_r2"] = _gain(row["prediction_error"], reference)


def _errors_by(rows: list[Row], keys: list[str]) -> dict[tuple[object, ...], float]:
    return {tuple(row[name] for name in keys): row["prediction_error"] for row in rows}


def _gain(error: float, reference: float) -> float:
    """Generalised R² from two errors."""
    return 1 - error / reference if reference else math.nan
