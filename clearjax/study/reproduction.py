"""Compares a stored run with the same run computed again."""

import csv
import io
import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from clearjax.core.errors import DamagedFile, InputError, Notify
from clearjax.methods import specify
from clearjax.study import results
from clearjax.study.plan import Study, Unit
from clearjax.study.record import Record, join
from clearjax.study.runner import Runner

IDENTICAL, WITHIN_TOLERANCE, DIFFERENT = "identical", "within tolerance", "different"

Cells = dict[tuple[str, ...], dict[str, str]]


class Difference(NamedTuple):
    place: str
    relative: float  # infinite where the two are not both numbers


class Reproduction(NamedTuple):
    """A stored run, ready to be computed again."""

    folder: Path
    record: Record
    study: Study
    units: list[Unit]
    tables: dict[str, Cells]

    @classmethod
    def plan(cls, folder: Path, data: tuple[str, ...], notify: Notify) -> Self:
        """`data` replaces the record's paths if the files have moved."""
        record, _, _, finished = results.load_results(folder, notify)
        tables = _tables(folder, record)
        if not finished:
            raise InputError(f"{folder} holds no finished unit")
        # A relative path is tried from here first, since a run often travels with its data.
        paths = record["settings"]["data"]
        paths = [p if Path(p).exists() else str(Path(record["directory"], p)) for p in paths]
        learners = record["learners"]
        options = record["settings"] | {"data": data or paths, "reference": record["reference"]}
        study = Study.load(
            options | {"methods": tuple(learners), "ablate": record["ablated"]}, notify
        )
        specs = {
            name: specify(then["learner"], then["settings"]) for name, then in learners.items()
        }
        study = replace(study, specs=specs, grid=record["grid"])
        sources, units = {source.name: source for source in study.sources}, []
        for row in (
            unit.rows[0] for unit in finished.values() if unit.rows[0]["stream"] in sources
        ):
            cell = tuple((name, row[name]) for name in study.axes(row["method"]) if name in row)
            kind = study.kind(sources[row["stream"]], row["method"], cell)
            units.append(kind.placed(row["seed"], row.get("without", "")))
        units.sort(key=lambda unit: (unit.source.name, unit.seed))
        return cls(folder, record, study, units, tables)

    def revisions(self) -> list[str]:
        return [
            f"{method}: revision {then} then, {spec.revision} now"
            for method, spec in self.study.specs.items()
            if (then := self.record["learners"][method]["revision"]) != spec.revision
        ]

    def run(self, advance: Callable[[float], None], notify: Notify) -> list[Difference]:
        with tempfile.TemporaryDirectory(prefix="clearjax-") as name:
            scratch = Path(name)
            join(self.study, scratch, "")
            for outcome in Runner(scratch, self.study.lanes, False, advance).run(self.units):
                if outcome.failure:
                    notify(f"Failed: {outcome.path}: {outcome.failure}")
            results.rebuild(scratch, notify)
            again = _tables(scratch, self.record)
        return [d for name, cells in self.tables.items() for d in differences(cells, again[name])]


def _tables(folder: Path, record: Record) -> dict[str, Cells]:
    keys = results.key_columns(record)
    tables = {"results.csv": keys} | (
        {"ablation.csv": [*keys, "feature"]} if record["ablated"] else {}
    )
    return {name: read_cells(folder / name, columns) for name, columns in tables.items()}


def read_cells(path: Path, keys: list[str]) -> Cells:
    try:
        rows = list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))
        cells = {tuple(row[name] for name in keys): row for row in rows}
    except (KeyError, UnicodeError, csv.Error) as error:
        raise DamagedFile(path, "it is not a table of results") from error
    if len(cells) < len(rows):
        raise DamagedFile(path, "a row is there twice")
    return cells


def differences(stored: Cells, again: Cells) -> Iterator[Difference]:
    for key in dict.fromkeys([*stored, *again]):
        where = ", ".join(map(str, key))
        if key not in stored or key not in again:
            yield Difference(f"{where}: only {'then' if key in stored else 'now'}", math.inf)
            continue
        # A later release may add columns; those that were stored must agree.
        for column, then in stored[key].items():
            now = again[key].get(column, "")
            if then != now:
                yield Difference(f"{where}, {column}: {then} then, {now} now", _relative(then, now))


def verdict(found: list[Difference], tolerance: float) -> str:
    if not found:
        return IDENTICAL
    return WITHIN_TOLERANCE if max(d.relative for d in found) <= tolerance else DIFFERENT


def _relative(then: str, now: str) -> float:
    try:
        first, second = float(then), float(now)
    except (TypeError, ValueError):
        return math.inf
    gap = 0 if first == second else abs(first - second) / max(abs(first), abs(second))
    return gap if math.isfinite(gap) else math.inf
