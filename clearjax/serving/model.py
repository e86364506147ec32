"""A model in use: it takes raw columns, in blocks of any size."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.core.rows import concatenate_on_host, make_rows
from clearjax.data.features.columns import Frame, deciding_rows, is_numeric
from clearjax.data.features.pipeline import Pipeline
from clearjax.data.features.scaling import Scaling
from clearjax.evaluation.loop import BLOCK, follow, predict_rows
from clearjax.learners.base import BOUNDS, PREDICTOR
from clearjax.methods import Spec
from clearjax.runtime import devices
from clearjax.runtime.group import Group

OUTPUTS = ("prediction", *BOUNDS)
ENCODED_AT_ONCE = 50 * BLOCK  # rows; it bounds the memory


@dataclass(frozen=True, kw_only=True)
class Recipe(Options):
    """A new model"""

    method: str = option("recommended", "The learner: any method that is not offline.")
    seed: int = option(0, "The seed of its random numbers.", at_least=0)
    warmup: int = option(
        1000, "Rows to collect before scaling and encodings are fixed.", at_least=2
    )


class Fitted(NamedTuple):
    pipeline: Pipeline
    scaling: Scaling
    state: Any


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
    _provisional: Fitted | None = None
    _placed: tuple[Fitted, Group, Any] | None = None

    def __post_init__(self) -> None:
        if not (learner := self.spec.build(1, 1)).storable:
            raise InputError(f"{self.recipe.method} has a state that only a pickle could store")
        if learner.offline:
            raise InputError(
                f"{self.recipe.method} is an offline method; it cannot follow a stream"
            )

    @property
    def needed_columns(self) -> list[str]:
        return list(self.fitted.pipeline.categories) if self.fitted else self.columns

    @property
    def left_out(self) -> dict[str, str]:
        """Columns that are not used, and why. Until warm-up ends, this can change."""
        if self.fitted:
            return self.fitted.pipeline.left_out
        return self._pipeline(self.collected[0]).left_out if self.collected else {}

    def has_learned(self, times: np.ndarray) -> np.ndarray:
        """For each of these times, (rows, keys)."""
        if not (times.size and self.times.size):
            return np.zeros(len(times), bool)
        if self.times.shape[1] != times.shape[1]:
            raise InputError("these times are written in another form than the model's rows were")
        return pd.MultiIndex.from_arrays(times.T).isin(pd.MultiIndex.from_arrays(self.times.T))

    def learn(
        self, frame: pd.DataFrame, y: np.ndarray, times: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows were taken, and each one's `OUTPUTS` from just before, after warm-up."""
        taken, before = np.isfinite(y), np.full((len(y), len(OUTPUTS)), np.nan)
        start = 0 if self.fitted else self._collect(frame, y, taken)
        for first in range(start, len(y), ENCODED_AT_ONCE):
            part = slice(first, first + ENCODED_AT_ONCE)
            taken[part], before[part] = self._stream(frame.iloc[part], y[part])
        self.rows_learned += int(taken.sum())
        self.rows_skipped += int((~taken).sum())
        if times is not None:
            self.times = np.vstack([self.times, times[taken]]) if self.times.size else times[taken]
        return taken, before

    def predict(self, frame: Frame) -> np.ndarray:
        """A column for each of `OUTPUTS`; NaN in rows that lack a feature."""
        pipeline, scaling, _ = fitted = self.current()
        x = scaling.x.apply(pipeline.encode(frame))
        if not len(x):
            return np.empty((0, len(OUTPUTS)))
        (outputs,) = predict_rows(*self._on_device(fitted), [np.nan_to_num(x)])
        values = scaling.y.undo(np.hstack([outputs[name] for name in (PREDICTOR, *BOUNDS)]))
        return np.where(np.isfinite(x).all(axis=1, keepdims=True), values, np.nan)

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
            rows = pd.DataFrame({n: _joined(self.collected[0][n], rows[n]) for n in self.columns})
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
        x, y, group = pipeline.encode(frame.iloc[first]), y[first, None], self._group(pipeline)
        scaling = Scaling.fit(x, y)
        rows = make_rows(scaling.x.apply(x), scaling.y.apply(y), size=self.recipe.warmup)
        (state,) = group.unstack(group.warm_up([self.recipe.seed], [rows]))
        return Fitted(pipeline, scaling, state)

    def _stream(self, frame: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.fitted
        pipeline, scaling, state = self.fitted
        rows = make_rows(scaling.x.apply(pipeline.encode(frame)), scaling.y.apply(y[:, None]))
        group = self._group(pipeline)
        states, traces = zip(*follow(group, group.stack([state]), [rows]), strict=True)
        self.fitted = self.fitted._replace(state=group.unstack(states[-1])[0])
        (trace,) = concatenate_on_host(traces)
        return np.asarray(rows.mask), scaling.y.undo(np.hstack([trace[name] for name in OUTPUTS]))

    def _on_device(self, fitted: Fitted) -> tuple[Group, Any]:
        """Kept between calls: sending the state takes longer than a day's forecast."""
        placed = self._placed
        if (
            not placed
            or placed[0] is not fitted
            or placed[1].lanes.device != devices.available()[0]
        ):
            group = self._group(fitted.pipeline)
            placed = self._placed = fitted, group, group.stack([fitted.state])
        return placed[1:]

    def _group(self, pipeline: Pipeline) -> Group:
        return Group.of([self.spec.build(len(pipeline.sources), 1)])


def _joined(old: pd.Series, new: pd.Series) -> pd.Series:
    """A block in which a column is empty says nothing about its type."""
    if is_numeric(old) != is_numeric(new):
        if old.notna().any() and new.notna().any():
            raise InputError(f"column {old.name!r} holds numbers in some rows and text in others")
        dtype = old.dtype if old.notna().any() else new.dtype
        old, new = old.astype(dtype), new.astype(dtype)
    return pd.concat([old, new], ignore_index=True)
