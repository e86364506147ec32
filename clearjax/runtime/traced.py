"""Traces programs to StableHLO, and keeps them on disk.

JAX's own cache spares the compiling, but finds a program only by tracing it again: seconds of
Python, on one core. This one finds it by all that the tracing could depend on.
"""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import chex
import flax
import jax
import jaxlib
import numpy as np
import optax
from jax import export

import clearjax
from clearjax.core.files import write_atomically

SOURCE = Path(__file__).parents[1]
LIBRARIES = (jax, jaxlib, flax, optax, chex, np)
# Code from anywhere else could change without our noticing.
KNOWN_PACKAGES = {"builtins", "clearjax", *(library.__name__ for library in LIBRARIES)}
MOST_ENTRIES = 500
DIGEST_BYTES = 32

_registered: set[type] = set()
_registering = threading.Lock()


def program(
    folder: Path | None, function: Callable[..., Any], arguments: Any
) -> Callable[..., Any]:
    """The function on the arguments' leaves, traced only if the folder does not hold it yet.

    Our own code is exported even without a folder, so that JAX's cache always meets one program.
    """
    leaves, structure = jax.tree.flatten(arguments)
    flat = _named_like(function, lambda *given: function(*jax.tree.unflatten(structure, given)))
    nodes = list(_nodes(structure))
    packages = {code.__module__.partition(".")[0] for code in [function, *(n[0] for n in nodes)]}
    if not packages <= KNOWN_PACKAGES:
        return flat
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    try:
        if folder and (key := _key(function.__module__, nodes, shapes)):
            exported = _stored(folder / f"{function.__name__}-{key}", flat, shapes)
        else:
            exported = _export(flat, shapes)
    except (ValueError, NotImplementedError):  # host callbacks, or a state of other classes
        return flat
    (used,), _ = jax.tree.unflatten(exported.in_tree, exported.in_avals)
    return _named_like(function, lambda *given: exported.call({i: given[int(i)] for i in used}))


def _key(*signature: Any) -> str:
    """Empty if the source on disk may not be the code that is running."""
    files = sorted(SOURCE.rglob("*.py"))
    try:
        source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
        if not files or max(file.stat().st_mtime for file in files) > clearjax._IMPORTED_AT:
            return ""
    except OSError:
        return ""
    versions = [library.__version__ for library in LIBRARIES]
    # Each worker has a default device of its own, and one trace serves them all.
    settings = jax.config.values | {"jax_default_device": export.default_export_platform()}
    causes = source, versions, sorted(settings.items()), signature
    return hashlib.sha256(repr(causes).encode()).hexdigest()


def _stored(path: Path, flat: Callable[..., Any], shapes: list[Any]) -> export.Exported:
    _register_named_tuples()
    if content := _read(path):
        return export.deserialize(bytearray(content))
    exported = _export(flat, shapes)
    with contextlib.suppress(OSError):  # a cache is never worth a failed run
        _write(path, bytes(exported.serialize()))
    return exported


def _export(flat: Callable[..., Any], shapes: list[Any]) -> export.Exported:
    """It takes a dict of only the leaves it reads, so learners that predict alike compile once."""
    jitted = jax.jit(flat)
    jaxpr = jitted.trace(*shapes).jaxpr.jaxpr
    read = {id(v) for step in jaxpr.eqns for v in step.invars} | set(map(id, jaxpr.outvars))
    leaves = {f"{index:04}": shape for index, shape in enumerate(shapes)}
    used = {i: leaves[i] for i, v in zip(leaves, jaxpr.invars, strict=True) if id(v) in read}

    def pruned(used: dict[str, Any]) -> Any:
        return jitted(*(used.get(i, np.zeros(s.shape, s.dtype)) for i, s in leaves.items()))

    return export.export(jax.jit(pruned))(used)


def _named_like(original: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX's logs and cache entries go by this name."""
    function.__name__ = original.__name__
    return function


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
    return content if digest == hashlib.sha256(content).digest() else None


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, hashlib.sha256(content).digest() + content)
    by_age = sorted(path.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)
    for entry in by_age[:-MOST_ENTRIES]:
        entry.unlink()


def _nodes(structure: Any) -> Iterator[tuple[type, Any, int]]:
    """Each node's class, static fields and number of children."""
    kind, static = structure.node_data() or (object, None)
    yield kind, static, len(structure.children())
    for child in structure.children():
        yield from _nodes(child)


def _register_named_tuples() -> None:
    """States are made of them, and a stored program names them."""
    with _registering:
        for kind in set(tuple.__subclasses__()) - _registered:
            if hasattr(kind, "_fields") and kind.__module__.startswith(("clearjax.", "optax.")):
                name = f"{kind.__module__}.{kind.__qualname__}"
                export.register_namedtuple_serialization(kind, serialized_name=name)
                _registered.add(kind)
