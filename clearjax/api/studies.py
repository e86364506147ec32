"""Studies: run one, or open one. The commands call `plan_study` and `compute_study`."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from clearjax.api.frames import PANDAS, FrameKind
from clearjax.api.stored_study import StoredStudy
from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ResultsWarning, warn_or_log
from clearjax.data.options import DataOptions
from clearjax.plugins import PluginOptions, load_plugins
from clearjax.protocols.distributions import DistributionOptions
from clearjax.protocols.options import (
    PrequentialOptions,
    ProtocolChoice,
    TaskOptions,
    TaskOrder,
    WindowOptions,
)
from clearjax.protocols.phases.scenario import Scenario
from clearjax.report.outputs import report_of, require_libraries, write_outputs
from clearjax.report.study_report import StudyReport
from clearjax.settings import Settings
from clearjax.study import record, results
from clearjax.study.choice import chosen_again
from clearjax.study.job import Job
from clearjax.study.options import Execution, Output, Scope, Showing, Sweep
from clearjax.study.results import Results
from clearjax.study.unit_files import Outcome, by_cause

STUDY_OPTIONS = (
    ProtocolChoice,
    DataOptions,
    TaskOptions,
    TaskOrder,
    PrequentialOptions,
    WindowOptions,
    Scope,
    Showing,
    Output,
    Scenario,
    DistributionOptions,
    Settings,
    Execution,
)

Names = str | Sequence[str]


class Computed(NamedTuple):
    """A job that has ended."""

    results: Results
    report: StudyReport
    failures: list[Outcome]
    written: dict[str, Path]  # the files for people, by what they are


def run_study(
    *,
    data: Any = None,
    dataset: Names | None = None,
    target: Names | None = None,
    features: Names | None = None,
    time: Names | None = None,
    warmup: float | None = None,
    update: float | None = None,
    evaluation: float | None = None,
    context: bool | None = None,
    holidays: str | None = None,
    directions: Names | None = None,
    protocol: Literal["phases", "tasks", "prequential"] | None = None,
    split: str | Sequence[float] | None = None,
    scaling: Literal["standard", "none"] | None = None,
    length: int | None = None,
    trace: bool | None = None,
    lookback: int | str | None = None,
    horizon: int | str | None = None,
    task: str | None = None,
    tasks: int | None = None,
    task_rows: int | None = None,
    task_order: Literal["given", "shuffled"] | None = None,
    methods: Names | Mapping[str, object] | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    grid: Names | Mapping[str, Any] | None = None,
    set: Names | Mapping[str, Any] | None = None,
    search: int | None = None,
    search_seed: int | None = None,
    tune_on: Names | None = None,
    metrics: Names | None = None,
    ratios: bool | None = None,
    reference: str | None = None,
    ablate: bool | None = None,
    label_delay: int | None = None,
    drift: Literal["none", "step", "gradual", "recurring", "offset"] | None = None,
    drift_size: float | None = None,
    drift_start: float | None = None,
    drift_feature: str | None = None,
    shuffle: bool | None = None,
    calibrate: bool | None = None,
    out: str | PathLike[str] | None = None,
    report: bool | None = None,
    tensorboard: bool | None = None,
    keep_arrays: bool | None = None,
    plugin: Names | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
    dry_run: bool | None = None,
    lanes: int | None = None,
    training: Literal["auto", "lockstep", "in_turn"] | None = None,
    deterministic: bool | None = None,
    missing: str | Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    timezone: str | None = None,
    decimal: Literal["auto", "point", "comma"] | None = None,
    date_order: Literal["auto", "dmy", "mdy", "ymd"] | None = None,
    midnight: Literal["auto", "start", "end"] | None = None,
    **settings: Any,
) -> StoredStudy:
    """Does what `clearjax sweep` does, and keeps every unit's arrays. It prints nothing.

    Each keyword is a flag of `sweep`, and None leaves it at its default. Lists may be lists.
    Failed units and edited code give warnings; notes go to the logger "clearjax".

    Args:
        data: paths, a data frame (with `target`), a pair `(x, y)`, or a dict of those by name.
        methods: names, or a dict from names to what `register_method` takes, or to None for ours.
        grid: also a dict, such as `{"c:ewc_gamma": [0.5, 0.9]}`. With `search`, it may hold
            ranges: `{"learning_rate": "log:1e-4:1e-1"}`.
        set: also a dict, such as `{"c:patience": 10}`.
        **settings: the methods' settings, as `clearjax.Settings` takes them.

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
    keywords = dict(locals())
    keywords |= keywords.pop("settings")
    from clearjax.api import study_inputs  # with pandas, which the commands may not need

    keywords["data"], kind = study_inputs.with_pandas(data)
    groups = (*STUDY_OPTIONS, Sweep, PluginOptions)
    options = {"keep_arrays": True} | study_inputs.as_options(keywords, groups, "sweep")
    ProtocolChoice.pick(options)
    load_plugins(PluginOptions.pick(options).plugin)
    options |= study_inputs.data_options(options)
    return compute_quietly(options, study_inputs.as_call("run_study", options), kind)


def load_study(
    folder: str | PathLike[str], *, metrics: Names | None = None, ratios: bool | None = None
) -> StoredStudy:
    """Opens the folder of a run or sweep, as `run_study` gives it. No plug-in is needed.

    `metrics` and `ratios` choose again what is compared; nothing is computed or written.

    >>> clearjax.load_study("nowhere")
    Traceback (most recent call last):
    clearjax.core.errors.InputError: nowhere holds no run: it has no run.json
    """
    from clearjax.api import study_inputs

    path = Path(folder).expanduser()
    options = study_inputs.as_options({"metrics": metrics, "ratios": ratios}, [Showing], "report")
    stored = results.load_results(path, warn_or_log)
    for change in record.code_changes(stored.record, record.loaded_code(stored.record)):
        warn_or_log(ResultsWarning(f"{change} since these results were computed."))
    return StoredStudy(path, chosen_again(stored, options))


def plan_study(options: Mapping[str, Any], notify: Notify) -> Job:
    """Reads the data, checks the options, and finds what the folder lacks. Writes nothing."""
    require_libraries(Output.pick(options))
    if options.get("protocol") == "prequential" and PrequentialOptions.pick(options).trace:
        options = {**options, "keep_arrays": True}
    return Job.plan(options, notify)


def compute_study(
    job: Job,
    command: str,
    advance: Callable[[float], None] = lambda units: None,
    prepare_worker: Callable[[], None] = lambda: None,
) -> Computed:
    """Computes what is left, and writes the folder's tables and report."""
    finished, failures = job.run(command, advance, prepare_worker)
    report = report_of(job.folder, finished, job.notify)
    written = {"Results": job.folder / "results.csv"} | write_outputs(report, job.output)
    return Computed(finished, report, failures, written)


def compute_quietly(
    options: Mapping[str, Any], command: str, kind: FrameKind = PANDAS
) -> StoredStudy:
    """A whole study for a caller in Python, who gets its notices as warnings."""
    job = plan_study(options, warn_or_log)
    if job.sweep.dry_run:
        raise InputError(f"dry run: {job.size:,} units, {len(job.unfinished):,} to compute")
    computed = compute_study(job, command)
    for line in by_cause(computed.failures):
        warn_or_log(ResultsWarning(f"Failed: {line}"))
    return StoredStudy(job.folder, computed.results._replace(record=computed.report.record), kind)
