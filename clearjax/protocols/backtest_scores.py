"""A backtest's forecasts as scores and a verdict."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clearjax import statistics
from clearjax.core.quantiles import column_of
from clearjax.core.text import Best, number
from clearjax.model.rivals import NAIVE

HEADINGS = {"mae": "MAE", "rmse": "RMSE", "bias": "bias", "pinball_loss": "pinball loss"}
HEADINGS |= {"coverage": "coverage", "generalized_r2": "generalised R²"}
BLOCKS = 20  # of issues, for the verdict's interval: neighbouring days' errors go together


def row_losses(forecasts: pd.DataFrame, levels: tuple[float, ...]) -> pd.DataFrame:
    """For the rows that have a target and every method's forecast."""
    methods = forecasts["method"].nunique()
    error = forecasts["prediction"] - (target := forecasts["target"])
    by_method = error.to_numpy().reshape(methods, -1)  # the naive one is last
    misses = target.to_numpy()[:, None] - forecasts[[*map(column_of, levels)]].to_numpy()
    losses = forecasts[["method", "issued", " site", " lead", " time"]].assign(
        mae=(forecasts[" median"] - target).abs(),
        mse=error**2,
        bias=error,
        pinball_loss=np.maximum(misses * levels, misses * (np.array(levels) - 1)).mean(axis=1),
        coverage=target.between(forecasts["lower"], forecasts["upper"]),
        naive=np.tile(by_method[-1] ** 2, methods),
    )
    return losses[np.tile(np.isfinite(by_method).all(axis=0), methods)]


def scores_by(losses: pd.DataFrame, keys: Sequence[str | pd.Series] = ()) -> pd.DataFrame:
    groups = losses.groupby(["method", *keys], sort=False)
    means = groups[["mae", "mse", "bias", "pinball_loss", "coverage", "naive"]].mean()
    explained = 1 - means["mse"] / means["naive"].where(means["naive"] > 0)
    scores = means.assign(rows=groups.size(), rmse=means["mse"] ** 0.5, generalized_r2=explained)
    return scores[["rows", *HEADINGS]].reset_index()


def all_scores(losses: pd.DataFrame) -> pd.DataFrame:
    """By method, site and lead time. An empty site or lead stands for all of them."""
    keys = [[], [" lead"], *([[" site"], [" site", " lead"]] * bool(losses[" site"].iloc[0]))]
    parts = (
        scores_by(losses.sort_values(each, kind="stable") if each else losses, each)
        for each in keys
    )
    scores = (
        pd.concat(parts)
        .rename(columns=str.strip)
        .reindex(columns=["method", "site", "lead", "rows", *HEADINGS])
    )
    return scores.astype({"lead": "Int64"})


def main_table(losses: pd.DataFrame) -> list[list[str]]:
    scores = scores_by(losses).sort_values("mae")

    def cell(name: str, value: float) -> str:
        best = name in ("mae", "rmse", "pinball_loss") and value == scores[name].min()
        return (Best if best else str)(f"{value:.1%}" if name == "coverage" else number(value))

    lines = [[row["method"], *(cell(n, row[n]) for n in HEADINGS)] for _, row in scores.iterrows()]
    return [["method", *HEADINGS.values()], *lines]


def verdict(losses: pd.DataFrame, coverage: float) -> str:
    scores = scores_by(losses).set_index("method")
    issue = pd.factorize(losses["issued"])[0]
    block = pd.Series(issue * min(BLOCKS, issue.max() + 1) // (issue.max() + 1), losses.index)
    blocks = losses.groupby(["method", block])["mae"].mean()
    ours, parts = scores.index[0], []
    for other, theirs in scores["mae"].iloc[1:].items():
        difference = statistics.paired_difference(blocks[ours], blocks[other])
        change = scores["mae"][ours] / theirs - 1 if theirs else 0
        side = f"{abs(change):.0%} {'below' if change < 0 else 'above'}" if theirs else "not below"
        name = "the seasonal naive forecast" if other == NAIVE else other
        parts.append(
            f"{side} {name}" + " (within chance)" * (not difference.low * difference.high > 0)
        )
    return (
        f"{ours} has an MAE of {number(scores['mae'][ours])}: {', '.join(parts)}. "
        f"Its {coverage:.0%} intervals held {scores['coverage'][ours]:.1%} of the targets."
    )
