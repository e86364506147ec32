"""Keeps traced programs on disk, for the commands. The library itself never uses it.

JAX's own cache spares the compiling, but finds a program only by tracing it again: seconds of
Python, on one core. This one finds it by all that the tracing could depend on.
"""

import contextlib
import hashlib
import re
import threading
from collections.abc import Callable, Iterator
from functools import partial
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
from clearjax.runtime import compiling

SOURCE = Path(clearjax.__file__).parent
LIBRARIES = (jax, jaxlib, flax, optax, chex, np)
# Code from anywhere else could change without our noticing.
KNOWN_PACKAGES = {"builtins", "clearjax"}
MOST_ENTRIES = 500
DIGEST_BYTES = 32

_registered: set[type] = set()
_registering = threading.Lock()


def switch_on() -> None:
    # Only this JAX reads them back, and what it writes for older ones rounds otherwise.
    jax.config.update("jax_export_ignore_forward_compatibility", True)
    compiling.tracer = partial(_program, _source_digest())


def switch_off() -> None:
    compiling.tracer = compiling.on_leaves


def _program(source: str, function: Callable[..., Any], arguments: Any) -> Callable[..., Any]:
    """Like `compiling.on_leaves`, but traced only if JAX's cache folder does not hold it yet."""
    flat, settings = compiling.on_leaves(function, arguments), jax.config.values
    folder = settings["jax_compilation_cache_dir"]
    if not (settings["jax_enable_compilation_cache"] and folder) or "://" in str(folder):
        return flat
    nodes = list(_nodes(jax.tree.structure(arguments)))
    packages = {code.__module__.partition(".")[0] for code in [function, *(n[0] for n in nodes)]}
    ours = packages <= KNOWN_PACKAGES and all(_is_ours(static) for _, static, _ in nodes)
    if not ours:
        return flat
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arguments)]
    # Each worker has a default device of its own, and one trace serves them all.
    settings = settings | {"jax_default_device": export.default_export_platform()}
    causes = (
        source,
        [each.__version__ for each in LIBRARIES],
        sorted(settings.items()),
        re.sub(" at 0x[0-9a-f]+", "", repr(nodes)),
        shapes,
    )
    key = hashlib.sha256(repr(causes).encode()).hexdigest()
    path = Path(folder, "traced", f"{function.__name__}-{key}")
    _register_named_tuples()
    if content := _read(path):
        exported = export.deserialize(bytearray(content))
    else:
        exported = _export(flat, shapes)
        # A cache is never worth a failed run. Only states of tuples can be stored.
        with contextlib.suppress(OSError, ValueError):
            serialized = exported.serialize()
            # As the next run will have it, or that one would compile it once more.
            exported = export.deserialize(serialized)
            if source == _source_digest():  # after an edit, the code on disk is not what ran
                _write(path, bytes(serialized))
    (used,), _ = jax.tree.unflatten(exported.in_tree, exported.in_avals)

    def stored(*leaves: Any) -> Any:
        return exported.call({index: leaves[int(index)] for index in used})

    stored.__name__ = function.__name__
    return stored


def _is_ours(static: Any) -> bool:
    """Whether a static field holds none of a user's functions or modules."""
    if isinstance(static, tuple | list):
        return all(map(_is_ours, static))
    code = static if callable(static) else type(static)
    return code.__module__.partition(".")[0] in KNOWN_PACKAGES


def _source_digest() -> str:
    files = sorted(SOURCE.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _export(flat: Callable[..., Any], shapes: list[Any]) -> export.Exported:
    """It takes a dict of only the leaves it reads, so learners that predict alike compile once."""
    jitted = jax.jit(flat)
    jaxpr = jitted.trace(*shapes).jaxpr
    read = {id(v) for step in jaxpr.eqns for v in step.invars} | set(map(id, jaxpr.outvars))
    leaves = {f"{index:04}": shape for index, shape in enumerate(shapes)}
    used = {i: leaves[i] for i, v in zip(leaves, jaxpr.invars, strict=True) if id(v) in read}

    def pruned(used: dict[str, Any]) -> Any:
        return jitted(*(used.get(i, np.zeros(s.shape, s.dtype)) for i, s in leaves.items()))

    return export.export(jax.jit(pruned))(used)


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
    return content if digest == hashlib.sha256(content).digest() else None


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, hashlib.sha256(content).digest() + content, durable=False)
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
            if hasattr(kind, "_fields") and kind.__module__.startswith("clearjax."):
                name = f"{kind.__module__}.{kind.__qualname__}"
                export.register_namedtuple_serialization(kind, serialized_name=name)
                _registered.add(kind)
