"""A backtest's methods, and all their forecasts as one frame."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from clearjax.core.notices import Notify
from clearjax.core.quantiles import column_of
from clearjax.methods import Spec, specify
from clearjax.model import rivals
from clearjax.model.options import BacktestOptions, JobOptions
from clearjax.model.reading import Data
from clearjax.model.replay import Backtest, IssuedRows
from clearjax.model.rivals import LIGHTGBM, NAIVE
from clearjax.model.setup import overridden


@dataclass(frozen=True)
class BacktestRun:
    replay: Backtest
    specs: dict[str, Spec]

    @classmethod
    def plan(cls, data: Data, given: Mapping[str, Any], notify: Notify) -> Self:
        replay, job, specs = Backtest.plan(data, given, notify), JobOptions.of(given), {}
        for method in (replay.setup.method, *BacktestOptions.pick(given).methods):
            if method == LIGHTGBM:
                rivals.require_lightgbm()
                specs[method] = replay.setup.spec
            elif method != NAIVE:
                own = [entry for entry in job.overrides if entry.startswith(f"{method}:")]
                specs[method] = overridden(specify(method, job.settings), method, own)
                specs[method].require_stream(method, stored=False)
        return cls(replay, specs | {NAIVE: replay.setup.spec})

    def run(
        self, notify: Notify, advance: Callable[[float], None] = lambda issues: None
    ) -> tuple[pd.DataFrame, dict[str, float]]:
        """Every forecast, and each method's seconds. Columns that start with a space are ours."""
        replay, frames, seconds = self.replay, [], {}
        keys = replay.keys.rename(columns={name: f" {name}" for name in ("time", "lead", "site")})
        keys = pd.concat([keys, replay.written.add_prefix(" key ")], axis=1)
        for method, spec in self.specs.items():
            start, outputs = time.perf_counter(), dict[str, list[IssuedRows]]()
            for forecasts in replay.forecasts(method, spec, replay.setup.seed, notify):
                for name, each in forecasts.items():
                    outputs.setdefault(name, []).append(each)
                advance(1)
            seconds[method] = time.perf_counter() - start
            columns = ["prediction", " median", "lower", "upper", *map(column_of, replay.levels)]
            for name, parts in outputs.items():
                values = pd.DataFrame(np.vstack([*map(np.column_stack, parts)]), columns=columns)
                frames.append(pd.concat([keys.assign(method=name), values], axis=1))
        return pd.concat(frames, ignore_index=True), seconds
