"""`results.csv`, rebuilt from the units that a folder holds."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from clearjax.core.errors import DamagedFile
from clearjax.core.files import write_csv
from clearjax.core.notices import Notify
from clearjax.learners.base import PREDICTOR
from clearjax.metrics.regression import COLUMNS
from clearjax.study.grid import columns_of
from clearjax.study.record import Record, base_values, folder_lock, read_record, spec_of
from clearjax.study.unit_files import METRICS, Metrics, Row, folder_name, read_metrics


class Finished(NamedTuple):
    path: Path  # within the run's folder
    metrics: Metrics


class Results(NamedTuple):
    record: Record
    rows: list[Row]
    ablation: list[Row]
    units: dict[Hashable, Finished]  # by `identity`


def key_columns(record: Record) -> list[str]:
    return ["stream", "method", *columns_of(record["grid"]), "seed", "head"]


def identity(row: Row, record: Record) -> Hashable:
    """What tells a unit from the folder's others: only what can change its result."""
    base = base_values(record, row["method"]) if record["grid"] else {}
    axes = (name for name in columns_of(record["grid"]) if name in base)
    cell = {name: row[name] for name in axes if row.get(name, base[name]) != base[name]}
    return row["stream"], row["method"], row["seed"], row.get("without"), frozenset(cell.items())


def finished_units(folder: Path, record: Record, notify: Notify) -> dict[Hashable, Finished]:
    found: dict[Hashable, Finished] = {}
    outdated: Counter[str] = Counter()
    for path in sorted(_unit_folders(folder, record)):
        try:
            metrics = read_metrics(path)
        except DamagedFile as error:
            notify(f"{error}. It counts as unfinished.")
            continue
        first = metrics.rows[0]
        spec = spec_of(record, first["method"]) if first["method"] in record["learners"] else None
        if spec and (metrics.revision, metrics.code) == (spec.revision, spec.code):
            found.setdefault(identity(first, record), Finished(path.relative_to(folder), metrics))
        else:
            outdated[first["method"]] += 1
    for method, count in outdated.items():
        notify(f"{count:,} unit(s) of {method} are from other code or another revision; left out.")
    return found


def load_results(folder: Path, notify: Notify) -> Results:
    record = read_record(folder)
    units, keys = finished_units(folder, record, notify), key_columns(record)
    stored = (row for unit in units.values() for row in _current_rows(unit.metrics, record))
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


def with_seconds(results: Results) -> Results:
    """They are no part of `results.csv`, which repeats bit for bit."""

    def timed(row: Row) -> Row:
        seconds = results.units[identity(row, results.record)].metrics.seconds
        return row if seconds is None else row | {"seconds": seconds}

    return results._replace(rows=list(map(timed, results.rows)))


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


def _current_rows(metrics: Metrics, record: Record) -> list[Row]:
    old = [name for name, code in metrics.measures.items() if record["measures"].get(name) != code]
    return [{name: v for name, v in row.items() if name not in old} for row in metrics.rows]


def _over_the_grid(row: Row, record: Record) -> Iterator[Row]:
    """A unit stands for every value of a plain axis that its method ignores."""
    grid, base = record["grid"], base_values(record, row["method"]) if record["grid"] else {}
    axes = {
        name: [row.get(name, base[name])] if name in base else grid.get(name, [None])
        for name in columns_of(grid)
    }
    for values in itertools.product(*axes.values()):
        yield row | dict(zip(axes, values, strict=True))


def _in_order(rows: list[Row], record: Record) -> list[Row]:
    """That of the record's streams, methods and grid."""
    orders = {
        "stream": record["streams"],
        "method": record["methods"],
        **columns_of(record["grid"]),
    }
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
