"""`run.json`: what a folder's results were computed from, and whether a study may join them."""

import contextlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from clearjax import probes
from clearjax.core.errors import DamagedFile, InputError
from clearjax.core.files import read_sealed, sealed, write_json
from clearjax.core.user_code import current_hash, fingerprint
from clearjax.methods import METHODS, Spec, label_of, specify
from clearjax.metrics.regression import users_measures
from clearjax.plugins import Plugin
from clearjax.protocols.base import Protocol
from clearjax.protocols.registry import DEFAULT_PROTOCOL, protocol_named
from clearjax.settings import Settings
from clearjax.storage import migrations
from clearjax.study import plugin_copies
from clearjax.study.environment import environment
from clearjax.study.grid import Grid, column_of, columns_of, own_axes, spelled
from clearjax.study.options import Execution
from clearjax.study.plan import Study, hashes_of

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
        return _rehashed(_read(path))
    except DamagedFile as error:
        advice = "Choose another --out"
        with contextlib.suppress(InputError, OSError):
            _read(folder / COPY)
            advice = f"Copy {folder / COPY}, which is sound, over it"
        raise DamagedFile(path, f"{error.args[1]}. {advice}") from None


def _read(path: Path) -> Record:
    record = read_sealed(path, FORMAT, REMARKS)
    with contextlib.suppress(KeyError, TypeError):
        record = _from_format_1(record) if record["format"] == 1 else record
    if not record.keys() >= ENTRIES:
        raise DamagedFile(path, "entries are missing")
    record.pop("sha256", None)
    later: Record = {"measures": {}, "goals": {}, "tune_on": [], "metrics": [], "searched": []}
    later |= {"rehashed": {}, "plugins": []}
    return {"protocol": DEFAULT_PROTOCOL, "ratios": False, "probes": {}} | later | record


def _rehashed(record: Record) -> Record:
    """With today's hashes for those of release 2, where the code that is loaded is the same.

    Those held the plug-in's path. The units keep them, and "rehashed" tells what they stand for.
    """
    loaded_code(record)  # so that `current_hash` has seen it
    old = [code for code in _code_hashes(record).values() if current_hash(code) != code]
    learners = {
        name: about | {"code": current_hash(about.get("code", ""))}
        for name, about in record["learners"].items()
    }
    return record | {
        "learners": learners,
        "measures": {name: current_hash(code) for name, code in record["measures"].items()},
        "rehashed": record["rehashed"] | {code: current_hash(code) for code in old},
    }


def _from_format_1(record: Record) -> Record:
    """Release 1 kept all methods' settings among the shared ones."""
    settings = record["settings"]
    learners = {name: migrations.spec_1(name, settings)._asdict() for name in record["methods"]}
    shared = {name: value for name, value in settings.items() if name not in Settings.names()}
    return record | {"format": 2, "settings": shared, "learners": learners}


def stored_record(folder: Path, study: Study) -> Record:
    """The record of the folder that the study is to run in, which is empty for a new folder."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; choose another --out")
    if not (folder / "run.json").exists():
        if any(folder.glob("*/*/**/seed-*/metrics.json")) or (folder / "results.csv").exists():
            raise InputError(f"{folder} holds results but no run.json; choose another --out")
        return {}
    stored = read_record(folder)
    if stored["protocol"] != study.protocol_name:
        raise InputError(
            f"{folder} holds a study by another protocol, {stored['protocol']}; "
            "choose another --out"
        )
    return stored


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
    stored = stored_record(folder, study)
    if not stored or study.protocol.starts_afresh:
        study = study.settled({}, suited)
        return study, _new_record(study)
    # Memory may have run out, so a folder goes on at any smaller width. Each unit records its own.
    execution = dict(stored["settings"])
    if stored.get("narrowed"):
        execution["lanes"] = stored["narrowed"]
    study = _as_recorded(study, stored).settled(execution, suited)
    differences = _setting_differences(study, stored) + other_data(study, stored)
    if differences:
        lines = "".join(f"\n  {difference}" for difference in differences)
        raise InputError(f"{folder} holds a different run; choose another --out.{lines}")
    return study, _extended(stored, study)


def _new_record(study: Study) -> Record:
    streams = dict(study.protocol.streams)
    for name, own in study.stream_settings.items():
        streams[name] = streams[name] | {"settings": own}
    for name, hashes in study.seed_hashes.items():
        if hashes:
            streams[name] = streams[name] | {"seeds": hashes}
    return {
        "format": FORMAT,
        "protocol": study.protocol_name,
        "settings": study.options(),
        "streams": streams,
        "methods": list(study.specs),
        "learners": {
            n: spec._asdict() | {"label": label_of(n, spec.learner)}
            for n, spec in study.specs.items()
        },
        "measures": study.measures,
        "goals": study.goals,
        "probes": study.probes,
        "metrics": list(study.showing.metrics),
        "ratios": study.showing.ratios,
        "tune_on": tuning_streams(study.scope.tune_on, streams),
        "seeds": list(study.seeds),
        "grid": study.grid,
        "searched": list(study.search.columns),
        "reference": study.scope.reference,
        "ablated": study.ablates,
        "narrowed": 0,
        "rehashed": {},
        "plugins": [],
        "workers": [],
        "environment": environment(),
        "commands": [],
        "directory": str(Path.cwd()),  # relative data paths start here
    }


def _extended(stored: Record, study: Study) -> Record:
    """The stored record with the study's further streams, methods, seeds and values."""
    new = _new_record(replace(study, scope=replace(study.scope, tune_on=())))
    streams = stored["streams"] | {
        name: _extended_stream(stored["streams"].get(name, {}), about)
        for name, about in new["streams"].items()
    }
    edited = {name: new["learners"][name] for name in edited_methods(study, stored)}
    grid = stored["grid"] | {
        axis: _union(stored["grid"].get(axis), values) for axis, values in new["grid"].items()
    }
    narrowed = study.execution.lanes < stored["settings"]["lanes"]
    settings = new["settings"] | stored["settings"] | {"data": new["settings"]["data"]}
    if "dataset" in settings:
        settings["dataset"] = ",".join(
            _union(_datasets(stored["settings"]), _datasets(study.options()))
        )
    return new | {
        "settings": settings,
        "streams": streams,
        "methods": _union(stored["methods"], new["methods"]),
        "learners": new["learners"] | stored["learners"] | edited,
        "measures": stored["measures"] | new["measures"],
        "probes": stored["probes"] | new["probes"],
        "tune_on": tuning_streams(study.scope.tune_on, streams) or stored["tune_on"],
        "seeds": sorted(_union(stored["seeds"], new["seeds"])),
        "grid": grid,
        "searched": _union(stored["searched"], new["searched"]),
        "goals": stored["goals"] | new["goals"],
        "reference": new["reference"] or stored["reference"],
        "ablated": new["ablated"] or stored["ablated"],
        "narrowed": study.execution.lanes if narrowed else 0,
        "rehashed": stored["rehashed"],
        "plugins": stored["plugins"],
        "workers": stored["workers"],
        "environment": stored["environment"],
        "commands": stored["commands"],
    }


def _extended_stream(then: Record, now: Record) -> Record:
    """As it was read then, with today's paths and further seeds."""
    about = now | then | {name: now[name] for name in ("file", "files") if name in now}
    if "seeds" in now:
        about["seeds"] = then.get("seeds", {}) | now["seeds"]
    return about


def _as_recorded(study: Study, stored: Record) -> Study:
    """An alias stays with the learner that it stood for here, and units with their revision."""
    specs = dict(study.specs)
    for method, then in stored["learners"].items():
        if method in specs and not (specs[method].code or then.get("code")):
            spec = study.protocol.specify(then["learner"], study.settings)
            specs[method] = spec._replace(revision=then["revision"])
    return replace(study, specs=specs, protocol=study.protocol.as_recorded(stored))


def protocol_of(record: Record) -> type[Protocol]:
    return protocol_named(record.get("protocol", DEFAULT_PROTOCOL))


def grid_columns(record: Record) -> Grid:
    """Each column of results that the grid adds, and its values."""
    return columns_of(record["grid"], protocol_of(record))


def spec_of(record: Record, method: str) -> Spec:
    return Spec(**{n: v for n, v in record["learners"][method].items() if n in Spec._fields})


def label_in(record: Record, method: str) -> str:
    return record["learners"][method].get("label") or label_of(method)


def edited_methods(study: Study, stored: Record) -> list[str]:
    """Those whose code is not the one that the folder's units came from."""
    both = (method for method in study.specs if method in stored.get("learners", {}))
    return [method for method in both if spec_of(stored, method).code != study.specs[method].code]


def code_changes(then: Record, now: Record) -> list[str]:
    """A sentence for each method or measure of both records whose hash differs."""
    if not then:
        return []
    old, new = _code_hashes(then), _code_hashes(now)
    return [
        f"The code of {name} has changed" for name in old if name in new and old[name] != new[name]
    ]


def _code_hashes(record: Record) -> dict[str, str]:
    methods = {f"method {n}": about.get("code", "") for n, about in record["learners"].items()}
    measures = {f"measure {name}": code for name, code in record["measures"].items()}
    return methods | measures | {f"probe {name}": code for name, code in record["probes"].items()}


def loaded_code(record: Record) -> Record:
    """The hashes of those of the record's methods and measures that a plug-in now defines."""
    specs = (specify(name, {}) for name in record["learners"] if name in METHODS)
    return {
        "learners": {spec.learner: spec._asdict() for spec in specs if spec.code},
        "measures": {name: fingerprint(measure) for name, measure in users_measures().items()},
        "probes": probes.hashes(),
    }


def tuning_streams(names: Sequence[str], streams: Collection[str]) -> list[str]:
    """The streams that `--tune_on` names, each by itself or by its file."""
    chosen = [name if name in streams else Path(name).name.partition(".")[0] for name in names]
    unknown = [name for name in chosen if name not in streams]
    if unknown:
        raise InputError(f"--tune_on: {unknown[0]!r} is not one of {', '.join(streams)}")
    if chosen and set(chosen) == set(streams):
        raise InputError("--tune_on leaves no stream to report on")
    return chosen


def join(study: Study, folder: Path, command: str, plugins: Sequence[Plugin] = ()) -> None:
    """Starts the folder's record or extends it, and keeps a copy of the `plugins`."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder):
        _, record = agree(study, folder)
        record["plugins"] = plugin_copies.keep(plugins, folder, record["plugins"])
        write_record(folder, record | {"commands": _union(record["commands"], [command])})


def stream_settings(record: Record) -> dict[str, dict[str, Any]]:
    """As `Study.stream_settings`."""
    return {n: about["settings"] for n, about in record["streams"].items() if "settings" in about}


def base_values(record: Record, method: str, stream: str = "") -> dict[str, Any]:
    """All that this method reads, by column, where no axis says otherwise; spelled as in a grid."""
    spec, protocol = spec_of(record, method), protocol_of(record)
    own = record["streams"].get(stream, {}).get("settings", {})
    spec = spec._replace(settings={n: own.get(n, value) for n, value in spec.settings.items()})
    conditions = protocol.Conditions.names()
    values = spec.settings | {n: v for n, v in record["settings"].items() if n in conditions}
    for axis in own_axes(record["grid"], method):
        with contextlib.suppress(InputError):  # an edit may have removed it
            name = spec.name_of(axis.rpartition(":")[2])
            values[column_of(axis, protocol)] = spec.settings[name]
    return {name: spelled(value) for name, value in values.items()}


def note_workers(folder: Path, environments: list[dict[str, str]]) -> None:
    """Records the workers' environments: on a cluster the numbers come from them, not ours."""
    with folder_lock(folder):
        record = read_record(folder)
        for each in environments:
            if each not in record["workers"]:
                record["workers"].append(each)
        write_record(folder, record)


def _setting_differences(study: Study, stored: Record) -> list[str]:
    may_differ = {"data", *study.grid}  # data is told by its hash, wherever it lies
    if study.execution.lanes < stored["settings"]["lanes"]:
        may_differ.add("lanes")
    then, now = set(_datasets(stored["settings"])), set(_datasets(study.options()))
    other_wind = "wind" in then & now and "table" in then ^ now  # a table takes the columns' flags
    if (then <= now or now <= then) and not other_wind:  # more may join, and fewer may go on
        may_differ.add("dataset")
    sides = [(stored["settings"], study.options(), may_differ)]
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
    own_there = stream_settings(stored)
    of_streams = (
        f"stream {name}: its own default settings hold on one side only"
        for name in study.protocol.streams
        if name in stored["streams"] and own_there.get(name) != study.stream_settings.get(name)
    )
    return list(dict.fromkeys([*differences, *of_streams]))


def _datasets(options: Record) -> list[str]:
    return options.get("dataset", "").split(",")


def other_data(study: Study, stored: Record) -> list[str]:
    """A line for each stream that has changed. Further ones may join a folder."""
    known = {name.casefold() for name in stored["streams"]}
    lines = []
    for name, about in study.protocol.streams.items():
        if name.casefold() not in known:
            continue
        then = stored["streams"].get(name, {})
        if "seeds" in then and study.seed_hashes[name]:
            if seeds := _changed_seeds(study, name, then["seeds"]):
                listed = ", ".join(seeds if len(seeds) <= 8 else [*seeds[:8], "…"])
                lines.append(f"stream {name}: other data, by its hash for seed(s) {listed}")
        elif current_hash(then.get("sha256", "")) != about["sha256"]:
            lines.append(f"stream {name}: other data")
    return lines


def _changed_seeds(study: Study, stream: str, then: dict[str, str]) -> list[str]:
    """Of all the folder's seeds, since their units would share a table with the new ones."""
    now = study.seed_hashes[stream]
    now = now | hashes_of(study.protocol, stream, (int(seed) for seed in then if seed not in now))
    return [seed for seed, digest in then.items() if now.get(seed) != digest]


def environment_differences(stored: Record) -> list[str]:
    differences = (
        f"{name}: {then.get(name)} then, {value} now"
        for then in stored["workers"] or [stored["environment"]]
        for name, value in environment().items()
        if then.get(name) != value
    )
    return list(dict.fromkeys(differences))


def _union(old: list[Any] | None, new: Any) -> list[Any]:
    return list(dict.fromkeys([*(old or []), *new]))
