"""Which columns of a frame can be features. A column holds float64 or text."""

import math
from typing import Any

import numpy as np
import pandas as pd

from clearjax.core.text import name_of, plain

NUMBERS = "integer", "floating", "mixed-integer-float", "decimal", "boolean"
MOST_CATEGORIES = 32
FEWEST_COMPLETE = 2 / 3  # of the rows; below that, the emptiest columns go


Frame = Any  # columns by name: a data frame, or a dict of arrays


def is_numeric(column: pd.Series) -> bool:
    return column.dtype == float


def typed(column: pd.Series | np.ndarray) -> Any:
    """A user's column as an array of float64, NaN where not finite, or of text."""
    if column.dtype != float:
        column = pd.Series(column)
        if isinstance(column.dtype, pd.CategoricalDtype):  # its numbers are names
            return column.astype(object).map(name_of, na_action="ignore").astype("string").array
        column = column.infer_objects()
        if column.dtype.kind in "mM":  # a time is no feature; as text, a short block would pass
            return np.full(len(column), np.nan)
        if pd.api.types.infer_dtype(column) in NUMBERS:
            column = pd.to_numeric(pd.Series(column.to_numpy(object, na_value=np.nan)))
        if column.dtype.kind not in "biuf" and column.notna().any():
            return column.astype("string").replace("", None).array
        column = column.to_numpy(float, na_value=np.nan)
    values = np.asarray(column)
    return np.where(np.isfinite(values), values, np.nan)


def deciding_rows(warmup: int) -> int:
    """How many rows have a say in the choice of columns."""
    return math.ceil(warmup / FEWEST_COMPLETE)


def left_out_columns(
    frame: pd.DataFrame, warmup: int, *, counters: bool, many_values: bool
) -> dict[str, str]:
    """The columns that cannot be features, and why.

    The first `warmup` rows decide, unless those after them are too empty to finish warm-up.
    """
    left_out = _unusable(frame.head(warmup), counters, many_values)
    longer = frame.head(deciding_rows(warmup))
    lacking = ~complete_rows(longer.drop(columns=list(left_out)))
    stuck = len(longer) == deciding_rows(warmup) and len(longer) - lacking.sum() < warmup
    return _unusable(longer, counters, many_values) if stuck else left_out


def _unusable(frame: pd.DataFrame, counters: bool, many_values: bool) -> dict[str, str]:
    reasons = {}
    for name, column in frame.items():
        if column.isna().all():
            reasons[name] = "empty"
        elif not is_numeric(column):
            values = len(categories(column))
            repeats = many_values and values < column.count()  # unlike remarks and row names
            if values > MOST_CATEGORIES and not repeats:
                reasons[name] = f"text with {values:,} values in warm-up"
        elif counters and _counts_rows(column.dropna().to_numpy()):
            reasons[name] = "a row counter or a time"
    gaps = frame.drop(columns=list(reasons)).select_dtypes(float).isna()
    while gaps.any(axis=1).mean() > 1 - FEWEST_COMPLETE and len(reasons) < frame.shape[1] - 1:
        emptiest = gaps.mean().idxmax()
        reasons[emptiest] = f"{gaps.pop(emptiest).mean():.0%} missing"
    return reasons


def complete_rows(frame: pd.DataFrame) -> np.ndarray:
    """Which rows have every number. Missing text is just none of the categories."""
    return frame.select_dtypes(float).notna().all(axis=1).to_numpy()


def folded(column: pd.Series) -> pd.Series:
    """Text without the differences that people do not mean, such as case."""
    if is_numeric(column):  # a block in which a text column happens to hold only numbers
        column = column.map(name_of, na_action="ignore")
    return column.astype(object).map({value: plain(value) for value in column.dropna().unique()})


def categories(column: pd.Series) -> list[str]:
    return sorted(folded(column).dropna().unique())


def _counts_rows(values: np.ndarray) -> bool:
    """Whole numbers that only rise or only fall, or any numbers in even steps."""
    if len(values) < 10:
        return False
    steps, ranked = np.diff(values), np.diff(np.sort(values))
    one_way = (steps > 0).all() or (steps < 0).all()
    even = ranked[0] > 0 and np.allclose(ranked, ranked[0], rtol=1e-3, atol=0)
    return bool((one_way and even) or ((values % 1 == 0).all() and (one_way or even)))
