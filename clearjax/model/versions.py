"""A model's file, and the copies of its versions that `undo` brings back.

A copy is named SUCCESSOR-OWN, by the hashes of the version that replaced it and of itself. So a
kill between two writes, or another model put in its place, can never lead to a wrong one. The
version in service has a copy too, whose successor is `LATEST`. Release 2 wrote only SUCCESSOR.
"""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from clearjax.core.errors import DamagedFile, InputError, NewerFormat
from clearjax.core.files import remove_leftovers, write_atomically
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.model.file import FORMAT
from clearjax.storage import checkpoint

KEPT = 10  # beside the copy of the version in service
LATEST = "latest"
NAME = re.compile(rf"({LATEST}|[0-9a-f]{{32}})(-[0-9a-f]{{32}})?")
ADVICE = "`clearjax undo` restores its last whole version"


class Undone(NamedTuple):
    """What `undo` did."""

    recovered: bool  # whether the file was damaged or gone
    left: int  # how many more steps can be taken back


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


@contextmanager
def pointing_to_undo(path: Path) -> Iterator[None]:
    """Adds to the error of a model that is damaged or gone that it has copies, if it has."""
    try:
        yield
    except DamagedFile as error:
        if not _copies(path):
            raise
        raise DamagedFile(path, f"{error.args[1]}. {ADVICE}") from error
    except FileNotFoundError as error:
        if path.exists() or not _copies(path):
            raise
        raise FileNotFoundError(error.errno, f"{error.strerror}. {ADVICE}", str(path)) from error


def warn_if_gone(path: Path, notify: Notify) -> None:
    """For a job that is about to create a model where one was."""
    if not path.exists() and _copies(path):
        notify(f"{path.name} is gone, so this starts a new model. If it was lost, {ADVICE}.")


def replace(path: Path, content: bytes) -> None:
    """Writes a new version, and keeps the one that it replaces. It reads no other."""
    new = _hash(content)
    if not path.exists():
        for last in _copies(path)[:1]:  # so that undo leads back to the model that was here
            last.replace(_copy(path, new, _own(last)))
    elif path.stat().st_mode & 0o222:
        _keep_as_predecessor(path, new)
    write_atomically(path, content)
    remove_leftovers(_beside(path, "undo"), older_than=0)
    ranked = dict.fromkeys([*_before(path, new, read=False), *_copies(path)])
    for copy in list(ranked)[KEPT:]:
        copy.unlink()
    with suppress(OSError):  # the model is saved, and undo would tell that this copy is missing
        _write_copy(path, _copy(path, LATEST, new), content)


def undo(path: Path, notify: Notify) -> Undone:
    """Restores the last whole version before this one or, if this one is damaged, of all."""
    if not (path.is_file() or _copies(path)):
        raise InputError(f"{path} does not exist")
    with alone_with(path, notify):
        current = _hash_if_whole(path)
        candidates = _before(path, current) if current else _from_the_latest(path)
        copy, restored = _first_whole(path, candidates)
        skipped = candidates[: candidates.index(copy)]
        if current:
            _copy(path, LATEST, current).unlink(missing_ok=True)
        write_atomically(path, copy.read_bytes())
        if not current:
            shutil.copymode(copy, path)
        copy.replace(_copy(path, LATEST, restored)).touch()
        for damaged in skipped:
            damaged.unlink()
        left = len(_before(path, restored))
    if skipped or not (current or _successor(copy) == LATEST):
        notify(
            ResultsWarning(
                f"A later version of {path.name} has no whole copy, and what it had learned is "
                "lost. describe shows the last time learned; send the rows since then again."
            )
        )
    return Undone(recovered=not current, left=left)


def chain(path: Path) -> list[Path]:
    """The copies of the earlier versions, the latest first."""
    return _before(path, _hash(path.read_bytes()))


def _keep_as_predecessor(path: Path, new: str) -> None:
    content = path.read_bytes()
    old = _hash(content)
    if old == new:
        return
    latest, earlier = _copy(path, LATEST, old), _copy(path, new, old)
    if latest.exists():
        shutil.copymode(path, latest.replace(earlier))
    else:
        _write_copy(path, earlier, content)


def _write_copy(path: Path, copy: Path, content: bytes) -> None:
    write_atomically(copy, content)
    shutil.copymode(path, copy)


def _before(path: Path, version: str, *, read: bool = True) -> list[Path]:
    """The chain from the version of that hash. Without `read`, as far as the names tell it."""
    replaced_by = {_successor(copy): copy for copy in reversed(_copies(path))}
    found = []
    while version in replaced_by:
        copy = replaced_by.pop(version)
        found.append(copy)
        version = _own(copy)
        if read and not version:
            version = _hash(copy.read_bytes())
    return found


def _from_the_latest(path: Path) -> list[Path]:
    """All copies: the latest, its chain, and then the others."""
    copies = _copies(path)
    if not copies:
        return []
    return list(dict.fromkeys([copies[0], *_before(path, _own(copies[0])), *copies]))


def _copies(path: Path) -> list[Path]:
    """That of the version in service first, and then from new to old."""
    copies = (each for each in _beside(path, "undo").glob("*") if NAME.fullmatch(each.name))
    return sorted(copies, key=lambda copy: (_successor(copy) != LATEST, -copy.stat().st_mtime_ns))


def _first_whole(path: Path, copies: list[Path]) -> tuple[Path, str]:
    """With its hash."""
    for copy in copies:
        if own := _hash_if_whole(copy):
            return copy, own
    raise InputError(f"{path.name} has no earlier version that is whole; the last {KEPT} are kept")


def _hash_if_whole(file: Path) -> str | None:
    try:
        content = file.read_bytes()
        with suppress(NewerFormat):
            checkpoint.decode(content, file, FORMAT)
    except (DamagedFile, FileNotFoundError):
        return None
    return _hash(content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _copy(path: Path, successor: str, own: str) -> Path:
    return _beside(path, "undo") / (f"{successor}-{own}" if own else successor)


def _successor(copy: Path) -> str:
    return copy.name.partition("-")[0]


def _own(copy: Path) -> str:
    return copy.name.partition("-")[2]


def _beside(path: Path, suffix: str) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.{suffix}")
