"""A model's file and its earlier versions, which `undo` brings back.

Each is named by the hash of the version that replaced it. So a kill between two writes, or another
file put in the model's place, can never lead to a wrong one.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from clearjax.core.errors import InputError
from clearjax.core.files import remove_leftovers, write_atomically
from clearjax.core.notices import Notify
from clearjax.model.file import FORMAT
from clearjax.storage import checkpoint

KEPT = 10


@contextmanager
def alone_with(path: Path, notify: Notify) -> Iterator[None]:
    """Makes a second job wait, or it would start from the old model and undo this one's update."""
    lock = FileLock(_beside(path, "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notify(f"Waiting for another job that is updating {path.name}")
        lock.acquire()
    try:
        remove_leftovers(path.resolve().parent, older_than=0, of=path.resolve())
        yield
    finally:
        lock.release()


def replace(path: Path, content: bytes) -> None:
    """Writes a new version, and keeps the one that it replaces."""
    old = path.read_bytes() if path.exists() else content
    if old != content and path.stat().st_mode & 0o222:
        earlier = _before(path, content)
        write_atomically(earlier, old)
        earlier.chmod(path.stat().st_mode)
    write_atomically(path, content)
    wanted = chain(path)[:KEPT]
    for version in _beside(path, "undo").glob("*"):
        if version not in wanted:
            version.unlink()


def undo(path: Path, notify: Notify) -> int:
    """Restores the version before, and returns how many more steps can be taken back."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    with alone_with(path, notify):
        if not (earlier := chain(path)):
            raise InputError(f"{path.name} has no earlier version; the last {KEPT} are kept")
        content = earlier[0].read_bytes()
        checkpoint.decode(content, earlier[0], FORMAT)  # never a damaged one
        write_atomically(path, content)
        earlier[0].unlink()
    return len(earlier) - 1


def chain(path: Path) -> list[Path]:
    """The earlier versions, the latest first."""
    found: list[Path] = []
    version = path
    while (version := _before(path, version.read_bytes())).exists() and version not in found:
        found.append(version)
    return found


def _before(path: Path, content: bytes) -> Path:
    return _beside(path, "undo") / hashlib.sha256(content).hexdigest()[:32]


def _beside(path: Path, suffix: str) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.{suffix}")
