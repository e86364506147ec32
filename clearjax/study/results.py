"""`results.csv`, rebuilt from the units that a folder holds."""

import csv
import io
import os
from collections.abc import Iterator
from pathlib import Path

from clearjax.data.stream import Notify
from clearjax.errors import DamagedFile
from clearjax.files import spreadsheet_text, write_atomically
from clearjax.study.plan import folder_name
from clearjax.study.record import Record, folder_lock, read_record
from clearjax.study.unit_files import METRICS, Row, read_metrics

COLUMNS = (
    *("prediction_error", "fitting_error", "forgetting_ratio", "warmup_before", "warmup_after"),
    *("prequential_error", "backward_transfer", "updates", "steps", "diverged", "state_bytes"),
    *("sse", "mse", "rmse", "mae", "median_absolute_error", "r2", "generalized_r2"),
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


def rebuild(folder: Path, notify: Notify) -> list[Row]:
    """Writes `results.csv` and returns its rows."""
    with folder_lock(folder):
        record = read_record(folder)
        rows = collect(folder, record, notify)
        write_atomically(folder / "results.csv", as_csv(rows, result_columns(record, rows)))
    return rows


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
