"""Keeps traced programs on disk, as StableHLO.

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

from clearjax.files import write_atomically

SOURCE = Path(__file__).parent
LIBRARIES = (jax, jaxlib, flax, optax, chex, np)
# Code from anywhere else could change without our noticing.
KNOWN_PACKAGES = ("builtins", "clearjax", *(library.__name__ for library in LIBRARIES))
MOST_ENTRIES = 500
DIGEST_BYTES = 32

_registered: set[type] = set()
_registering = threading.Lock()


class TraceCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._code = [
            *(hashlib.sha256(path.read_bytes()).digest() for path in sorted(SOURCE.rglob("*.py"))),
            *(library.__version__ for library in LIBRARIES),
        ]

    def program(
        self, function: Callable[..., Any], platform: str, arguments: Any
    ) -> Callable[..., Any]:
        """`on_leaves(function, arguments)`, traced only if no earlier process has done so."""
        leaves, structure = jax.tree.flatten(arguments)
        flat, nodes = on_leaves(function, arguments), list(_nodes(structure))
        if not (_is_known(function) and all(_is_known(kind) for kind, *_ in nodes)):
            return flat
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
        causes = self._code, _jax_settings(), platform, function.__module__, shapes
        key = hashlib.sha256(repr((causes, nodes)).encode()).hexdigest()
        path = self.folder / f"{function.__name__}-{key}"
        _register_named_tuples()
        if (content := _read(path)) is None:
            try:
                content = _exported(flat, platform, shapes)
            except (ValueError, NotImplementedError):  # host callbacks, or a state of other classes
                return flat
            with contextlib.suppress(OSError):  # a cache is never worth a failed run
                self._write(path, content)
        # Also when it is new, so that JAX's cache meets the same program each time.
        exported = export.deserialize(bytearray(content))
        (used,), _ = jax.tree.unflatten(exported.in_tree, exported.in_avals)
        return _named_like(function, lambda *given: exported.call({i: given[int(i)] for i in used}))

    def _write(self, path: Path, content: bytes) -> None:
        write_atomically(path, hashlib.sha256(content).digest() + content)
        by_age = sorted(self.folder.iterdir(), key=lambda entry: entry.stat().st_mtime)
        for entry in by_age[:-MOST_ENTRIES]:
            entry.unlink()


def on_leaves(function: Callable[..., Any], arguments: Any) -> Callable[..., Any]:
    """The function, taking the leaves of such arguments."""
    structure = jax.tree.structure(arguments)
    return _named_like(function, lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))


def _exported(flat: Callable[..., Any], platform: str, shapes: list[Any]) -> bytes:
    """It takes a dict of only the leaves it reads, so learners that predict alike compile once."""
    jitted = jax.jit(flat)
    jaxpr = jitted.trace(*shapes).jaxpr.jaxpr
    read = {id(v) for step in jaxpr.eqns for v in step.invars} | set(map(id, jaxpr.outvars))
    leaves = {f"{index:04}": shape for index, shape in enumerate(shapes)}
    used = {i: leaves[i] for i, v in zip(leaves, jaxpr.invars, strict=True) if id(v) in read}

    def pruned(used: dict[str, Any]) -> Any:
        return jitted(*(used.get(i, np.zeros(s.shape, s.dtype)) for i, s in leaves.items()))

    return bytes(export.export(jax.jit(pruned), platforms=[platform])(used).serialize())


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


def _jax_settings() -> list[tuple[str, Any]]:
    # Each worker has a default device of its own, and one trace serves them all.
    return sorted(item for item in jax.config.values.items() if item[0] != "jax_default_device")


def _is_known(definition: Any) -> bool:
    return definition.__module__.partition(".")[0] in KNOWN_PACKAGES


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
