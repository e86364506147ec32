"""A folder's copies of its plug-ins. They are text: only `--plugin` ever runs one."""

import hashlib
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from clearjax.core.files import write_atomically
from clearjax.core.imports import place_for
from clearjax.plugins import LOADED, Plugin
from clearjax.study.plan import Study

Entry = dict[str, Any]  # of "plugins" in `run.json`: the path of a "copy", and what it "registers"


def behind(study: Study, given: Iterable[str]) -> list[Plugin]:
    """The plug-ins that were given, and those loaded earlier that the study takes anything from."""
    paths = {str(Path(name).expanduser().resolve()) for name in given}
    used = {f"method {spec.learner}" for spec in study.specs.values()}
    used |= {f"data set {name}" for name in study.options().get("dataset", "").split(",")}
    origins = {name: plugin.path for plugin in LOADED.values() for name in plugin.registers}
    for name, path in origins.items():
        is_chosen = name.startswith(("method ", "data set "))  # the rest applies to every study
        if name in used or not is_chosen:
            paths.add(path)
    return [plugin for plugin in LOADED.values() if plugin.path in paths]


def keep(plugins: Sequence[Plugin], folder: Path, earlier: list[Entry]) -> list[Entry]:
    """Writes the copies. Gives all that the folder now needs, in the order to load them."""
    new: list[Entry] = [
        {"copy": _write(each, folder), "registers": list(each.registers)} for each in plugins
    ]
    names = {Path(entry["copy"]).name for entry in new}
    registered = {name for entry in new for name in entry["registers"]}

    def is_replaced(entry: Entry) -> bool:
        if entry["copy"] in (each["copy"] for each in new):
            return True
        if not entry["registers"]:
            return Path(entry["copy"]).name in names
        return registered.issuperset(entry["registers"])

    return [entry for entry in earlier if not is_replaced(entry)] + new


def _write(plugin: Plugin, folder: Path) -> str:
    """Each version has a folder of its own, with the files that it imports beside it."""
    name = Path(plugin.path).name
    files = {place_for(module, file): file.content for module, file in plugin.imports.items()}
    files[name] = plugin.source
    version = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:8]
    for place, content in files.items():
        write_atomically(folder / "plugins" / version / place, content)
    return f"plugins/{version}/{name}"


def copies_in(folder: Path, entries: Iterable[Entry]) -> list[str]:
    return [str(folder / entry["copy"]) for entry in entries]


def advice(folder: Path, entries: Sequence[Entry]) -> str:
    """How to reproduce the folder with its copies; empty if it has none, or they are loaded."""
    copies = copies_in(folder, entries)
    loaded = [str(Path(copy).resolve()) in LOADED for copy in copies]
    if all(loaded) or not all(Path(copy).is_file() for copy in copies):
        return ""
    command = shlex.join(["clearjax", "reproduce", str(folder), f"--plugin={','.join(copies)}"])
    return (
        "The folder has a copy of the plug-ins that it was computed with. They are code, which "
        f"runs only if you ask. Read them, and if you trust them:\n  {command}"
    )
