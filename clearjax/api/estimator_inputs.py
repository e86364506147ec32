"""What scikit-learn's users pass as X, y and weights, as a model takes it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from clearjax.core.errors import InputError
from clearjax.core.notices import DataWarning, warn_or_log
from clearjax.features.columns import typed
from clearjax.model.model import LiveModel

MOST_REPEATS = 100  # of a row, on average


def vector(values: Any) -> np.ndarray:
    checks = {"ensure_2d": False, "ensure_all_finite": False, "ensure_min_samples": 0}
    return column_or_1d(check_array(values, dtype=np.float64, **checks), warn=True)


def repeats_of(sample_weight: Any, rows: int) -> np.ndarray:
    """How often to learn each row."""
    if sample_weight is None:
        return np.ones(rows, int)
    weights = np.asarray(sample_weight, float)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must be {rows:,} numbers of at least 0")
    if (weights % 1).any() or weights.sum() > MOST_REPEATS * rows:
        weights = weights / weights[weights > 0].mean()
    return np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(int)


def is_named(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def columns_of(X: Any, fewest_rows: int = 0) -> dict[Any, Any]:
    """X by column. It is no data frame, as making one takes longer than a day's forecast."""
    if isinstance(X, pd.DataFrame):
        if X.columns.has_duplicates:
            raise InputError(f"two columns are named {X.columns[X.columns.duplicated()][0]!r}")
        return dict(X.items())
    if is_named(X):  # a data frame that narwhals does not know
        return {name: pd.Series(np.asarray(X[name])) for name in X.columns}
    x = check_array(X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=fewest_rows)
    return {f"x{index}": column for index, column in enumerate(x.T)}


def needed(X: Any, model: LiveModel, names: list[str]) -> dict[str, Any]:
    """These columns as float64 or text: by name if both sides have names, else by position."""
    columns = columns_of(X)
    if not (model.setup.named and is_named(X)):
        if len(columns) != len(model.setup.columns):
            expected = (
                f"ContinualRegressor is expecting {len(model.setup.columns)} features as input"
            )
            raise InputError(f"X has {len(columns)} features, but {expected}")
        columns = dict(zip(model.setup.columns, columns.values(), strict=True))
    if absent := [name for name in names if name not in columns]:
        raise InputError(f"X has no column {absent[0]!r}")
    known = {*model.setup.columns, *model.table.header, model.table.columns.target}
    if new := [name for name in columns if name not in known]:
        warn_or_log(DataWarning(f"The model has never had column {new[0]!r}, and does not use it."))
    return {name: typed(columns[name]) for name in names}
