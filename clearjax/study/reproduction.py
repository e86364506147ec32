"""Compares a stored run with the same run computed again."""

import csv
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clearjax.core.errors import DamagedFile, Notify
from clearjax.study.plan import Study
from clearjax.study.record import Record

IDENTICAL, WITHIN_TOLERANCE, DIFFERENT = "identical", "within tolerance", "different"

Cells = dict[tuple[str, ...], dict[str, str]]


class Difference(NamedTuple):
    place: str
    relative: float  # infinite where the two are not both numbers


def stored_study(record: Record, data: tuple[str, ...], notify: Notify) -> Study:
    """The study that a record describes. `data` replaces its paths if the files have moved."""
    seeds, paths = record["seeds"], record["settings"]["data"]
    # A relative path is tried from here first, since a run often travels with its data.
    paths = [p if Path(p).exists() else str(Path(record["directory"], p)) for p in paths]
    options = record["settings"] | {
        "data": data or paths,
        "methods": record["methods"],
        "first_seed": min(seeds),
        "seeds": max(seeds) - min(seeds) + 1,
        "reference": record["reference"],
        "ablate": record["ablated"],
    }
    return Study.load(options, notify, record["grid"])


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
