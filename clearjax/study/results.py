"""`results.csv`, rebuilt from the units that a folder holds."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from clearjax.core.errors import DamagedFile
from clearjax.core.files import write_csv
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.learners.base import PREDICTOR
from clearjax.protocols.base import SERIES, Row
from clearjax.study.record import (
    Record,
    base_values,
    folder_lock,
    grid_columns,
    protocol_of,
    read_record,
    spec_of,
)
from clearjax.study.unit_files import METRICS, Metrics, folder_name, read_metrics


class Finished(NamedTuple):
    """A unit that a folder holds."""

    path: Path  # within the run's folder
    metrics: Metrics


class Results(NamedTuple):
    """All that a folder holds but its arrays."""

    record: Record
    rows: list[Row]
    ablation: list[Row]
    units: dict[Hashable, Finished]  # by `identity`


def key_columns(record: Record) -> list[str]:
    return ["stream", "method", *grid_columns(record), "seed", "head"]


def identity(row: Row, record: Record) -> Hashable:
    """What tells a unit from the folder's others: only what can change its result."""
    base = base_values(record, row["method"], row["stream"]) if record["grid"] else {}
    axes = (name for name in grid_columns(record) if name in base)
    cell = {name: row[name] for name in axes if row.get(name, base[name]) != base[name]}
    return row["stream"], row["method"], row["seed"], row.get("without"), frozenset(cell.items())


def finished_units(
    folder: Path, record: Record, notify: Notify, among: Collection[Path] | None = None
) -> dict[Hashable, Finished]:
    """By identity, those that the record's code computed; if given, only `among` these paths."""
    found: dict[Hashable, Finished] = {}
    outdated: Counter[str] = Counter()
    for path in sorted(_unit_folders(folder, record)):
        if among is not None and path.relative_to(folder) not in among:
            continue
        try:
            metrics = _rehashed(read_metrics(path), record["rehashed"])
        except DamagedFile as error:
            notify(ResultsWarning(f"{error}. It counts as unfinished."))
            continue
        first = metrics.rows[0]
        spec = spec_of(record, first["method"]) if first["method"] in record["learners"] else None
        if spec and (metrics.revision, metrics.code) == (spec.revision, spec.code):
            found.setdefault(identity(first, record), Finished(path.relative_to(folder), metrics))
        else:
            outdated[first["method"]] += 1
    for method, count in outdated.items():
        cause = "are from other code or another revision"
        notify(ResultsWarning(f"{count:,} unit(s) of {method} {cause}; left out."))
    return found


def _rehashed(metrics: Metrics, current: dict[str, str]) -> Metrics:
    measures = {name: current.get(code, code) for name, code in metrics.measures.items()}
    return metrics._replace(code=current.get(metrics.code, metrics.code), measures=measures)


def load_results(folder: Path, notify: Notify) -> Results:
    record = read_record(folder)
    units = finished_units(folder, record, notify)
    stored = (row for unit in units.values() for row in _current_rows(unit.metrics, record))
    rows = _in_order([each for row in stored for each in _over_the_grid(row, record)], record)
    whole = [row for row in rows if "without" not in row]
    ablation = _ablation(whole, [row for row in rows if "without" in row], record)
    if record["reference"]:
        _compare_with_reference(whole, record)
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
    """With each unit's seconds. They are no part of `results.csv`, which repeats bit for bit."""

    def timed(row: Row) -> Row:
        seconds = results.units[identity(row, results.record)].metrics.seconds
        return row if seconds is None else row | {"seconds": seconds}

    return results._replace(rows=list(map(timed, results.rows)))


def scored_rows(results: Results) -> list[Row]:
    """Those of the predictor, and on a stream without a target those of its only head."""
    with_target = {row["stream"] for row in results.rows if row["head"] == PREDICTOR}
    return [r for r in results.rows if r["head"] == PREDICTOR or r["stream"] not in with_target]


def result_columns(results: Results) -> list[str]:
    usual = protocol_of(results.record).measures.columns
    present = sorted({name for row in results.rows for name in row} - {SERIES})
    return list(dict.fromkeys([*key_columns(results.record), *usual, *present]))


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
    """A unit stands for every value of a plain axis that its method ignores, if not drawn."""
    grid = {axis: v for axis, v in record["grid"].items() if axis not in record["searched"]}
    base = base_values(record, row["method"], row["stream"]) if record["grid"] else {}
    axes = {
        name: [row.get(name, base[name])] if name in base else grid.get(name, [None])
        for name in grid_columns(record)
    }
    for values in itertools.product(*axes.values()):
        yield row | dict(zip(axes, values, strict=True))


def _in_order(rows: list[Row], record: Record) -> list[Row]:
    """That of the record's streams, methods and grid."""
    orders = {
        "stream": record["streams"],
        "method": record["methods"],
        **grid_columns(record),
    }
    ranks = {name: {value: i for i, value in enumerate(order)} for name, order in orders.items()}

    def position(row: Row) -> list[object]:
        listed = [(rank.get(row[name], len(rank)), str(row[name])) for name, rank in ranks.items()]
        return [*listed, row.get("without", ""), row["seed"]]

    return sorted(rows, key=position)


def _ablation(whole: list[Row], ablated: list[Row], record: Record) -> list[Row]:
    """Each feature's generalised R², from the error with it and the error without it."""
    keys, measure = key_columns(record), protocol_of(record).measures.ranking
    errors = {_values(row, keys): row[measure] for row in whole}
    rows = []
    for row in ablated:
        error = errors.get(_values(row, keys))
        if row["head"] == PREDICTOR and error is not None:
            rows.append(
                {name: row[name] for name in keys}
                | {"feature": row["without"], "error_with": error, "error_without": row[measure]}
                | {"generalized_r2": _gain(error, row[measure])}
            )
    return rows


def _compare_with_reference(rows: list[Row], record: Record) -> None:
    """Replaces generalised R² against the mean by that against the same seed of the reference."""
    references = [row for row in rows if row["method"] == record["reference"]]
    unmoved = [name for name in record["searched"] if len({r[name] for r in references}) == 1]
    keys = [name for name in key_columns(record) if name not in ("method", *unmoved)]
    measure = protocol_of(record).measures.ranking
    errors = {_values(row, keys): row[measure] for row in references}
    for row in rows:
        row.pop("generalized_r2", None)
        if _values(row, keys) in errors:
            row["generalized_r2"] = _gain(row[measure], errors[_values(row, keys)])


def _values(row: Row, keys: list[str]) -> tuple[object, ...]:
    return tuple(row[name] for name in keys)


def _gain(error: float, reference: float) -> float:
    """Generalised R² from two errors."""
    return 1 - error / reference if reference else math.nan
