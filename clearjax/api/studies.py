"""Studies from Python: run one, open one, and look inside its units."""

import hashlib
import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.learners.base import PREDICTOR
from clearjax.plugins import PluginOptions, load_plugins, register_dataset, register_method
from clearjax.report.markup import latex_table
from clearjax.report.outputs import require_libraries, write_outputs
from clearjax.storage import checkpoint, migrations
from clearjax.study import comparison, record, results, unit_files
from clearjax.study.grid import spelled
from clearjax.study.job import Job
from clearjax.study.options import STUDY_OPTIONS, Output, Sweep

notify = logging.getLogger("clearjax").info


@dataclass(frozen=True)
class StoredUnit:
    """One method on one stream with one seed and setting. Arrays are named as in the files."""

    folder: Path
    _metrics: unit_files.Metrics
    _record: record.Record

    @property
    def seconds(self) -> float | None:
        return self._metrics.seconds

    @property
    def losses(self) -> pd.DataFrame:
        """A row for each update."""
        return pd.DataFrame(self._metrics.losses)

    @property
    def trace(self) -> dict[str, np.ndarray]:
        return self._load(unit_files.TRACE).arrays

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        return self._load(unit_files.PREDICTIONS).arrays

    def state(self, phase: str = "update") -> dict[str, np.ndarray]:
        """At the end of the "warmup" or the "update" phase."""
        if phase not in ("warmup", "update"):
            raise InputError(f'phase must be "warmup" or "update", not {phase!r}')
        spec = record.spec_of(self._record, self._metrics.rows[0]["method"])
        arrays = migrations.state(self._load(f"{phase}.npz"), spec).items()
        return {n.removeprefix("state").lstrip("/"): a for n, a in arrays if n.startswith("state")}

    def fisher(self, head: str = PREDICTOR, phase: str = "update") -> np.ndarray:
        """One number for each weight: Online-EWC's Fisher, or another anchor's importance."""
        for name, array in self.state(phase).items():
            if name.startswith(f"memory/{head}/") and name.endswith("/importance"):
                return array
        raise InputError(f"this unit keeps no importance for a head {head!r}")

    def _load(self, name: str) -> checkpoint.Checkpoint:
        if not (self.folder / name).exists():
            why = "a sweep needs keep_arrays for it, and a host model's state is never stored"
            raise InputError(f"{self.folder} has no {name}; {why}")
        return checkpoint.load(self.folder / name)


@dataclass(frozen=True, repr=False)
class StoredStudy:
    """What `run_study` and `load_study` give."""

    folder: Path
    _results: results.Results

    @cached_property
    def results(self) -> pd.DataFrame:
        """The rows and columns of `results.csv`."""
        return pd.DataFrame(self._results.rows, columns=results.result_columns(self._results))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The paired tests, each method at its chosen setting."""
        return pd.DataFrame(
            each.condition
            | {"metric": pair.metric, "first": pair.first, "second": pair.second}
            | dict(zip(("difference", "low", "high", "units"), pair.difference, strict=False))
            | {"probability_of_improvement": pair.improvement, "p_value": pair.p_value}
            for each in self._compared
            for pair in each.main_pairs
        )

    @property
    def table(self) -> pd.DataFrame:
        """The report's main table, as text."""
        header, *lines = self._table
        return pd.DataFrame(lines, columns=header)

    @property
    def latex(self) -> str:
        return latex_table(self._table)

    @property
    def verdict(self) -> str:
        return "\n".join(each.verdict() for each in self._compared)

    def unit(self, method: str, **keys: object) -> StoredUnit:
        """The first unit of this method with these values of `seed`, `stream` and any axis."""
        stored = self._results
        wanted = {name: spelled(value) for name, value in keys.items()} | {"method": method}
        for row in stored.rows:
            if wanted.items() <= row.items():
                path, metrics = stored.units[results.identity(row, stored.record)]
                return StoredUnit(self.folder / path, metrics, stored.record)
        raise InputError(f"{self.folder} has no finished unit with {wanted}")

    @cached_property
    def _compared(self) -> list[comparison.Comparison]:
        return comparison.comparisons(self._results)

    @property
    def _table(self) -> comparison.Table:
        if not self._compared:
            raise InputError(f"{self.folder} holds no finished unit")
        return comparison.by_condition(self._compared, comparison.main_table)

    def __repr__(self) -> str:
        return f"Study in {self.folder}: {len(self._results.units):,} units. {self.verdict}"

    def _repr_html_(self) -> str | None:
        return self.table.to_html(index=False) if self._compared else None


def run_study(**flags: Any) -> StoredStudy:
    """Does what `clearjax sweep` does, and keeps every unit's arrays. It prints nothing.

    Failed units and edited code give warnings; other remarks go to the logger "clearjax".

    Args:
        **flags: those of `sweep`. Lists may be lists, and these take more:
            `data`: a data frame (with `target`), a pair `(x, y)`, or a dict of either by name.
            `methods`: a dict from names to what `register_method` takes, or to None for ours.
            `grid`, `set`: dicts such as `{"c:ewc_gamma": [0.5, 0.9]}`.

    Returns:
        An object with `results`, `comparisons`, `table`, `latex`, `verdict`, `folder` and
        `unit(method, seed=..., stream=...)`. A unit has `trace`, `predictions`, `losses`,
        `seconds`, `state(phase)` and `fisher(head)`.

    >>> import tempfile
    >>> x = np.random.default_rng(0).normal(size=(450, 7))
    >>> phases = {"warmup": 100, "update": 300, "evaluation": 50, "out": tempfile.mkdtemp()}
    >>> study = clearjax.run_study(data=(x, x[:, 0]), methods="linear", report=False, **phases)
    >>> bool(study.results["r2"].min() > 0.99)
    True
    """
    groups = (*STUDY_OPTIONS, Sweep, PluginOptions)
    if unknown := flags.keys() - {name for group in groups for name in group.names()}:
        raise InputError(f"unknown flag {min(unknown)!r}; see clearjax sweep --help")
    options = {"keep_arrays": True} | {n: _as_flag(n, v) for n, v in flags.items() if v is not None}
    load_plugins(PluginOptions.pick(options).plugin)
    options |= _as_files(options)
    require_libraries(wanted := Output.pick(options))
    job = Job.plan(options, notify)
    for change in job.edits:
        warnings.warn(f"{change}; its units are computed again.", stacklevel=2)
    if job.sweep.dry_run:
        raise InputError(f"dry run: {job.size:,} units, {len(job.unfinished):,} to compute")
    finished, failures = job.run(f"clearjax.run_study({_shown(options)})")
    for line in unit_files.by_cause(failures):
        warnings.warn(f"Failed: {line}", stacklevel=2)
    write_outputs(job.folder, finished, wanted, notify)
    return StoredStudy(job.folder, finished)


def load_study(folder: str | PathLike[str]) -> StoredStudy:
    """Opens the folder of a run or sweep, as `run_study` gives it. No plug-in is needed.

    >>> clearjax.load_study("nowhere")
    Traceback (most recent call last):
    clearjax.core.errors.InputError: nowhere holds no run: it has no run.json
    """
    path = Path(folder).expanduser()
    stored = results.load_results(path, lambda remark: warnings.warn(remark, stacklevel=4))
    for change in record.code_changes(stored.record, record.loaded_code(stored.record)):
        warnings.warn(f"{change} since these results were computed.", stacklevel=2)
    return StoredStudy(path, stored)


def _as_flag(name: str, value: Any) -> Any:
    if name == "methods" and isinstance(value, Mapping):
        for method in (method for method in value if value[method] is not None):
            register_method(method, value[method])
        return tuple(value)
    if name in ("grid", "set") and isinstance(value, Mapping):
        single = name == "set"
        axes = {a: [v] if single or np.isscalar(v) else v for a, v in value.items()}
        return [f"{a}={','.join(str(spelled(each)) for each in v)}" for a, v in axes.items()]
    value = str(value) if isinstance(value, PathLike) else value
    listed = any(isinstance(getattr(g, name, None), tuple) for g in (*STUDY_OPTIONS, PluginOptions))
    return value.split(",") if listed and isinstance(value, str) and name != "set" else value


def _as_files(options: Mapping[str, Any]) -> dict[str, Any]:
    """Data in memory is stored beside the results, so that the study can be reproduced."""
    data = options.get("data", ())
    if isinstance(data, list | tuple) and all(isinstance(each, str | PathLike) for each in data):
        return {}
    streams = data if isinstance(data, Mapping) else {"data": data}
    if isinstance(data, list | tuple) and np.ndim(data[-1]) == 2 and np.shape(data[-1])[1] > 1:
        register_dataset("arrays", data)  # a table has one target
        return {"dataset": "arrays", "data": ()}
    flags, files = {"dataset": "table"}, []
    for name, stream in streams.items():
        frame, columns = _frame(stream, options)
        content, flags = frame.to_parquet(index=False), flags | columns
        folder = Path(
            options.get("out") or "runs", ".data", hashlib.sha256(content).hexdigest()[:12]
        )
        files.append(folder.expanduser() / f"{unit_files.folder_name(str(name))}.parquet")
        write_atomically(files[-1], content)
    return flags | {"data": files}


def _frame(stream: Any, options: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
    if isinstance(stream, pd.DataFrame):
        if not options.get("target"):
            raise InputError("a data frame needs target=COLUMN")
        indexed = set(stream.index.names) & set(options.get("time", ()))
        return (stream.reset_index() if indexed else stream).rename(columns=str), {}
    if not (isinstance(stream, list | tuple) and len(stream) == 2):
        raise InputError("data is paths, a data frame, a pair (x, y), or a dict of those by name")
    x, y = stream
    if np.ndim(x) != 2 or np.size(y) != len(x):
        raise InputError(f"x needs a row for each y; their shapes are {np.shape(x)}, {np.shape(y)}")
    frame = (
        x.rename(columns=str)
        if isinstance(x, pd.DataFrame)
        else pd.DataFrame(np.asarray(x)).add_prefix("x")
    )
    target = next(name for name in ("y", "target", "_".join(["y", *frame])) if name not in frame)
    columns = {"target": target, "features": options.get("features") or list(frame)}
    return frame.assign(**{target: np.ravel(y)}), columns


def _shown(options: Mapping[str, Any]) -> str:
    plain = {n: [*map(str, v)] if isinstance(v, list | tuple) else v for n, v in options.items()}
    return ", ".join(f"{name}={value!r}" for name, value in plain.items())
