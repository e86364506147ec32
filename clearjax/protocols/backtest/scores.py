"""A method's forecasts as scores: in all, by period, and by any other groups of rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from clearjax.metrics.directions import SCALED
from clearjax.metrics.scaled import scaled_means
from clearjax.metrics.scoring import score_groups, users_scores
from clearjax.model.issued import IssuedRows
from clearjax.protocols.base import SERIES, Row

# Always the same ones, so that all tables share their compiled programs.
OF_ROWS = (
    *("rows", "mae", "mse", "rmse", "bias", "pinball_loss", "crps", "generalized_r2"),
    *("interval_coverage", "interval_width", "interval_score"),
)
MEASURES = (*OF_ROWS, *SCALED, "unscaled")  # the last counts the windows that have no scale
TESTED = ("mae", "pinball_loss")
# Each is a mean over rows, so it has a series that `--metrics` can test in time.
LOSSES = (*TESTED, "mse", "crps", "interval_width", "interval_score")
TUNING = "tuning_mae"
ROUNDING = 1e-14


class Scorer(NamedTuple):
    """Scores any method's forecasts of a backtest's rows against the naive ones.

    `keys` are those of `model.replay.Backtest`, and say which rows are `reported` and `tuning`.
    They number each row's `window`, which is its site and issue, and give that window's `scale`.
    """

    keys: pd.DataFrame
    levels: tuple[float, ...]
    naive: np.ndarray  # its prediction

    def by(
        self, groups: np.ndarray, forecasts: IssuedRows, coverage: float, among: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Each measure and the `windows` of each group, from its rows `among` the chosen."""
        target, outputs = self.keys["target"].to_numpy(), forecasts._asdict()
        crps, decile_loss = outputs.pop("crps"), outputs.pop("decile_loss")
        counted = among & np.isfinite(self.naive) & ~np.isnan(target + forecasts.prediction)
        scores = score_groups(
            groups,
            target,
            **outputs,
            reference=self.naive,
            levels=self.levels,
            coverage=coverage,
            mask=counted,
            measures=[name for name in OF_ROWS if name != "crps"],
        )
        # The compiled quotient of two equal errors can miss 1 by a bit, which would be printed.
        gain = scores["generalized_r2"]
        scores["generalized_r2"] = np.where(np.abs(gain) < ROUNDING, 0, gain)
        # From each whole forecast, since the backtest's levels may be too few.
        rows = np.where(scores["rows"] > 0, scores["rows"], np.nan)
        scores["crps"] = np.bincount(groups[counted], crps[counted], len(rows)) / rows
        losses = {"mase": np.abs(target - forecasts.median), "scaled_quantile_loss": decile_loss}
        scales, windows = self.keys["scale"].to_numpy(), self.keys["window"].to_numpy()
        scaled = scaled_means(losses, scales, windows, groups, counted)
        return scores | scaled.means | {"windows": scaled.windows, "unscaled": scaled.left_out}

    def in_all(self, forecasts: IssuedRows, coverage: float, among: np.ndarray) -> Row:
        scores = self.by(np.zeros(len(among), int), forecasts, coverage, among)
        return {name: float(scores[name][0]) for name in MEASURES}

    def results(self, forecasts: IssuedRows, coverage: float) -> Row:
        """The measures of the reported rows, with the series that paired tests take."""
        reported, target = self.keys["reported"].to_numpy(), self.keys["target"].to_numpy()
        row = self.in_all(forecasts, coverage, reported)
        row |= {count: int(row[count]) for count in ("rows", "unscaled")}
        known = reported & np.isfinite(target + forecasts.prediction + self.naive)
        users = users_scores(target[known, None], forecasts.prediction[known, None])
        series = self._series(forecasts, coverage, reported)
        # A user's measure keeps its name, and has no series.
        return row | users | {SERIES: {name: series[name] for name in series if name not in users}}

    def tuning(self, forecasts: IssuedRows, coverage: float) -> Row:
        """The measure that picks a setting, if any rows are set aside for that."""
        rows = self.keys["tuning"].to_numpy()
        return {TUNING: self.in_all(forecasts, coverage, rows)["mae"]} if rows.any() else {}

    def _series(self, forecasts: IssuedRows, coverage: float, reported: np.ndarray) -> Row:
        """Each period's losses, weighted by its rows or windows: their mean is that of all."""
        periods = periods_of(self.keys)
        scores = self.by(periods, forecasts, coverage, reported)
        # The same periods for every method, so that they can be paired.
        scorable = reported & np.isfinite(self.keys["target"].to_numpy() + self.naive)
        kept = np.unique(periods[scorable])
        weights = scores["rows"][kept] / max(1, scores["rows"][kept].mean())
        losses = {name: (scores[name][kept] * weights).tolist() for name in LOSSES}
        windows = scores["windows"][kept]
        if windows.any():
            for name in SCALED:
                sums = np.where(windows > 0, scores[name][kept] * windows, 0)
                losses[name] = (sums / windows.mean()).tolist()
        return {
            name: [value if np.isfinite(value) else None for value in values]
            for name, values in losses.items()
        }


def periods_of(keys: pd.DataFrame) -> np.ndarray:
    """Each row's period: one issue or, where issues forecast the same rows, a horizon of them."""
    if "period" in keys:  # a total's is that of its rows
        return keys["period"].to_numpy()
    issues = keys.groupby("time")["issue"].nunique().median()
    return keys["issue"].to_numpy() // round(issues)
