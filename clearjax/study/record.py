"""`run.json`: what a folder's results were computed from, and whether a study may join them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from clearjax.core.errors import DamagedFile, InputError, NewerFormat
from clearjax.core.files import write_json
from clearjax.data.stream import Source
from clearjax.methods import specify
from clearjax.storage import migrations
from clearjax.study.environment import environment
from clearjax.study.grid import spelled
from clearjax.study.plan import Study

FORMAT = 2
ENTRIES = {
    *("settings", "streams", "methods", "learners", "seeds", "grid", "reference", "ablated"),
    *("environment", "workers", "commands", "directory"),
}

Record = dict[str, Any]


def read_record(folder: Path) -> Record:
    path = folder / "run.json"
    if not path.is_file():
        raise InputError(f"{folder} holds no run: it has no run.json")
    try:
        record = json.loads(path.read_bytes())
        record = migrations.record_1(record) if record["format"] == 1 else record
        newer, whole = record["format"] > FORMAT, record.keys() >= ENTRIES
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(path, "it is not a run's record") from error
    if newer:
        raise NewerFormat(path, f"format {record['format']}")
    if not whole:
        raise DamagedFile(path, "entries are missing")
    return record


def folder_lock(folder: Path) -> FileLock:
    """Held while a file that all shards share is rewritten."""
    return FileLock(folder / ".lock")


def agree(study: Study, folder: Path) -> tuple[Study, Record]:
    """The study as it would run in this folder, and the record with it. Writes nothing."""
    stored: Record = {}
    if (folder / "run.json").exists():
        stored = read_record(folder)
    elif any(folder.glob("*/*/**/seed-*/metrics.json")) or (folder / "results.csv").exists():
        raise InputError(f"{folder} holds results but no run.json; choose another --out")
    study = as_recorded(study, stored)
    if differences := stored and _setting_differences(study, stored) + data_differences(
        study, stored
    ):
        lines = "".join(f"\n  {difference}" for difference in differences)
        raise InputError(f"{folder} holds a different run; choose another --out.{lines}")
    grid, specs = stored.get("grid", {}), {n: spec._asdict() for n, spec in study.specs.items()}
    streams = {source.name: _describe(source) for source in study.sources}
    return study, {
        "format": FORMAT,
        "settings": study.options() | stored.get("settings", {}) | {"data": study.data.data},
        "streams": streams | stored.get("streams", {}),
        "methods": _union(stored.get("methods"), specs),
        "learners": specs | stored.get("learners", {}),
        "seeds": sorted(_union(stored.get("seeds"), study.seeds)),
        "grid": grid
        | {name: _union(grid.get(name), values) for name, values in study.grid.items()},
        "reference": study.scope.reference or stored.get("reference", ""),
        "ablated": study.scope.ablate or stored.get("ablated", False),
        "workers": stored.get("workers", []),
        "environment": stored.get("environment", environment()),
        "commands": stored.get("commands", []),
        "directory": str(Path.cwd()),  # relative data paths start here
    }


def as_recorded(study: Study, stored: Record) -> Study:
    """An alias stays with the learner that it stood for here, and units with their revision."""
    specs = study.specs | {
        method: specify(then["learner"], study.settings)._replace(revision=then["revision"])
        for method, then in stored.get("learners", {}).items()
        if method in study.specs
    }
    return replace(study, specs=specs).settled(stored.get("settings", {}))


def join(study: Study, folder: Path, command: str) -> None:
    """Starts the folder's record or extends it."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder):
        _, record = agree(study, folder)
        write_json(
            folder / "run.json", record | {"commands": _union(record["commands"], [command])}
        )


def base_values(record: Record, method: str) -> dict[str, Any]:
    """All that this method reads, where no axis says otherwise, spelled as in a grid."""
    values = record["settings"] | record["learners"][method]["settings"]
    return {name: spelled(value) for name, value in values.items()}


def note_workers(folder: Path, environments: list[dict[str, str]]) -> None:
    """On a cluster it is the workers' environments, not ours, that the numbers come from."""
    with folder_lock(folder):
        record = read_record(folder)
        record["workers"] += [
            e for i, e in enumerate(environments) if e not in record["workers"] + environments[:i]
        ]
        write_json(folder / "run.json", record)


def _setting_differences(study: Study, stored: Record) -> list[str]:
    # Data is told by its hash, wherever it lies.
    sides = [(stored["settings"], study.options(), ("data", *study.grid))] + [
        (stored["learners"][method]["settings"], spec.settings, tuple(study.axes(method)))
        for method, spec in study.specs.items()
        if method in stored["learners"]
    ]
    differences = (
        f"{name}: {spelled(there[name])} there, {spelled(value)} here"
        for there, here, free in sides
        for name, value in here.items()
        if name not in free and spelled(there.get(name, value)) != spelled(value)
    )
    return list(dict.fromkeys(differences))


def data_differences(study: Study, stored: Record) -> list[str]:
    there = {name: stream["sha256"] for name, stream in stored["streams"].items()}
    here = {source.name: source.sha256 for source in study.sources}
    return [
        *(f"stream {name}: only there" for name in there if name not in here),
        *(f"stream {name}: only here" for name in here if name not in there),
        *(
            f"stream {name}: other data"
            for name in here
            if there.get(name, here[name]) != here[name]
        ),
    ]


def environment_differences(stored: Record) -> list[str]:
    differences = (
        f"{name}: {then.get(name)} then, {value} now"
        for then in stored["workers"] or [stored["environment"]]
        for name, value in environment().items()
        if then.get(name) != value
    )
    return list(dict.fromkeys(differences))


def features_of(source: Source) -> list[str]:
    return list(dict.fromkeys(source.stream(0).features))


def _describe(source: Source) -> dict[str, Any]:
    stream = source.stream(0)
    return {
        "sha256": source.sha256,
        "phases": stream.phases._asdict(),
        "features": features_of(source),
        "target": stream.target,
    }


def _union(old: list[Any] | None, new: Any) -> list[Any]:
    return list(dict.fromkeys([*(old or []), *new]))
