"""Code that is neither ours nor an installed library's: its hash, and the place of its faults."""

import dataclasses
import functools
import hashlib
import inspect
import linecache
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from clearjax.core.component import Component
from clearjax.core.errors import InputError

_LIBRARIES: tuple[str | Path, ...] = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    *(Path(__file__).parents[2] / package for package in ("clearjax", "experiments")),
)
# What Python, dataclasses and Flax add to a class or an object, and that defines nothing.
_BOOKKEEPING = ("_abc_impl", "_state", "_id", "_parent_ref", "_field_defaults")
# Our classes count by module and name. One that has moved keeps its old module here, so that the
# hashes in stored folders and models still hold.
_FORMER_MODULES = {
    ("clearjax.strategies.base", "Both"): "clearjax.strategies.combined",
    ("clearjax.strategies.base", "Combined"): "clearjax.strategies.combined",
}
# What stands for our own version in every release: the one that the first stored hashes hold.
_OUR_VERSION = "0.2.0"

PLUGIN_MODULE = "clearjax_plugin_"  # and eight digits of a hash of its path
# For each hash that this process took: the one that release 2 took of the same, and then today's.
_REPLACED: dict[str, str] = {}


class BrokenContract(InputError):
    """A user's function gave what it must not."""

    def __init__(self, culprit: Any, problem: str = "") -> None:
        if not problem:  # from a pickle, which holds only the finished message
            super().__init__(culprit)
            return
        function = inspect.unwrap(culprit)
        name = getattr(function, "__qualname__", type(culprit).__name__)
        code = getattr(function, "__code__", None)  # a compiled or callable object has none
        place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
        super().__init__(f"{place}{name} {problem}")


def place_of(error: BaseException) -> str:
    """The last line of a user's code that the error passed on its way to us, if any."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else ""


def describe(error: BaseException) -> str:
    """One line, with the user's own file and line where there is one."""
    text = (str(error).strip() or "no message").splitlines()[0]
    if isinstance(error, BrokenContract):
        return text
    return f"{place_of(error)}: {type(error).__name__}: {text}".removeprefix(": ")


def fingerprint(*things: object) -> str:
    """A hash of these objects and of the user's functions, classes and constants that they name.

    It reads compiled code, so comments do not count and a notebook's cells do. A library counts
    by its version. Our own version does not count, nor where the user's files lie.
    """
    seen: dict[int, object] = {}
    with_places = _hash(things, seen, None)
    without = _hash(things, {}, _places(seen.values()))
    _REPLACED[with_places] = without
    return without


def current_hash(stored: str) -> str:
    """Today's hash for one of release 2, which held paths, once `fingerprint` has seen the code."""
    return _REPLACED.get(stored, stored)


def _hash(things: tuple[object, ...], seen: dict[int, object], hidden: re.Pattern | None) -> str:
    text = "\n".join(_parts(things, seen, hidden))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _places(things: Iterable[object]) -> re.Pattern:
    """Matches a plug-in's module name, and the start of a path that code made from `__file__`."""
    files = {Path(each.co_filename) for each in things if isinstance(each, CodeType)}
    folders = {
        str(file.parent)
        for file in files
        # A folder that the code spells out stays the same when the file moves.
        if file.is_absolute() and str(file.parent) not in "".join(linecache.getlines(str(file)))
    }
    starts = [f"(?<='){re.escape(each)}(?=['/])" for each in sorted(folders, reverse=True)]
    return re.compile("|".join([PLUGIN_MODULE + "[0-9a-f]{8}", *starts]))


@functools.cache
def is_users(file: str) -> bool:
    generated = file.startswith(("<frozen", "<string>")) or file.endswith(".pyx")
    return not generated and not any(Path(file).is_relative_to(each) for each in _LIBRARIES)


def _is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    if module is None or name == "__main__":
        return True
    return is_users(getattr(module, "__file__", None) or "<frozen>")


def _parts(thing: Any, seen: dict[int, object], hidden: re.Pattern | None) -> Iterator[str]:
    """The lines of text that stand for a thing in its hash."""
    if thing is None or isinstance(thing, int | float | complex | str | bytes | Path | range):
        yield hidden.sub("<place>", repr(thing)) if hidden else repr(thing)
    elif isinstance(thing, set | frozenset):
        yield from sorted(_hash((each,), {}, hidden) for each in thing)
    elif hasattr(thing, "__array__") and not inspect.isclass(thing):
        is_random_key = "key" in str(getattr(thing, "dtype", ""))  # NumPy cannot hold one
        array = np.asarray(repr(thing) if is_random_key else thing)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        yield f"{array.shape} {hashlib.sha256(content).hexdigest()}"
    elif isinstance(thing, tuple) or id(thing) not in seen:
        seen[id(thing)] = thing  # held, so that no other object takes its id
        for part in _ingredients(thing):
            yield from _parts(part, seen, hidden)


def _ingredients(thing: Any) -> list[Any]:
    """The things that define a compound one."""
    if isinstance(thing, list | tuple):
        return [type(thing), len(thing), *thing]
    if isinstance(thing, dict):
        return [item for item in thing.items() if item[0] not in _BOOKKEEPING]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, FunctionType):
        if is_users(thing.__code__.co_filename):
            return _of_users_function(thing)
        return _of_library_function(thing)
    if isinstance(thing, ModuleType):
        return _by_name(thing.__name__, "")
    if inspect.isclass(thing):
        if not _is_users_module(thing.__module__):
            return _by_name(thing.__module__, thing.__qualname__)
        own = {n: v for n, v in vars(thing).items() if callable(v) or not n.startswith("__")}
        return [thing.__bases__, own]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, property):
        return [thing.fget]
    # A bound, static or class method, or a decorated function.
    inner = getattr(thing, "__func__", None) or getattr(thing, "__wrapped__", None)
    if inner:
        return [inner, getattr(thing, "__self__", None)]
    if dataclasses.is_dataclass(thing) or _is_model(thing):
        corrections = thing._corrections() if isinstance(thing, Component) else ()
        return [type(thing), dict(getattr(thing, "__dict__", {})), *corrections]
    return [type(thing), getattr(thing, "__name__", None)]


def _is_model(thing: Any) -> bool:
    library_model = hasattr(thing, "get_params") or hasattr(thing, "_get_params")
    return library_model or _is_users_module(type(thing).__module__)


def _of_library_function(function: FunctionType) -> list[Any]:
    """Its name, or the function that it decorates."""
    inner = getattr(function, "__wrapped__", None)
    if inner:
        return [inner]
    name = _by_name(function.__module__ or "", function.__name__)
    if "<locals>" in function.__qualname__:
        # What a library's closure holds, such as an optimiser's rate, was the user's choice.
        return [*name, _held(function)]
    return [*name, False]  # stored hashes include this mark for "no closure"


def _of_users_function(function: FunctionType) -> list[Any]:
    """Its code, its defaults, and the globals and closed-over values that it names."""
    names = sorted(set(_names(function.__code__)))
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    named += _held(function)
    for module in named:  # grows, for a module within a module
        if isinstance(module, ModuleType) and _is_users_module(module.__name__):
            members = [vars(module)[name] for name in names if name in vars(module)]
            named += [each for each in members if not any(each is old for old in named)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *named]


def _held(function: Callable[..., Any]) -> list[Any]:
    """The values in its closure. Reading a cell that is still empty would raise."""
    cells = function.__closure__ or ()
    return [cell.cell_contents for cell in cells if "empty" not in repr(cell).rpartition(":")[2]]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _by_name(module: str, name: str) -> list[Any]:
    """A library's object counts by its name and, unless it is ours, the library's version."""
    module = _FORMER_MODULES.get((module, name), module)
    package = module.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", "")
    return [module, name, _OUR_VERSION if package == "clearjax" else str(version)]
