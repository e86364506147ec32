"""`results.csv`, rebuilt from the units that a folder holds."""

import itertools
import math
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from clearjax.core.errors import DamagedFile, Notify
from clearjax.core.files import write_csv
from clearjax.learners.base import PREDICTOR
from clearjax.study.record import Record, base_values, folder_lock, read_record
from clearjax.study.unit_files import METRICS, Row, folder_name, read_metrics

COLUMNS = (
    *("prediction_error", "fitting_error", "forgetting_ratio", "warmup_before", "warmup_after"),
    *("prequential_error", "backward_transfer", "updates", "steps", "diverged", "state_bytes"),
    *("sse", "mse", "rmse", "mae", "median_absolute_error", "r2", "generalized_r2"),
    *("interval_coverage", "interval_width", "interval_score", "evaluation_coverage"),
)


class Finished(NamedTuple):
    path: Path  # within the run's folder
    rows: list[Row]


class Results(NamedTuple):
    record: Record
    rows: list[Row]
    ablation: list[Row]
    units: dict[Hashable, Finished]  # by `identity`


def key_columns(record: Record) -> list[str]:
    return ["stream", "method", *record["grid"], "seed", "head"]


def identity(row: Row, record: Record) -> Hashable:
    """What tells a unit from the folder's others: only what can change its result."""
    base = base_values(record, row["method"]) if record["grid"] else {}
    cell = {n: row[n] for n in record["grid"] if n in base and row.get(n, base[n]) != base[n]}
    return row["stream"], row["method"], row["seed"], row.get("without"), frozenset(cell.items())


def finished_units(folder: Path, record: Record, notify: Notify) -> dict[Hashable, Finished]:
    found: dict[Hashable, Finished] = {}
    for path in sorted(_unit_folders(folder, record)):
        try:
            revision, rows = read_metrics(path)
        except DamagedFile as error:
            notify(f"{error}. It counts as unfinished.")
            continue
        if revision == record["learners"].get(rows[0]["method"], {}).get("revision"):
            found.setdefault(identity(rows[0], record), Finished(path.relative_to(folder), rows))
        else:
            notify(f"{path} is not from the revision that run.json names. It is left out.")
    return found


def load_results(folder: Path, notify: Notify) -> Results:
    record = read_record(folder)
    units, keys = finished_units(folder, record, notify), key_columns(record)
    stored = (row for unit in units.values() for row in unit.rows)
    rows = _in_order([each for row in stored for each in _over_the_grid(row, record)], record)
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
    return Results(record, whole, ablation, units)


def rebuild(folder: Path, notify: Notify) -> Results:
    """Writes `results.csv` and, if features were ablated, `ablation.csv`."""
    with folder_lock(folder):
        results = load_results(folder, notify)
        _write(folder / "results.csv", results.rows, result_columns(results))
        if results.ablation:
            _write(folder / "ablation.csv", results.ablation, list(results.ablation[0]))
    return results


def result_columns(results: Results) -> list[str]:
    present = sorted({name for row in results.rows for name in row})
    return list(dict.fromkeys([*key_columns(results.record), *COLUMNS, *present]))


def _write(path: Path, rows: list[Row], columns: list[str]) -> None:
    """Empty where a measure does not apply, `nan` where it is undefined."""
    write_csv(path, [columns, *([row.get(name) for name in columns] for row in rows)])


def _unit_folders(folder: Path, record: Record) -> Iterator[Path]:
    for stream in record["streams"]:
        for parent, _, files in os.walk(folder / folder_name(stream)):
            if METRICS in files:
                yield Path(parent)


def _over_the_grid(row: Row, record: Record) -> Iterator[Row]:
    """A unit stands for every value of an axis that its method ignores."""
    grid, base = record["grid"], base_values(record, row["method"]) if record["grid"] else {}
    axes = {name: [row.get(name, base[name])] if name in base else grid[name] for name in grid}
    for values in itertools.product(*axes.values()):
        yield row | dict(zip(axes, values, strict=True))


def _in_order(rows: list[Row], record: Record) -> list[Row]:
    """That of the record's streams, methods and grid."""
    orders = {"stream": record["streams"], "method": record["methods"], **record["grid"]}
    ranks = {name: {value: i for i, value in enumerate(order)} for name, order in orders.items()}

    def position(row: Row) -> list[object]:
        listed = [(rank.get(row[name], len(rank)), str(row[name])) for name, rank in ranks.items()]
        return [*listed, row.get("without", ""), row["seed"]]

    return sorted(rows, key=position)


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
