"""Compares a stored run with the same run computed again."""

import csv
import io
import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from clearjax.core.errors import DamagedFile, InputError
from clearjax.core.notices import Notice, Notify, UnusedOptionWarning
from clearjax.metrics.regression import MEASURES
from clearjax.protocols.base import Unit
from clearjax.study import results
from clearjax.study.moved_data import data_files
from clearjax.study.plan import Study, placed
from clearjax.study.record import Record, join, other_data, protocol_of, spec_of, stream_settings
from clearjax.study.results import Results
from clearjax.study.runner import Runner
from clearjax.study.search import Search
from clearjax.study.unit_files import by_cause

IDENTICAL, WITHIN_TOLERANCE, DIFFERENT = "identical", "within tolerance", "different"
CONSISTENT = "consistent"  # other bits in another environment, and the same findings

Cells = dict[tuple[str, ...], dict[str, str]]


class Difference(NamedTuple):
    """A value of a table that was computed otherwise than it is stored."""

    place: str
    relative: float  # infinite where the two are not both numbers


class Reproduction(NamedTuple):
    """A stored run, ready to be computed again."""

    folder: Path
    record: Record
    study: Study
    units: dict[int, list[Unit]]  # by the width that they ran at
    tables: dict[str, Cells]
    then: Results

    @classmethod
    def plan(cls, folder: Path, data: tuple[str, ...], notify: Notify) -> Self:
        """Reads the data again. `data` replaces the record's paths if the files have moved."""
        then = results.load_results(folder, notify)
        record, finished = then.record, then.units
        tables = _tables(folder, record)
        if not finished:
            raise InputError(f"{folder} holds no finished unit")
        if missing := record["measures"].keys() - MEASURES.keys():
            raise InputError(f"the measure {min(missing)!r} is a plug-in's; pass --plugin=FILE")
        stored = {method: spec_of(record, method) for method in record["learners"]}
        specs = {
            m: protocol_of(record).specify(s.learner, s.settings, s.plugin)
            for m, s in stored.items()
        }
        options = record["settings"] | {
            "data": data or data_files(record, folder),
            "methods": tuple(specs),
        }
        options |= {
            "protocol": record["protocol"],
            "reference": record["reference"],
            "ablate": record["ablated"],
        }
        study = replace(
            Study.load(options, _without_unused(notify)), specs=specs, grid=record["grid"]
        )
        protocol = study.protocol.as_recorded(record)
        study = replace(study, protocol=protocol, stream_settings=stream_settings(record))
        study = replace(study, search=Search(tuple(record["searched"])))
        units = defaultdict(list)
        for metrics in (unit.metrics for unit in finished.values()):
            row, width = metrics.rows[0], metrics.lanes or study.lanes.width
            if row["stream"] in study.protocol.streams:
                cell = tuple((n, row[n]) for n in study.axes(row["method"]) if n in row)
                kind = study.kind(row["stream"], row["method"], cell)
                units[width].append(placed(kind, row["seed"], row.get("without", "")))
        for same in units.values():
            same.sort(key=lambda unit: (unit.stream, unit.seed))
        return cls(folder, record, study, units, tables, then)

    def revisions(self) -> list[str]:
        return [
            f"{method}: revision {then} then, {spec.revision} now"
            for method, spec in self.study.specs.items()
            if (then := self.record["learners"][method]["revision"]) != spec.revision
        ]

    def data_differences(self) -> list[str]:
        absent = self.record["streams"].keys() - self.study.protocol.streams.keys()
        return [f"stream {name}: not found" for name in absent] + other_data(
            self.study, self.record
        )

    def run(
        self, advance: Callable[[float], None], notify: Notify
    ) -> tuple[list[Difference], Results]:
        """What differs from the stored tables, and the new results."""
        with tempfile.TemporaryDirectory(prefix="clearjax-") as name:
            scratch = Path(name)
            join(self.study, scratch, "")
            for width, units in self.units.items():
                lanes = self.study.lanes._replace(width=width)
                runner = Runner(
                    self.study.protocol, scratch, lanes, False, advance, self.study.measures
                )
                outcomes = runner.run(units)
                for line in by_cause(outcome for outcome in outcomes if outcome.failure):
                    notify(f"Failed: {line}")
            now = results.rebuild(scratch, notify)
            again = _tables(scratch, self.record)
        found = [d for name, cells in self.tables.items() for d in differences(cells, again[name])]
        return found, now._replace(record=self.record)


def _without_unused(notify: Notify) -> Notify:
    """A record holds every option, whether or not the user gave it."""

    def filtered(notice: Notice) -> None:
        if not isinstance(notice, UnusedOptionWarning):
            notify(notice)

    return filtered


def _tables(folder: Path, record: Record) -> dict[str, Cells]:
    keys = results.key_columns(record)
    tables = {"results.csv": keys}
    if record["ablated"]:
        tables["ablation.csv"] = [*keys, "feature"]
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
