"""Writing files so that a crash leaves the old content or the new, and text stays text."""

import contextlib
import csv
import errno
import hashlib
import io
import itertools
import json
import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clearjax.core.errors import DamagedFile, NewerFormat

if TYPE_CHECKING:
    import pandas as pd


def write_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Replaces the file in one step, through a temporary one beside it.

    `durable` also syncs it to the disk, which is slow. A file that has a checksum and can be
    computed again does not need that.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.stat().st_mode & 0o222:  # a rename would not ask
        raise PermissionError(errno.EACCES, "It is read-only", str(path))
    temporary = path.with_name(f".{_mark(path)}{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        remove_leftovers(path.parent)
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Makes a rename survive a power cut. Windows and SMB cannot sync a folder."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_leftovers(folder: Path, older_than: float = 3600, of: Path | None = None) -> None:
    """Deletes the temporary files that a kill left: all of them, or those `of` one file.

    One younger than `older_than` seconds stays, as it may be that of a job that is still writing.
    """
    digits = "[0-9a-f]" * 8
    for path in folder.glob(f".{_mark(of) if of else digits}{digits}.tmp"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime >= older_than:
                path.unlink()


def _mark(path: Path) -> str:
    """Eight hex digits that tie a temporary file to the one it will replace."""
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]


def write_json(path: Path, content: Any, *, durable: bool = True) -> None:
    write_atomically(path, json.dumps(content, indent=1, allow_nan=False) + "\n", durable=durable)


def sealed(content: dict[str, Any], free: Collection[str] = ()) -> dict[str, Any]:
    """The content with a checksum of all its entries but the `free` ones."""
    covered = {name: v for name, v in content.items() if name not in (*free, "sha256")}
    return content | {"sha256": hashlib.sha256(json.dumps(covered).encode()).hexdigest()}


def read_sealed(path: Path, newest: int, free: Collection[str] = ()) -> dict[str, Any]:
    """The content of a `sealed` JSON file, if it is whole and its format is at most `newest`."""
    try:
        content = json.loads(path.read_bytes())
        newer = content["format"] > newest
        checked = content["format"] > 1 or "sha256" in content  # format 1 had no checksum
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedFile(path, "it is cut off, altered or not from clearjax") from error
    intact = content.get("sha256") == sealed(content, free)["sha256"]
    if newer:
        raise NewerFormat(path, f"format {content['format']}")
    if checked and not intact:
        raise DamagedFile(path, "its checksum does not match")
    return content


def write_csv(path: Path, lines: Iterable[Iterable[object]]) -> None:
    """Writes a CSV file. Text that a spreadsheet would run as a formula gets a leading quote."""
    _write_lines(path, (map(_inert, line) for line in lines))


def _inert(cell: object) -> object:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def _write_lines(path: Path, lines: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    _write(path, text.getvalue().encode())


def _write(path: Path, content: bytes) -> None:
    if is_stream(path):
        # A descriptor that is opened anew would have a position of its own.
        descriptor = _descriptor(path)
        stream = path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
        with stream:
            stream.write(content)
    else:
        write_atomically(path, content)


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or a descriptor such as /dev/stdout, which has no file."""
    return _descriptor(path) is not None or path.is_fifo() or path.is_char_device()


def _descriptor(path: Path) -> int | None:
    if path.parent in (Path("/dev/fd"), Path("/proc/self/fd")) and path.name.isdecimal():
        return int(path.name)
    return {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}.get(path)


def write_parquet(path: Path, frame: "pd.DataFrame") -> None:
    _write(path, frame.to_parquet(index=False))


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    """A data frame as CSV. What is missing gets an empty cell."""
    columns = []
    for _, column in frame.items():
        cells = column.astype(object).where(column.notna(), None).tolist()
        columns.append(cells if column.dtype.kind in "fiu" else list(map(_inert, cells)))
    _write_lines(path, itertools.chain([map(_inert, frame.columns)], zip(*columns, strict=True)))
