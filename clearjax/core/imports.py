"""The user's own files that a plug-in imports: where they are looked for, and which they are."""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from clearjax.core.user_code import is_users


class SourceFile(NamedTuple):
    """A module of the user's, as it was when it was read."""

    path: Path
    content: bytes


class Beside:
    """An import hook: the files beside a plug-in come before the user's others of the same name.

    Otherwise a run's copy of a plug-in would import today's files from the working folder.
    Libraries still come first.
    """

    def __init__(self) -> None:
        self.folder = ""  # of the latest plug-in
        self.imported: dict[str, SourceFile] = {}  # by plug-ins, before anyone else did

    def enter(self, folder: Path) -> None:
        """Prepares for a plug-in in this folder, which gets the files there as they are now."""
        self.folder = str(folder)
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        if any(self._is_stale(name, file) for name, file in self.imported.items()):
            # All of them, since they may hold one another's objects.
            for name in self.imported:
                parent, _, child = name.rpartition(".")
                sys.modules.pop(name, None)
                if parent in sys.modules:
                    vars(sys.modules[parent]).pop(child, None)
            self.imported.clear()
        importlib.invalidate_caches()

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        beside = PathFinder.find_spec(name, [self.folder]) if path is None else None
        usual = PathFinder.find_spec(name) if beside else None
        if not (beside and usual):
            return None
        if not beside.origin and usual.origin:  # a mere folder yields to a module
            return None
        places = usual.submodule_search_locations or [str(usual.origin)]
        return beside if all(map(is_users, places)) else None

    def _is_stale(self, name: str, file: SourceFile) -> bool:
        beside = Path(self.folder, place_for(name, file))
        now = beside if beside.is_file() else file.path
        return not file.path.is_file() or now.read_bytes() != file.content


BESIDE = Beside()


def imported_files(source: bytes, further: Iterable[str] = ()) -> dict[str, SourceFile]:
    """By module, those that it imports, also within a function or through another of them.

    `further` names modules that no statement does, such as those from `importlib`. Nothing is run.
    """
    found: dict[str, SourceFile] = {}
    waiting = [*_imported_names(source, ""), *further]
    while waiting:
        name = waiting.pop()
        if not name or name in found:
            continue
        parent = name.rpartition(".")[0]
        waiting.append(parent)
        path = _file_of(name)
        if path and path.suffix == ".py" and path.is_file() and is_users(str(path)):
            found[name] = SourceFile(path, path.read_bytes())
            package = name if path.name == "__init__.py" else parent
            with contextlib.suppress(SyntaxError, ImportError):  # nothing may ever import it
                waiting.extend(_imported_names(found[name].content, package))
    return dict(sorted(found.items()))


def place_for(name: str, file: SourceFile) -> str:
    """The relative path at which Python looks for this module."""
    stem = name.replace(".", "/")
    return f"{stem}/__init__.py" if file.path.name == "__init__.py" else f"{stem}.py"


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    """Each name that may be a module: in `from a import b`, both `a` and `a.b`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _file_of(name: str) -> Path | None:
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
        return Path(file) if file and name != "__main__" else None
    top, _, rest = name.partition(".")
    try:
        spec = importlib.util.find_spec(top)  # for a dotted name, this would import the package
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin else None
    stem, roots = rest.replace(".", "/"), spec.submodule_search_locations or ()
    places = (Path(root, each) for root in roots for each in (f"{stem}/__init__.py", f"{stem}.py"))
    return next((place for place in places if place.is_file()), None)
