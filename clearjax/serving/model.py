"""A model in use: it takes raw columns, in blocks of any size."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.core.rows import make_rows
from clearjax.data.features.encoding import Encoding, complete_rows, is_numeric, unusable_columns
from clearjax.data.features.scaling import Scaling
from clearjax.evaluation import protocol
from clearjax.learners.base import BOUNDS, PREDICTOR, Learner
from clearjax.methods import make_learner
from clearjax.runtime.group import Group
from clearjax.settings import Settings

OUTPUTS = (PREDICTOR, *BOUNDS)


@dataclass(frozen=True, kw_only=True)
class Recipe(Options):
    """A new model"""

    method: str = option("recommended", "The learner: any method that is not offline.")
    seed: int = option(0, "The seed of its random numbers.", at_least=0)
    warmup: int = option(
        1000, "Rows to collect before scaling and encodings are fixed.", at_least=2
    )


class Fitted(NamedTuple):
    encoding: Encoding
    left_out: dict[str, str]
    scaling: Scaling
    state: Any


@dataclass(eq=False)
class LiveModel:
    """Frames hold float64 or text columns, named as in `columns`."""

    recipe: Recipe
    settings: Settings
    columns: list[str]
    drop_counters: bool = False
    named: bool = True  # false if the columns' names are our own, made for an array
    rows_learned: int = 0
    rows_skipped: int = 0
    fitted: Fitted | None = None  # from the end of warm-up on
    collected: tuple[pd.DataFrame, np.ndarray] | None = None  # until then
    # What `clearjax learn` keeps between calls: its options, and the times of the rows learned.
    job: dict[str, Any] = field(default_factory=dict)
    times: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    _provisional: Fitted | None = None

    def __post_init__(self) -> None:
        if self.learner(1).offline:
            raise InputError(
                f"{self.recipe.method} is an offline method; it cannot follow a stream"
            )

    @property
    def needed_columns(self) -> list[str]:
        return list(self.fitted.encoding.categories) if self.fitted else self.columns

    @property
    def left_out(self) -> dict[str, str]:
        """Columns that are not used, and why. Until warm-up ends, this can change."""
        if self.fitted:
            return self.fitted.left_out
        return self._usable(self.collected[0])[0] if self.collected else {}

    def learn(self, frame: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows were taken, and each one's prediction from just before, after warm-up."""
        taken, before = np.isfinite(y), np.full((len(y), len(OUTPUTS)), np.nan)
        start = 0 if self.fitted else self._collect(frame, y, taken)
        for first in range(start, len(y), protocol.BLOCK * 50):
            part = slice(first, first + protocol.BLOCK * 50)
            taken[part], before[part] = self._stream(frame.iloc[part], y[part])
        self.rows_learned += int(taken.sum())
        self.rows_skipped += int((~taken).sum())
        return taken, before

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Columns of prediction, lower and upper; NaN in rows that lack a feature."""
        encoding, _, scaling, state = self.current()
        x, group = scaling.x.apply(encoding.apply(frame)), self._group(encoding)
        (outputs,) = protocol.predict_rows(group, group.stack([state]), [np.nan_to_num(x)])
        values = scaling.y.undo(np.hstack([outputs[name] for name in OUTPUTS]))
        return np.where(np.isfinite(x).all(axis=1, keepdims=True), values, np.nan)

    def current(self) -> Fitted:
        """The fit, or during warm-up a provisional one on the rows so far."""
        if self.fitted:
            return self.fitted
        if self._provisional is None:
            if self.collected is None or not self._usable(self.collected[0])[1].any():
                raise InputError("the model has not learned any complete row yet")
            self._provisional = self._warm_up(*self.collected)
        return self._provisional

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_provisional": None}  # a cache, not a part of the model

    def _collect(self, frame: pd.DataFrame, y: np.ndarray, taken: np.ndarray) -> int:
        """Takes rows until warm-up is full, updates `taken`, and returns where the rest start."""
        warmup, new = self.recipe.warmup, np.flatnonzero(taken)
        rows, targets = frame.iloc[new][self.columns], y[new]
        if self.collected:
            rows = pd.DataFrame({n: _joined(self.collected[0][n], rows[n]) for n in self.columns})
            targets = np.concatenate([self.collected[1], targets])
        complete = self._usable(rows)[1]
        # The first rows stay even if incomplete: they decide which columns are too empty.
        kept = complete | (np.arange(len(rows)) < warmup)
        in_warmup = np.cumsum(complete) - complete < warmup
        collected = rows[kept & in_warmup].reset_index(drop=True), targets[kept & in_warmup]
        if complete.sum() >= warmup:
            self.fitted, self.collected = self._warm_up(*collected), None
        elif len(targets):
            self.collected = collected
        self._provisional = None
        earlier = len(rows) - len(new)
        taken[new] = complete[earlier:]
        rest = new[~in_warmup[earlier:]]
        return int(rest[0]) if rest.size else len(y)

    def _usable(self, rows: pd.DataFrame) -> tuple[dict[str, str], np.ndarray]:
        """The columns to leave out, and the rows that are complete without them."""
        warmup = self.recipe.warmup
        left_out = unusable_columns(rows.head(warmup), warmup, counters=self.drop_counters)
        return left_out, complete_rows(rows.drop(columns=list(left_out)))

    def _warm_up(self, frame: pd.DataFrame, y: np.ndarray) -> Fitted:
        left_out, complete = self._usable(frame)
        frame, y = frame[complete].drop(columns=list(left_out)), y[complete, None]
        encoding = Encoding.fit(frame)
        x, group = encoding.apply(frame), self._group(encoding)
        scaling = Scaling.fit(x, y)
        rows = make_rows(scaling.x.apply(x), scaling.y.apply(y), size=self.recipe.warmup)
        (state,) = group.unstack(protocol.warm_up(group, [self.recipe.seed], [rows]))
        return Fitted(encoding, left_out, scaling, state)

    def _stream(self, frame: pd.DataFrame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.fitted
        encoding, _, scaling, state = self.fitted
        x, target = scaling.x.apply(encoding.apply(frame)), scaling.y.apply(y[:, None])
        group, outputs = self._group(encoding), []
        state = group.stack([state])
        for start in range(0, len(y), protocol.BLOCK):
            block = slice(start, start + protocol.BLOCK)
            state, (trace,) = group.learn(
                state, [make_rows(x[block], target[block], size=protocol.BLOCK)]
            )
            outputs.append(np.hstack([trace[name] for name in ("prediction", *BOUNDS)]))
        self.fitted = self.fitted._replace(state=group.unstack(state)[0])
        taken = np.isfinite(x).all(axis=1) & np.isfinite(y)
        return taken, scaling.y.undo(np.vstack(outputs)[: len(y)])

    def learner(self, features: int) -> Learner:
        return make_learner(self.recipe.method, features, 1, self.settings)

    def _group(self, encoding: Encoding) -> Group:
        return Group([self.learner(len(encoding.sources))], 1)


def _joined(old: pd.Series, new: pd.Series) -> pd.Series:
    """A block in which a column is empty says nothing about its type."""
    if is_numeric(old) != is_numeric(new):
        if old.notna().any() and new.notna().any():
            raise InputError(f"column {old.name!r} holds numbers in some rows and text in others")
        dtype = old.dtype if old.notna().any() else new.dtype
        old, new = old.astype(dtype), new.astype(dtype)
    return pd.concat([old, new], ignore_index=True)
