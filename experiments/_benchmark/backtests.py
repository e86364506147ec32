"""Runs the benchmark's backtests, and reads their scores."""

import warnings
from typing import Any, cast

import numpy as np
import pandas as pd

import clearjax
from clearjax.api.stored_study import StoredStudy
from clearjax.report.backtest_report import BacktestReport
from clearjax.report.backtest_tables import ChosenForecasts

COVERAGES = ["coverage", "worst lead", "worst quarter"]
OURS = "forecaster"


def backtest(frame: pd.DataFrame, horizon: str = "24h", **options: Any) -> StoredStudy:
    with warnings.catch_warnings(action="ignore", category=clearjax.DataWarning):
        return clearjax.backtest(frame, "y", "time", horizon, **options)


def report_of(study: StoredStudy) -> BacktestReport:
    return cast(BacktestReport, study._report)


def chosen_of(study: StoredStudy) -> ChosenForecasts:
    return report_of(study).chosen


def score(
    study: StoredStudy,
    measure: str,
    method: str = OURS,
    among: np.ndarray | None = None,
    by: pd.Series | None = None,
) -> float:
    """A method's measure on these rows; with `by`, the lowest of its groups."""
    chosen = chosen_of(study)
    scores = chosen.scores_by(chosen.keys[[]] if by is None else by.to_frame("group"), among)
    return scores.loc[scores["method"] == method, measure].min()


def coverages(study: StoredStudy, method: str = OURS, among: np.ndarray | None = None) -> list[str]:
    """In all, at the worst lead time (for long horizons, day) and in the level's worst quarter."""
    chosen = chosen_of(study)
    lead, counted = chosen.keys["lead"], chosen.keys["target"].notna()
    if lead.max() > 25:
        lead = (lead - 1) // 24
    if among is not None:
        counted &= among
    median = pd.Series(chosen.outputs[method].median).where(counted)
    quarter = np.ceil(4 * median.rank(method="first", pct=True))
    shares = (score(study, "interval_coverage", method, among, by) for by in (None, lead, quarter))
    return [f"{share:.1%}" for share in shares]
