"""From `--dataset` and `--data` to streams."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.data.artificial import artificial_stream
from clearjax.data.options import DataOptions
from clearjax.data.stream import Phases, Source, Stream, TooShort

MOST_ARTIFICIAL = 10**7
SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx", ".parquet")


def load_sources(options: DataOptions, notify: Notify) -> list[Source]:
    """One for each file, or the one that a data set makes."""
    if options.dataset not in DATASETS:
        raise InputError(f"unknown dataset {options.dataset!r}; choose from {', '.join(DATASETS)}")
    return DATASETS[options.dataset](options, notify)


def _artificial(options: DataOptions, notify: Notify) -> list[Source]:
    rows = 12_000 if min(options.sizes) < 1 else round(sum(options.sizes))
    if rows > MOST_ARTIFICIAL:
        raise InputError(f"the artificial stream has at most {MOST_ARTIFICIAL:,} rows")
    stream = partial(artificial_stream, Phases.fit(options.sizes, rows, "artificial"))
    # Rounded, because the last bit of a sine differs between machines.
    digest = hashlib.sha256(stream(0).x[:24].round(4).tobytes()).hexdigest()
    return [Source("artificial", digest, stream)]


def _wind(options: DataOptions, notify: Notify) -> list[Source]:
    from clearjax.data.farms import BUNDLED_FARM, farm_stream

    def read(path: Path) -> Stream:
        return farm_stream(path, options, notify)

    if not options.data:
        return [_recorded(BUNDLED_FARM, read(BUNDLED_FARM))._replace(file="")]
    return _from_files(options, notify, read)


def _table(options: DataOptions, notify: Notify) -> list[Source]:
    from clearjax.data.table import open_table, table_stream

    if not (options.data and options.target):
        raise InputError("--dataset=table needs --data=FILE and --target=COLUMN")

    def read(path: Path) -> Stream:
        return table_stream(open_table(path, options), options, notify)

    return _from_files(options, notify, read)


def _from_files(
    options: DataOptions, notify: Notify, read: Callable[[Path], Stream]
) -> list[Source]:
    files = [file for entry in options.data for file in _files(Path(entry).expanduser())]
    named: dict[str, Path] = {}
    for file in files:
        name = _name(file)
        if name.casefold() in named:  # some file systems ignore case
            raise InputError(f"two streams are named {name}: {named[name.casefold()]} and {file}")
        named[name.casefold()] = file
    sources = []
    for file in files:
        try:
            sources.append(_recorded(file, read(file)))
        except TooShort as error:
            if file in (Path(entry).expanduser() for entry in options.data):
                raise
            notify(f"Skipped: {error}")
    if not sources:
        raise InputError("every stream is too short for these phases")
    return sources


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    visible = (file for file in sorted(path.iterdir()) if not file.name.startswith((".", "~$")))
    files = [file for file in visible if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise InputError(f"{path} holds no data file ({', '.join(SUFFIXES)})")
    return files


def _name(file: Path) -> str:
    return Path(file.stem).stem if file.suffix.lower() == ".gz" else file.stem


def _recorded(file: Path, stream: Stream) -> Source:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    return Source.recorded(_name(file), digest, stream)._replace(file=str(file))


DATASETS: dict[str, Callable[[DataOptions, Notify], list[Source]]] = {
    "wind": _wind,
    "artificial": _artificial,
    "table": _table,
}
