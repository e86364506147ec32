"""The files of one unit. `metrics.json` is written last and marks it as finished."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from clearjax.core.errors import DamagedFile, NewerFormat, Notify
from clearjax.core.files import write_json
from clearjax.storage import checkpoint

FORMAT = 1
ARRAYS = WARMUP, UPDATE, TRACE, PREDICTIONS = (
    "warmup.npz",
    "update.npz",
    "trace.npz",
    "predictions.npz",
)
METRICS, FAILURE = "metrics.json", "failure.json"

Row = dict[str, Any]


class Outcome(NamedTuple):
    path: Path  # the unit's folder, relative to the run's
    failure: str = ""


def write_metrics(unit_folder: Path, rows: list[Row]) -> None:
    """A measure that does not apply is left out; one that is undefined is null."""
    stored = [
        {
            name: None if isinstance(v, float) and not math.isfinite(v) else v
            for name, v in row.items()
        }
        for row in rows
    ]
    (unit_folder / FAILURE).unlink(missing_ok=True)
    write_json(unit_folder / METRICS, {"format": FORMAT, "rows": stored})


def read_metrics(unit_folder: Path) -> list[Row]:
    path = unit_folder / METRICS
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT:
            if not all({"stream", "method", "seed", "head"} <= set(row) for row in content["rows"]):
                raise ValueError
            return [
                {name: math.nan if value is None else value for name, value in row.items()}
                for row in content["rows"]
            ]
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(path, "it is not a unit's metrics") from error
    raise NewerFormat(path, content["format"])


def record_failures(folder: Path, paths: list[Path], error: Exception) -> list[Outcome]:
    """These units stay unfinished, so the next run tries them again."""
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    for path in paths:
        write_json(folder / path / FAILURE, {"format": FORMAT, "cause": cause})
    return [Outcome(path, cause) for path in paths]


def is_finished(unit_folder: Path, *, keep_arrays: bool, notify: Notify) -> bool:
    """Whether every file that is wanted is there and sound. Names those that are damaged."""
    finished = True
    for name in (METRICS, *(ARRAYS if keep_arrays else ())):
        try:
            read_metrics(unit_folder) if name == METRICS else checkpoint.load(unit_folder / name)
        except FileNotFoundError:
            finished = False
        except DamagedFile as error:
            notify(f"{error}. It will be computed again.")
            finished = False
    return finished
