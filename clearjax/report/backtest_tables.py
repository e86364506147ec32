"""A backtest's `forecasts.csv` and `scores.csv` as data frames, from its stored files."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.quantiles import column_of
from clearjax.core.text import plain
from clearjax.model.issued import IssuedRows
from clearjax.model.rivals import NAIVE
from clearjax.protocols.backtest import files
from clearjax.protocols.backtest.scores import Scorer
from clearjax.protocols.base import Row
from clearjax.study.results import Results, identity

DATE = re.compile(r"\d+[-/. ]\w+[-/. ]\d+|\d{8}|:")  # as against the label of a period

# The measures of `scores.csv`, and its names for them.
SCORES = {
    "mae": "mae",
    "rmse": "rmse",
    "bias": "bias",
    "pinball_loss": "pinball_loss",
    "interval_coverage": "coverage",
    "generalized_r2": "generalized_r2",
    "mase": "mase",
    "scaled_quantile_loss": "scaled_quantile_loss",
}


class ChosenForecasts:
    """Each method's forecasts with its first seed, at its chosen setting.

    `firsts` has that row of results by the method's name, with its unit's method as "unit".
    """

    def __init__(self, folder: Path, results: Results, firsts: dict[str, Row]) -> None:
        self.folder, self.results, self.firsts = folder, results, firsts
        self.levels = tuple(results.record["settings"]["quantiles"])

    @cached_property
    def keys(self) -> pd.DataFrame:
        return files.load_keys(self.folder)

    @cached_property
    def written(self) -> pd.DataFrame:
        """The time and group columns as they were written."""
        # `--by=none` leaves no column, and Parquet then keeps no rows.
        return files.load_frame(self.folder / files.WRITTEN).reindex(self.keys.index)

    @property
    def reported(self) -> np.ndarray:
        return self.keys["reported"].to_numpy()

    @property
    def has_sites(self) -> bool:
        """Or, for totals, any labels."""
        return bool(self.keys["site"].iloc[0])

    @property
    def by(self) -> str:
        """The columns that `--by` named, if the forecasts are totals."""
        return ", ".join(self.results.record["settings"].get("by", ()))

    @property
    def target(self) -> str:
        (about,) = self.results.record["streams"].values()
        return about["target"]

    def period_labels(self, rows: np.ndarray) -> list[str]:
        """The times of these rows as they were written, unless they were dates."""
        written = self.written.iloc[rows]
        time = {*map(plain, self.results.record["settings"].get("time", ()))}
        cells = written[[name for name in written if plain(name) in time]].astype(str)
        labels = [*map(" ".join, cells.to_numpy())]
        return labels if labels and labels[0] and not DATE.search(labels[0]) else []

    @property
    def listed(self) -> list[str]:
        """The methods of `forecasts.csv`: all but the simple rules that nobody named."""
        (about,) = self.results.record["streams"].values()
        return [method for method in self.firsts if method not in about.get("only_scored", ())]

    @cached_property
    def outputs(self) -> dict[str, IssuedRows]:
        return {
            name: files.load_forecasts(self._unit_folder(row), row["head"])
            for name, row in self.firsts.items()
        }

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Each expert's mean weight in our method's reported forecasts, by their first time.

        It is empty unless that method has a panel of several.
        """
        weights = files.load_weights(self._unit_folder(next(iter(self.firsts.values()))))
        if weights.empty:
            return weights
        times = self.keys[self.reported].groupby("issue")["time"].min()
        return weights.loc[times.index].set_index(times)

    def _unit_folder(self, row: Row) -> Path:
        unit = identity(row | {"method": row["unit"]}, self.results.record)
        return self.folder / self.results.units[unit].path

    def coverage(self, method: str) -> float:
        """The share that its intervals aim at. A rival without settings has that of ours."""
        record, row = self.results.record, self.firsts[method]
        own, ours = (record["learners"][m]["settings"] for m in (row["unit"], record["methods"][0]))
        if "coverage" in own:
            return row.get("coverage") or own["coverage"]
        return ours["coverage"]

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """The reported forecasts, with the time and group columns as they were written."""
        quantiles = [column_of(level) for level in self.levels]
        taken = {"method", "issued", "target", "prediction", *quantiles}
        renamed = {name: f"{name} (data)" for name in taken}
        written = self.written.rename(columns=renamed)
        frames = []
        for method in self.listed:
            outputs = self.outputs[method]
            columns = {"method": method, "issued": self.keys["issued"], **written}
            columns |= {"target": self.keys["target"], "prediction": outputs.prediction}
            columns |= dict(zip(quantiles, outputs.quantiles.T, strict=True))
            frames.append(pd.DataFrame(columns)[self.reported])
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By method, site and lead time. An empty site or lead stands for all of them."""
        groupings: list[list[str]] = [[], ["lead"]]
        if self.has_sites:
            groupings += [["site"], ["site", "lead"]]
        parts = [self.scores_by(self.keys[names]) for names in groupings]
        columns = ["method", "site", "lead", "rows", *SCORES, "unscaled"]
        scores = pd.concat(parts, ignore_index=True).reindex(columns=columns)
        return scores.astype({"lead": "Int64"}).rename(columns=SCORES)

    def scores_by(self, labels: pd.DataFrame, among: np.ndarray | None = None) -> pd.DataFrame:
        """A row for each value of the `labels`, which has one for each forecast row, and method.

        Only the reported rows count and, if given, only those `among` these.
        """
        groups, values = np.zeros(len(labels), int), pd.DataFrame(index=[0])
        if len(labels.columns):
            grouped = labels.groupby(list(labels), dropna=False, observed=True)
            groups, values = grouped.ngroup().to_numpy(), grouped.size().index.to_frame(index=False)
        among = self.reported if among is None else self.reported & among
        scorer = Scorer(self.keys, self.levels, self._naive)
        frames = [
            values.assign(method=method, **scorer.by(groups, outputs, self.coverage(method), among))
            for method, outputs in self.outputs.items()
        ]
        scores = pd.concat(frames).sort_index(kind="stable").astype({"rows": int})
        return scores[scores["rows"] > 0].reset_index(drop=True)

    @property
    def _naive(self) -> np.ndarray:
        if NAIVE not in self.outputs:
            raise InputError(f"the backtest in {self.folder} is unfinished; repeat its command")
        return self.outputs[NAIVE].prediction
