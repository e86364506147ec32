"""The backtest behind the protocols' contract."""

import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, UnusedOptionWarning
from clearjax.core.options import Options, option
from clearjax.core.unused import unused_option
from clearjax.features.clock import Span
from clearjax.learners.base import PREDICTOR
from clearjax.methods import Spec
from clearjax.model import rivals
from clearjax.model.grouping import NOTHING, TotalOptions
from clearjax.model.issued import IssuedRows
from clearjax.model.options import JobOptions
from clearjax.model.replay import Backtest
from clearjax.model.rivals import LIGHTGBM, NAIVE
from clearjax.model.setup import is_expert, specify_member
from clearjax.protocols.backtest import files
from clearjax.protocols.backtest.past import TablePast
from clearjax.protocols.backtest.rules import (
    RULE_LEARNERS,
    SimpleForecasts,
    is_simple,
    suited_rules,
)
from clearjax.protocols.backtest.scores import MEASURES, TESTED, TUNING, Scorer
from clearjax.protocols.backtest.totals import total_keys
from clearjax.protocols.base import Measures, Protocol, Unit, UnitBatch, UnitResult, Workspace
from clearjax.runtime import compiling
from clearjax.tables.zones import utc_offsets

RIVALS = (LIGHTGBM, NAIVE, *RULE_LEARNERS)  # they are no learners, and have no settings
HEADINGS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "mase": "MASE",
    "scaled_quantile_loss": "SQL",
    "interval_coverage": "coverage",
    "generalized_r2": "generalised R²",
    TUNING: "MAE before --tune_until",
}
_SCREENING = threading.Lock()  # so that units side by side share one pass over the rows


@dataclass(frozen=True, kw_only=True)
class TuningOptions(Options):
    """Tuning"""

    tune_until: str = option(
        "", "The issues before this date pick each method's setting; the later ones are reported."
    )


class Backtesting(Protocol):
    """At each issue a method has learned all that was known, and forecasts up to the horizon."""

    measures = Measures(
        columns=(*MEASURES, TUNING),
        main=("mae", "rmse", "pinball_loss"),
        tested=TESTED,
        tuning=TUNING,
        headings=HEADINGS,
    )
    arrays = (files.FORECASTS,)
    tables = (files.FORECASTS_TABLE, files.SCORES_TABLE)
    starts_afresh = True

    def __init__(self, options: Mapping[str, Any], notify: Notify) -> None:
        """`data` holds one path or data frame."""
        (data,) = options["data"]
        path = None if isinstance(data, pd.DataFrame) else Path(data).expanduser()
        self.backtest = Backtest.plan(path or data, options, notify)
        keys = _with_roles(self.backtest, TuningOptions.pick(options).tune_until)
        self.keys, self._written = _with_scales(keys, self.backtest), self.backtest.written
        self._scales = self.keys["scale"].to_numpy()
        if self.backtest.grouping:
            self.keys, self._written = total_keys(self.keys, self.backtest)
        named = tuple(options.get("methods", ()))
        self._rules = suited_rules(self.backtest, named)
        self._simple_forecasts: SimpleForecasts | None = None
        self._options = _recorded(options, self.backtest) | {"data": [str(data)] if path else []}
        about = {
            "sha256": _file_digest(path) if path else _frame_digest(data),
            "file": str(path.absolute()) if path else "",
            "table": self.backtest.name,
            "target": self.backtest.model.table.columns.target,
            "step": str(Span(self.backtest.clock.step)),
            "only_scored": [rule for rule in self._rules if rule not in named],
        }
        name = Path(path.name.removesuffix(".gz")).stem if path else "data"
        self.streams = {name: about}

    def options(self) -> dict[str, Any]:
        return self._options

    def methods(self, named: tuple[str, ...]) -> tuple[str, ...]:
        """Ours is first, and the simple rules follow the named ones. The naive one is last."""
        others = (method for method in named if method != NAIVE)
        return (*dict.fromkeys([self.backtest.setup.method, *others, *self._rules]), NAIVE)

    def meant_by(self, method: str) -> str:
        return self._rules.get(method, method)

    @classmethod
    def specify(cls, method: str, settings: Mapping[str, Any], plugin: str = "") -> Spec:
        if method in RULE_LEARNERS:
            return Spec(method, RULE_LEARNERS[method].revision, {})
        return Spec(method, 1, {}) if method in RIVALS else specify_member(method, settings, plugin)

    def prepare(self, unit: Unit) -> Unit:
        if unit.method == LIGHTGBM:
            rivals.require_lightgbm()
        elif not (is_simple(unit.spec.learner) or is_expert(unit.spec)):
            unit.spec.require_stream(unit.method, stored=False)
        return unit

    def unused(self, given: Collection[str], kinds: Sequence[Unit]) -> list[UnusedOptionWarning]:
        settings = Counter(kind.method for kind in kinds)
        if "tune_until" in given or max(settings.values()) == 1:
            return []
        first = "on forecasts.csv and the verdict without --tune_until: they take the first setting"
        return [unused_option("grid", first)]

    def shared_files(self) -> dict[str, bytes]:
        frames = {files.KEYS: self.keys, files.WRITTEN: self._written}
        return {name: frame.to_parquet(index=False) for name, frame in frames.items()}

    def run(self, batch: UnitBatch, workspace: Workspace) -> list[UnitResult]:
        """With an expert, a unit's further heads are the members of its blend."""
        (unit,) = batch.units
        spec = self.backtest.setup.spec if unit.spec.learner in RIVALS else unit.spec
        start = compiling.clock()
        if is_simple(unit.spec.learner):
            by_head = {PREDICTOR: self._simple().of(unit.spec.learner)}
            weights = pd.DataFrame()
            workspace.advance(1)
        else:
            by_head, weights = self._replay(unit, spec, workspace.notify, workspace.advance)
        seconds = compiling.clock() - start
        workspace.keep(files.save_forecasts, workspace.folder / unit.path, by_head, weights)

        scorer = Scorer(self.keys, self.backtest.levels, self._simple().naive.prediction)
        coverage = spec.settings["coverage"]
        tuning = scorer.tuning(by_head[PREDICTOR], coverage)
        rows = [
            {"head": head} | scorer.results(forecasts, coverage) | tuning
            for head, forecasts in by_head.items()
        ]
        return [UnitResult(rows, seconds)]

    def _replay(
        self, unit: Unit, spec: Spec, notify: Notify, advance: Callable[[float], None]
    ) -> tuple[dict[str, IssuedRows], pd.DataFrame]:
        """The forecasts by head, and each expert's weight at each issue."""
        issued, weights = defaultdict(list), []
        method, axes = unit.method, dict(unit.cell)
        for named, shares in self.backtest.forecasts(method, spec, unit.seed, notify, axes):
            weights.append(shares)
            for name, forecast in named.items():
                issued[PREDICTOR if name == method else name].append(forecast)
            advance(1 / len(self.backtest.issues))
        by_head = {head: files.joined(parts) for head, parts in issued.items()}
        return by_head, pd.DataFrame(weights).fillna(0)

    def _simple(self) -> SimpleForecasts:
        """Every unit is scored against the naive forecast, and it depends on no seed."""
        with _SCREENING:
            if self._simple_forecasts is None:
                self._simple_forecasts = SimpleForecasts(self.backtest, self._scales)
            return self._simple_forecasts


def _with_scales(keys: pd.DataFrame, backtest: Backtest) -> pd.DataFrame:
    past = TablePast.of(backtest)
    windows = keys.groupby([keys["issue"], past.query.sites]).ngroup()
    return keys.assign(window=windows, scale=past.scales(backtest.clock.cycle))


def _with_roles(backtest: Backtest, tune_until: str) -> pd.DataFrame:
    """The keys of the forecast rows, with which are `reported`, and which are for `tuning`."""
    keys, clock = backtest.keys, backtest.clock
    known = keys["target"].notna().to_numpy()
    if not known.any():
        raise InputError("no forecast has a target to be scored by")
    if not tune_until:
        return keys.assign(reported=True, tuning=False)
    until = backtest.model.table.instant_of(tune_until, "--tune_until")
    issued = np.array([issue.instant for issue in backtest.issues])
    reported = issued[keys["issue"].to_numpy()] >= until
    # An early issue may reach past the date. Those targets are reported, so they must not choose.
    local = until + utc_offsets(np.array([until]), clock.timezone)[0]
    tuning = ~reported & (keys["time"] < pd.Timestamp(local, unit="s")).to_numpy()
    if not ((known & reported).any() and (known & tuning).any()):
        first, last = keys["issued"].iloc[[0, -1]]
        raise InputError(
            f"--tune_until needs issues before it and after; they run from {first} to {last}"
        )
    return keys.assign(reported=reported, tuning=tuning)


def _recorded(options: Mapping[str, Any], backtest: Backtest) -> dict[str, Any]:
    """The options that were given, as JSON holds them. A model treats the others as left to it."""
    job = JobOptions.of(options)
    recorded: dict[str, Any] = dict(job.settings)
    for group in (job.columns, job.spelling, job.model, job.forecast, job.screen):
        recorded |= job.among(group)
    recorded |= {n: str(options[n]) for n in ("start", "every", "tune_until") if n in options}
    if backtest.grouping:
        recorded["by"] = [name for name in TotalOptions.pick(options).by if name] or [NOTHING]
    if "pretrained" in recorded:
        recorded["pretrained"] = backtest.setup.options.pretrained  # with its revision
    bounds = [end if np.isfinite(end) else None for end in job.bounds]
    return recorded | {
        "bounds": bounds,
        "quantiles": backtest.levels,
        "season": backtest.clock.cycle,
    }


def _file_digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _frame_digest(frame: pd.DataFrame) -> str:
    rows = pd.util.hash_pandas_object(frame).to_numpy().tobytes()
    return hashlib.sha256(str(frame.dtypes.to_dict()).encode() + rows).hexdigest()
