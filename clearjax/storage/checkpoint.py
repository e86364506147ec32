"""Named arrays in `.npz` files: atomic, versioned, checksummed, and never pickled."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clearjax.core.errors import DamagedFile, NewerFormat
from clearjax.core.files import write_atomically

FORMAT = 2  # of a run's checkpoints; a model's file has its own
HEADER = "__header__"


class Checkpoint(NamedTuple):
    """A file's content as it was read, before any migration."""

    path: Path
    format: int
    arrays: dict[str, np.ndarray]
    details: Any


def save(path: Path, arrays: Mapping[str, Any], details: Any = None) -> None:
    """Stores arrays, and any JSON value as `details`. A power cut may leave it damaged."""
    write_atomically(path, encode(arrays, details), durable=False)


def load(path: Path) -> Checkpoint:
    return decode(path.read_bytes(), path, FORMAT)


def encode(named: Mapping[str, Any], details: Any, version: int = FORMAT) -> bytes:
    arrays = {name: np.asarray(array) for name, array in sorted(named.items())}
    header = {"format": version, "details": details, "sha256": _digest(arrays, details)}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays, **{HEADER: np.array(json.dumps(header))})
    return content.getvalue()


def decode(content: bytes, path: Path, newest: int) -> Checkpoint:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = {name: file[name] for name in file.files}
        header = json.loads(arrays.pop(HEADER).item())
        newer = header["format"] > newest
        intact = newer or header["sha256"] == _digest(arrays, header["details"])
    except Exception as error:  # a broken archive can fail in a dozen ways
        raise DamagedFile(path, "it is cut off, altered or not from clearjax") from error
    if newer:
        raise NewerFormat(path, f"format {header['format']}")
    if not intact:
        raise DamagedFile(path, "its checksum does not match")
    return Checkpoint(path, header["format"], arrays, header["details"])


def _digest(arrays: dict[str, np.ndarray], details: Any) -> str:
    digest = hashlib.sha256(json.dumps(details, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
