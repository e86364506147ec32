"""From `--dataset` and `--data` to streams."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.data import slowly_changing
from clearjax.data.artificial import artificial_stream
from clearjax.data.options import DataOptions
from clearjax.data.stream import Phases, Source, Stream, TooShort

MOST_ARTIFICIAL = 10**7
SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx", ".parquet")


def load_sources(options: DataOptions, notify: Notify) -> list[Source]:
    """For each data set, the stream that it makes, or one for each of its files."""
    for name in options.datasets:
        if name not in DATASETS:
            raise InputError(f"unknown dataset {name!r}; choose from {', '.join(DATASETS)}")
    if len(options.datasets) == 1:
        return DATASETS[options.dataset](options, notify)
    sources = [
        source._replace(dataset=name)
        for name in options.datasets
        for source in DATASETS[name](options.alone(name), notify)
    ]
    refuse_namesakes((source.name, source.file or source.dataset) for source in sources)
    return sources


def refuse_namesakes(streams: Iterable[tuple[str, object]]) -> None:
    """Takes each stream's name, and where it comes from."""
    named: dict[str, object] = {}
    for name, origin in streams:
        if name.casefold() in named:  # some file systems ignore case
            raise InputError(f"two streams are named {name}: {named[name.casefold()]} and {origin}")
        named[name.casefold()] = origin


def _made_phases(options: DataOptions, name: str) -> Phases:
    """Those of a stream that is as long as they need."""
    rows = 12_000 if min(options.sizes) < 1 else round(sum(options.sizes))
    if rows > MOST_ARTIFICIAL:
        raise InputError(f"the {name} stream has at most {MOST_ARTIFICIAL:,} rows")
    return Phases.fit(options.sizes, rows, name)


def slowly_changing_sources(options: DataOptions, notify: Notify) -> list[Source]:
    name = slowly_changing.NAME
    stream = partial(slowly_changing.slowly_changing_stream, _made_phases(options, name))
    problem = b"".join(part.tobytes() for part in slowly_changing.SlowlyChanging.of(0))
    return [Source(name, hashlib.sha256(problem).hexdigest(), stream)]


def _artificial(options: DataOptions, notify: Notify) -> list[Source]:
    stream = partial(artificial_stream, _made_phases(options, "artificial"))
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
    sources = []
    for file in named_files(options.data).values():
        try:
            sources.append(_recorded(file, read(file)))
        except TooShort as error:
            if file in (Path(entry).expanduser() for entry in options.data):
                raise
            notify(f"Skipped: {error}")
    if not sources:
        raise InputError("every stream is too short for these phases")
    return sources


def named_files(paths: Iterable[str]) -> dict[str, Path]:
    """These files, and those in these folders, by their streams' names."""
    files = [file for entry in paths for file in _files(Path(entry).expanduser())]
    refuse_namesakes((_name(file), file) for file in files)
    return {_name(file): file for file in files}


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


def file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _recorded(file: Path, stream: Stream) -> Source:
    return Source.recorded(_name(file), file_digest(file), stream)._replace(file=str(file))


DATASETS: dict[str, Callable[[DataOptions, Notify], list[Source]]] = {
    "wind": _wind,
    "artificial": _artificial,
    "table": _table,
    slowly_changing.NAME: slowly_changing_sources,
}
