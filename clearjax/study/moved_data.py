"""Where a stored run's data is now, since a folder may have been moved or shared."""

import os
from collections.abc import Iterator
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.data.sources import file_digest
from clearjax.study.record import Record


class DataNotFound(InputError):
    """A file that a run was computed from is in none of the places where it could be."""


def data_files(record: Record, folder: Path) -> list[str]:
    """The value of `--data` that gives the record's streams."""
    given, streams = [Path(path) for path in record["settings"]["data"]], record["streams"]
    if not all("file" in about for about in streams.values()):  # release 1
        return [str(p if p.exists() else Path(record["directory"], p)) for p in given]
    # A stream of several files has no hash of each.
    hashes = {about["file"]: about["sha256"] for about in streams.values() if about["file"]}
    hashes |= {file: "" for about in streams.values() for file in about.get("files", ())}
    files = {file: _found(Path(file), digest, given, folder) for file, digest in hashes.items()}
    if missing := [file for file, found in files.items() if found is None]:
        listed = "".join(f"\n  {file}" for file in missing)
        raise DataNotFound(
            f"this data does not exist where it was, nor in or beside {folder}:{listed}\n"
            "Put it there, or pass all the run's files as --data"
        )
    paths = [str(path) for path in files.values()]
    farm = streams.get("la_haute_borne")
    datasets = record["settings"].get("dataset", "").split(",")
    if paths and farm and not (farm["file"] or farm.get("files")) and "table" not in datasets:
        from clearjax.data.farms import BUNDLED_FARM

        paths.append(str(BUNDLED_FARM))
    return paths


def _found(file: Path, digest: str, given: list[Path], folder: Path) -> Path | None:
    """The first place that has the same content, or else a changed file at the path as given."""
    as_given = [path if path.name == file.name else path / file.name for path in given]
    usual = list(filter(_is_readable, [*as_given, file]))
    for path in (*usual, *filter(_is_readable, _near(folder, file))):
        if not digest or file_digest(path) == digest:
            return path
    return usual[0] if usual else None


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()  # which alone raises in another's folders


def _near(folder: Path, file: Path) -> Iterator[Path]:
    """Where the file would be if it had moved with the folder, or with a folder around both."""
    folder = folder.resolve()
    for start in range(1, len(file.parts)):
        for root in (folder, *folder.parents):
            yield root.joinpath(*file.parts[start:])
