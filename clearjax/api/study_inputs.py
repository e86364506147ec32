"""From Python's values to a study's options. Data in memory becomes a file beside the results."""

import csv
import hashlib
import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clearjax.api.frames import PANDAS, FrameKind, if_frame
from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.core.options import Options
from clearjax.data.arrays import misfit
from clearjax.plugins import register_dataset, register_method
from clearjax.study.grid import spelled
from clearjax.study.unit_files import folder_name


def as_options(
    keywords: Mapping[str, Any], groups: Sequence[type[Options]], command: str
) -> dict[str, Any]:
    """The keywords that are not None, as the flags of `command`, which takes these groups."""
    defaults = {name: getattr(group, name) for group in groups for name in group.names()}
    unknown = keywords.keys() - defaults.keys()
    if unknown:
        raise InputError(f"unknown flag {min(unknown)!r}; see clearjax {command} --help")
    return {
        name: as_option(name, value, listed=isinstance(defaults[name], tuple))
        for name, value in keywords.items()
        if value is not None
    }


def as_option(name: str, value: Any, *, listed: bool) -> Any:
    """A keyword's value as its flag's. Methods that come as a dict are registered."""
    if name == "methods" and isinstance(value, Mapping):
        for method, thing in value.items():
            if thing is not None:
                register_method(method, thing)
        return tuple(value)
    if name in ("grid", "set") and isinstance(value, Mapping):
        single = name == "set"
        axes = {a: [v] if single or np.isscalar(v) else v for a, v in value.items()}
        return [f"{a}={','.join(str(spelled(each)) for each in v)}" for a, v in axes.items()]
    if name == "target" and isinstance(value, list | tuple):
        return _as_csv(value)
    if isinstance(value, PathLike):
        value = str(value)
    if listed and isinstance(value, str):
        return [value] if name in ("grid", "set") else value.split(",")
    return value


def _as_csv(names: Sequence[Any]) -> str:
    """With a name that holds a comma in double quotes."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def stored_frame(frame: pd.DataFrame, name: str, folder: str | Path) -> Path:
    """Writes the frame under the folder's `.data`, so that its study can be reproduced."""
    content = frame.to_parquet(index=False)
    digest = hashlib.sha256(content).hexdigest()[:12]
    path = Path(folder, ".data", digest, f"{folder_name(name)}.parquet").expanduser()
    write_atomically(path, content)
    return path


def with_pandas(data: Any) -> tuple[Any, FrameKind]:
    """A study's data with each data frame in it as pandas, and the kind of the first stream."""
    if isinstance(data, Mapping):
        taken = {name: with_pandas(stream) for name, stream in data.items()}
        kinds = (kind for _, kind in taken.values())
        return {name: stream for name, (stream, _) in taken.items()}, next(kinds, PANDAS)
    if isinstance(data, list | tuple) and len(data) == 2:
        (x, kind), (y, _) = map(if_frame, data)
        return (x, y) if kind.schema else data, kind
    return if_frame(data)


def data_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that stand for `data`, where that is not paths."""
    data = options.get("data", ())
    if isinstance(data, list | tuple) and all(isinstance(each, str | PathLike) for each in data):
        return {}
    if isinstance(data, list | tuple) and np.ndim(data[-1]) == 2 and np.shape(data[-1])[1] > 1:
        register_dataset("arrays", data)  # a table has one target
        return {"dataset": _among_datasets("arrays", options), "data": ()}
    streams = data if isinstance(data, Mapping) else {"data": data}
    flags, files = {"dataset": _among_datasets("table", options)}, []
    for name, stream in streams.items():
        frame, columns = _frame(stream, options)
        flags |= columns
        files.append(stored_frame(frame, str(name), options.get("out") or "runs"))
    return flags | {"data": files}


def _among_datasets(own: str, options: Mapping[str, Any]) -> str:
    """Data in memory is the study's only data set, unless `dataset` lists others."""
    given = options.get("dataset", own)
    if isinstance(given, str) and "," not in given:
        return own
    others = given.split(",") if isinstance(given, str) else given
    return ",".join(own if name == "table" else name for name in (*others, own))


def _frame(stream: Any, options: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A stream as a table, and the options that name its columns."""
    if isinstance(stream, pd.DataFrame):
        if not (options.get("target") or options.get("lookback")):
            raise InputError("a data frame needs target=COLUMN")
        indexed = set(stream.index.names) & set(options.get("time", ()))
        return (stream.reset_index() if indexed else stream).rename(columns=str), {}
    if not (isinstance(stream, list | tuple) and len(stream) == 2):
        raise InputError("data is paths, a data frame, a pair (x, y), or a dict of those by name")
    x, y = stream
    if np.ndim(x) != 2 or np.size(y) != len(x):
        raise InputError(misfit(np.shape(x), np.shape(y)))
    frame = (
        x.rename(columns=str)
        if isinstance(x, pd.DataFrame)
        else pd.DataFrame(np.asarray(x)).add_prefix("x")
    )
    target = next(name for name in ("y", "target", "_".join(["y", *frame])) if name not in frame)
    columns = {"target": target, "features": options.get("features") or list(frame)}
    return frame.assign(**{target: np.ravel(y)}), columns


def as_call(function: str, options: Mapping[str, Any]) -> str:
    """The call, as a folder's record shows it."""
    plain = {n: [*map(str, v)] if isinstance(v, list | tuple) else v for n, v in options.items()}
    return f"clearjax.{function}({', '.join(f'{n}={v!r}' for n, v in plain.items())})"
