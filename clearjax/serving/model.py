"""A model in use: it takes raw columns, in blocks of any size."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.quantiles import at_levels, through_interval
from clearjax.core.rows import make_rows
from clearjax.data.features.columns import Frame, deciding_rows
from clearjax.data.features.pipeline import Pipeline
from clearjax.data.features.scaling import Scaling
from clearjax.data.features.sites import Sites
from clearjax.data.tables.labelled import joined_column
from clearjax.evaluation.deployed import Deployed
from clearjax.evaluation.loop import BLOCK
from clearjax.forecasting.options import Outlook, Recipe
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES
from clearjax.methods import Spec

OUTPUTS = ("prediction", *BOUNDS)
ENCODED_AT_ONCE = 50 * BLOCK  # rows; it bounds the memory


class Fitted(NamedTuple):
    pipeline: Pipeline
    scaling: Scaling
    learner: Deployed


@dataclass(eq=False)
class LiveModel:
    """Frames hold float64 or text columns, named as in `columns`."""

    recipe: Recipe
    spec: Spec
    columns: list[str]
    drop_counters: bool = False
    named: bool = True  # false if the columns' names are our own, made for an array
    rows_learned: int = 0
    rows_skipped: int = 0
    fitted: Fitted | None = None  # from the end of warm-up on
    collected: tuple[pd.DataFrame, np.ndarray] | None = None  # until then
    job: dict[str, Any] = field(default_factory=dict)  # how its tables are read
    times: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # of the rows learned
    outlook: Outlook = field(default_factory=Outlook)  # of which only the group column matters
    sites: Sites = field(default_factory=Sites.of)
    limits: tuple[float, float] = (-np.inf, np.inf)
    _provisional: Fitted | None = None

    def __post_init__(self) -> None:
        self.spec.require_stream(self.recipe.method)

    @property
    def needed_columns(self) -> list[str]:
        return self.columns_of(self.fitted) if self.fitted else self.columns

    @property
    def warmup_needs(self) -> str:
        return f"{self.recipe.warmup:,} rows"

    def columns_of(self, fitted: Fitted) -> list[str]:
        return [*dict.fromkeys([*fitted.pipeline.categories, *filter(None, [self.outlook.group])])]

    @property
    def left_out(self) -> dict[str, str]:
        """Columns that are not used, and why. Until warm-up ends, this can change."""
        if self.fitted:
            return self.fitted.pipeline.left_out
        return self._pipeline(self.collected[0]).left_out if self.collected else {}

    def has_learned(self, frame: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        """For each row, by its site and its time, (rows, keys)."""
        if not (times.size and self.times.size):
            return np.zeros(len(times), bool)
        if self.times.shape[1] != (times := self._with_site(frame, times)).shape[1]:
            raise InputError("these times are written in another form than the model's rows were")
        return pd.MultiIndex.from_arrays(times.T).isin(pd.MultiIndex.from_arrays(self.times.T))

    def learn(
        self, frame: pd.DataFrame, y: np.ndarray, times: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows were taken, and each one's `OUTPUTS` from just before, after warm-up."""
        taken, before = np.isfinite(y), np.full((len(y), len(OUTPUTS)), np.nan)
        sites, centre, spread = self.sites, np.zeros(len(y)), np.ones(len(y))
        if self.outlook.group:
            sites, numbers = sites.numbered(frame[self.outlook.group])
            sites, (centre[taken], spread[taken], _) = sites.having_seen(numbers[taken], y[taken])
        y = (y - centre) / spread
        start = 0 if self.fitted else self._collect(frame, y, taken)
        for first in range(start, len(y), ENCODED_AT_ONCE):
            part = slice(first, first + ENCODED_AT_ONCE)
            taken[part], before[part] = self._stream(frame.iloc[part], y[part])
        self.sites = sites
        self.rows_learned += int(taken.sum())
        self.rows_skipped += int((~taken).sum())
        if times is not None and times.size:
            times = self._with_site(frame, times)[taken]
            self.times = np.vstack([self.times, times]) if self.times.size else times
        return taken, np.clip(centre[:, None] + spread[:, None] * before, *self.limits)

    def predict(self, frame: Frame, levels: tuple[float, ...] = ()) -> np.ndarray:
        """A column for each of `OUTPUTS`, then each level; NaN in rows that lack a feature."""
        pipeline, scaling, learner = self.current()
        x = scaling.x.apply(pipeline.encode(frame))
        if not len(x):
            return np.empty((0, len(OUTPUTS) + len(levels)))
        outputs = learner.predict(np.nan_to_num(x))
        values = np.hstack([outputs[name] for name in (PREDICTOR, *BOUNDS)])
        if levels:
            coverage, shape = self.spec.settings["coverage"], outputs.get(QUANTILES)
            quantiles = through_interval(values[:, 0], values[:, 1:], coverage, shape)
            values = np.hstack([values, at_levels(quantiles, levels)])
        values = scaling.y.undo(values)
        if self.outlook.group:
            sites, numbers = self.sites.numbered(frame[self.outlook.group])
            values = sites.scale(numbers).undo(values.T).T
        return np.where(
            np.isfinite(x).all(axis=1, keepdims=True), values.clip(*self.limits), np.nan
        )

    def current(self) -> Fitted:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fitted:
            return self.fitted
        if self._provisional is None:
            if self.collected is None or not self.rows_learned:
                raise InputError("the model has not learned any complete row yet")
            self._provisional = self._warm_up(*self.collected)
        return self._provisional

    def _collect(self, frame: pd.DataFrame, y: np.ndarray, taken: np.ndarray) -> int:
        """Takes rows until warm-up is full, updates `taken`, and returns where the rest start."""
        warmup, new = self.recipe.warmup, np.flatnonzero(taken)
        rows, targets = frame.iloc[new][self.columns], y[new]
        if self.collected:
            rows = pd.DataFrame(
                {n: joined_column(self.collected[0][n], rows[n]) for n in self.columns}
            )
            targets = np.concatenate([self.collected[1], targets])
        complete = self._pipeline(rows).complete(rows)
        # The first rows stay even if incomplete: they decide which columns are too empty.
        kept = complete | (np.arange(len(rows)) < deciding_rows(warmup))
        in_warmup = np.cumsum(complete) - complete < warmup
        if complete.sum() >= warmup:
            self.fitted, self.collected = self._warm_up(rows, targets), None
        elif len(targets):
            self.collected = rows[kept].reset_index(drop=True), targets[kept]
        self._provisional = None
        earlier = len(rows) - len(new)
        taken[new] = complete[earlier:]
        rest = new[~in_warmup[earlier:]]
        return int(rest[0]) if rest.size else len(y)

    def _pipeline(self, rows: pd.DataFrame) -> Pipeline:
        return Pipeline.fit(rows, self.recipe.warmup, counters=self.drop_counters)

    def _warm_up(self, frame: pd.DataFrame, y: np.ndarray) -> Fitted:
        pipeline = self._pipeline(frame)
        first = np.flatnonzero(pipeline.complete(frame))[: self.recipe.warmup]
        x, y = pipeline.encode(frame.iloc[first]), y[first, None]
        scaling = Scaling.fit(x, y)
        rows = make_rows(scaling.x.apply(x), scaling.y.apply(y), size=self.recipe.warmup)
        learner = Deployed.start(self.spec.build(x.shape[1], 1), self.recipe.seed, rows)
        return Fitted(pipeline, scaling, learner)

    def _stream(self, frame: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.fitted
        pipeline, scaling, learner = self.fitted
        rows = make_rows(scaling.x.apply(pipeline.encode(frame)), scaling.y.apply(y[:, None]))
        learner, trace = learner.learn(rows)
        self.fitted = self.fitted._replace(learner=learner)
        return np.asarray(rows.mask), scaling.y.undo(np.hstack([trace[name] for name in OUTPUTS]))

    def _with_site(self, frame: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        if not self.outlook.group:
            return times
        return np.column_stack([times, self.sites.numbered(frame[self.outlook.group])[1]])
