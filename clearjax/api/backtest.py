"""Backtests from Python. The command takes the same way, from `study_options` on."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from clearjax.api import study_inputs
from clearjax.api.frames import AnyFrame, FrameKind, if_frame, storable
from clearjax.api.stored_study import StoredStudy
from clearjax.api.studies import Names, compute_quietly
from clearjax.core.errors import InputError
from clearjax.features.clock import Span
from clearjax.model.options import ModelOptions
from clearjax.plugins import PluginOptions, load_plugins
from clearjax.protocols.backtest.protocol import Backtesting
from clearjax.settings import Settings
from clearjax.tables.reshaping.keys import as_list


def backtest(
    data: AnyFrame | str | PathLike[str],
    target: Names,
    time: Names,
    horizon: str | int | timedelta,
    *,
    start: str | int | date | None = None,
    every: str | int | timedelta | None = None,
    methods: Names | Mapping[str, object] | None = None,
    quantiles: Sequence[float] | int | None = None,
    by: Names | None = None,
    features: Sequence[str] | None = None,
    group: Names | None = None,
    wide: bool | None = None,
    period: str | None = None,
    step: str | timedelta | None = None,
    aggregate: Literal["mean", "sum", "state"] | None = None,
    gap: str | int | timedelta | None = None,
    observed: Sequence[str] | None = None,
    issued: str | None = None,
    directions: Sequence[str] | None = None,
    holidays: str | None = None,
    timezone: str | None = None,
    bounds: tuple[float | None, float | None] | str | None = None,
    experts: Sequence[str] | None = None,
    pretrained: str | None = None,
    method: str | None = None,
    warmup: int | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    grid: Names | Mapping[str, Any] | None = None,
    set: Names | Mapping[str, Any] | None = None,
    search: int | None = None,
    search_seed: int | None = None,
    tune_until: str | int | date | None = None,
    metrics: Names | None = None,
    out: str | PathLike[str] | None = None,
    report: bool | None = None,
    workers: int | None = None,
    plugin: Names | PathLike[str] | None = None,
    duplicates: Literal["refuse", "last", "mean"] | None = None,
    accept: bool | None = None,
    missing: Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: Literal["auto", "point", "comma"] | None = None,
    date_order: Literal["auto", "dmy", "mdy", "ymd"] | None = None,
    midnight: Literal["auto", "start", "end"] | None = None,
    **settings: Any,
) -> StoredStudy:
    """Replays a `Forecaster`'s daily job over a table's past, and scores it beside rivals.

    Each keyword is the flag of `clearjax backtest` of that name, and None leaves it at its default.
    Those that are not listed here are as for `Forecaster`.

    Args:
        data: a data frame of any kind, which the study's tables then have, or a table's path.
        start: the first issue's time or label; by default the first midnight after the middle.
        every: the time between issues; by default the horizon.
        methods: the rivals, such as "lightgbm", or a dict as for `run_study`. "naive" always runs.
            The other simple rules are always scored, and named ones are in `forecasts` too.
        quantiles: the levels to forecast, or their number.
        by: scores the sums over all but these columns, as `Forecaster.predict` gives them.
        seeds: how many, counted from `seed`; by default one.
        grid: settings to try, such as `{"update_steps": [4, 16]}`.
        set: a method's setting, such as `{"analytic:basis_size": 64}`; without a method, ours.
        search: draws so many settings for each method from `grid`, which may then hold ranges.
        search_seed: the seed of those draws.
        metrics: columns of the results for the table and the tests; the first gives the verdict.
        tune_until: the issues before it pick each method's setting, and later ones are reported.
        out: the folder for the files. Without it, they last only as long as the study object.
        report: whether to write `report.html`; by default if there is an `out`.
        workers: starts a local Dask cluster of this many.

    Returns:
        A study, as `run_study` gives it, which also has `forecasts` and `scores`, and `plot()`.

    >>> import pandas as pd
    >>> hours = pd.date_range("2024-01-01", periods=24 * 20, freq="h")
    >>> past = pd.DataFrame({"time": hours, "load": np.sin(hours.hour / 4)})
    >>> study = clearjax.backtest(past, "load", "time", horizon="24h", start="2024-01-19")
    >>> study.forecasts.groupby("method").size().to_dict()
    {'forecaster': 48, 'naive': 48}
    """
    keywords = dict(locals())
    unknown = settings.keys() - Settings.names()
    if unknown:
        raise InputError(f"unknown option {min(unknown)!r}; see clearjax backtest --help")
    keywords |= keywords.pop("settings")
    del keywords["data"]
    flags = {name: _as_flag(name, value) for name, value in keywords.items() if value is not None}
    load_plugins(PluginOptions.pick(flags).plugin)
    data, kind = if_frame(data)
    if out is None:
        return _without_folder(data, flags, kind)
    if isinstance(data, pd.DataFrame):
        data = study_inputs.stored_frame(storable(data), "data", flags["out"])
    flags["data"] = str(data)
    study = compute_quietly(study_options(flags), study_inputs.as_call("backtest", flags), kind)
    _remove_earlier_frames(study.folder, Path(flags["data"]))
    return study


def study_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """From a backtest's flags to the options of its study."""
    data, folder = flags["data"], Path(flags["out"]).expanduser()
    written = {(folder / name).resolve() for name in (*Backtesting.tables, "results.csv")}
    if not isinstance(data, pd.DataFrame) and Path(data).expanduser().resolve() in written:
        raise InputError("--out would overwrite the data")
    ours = flags.get("method", "forecaster")
    return {name: value for name, value in flags.items() if name != "seed"} | {
        "protocol": "backtest",
        "data": [data],
        "seeds": flags.get("seeds", 1),
        "first_seed": ModelOptions.pick(flags).seed,
        "set": [_with_method(entry, ours) for entry in flags.get("set", ())],
        "keep_arrays": True,
        "lanes": 1,
        "training": "in_turn",
    }


def _with_method(entry: str, ours: str) -> str:
    """An entry of --set that names no method is for ours, as in `learn`."""
    return entry if ":" in entry.partition("=")[0] else f"{ours}:{entry}"


def _as_flag(name: str, value: Any) -> Any:
    if isinstance(value, timedelta):
        return str(Span(round(value.total_seconds())))
    if name in ("target", "group") and isinstance(value, list | tuple):
        return as_list(value)
    if isinstance(value, date | pd.Period):
        return str(value)
    listed = name in ("methods", "metrics", "grid", "set", "plugin", "by")
    return study_inputs.as_option(name, value, listed=listed)


def _without_folder(data: Any, flags: dict[str, Any], kind: FrameKind) -> StoredStudy:
    """The study reads its files when asked, so they are removed with it."""
    scratch = tempfile.mkdtemp(prefix="clearjax-")
    try:
        options = study_options({"report": False} | flags | {"data": data, "out": scratch})
        study = compute_quietly(options, study_inputs.as_call("backtest", flags), kind)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    weakref.finalize(study, shutil.rmtree, scratch, ignore_errors=True)
    return study


def _remove_earlier_frames(folder: Path, current: Path) -> None:
    """A nightly script would otherwise leave a copy of its table each night."""
    for path in folder.glob(".data/*/data.parquet"):
        if path.resolve() != current.resolve():
            shutil.rmtree(path.parent)
