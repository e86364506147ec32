"""`run.json`: what a folder's results were computed from, and whether a study may join them."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from clearjax.core.errors import DamagedFile, InputError
from clearjax.core.files import read_sealed, sealed, write_json
from clearjax.core.notices import ignore
from clearjax.core.user_code import fingerprint
from clearjax.data.sources import load_sources
from clearjax.data.stream import Source
from clearjax.methods import METHODS, Spec, label_of, specify
from clearjax.metrics.regression import users_measures
from clearjax.protocols.phases.scenario import Scenario
from clearjax.settings import Settings
from clearjax.storage import migrations
from clearjax.study.environment import environment
from clearjax.study.grid import column_of, own_axes, spelled
from clearjax.study.options import Execution
from clearjax.study.plan import Study

FORMAT = 2
COPY = ".run.json"
REMARKS = ("environment", "workers", "commands", "directory")  # no result depends on them
ENTRIES = {
    *("settings", "streams", "methods", "learners", "seeds", "grid", "reference", "ablated"),
    *REMARKS,
}

Record = dict[str, Any]


def read_record(folder: Path) -> Record:
    path = folder / "run.json"
    if not path.is_file():
        raise InputError(f"{folder} holds no run: it has no run.json")
    try:
        return _read(path)
    except DamagedFile as error:
        advice = "Choose another --out"
        with contextlib.suppress(InputError, OSError):
            _read(folder / COPY)
            advice = f"Copy {folder / COPY}, which is sound, over it"
        raise DamagedFile(path, f"{error.args[1]}. {advice}") from None


def _read(path: Path) -> Record:
    record = read_sealed(path, FORMAT, REMARKS)
    with contextlib.suppress(KeyError, TypeError):
        record = migrations.record_1(record) if record["format"] == 1 else record
    if not record.keys() >= ENTRIES:
        raise DamagedFile(path, "entries are missing")
    record.pop("sha256", None)
    return {"measures": {}, "tune_on": []} | record


def write_record(folder: Path, record: Record) -> None:
    for name in (COPY, "run.json"):
        write_json(folder / name, sealed(record, REMARKS))


def folder_lock(folder: Path) -> FileLock:
    """Held while a file that all shards share is rewritten."""
    return FileLock(folder / ".lock")


def agree(
    study: Study, folder: Path, suited: Callable[[Study], Execution] = Study.suited_here
) -> tuple[Study, Record]:
    """The study as it would run in this folder, and the record with it. Writes nothing."""
    stored: Record = {}
    if (folder / "run.json").exists():
        stored = read_record(folder)
    elif any(folder.glob("*/*/**/seed-*/metrics.json")) or (folder / "results.csv").exists():
        raise InputError(f"{folder} holds results but no run.json; choose another --out")
    # Memory may have run out, so a folder goes on at any smaller width. Each unit records its own.
    execution = stored.get("settings", {}) | (
        {"lanes": stored["narrowed"]} if stored.get("narrowed") else {}
    )
    study = as_recorded(study, stored).settled(execution, suited)
    narrowed = stored and study.execution.lanes < stored["settings"]["lanes"]
    if differences := stored and _setting_differences(study, stored) + other_data(study, stored):
        lines = "".join(f"\n  {difference}" for difference in differences)
        raise InputError(f"{folder} holds a different run; choose another --out.{lines}")
    grid, edited = stored.get("grid", {}), edited_methods(study, stored)
    specs = {n: spec._asdict() | {"label": label_of(n)} for n, spec in study.specs.items()}
    streams = {source.name: _describe(source) for source in study.sources}
    streams = stored.get("streams", {}) | {
        name: about | stored.get("streams", {}).get(name, {}) | {"file": about["file"]}
        for name, about in streams.items()
    }
    return study, {
        "format": FORMAT,
        "settings": study.options() | stored.get("settings", {}) | {"data": study.data.data},
        "streams": streams,
        "methods": _union(stored.get("methods"), specs),
        "learners": specs | stored.get("learners", {}) | {name: specs[name] for name in edited},
        "measures": stored.get("measures", {}) | study.measures,
        "tune_on": tuning_streams(study.scope.tune_on, streams) or stored.get("tune_on", []),
        "seeds": sorted(_union(stored.get("seeds"), study.seeds)),
        "grid": grid
        | {name: _union(grid.get(name), values) for name, values in study.grid.items()},
        "reference": study.scope.reference or stored.get("reference", ""),
        "ablated": study.scope.ablate or stored.get("ablated", False),
        "narrowed": study.execution.lanes if narrowed else 0,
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
        if method in study.specs and not (study.specs[method].code or then.get("code"))
    }
    return replace(study, specs=specs, sources=recorded_sources(study, stored))


def recorded_sources(study: Study, stored: Record) -> list[Source]:
    """Release 1 took no part of `--time` as a feature by default, and its folders stay so."""

    def recorded(source: Source) -> Source:
        about = stored.get("streams", {}).get(source.name, {})
        then = about.get("sha256") == source.sha256 and about["features"]
        if study.data.features or not (then and study.data.time[1:]) or then == features_of(source):
            return source
        options = replace(study.data, data=(source.file,), features=tuple(then))
        return load_sources(options, ignore)[0]

    return [*map(recorded, study.sources)]


def spec_of(record: Record, method: str) -> Spec:
    return Spec(**{n: v for n, v in record["learners"][method].items() if n in Spec._fields})


def label_in(record: Record, method: str) -> str:
    return record["learners"][method].get("label") or label_of(method)


def edited_methods(study: Study, stored: Record) -> list[str]:
    """Those whose code is not the one that the folder's units came from."""
    both = (method for method in study.specs if method in stored.get("learners", {}))
    return [method for method in both if spec_of(stored, method).code != study.specs[method].code]


def code_changes(then: Record, now: Record) -> list[str]:
    old, new = (
        {f"method {name}": about.get("code", "") for name, about in side["learners"].items()}
        | {f"measure {name}": code for name, code in side["measures"].items()}
        for side in (then or now, now)
    )
    return [
        f"The code of {name} has changed" for name in old if old[name] != new.get(name, old[name])
    ]


def loaded_code(record: Record) -> Record:
    """The hashes of those of the record's methods and measures that a plug-in now defines."""
    specs = (specify(name, {}) for name in record["learners"] if name in METHODS)
    return {
        "learners": {spec.learner: spec._asdict() for spec in specs if spec.code},
        "measures": {name: fingerprint(measure) for name, measure in users_measures().items()},
    }


def tuning_streams(names: Sequence[str], streams: Collection[str]) -> list[str]:
    """A stream may be named by its file."""
    chosen = [name if name in streams else Path(name).name.partition(".")[0] for name in names]
    if unknown := [name for name in chosen if name not in streams]:
        raise InputError(f"--tune_on: {unknown[0]!r} is not one of {', '.join(streams)}")
    if chosen and set(chosen) == set(streams):
        raise InputError("--tune_on leaves no stream to report on")
    return chosen


def join(study: Study, folder: Path, command: str) -> None:
    """Starts the folder's record or extends it."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder):
        _, record = agree(study, folder)
        write_record(folder, record | {"commands": _union(record["commands"], [command])})


def base_values(record: Record, method: str) -> dict[str, Any]:
    """All that this method reads, by column, where no axis says otherwise; spelled as in a grid."""
    spec = spec_of(record, method)
    values = spec.settings | {n: v for n, v in record["settings"].items() if n in Scenario.names()}
    for axis in own_axes(record["grid"], method):
        with contextlib.suppress(InputError):  # an edit may have removed it
            values[column_of(axis)] = spec.settings[spec.name_of(axis.rpartition(":")[2])]
    return {name: spelled(value) for name, value in values.items()}


def note_workers(folder: Path, environments: list[dict[str, str]]) -> None:
    """On a cluster it is the workers' environments, not ours, that the numbers come from."""
    with folder_lock(folder):
        record = read_record(folder)
        record["workers"] += [
            e for i, e in enumerate(environments) if e not in record["workers"] + environments[:i]
        ]
        write_record(folder, record)


def _setting_differences(study: Study, stored: Record) -> list[str]:
    # Data is told by its hash, wherever it lies.
    narrower = ["lanes"] * (study.execution.lanes < stored["settings"]["lanes"])
    sides = [(stored["settings"], study.options(), {"data", *study.grid, *narrower})]
    for method in (method for method in study.specs if method in stored["learners"]):
        here, free = study.specs[method].settings, set(study.axes(method))
        if method in edited_methods(study, stored):  # its own defaults are part of its code
            free |= here.keys() - Settings.names()
        sides.append((stored["learners"][method]["settings"], here, free))
    differences = (
        f"{name}: {spelled(there[name])} there, {spelled(value)} here"
        for there, here, free in sides
        for name, value in here.items()
        if name not in free and spelled(there.get(name, value)) != spelled(value)
    )
    return list(dict.fromkeys(differences))


def other_data(study: Study, stored: Record) -> list[str]:
    """Further streams may join a folder, but none may change."""
    there = {name.casefold(): (name, about["sha256"]) for name, about in stored["streams"].items()}
    here = {source.name.casefold(): (source.name, source.sha256) for source in study.sources}
    return [f"stream {s[0]}: other data" for key, s in here.items() if there.get(key, s) != s]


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
        "file": source.file and str(Path(source.file).absolute()),
    }


def _union(old: list[Any] | None, new: Any) -> list[Any]:
    return list(dict.fromkeys([*(old or []), *new]))
