"""Pytrees in `.npz` files: atomic, versioned, checksummed, and never pickled."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from clearjax.core.errors import DamagedFile, NewerFormat
from clearjax.core.files import write_atomically

FORMAT = 1
HEADER = "__header__"


class Checkpoint(NamedTuple):
    path: Path
    arrays: dict[str, np.ndarray]
    details: Any

    def restore(self, like: Any) -> Any:
        """The arrays as a pytree with the structure, shapes and types of `like`."""
        expected = _by_name(like)
        for name in sorted(expected.keys() | self.arrays.keys()):
            stored, wanted = self.arrays.get(name), expected.get(name)
            if stored is None or wanted is None:
                raise DamagedFile(
                    self.path, f"{name} is {'missing' if stored is None else 'extra'}"
                )
            if (stored.shape, stored.dtype) != (wanted.shape, wanted.dtype):
                raise DamagedFile(self.path, f"{name} has another shape or type")
        return jax.tree.unflatten(jax.tree.structure(like), map(self.arrays.get, expected))


def save(path: Path, tree: Any, details: Any = None) -> None:
    """Stores each leaf under its path in the tree; `details` is any JSON value."""
    arrays = {name: np.asarray(leaf) for name, leaf in _by_name(tree).items()}
    header = {"format": FORMAT, "details": details, "sha256": _digest(arrays, details)}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays, **{HEADER: np.array(json.dumps(header))})
    write_atomically(path, content.getvalue())


def load(path: Path) -> Checkpoint:
    content = io.BytesIO(path.read_bytes())
    try:
        with np.load(content, allow_pickle=False) as file:
            arrays = {name: file[name] for name in file.files}
        header = json.loads(arrays.pop(HEADER).item())
        newer = header["format"] > FORMAT
        intact = newer or header["sha256"] == _digest(arrays, header["details"])
    except Exception as error:  # a broken archive can fail in a dozen ways
        raise DamagedFile(path, "it is cut off, altered or not from clearjax") from error
    if newer:
        raise NewerFormat(path, header["format"])
    if not intact:
        raise DamagedFile(path, "its checksum does not match")
    return Checkpoint(path, arrays, header["details"])


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _digest(arrays: dict[str, np.ndarray], details: Any) -> str:
    digest = hashlib.sha256(json.dumps(details, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
