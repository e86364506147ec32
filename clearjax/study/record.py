"""`run.json`: what a folder's results were computed from, and whether a study may join them."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock

from clearjax.core.errors import DamagedFile, InputError, NewerFormat
from clearjax.core.files import write_json
from clearjax.data.stream import Source
from clearjax.study.plan import Study

FORMAT = 1
PACKAGES = ("clearjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn")
ENTRIES = {
    *("settings", "streams", "methods", "seeds", "grid", "reference", "ablated"),
    *("environment", "workers", "commands", "directory"),
}

Record = dict[str, Any]


def environment() -> dict[str, str]:
    device = jax.local_devices()[0]
    return {
        "python": platform.python_version(),
        **{package: _version(package) for package in PACKAGES},
        "system": f"{platform.system()} {platform.machine()}",
        "backend": device.platform,
        "device": _processor() if device.platform == "cpu" else device.device_kind,
    }


def read_record(folder: Path) -> Record:
    path = folder / "run.json"
    if not path.is_file():
        raise InputError(f"{folder} holds no run: it has no run.json")
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
        whole = record.keys() >= ENTRIES
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(path, "it is not a run's record") from error
    if newer:
        raise NewerFormat(path, record["format"])
    if not whole:
        raise DamagedFile(path, "entries are missing")
    return record


def folder_lock(folder: Path) -> FileLock:
    """Held while a file that all shards share is rewritten."""
    return FileLock(folder / ".lock")


def agree(study: Study, folder: Path) -> tuple[Study, Record]:
    """The study as it would run in this folder, and the folder's record. Writes nothing."""
    if not (folder / "run.json").exists():
        if any(folder.glob("*/*/**/seed-*/metrics.json")) or (folder / "results.csv").exists():
            raise InputError(f"{folder} holds results but no run.json; choose another --out")
        return study.settled({}), {}
    stored = read_record(folder)
    study = study.settled(stored["settings"])
    if differences := setting_differences(study, stored) + data_differences(study, stored):
        lines = "".join(f"\n  {difference}" for difference in differences)
        raise InputError(f"{folder} holds a different run; choose another --out.{lines}")
    return study, stored


def join(study: Study, folder: Path, command: str) -> Study:
    """Starts the folder's record or extends it, and returns the study as it will run."""
    folder.mkdir(parents=True, exist_ok=True)
    with folder_lock(folder):
        study, stored = agree(study, folder)
        grid = stored.get("grid", {})
        record = {
            "format": FORMAT,
            "settings": study.options(),
            "streams": {source.name: _describe(source) for source in study.sources},
            "methods": _union(stored.get("methods"), study.scope.methods),
            "seeds": sorted(_union(stored.get("seeds"), study.seeds)),
            "grid": {name: _union(grid.get(name), values) for name, values in study.grid.items()},
            "reference": study.scope.reference or stored.get("reference", ""),
            "ablated": study.scope.ablate or stored.get("ablated", False),
            "workers": stored.get("workers", []),
            "environment": stored.get("environment", environment()),
            "commands": _union(stored.get("commands"), [command]),
            "directory": str(Path.cwd()),  # relative data paths start here
        }
        write_json(folder / "run.json", record)
    return study


def note_workers(folder: Path, environments: list[dict[str, str]]) -> None:
    """On a cluster it is the workers' environments, not ours, that the numbers come from."""
    with folder_lock(folder):
        record = read_record(folder)
        record["workers"] += [
            e for i, e in enumerate(environments) if e not in record["workers"] + environments[:i]
        ]
        write_json(folder / "run.json", record)


def setting_differences(study: Study, stored: Record) -> list[str]:
    before = stored["settings"]
    # Data is told by its hash, wherever it lies.
    differences = [
        f"{name}: {before[name]} there, {value} here"
        for name, value in study.options().items()
        if name not in ("data", *study.grid) and before.get(name, value) != value
    ]
    if stored["grid"].keys() != study.grid.keys():
        there, here = (", ".join(grid) or "none" for grid in (stored["grid"], study.grid))
        differences.append(f"grid: {there} there, {here} here")
    return differences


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


def _describe(source: Source) -> dict[str, Any]:
    stream = source.stream(0)
    return {
        "sha256": source.sha256,
        "phases": stream.phases._asdict(),
        "features": list(dict.fromkeys(stream.features)),
        "target": stream.target,
    }


def _union(old: list[Any] | None, new: Any) -> list[Any]:
    return list(dict.fromkeys([*(old or []), *new]))


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or "cpu")
