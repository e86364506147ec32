"""The files of one unit. `metrics.json` is written last and marks it as finished."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from clearjax.core.errors import DamagedFile
from clearjax.core.files import read_sealed, remove_leftovers, sealed, write_json
from clearjax.core.notices import Notice, Notify, ResultsWarning
from clearjax.core.user_code import describe
from clearjax.protocols.base import Cell, Row
from clearjax.storage import checkpoint

FORMAT = 2
METRICS, FAILURE = "metrics.json", "failure.json"
TABLES = ("rows", "losses", "curves", "calibration")  # the entries that are lists of rows
RESERVED = ("run.json", "results.csv", "ablation.csv", "report.html", "report")


class Outcome(NamedTuple):
    """How computing a unit ended."""

    path: Path  # the unit's folder, relative to the run's
    failure: str = ""
    lanes: int = 0
    notices: Sequence[Notice] = ()


class Metrics(NamedTuple):
    """The content of `metrics.json`."""

    revision: int  # of the learner that they came from
    rows: list[Row]  # one for each head
    code: str = ""  # the hash of a user's method
    measures: Mapping[str, str] = {}  # that of each of the user's measures
    seconds: float | None = None  # its share of its group's time, without compiling
    losses: Sequence[Row] = ()  # one for each update
    lanes: int = 0  # the width that it ran at
    curves: Sequence[Row] = ()  # one for each reading
    probes: Mapping[str, str] = {}  # the hash of each of the user's that was read
    calibration: Sequence[Row] = ()  # one for each level of the learner's own distribution


def unit_path(stream: str, method: str, seed: int, cell: Cell = (), without: str = "") -> Path:
    levels = [stream, method]
    if cell:
        levels.append(",".join(f"{name}={value}" for name, value in cell))
    if without:
        levels.append(f"without-{without}")
    return Path(*map(folder_name, levels), f"seed-{seed}")


def folder_name(name: str) -> str:
    """The name itself, unless it could leave the run's folder or collide with one of its files."""
    safe = "".join(c if c.isprintable() and c not in '/\\:*?"<>|' else "_" for c in name)
    safe = safe.strip(". ").encode()[:160].decode(errors="ignore")
    if safe and safe == name and name.casefold() not in RESERVED:
        return name
    return f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def write_metrics(unit_folder: Path, metrics: Metrics) -> None:
    """Finishes a unit. A measure that does not apply is left out; an undefined one is null."""
    content = metrics._asdict()
    content |= {name: list(map(_with_nulls, content[name])) for name in TABLES}
    (unit_folder / FAILURE).unlink(missing_ok=True)
    remove_leftovers(unit_folder, older_than=0)  # a unit has one writer
    write_json(unit_folder / METRICS, sealed({"format": FORMAT, **content}), durable=False)


def _with_nulls(row: Row) -> Row:
    return {n: None if isinstance(v, float) and not math.isfinite(v) else v for n, v in row.items()}


def _with_nans(row: Row) -> Row:
    """Any keys come before a head, and one of them may be None itself."""
    names = list(row)
    measures = names[names.index("head") :] if "head" in row else names
    return row | {name: math.nan for name in measures if row[name] is None}


def read_metrics(unit_folder: Path) -> Metrics:
    content = read_sealed(path := unit_folder / METRICS, FORMAT)
    try:
        if not all({"stream", "method", "seed", "head"} <= set(row) for row in content["rows"]):
            raise ValueError
        stored = {name: content[name] for name in Metrics._fields if name in content}
        stored |= {"revision": content["revision"] if content["format"] > 1 else 1}
        for name in stored.keys() & TABLES:
            stored[name] = list(map(_with_nans, content[name]))
        return Metrics(**stored)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(path, "it is not a unit's metrics") from error


def record_failures(folder: Path, paths: list[Path], error: Exception) -> list[Outcome]:
    """Notes the cause. These units stay unfinished, so the next run tries them again."""
    cause = describe(error)
    for path in paths:
        write_json(folder / path / FAILURE, {"format": FORMAT, "cause": cause}, durable=False)
    return [Outcome(path, cause) for path in paths]


def by_cause(failures: Iterable[Outcome]) -> list[str]:
    """A line for each cause, with the first unit that it failed."""
    paths = defaultdict(list)
    for outcome in sorted(failures, key=lambda outcome: outcome.path):
        paths[outcome.failure].append(outcome.path)
    return [
        f"{first} and {len(more):,} more: {cause}" if more else f"{first}: {cause}"
        for cause, (first, *more) in paths.items()
    ]


def holds(unit_folder: Path, names: Iterable[str], notify: Notify) -> bool:
    """Whether these checkpoints are all there and sound. Names those that are damaged."""
    whole = True
    for name in names:
        try:
            checkpoint.load(unit_folder / name)
        except FileNotFoundError:
            whole = False
        except DamagedFile as error:
            notify(ResultsWarning(f"{error}. It will be computed again."))
            whole = False
    return whole
