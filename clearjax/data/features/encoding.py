"""Which columns can be features, and how they become numbers."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.data.tables.cells import plain

MOST_CATEGORIES, MOST_FEATURES = 32, 2000
FEWEST_COMPLETE = 2 / 3  # of the rows; below that, the emptiest columns go


def is_numeric(column: pd.Series) -> bool:
    return column.dtype == float


def unusable_columns(frame: pd.DataFrame, warmup: int, *, counters: bool) -> dict[str, str]:
    """Why each column that is to be left out is. `frame` holds no evaluation row."""
    reasons = {}
    for name, column in frame.items():
        if column.isna().all():
            reasons[name] = "empty"
        elif not is_numeric(column):
            values = len(_categories(column.head(warmup)))
            if not 0 < values <= MOST_CATEGORIES:
                reasons[name] = f"text with {values:,} values in warm-up"
        elif counters and _counts_rows(column.dropna().to_numpy()):
            reasons[name] = "a row counter or a time"
    gaps = frame.drop(columns=list(reasons)).select_dtypes(float).isna()
    while gaps.any(axis=1).mean() > 1 - FEWEST_COMPLETE and len(reasons) < frame.shape[1] - 1:
        emptiest = gaps.mean().idxmax()
        reasons[emptiest] = f"{gaps.pop(emptiest).mean():.0%} missing"
    return reasons


def complete_rows(frame: pd.DataFrame) -> np.ndarray:
    """Missing text is just none of the categories, so only numbers count."""
    return frame.select_dtypes(float).notna().all(axis=1).to_numpy()


class Encoding(NamedTuple):
    """Numbers pass; text gets a 0/1 column for each value that warm-up saw."""

    categories: dict[str, list[str] | None]  # None for a numeric column

    @classmethod
    def fit(cls, warmup_rows: pd.DataFrame) -> Self:
        encoding = cls(
            {n: None if is_numeric(c) else _categories(c) for n, c in warmup_rows.items()}
        )
        if not 0 < len(encoding.sources) <= MOST_FEATURES:
            count = len(encoding.sources)
            raise InputError(f"there are {count:,} usable features; 1 to {MOST_FEATURES:,} will do")
        return encoding

    @property
    def sources(self) -> tuple[str, ...]:
        """The column that each encoded feature comes from."""
        return tuple(n for n, values in self.categories.items() for _ in values or [n])

    def apply(self, frame: pd.DataFrame) -> np.ndarray:
        x, start = np.empty((len(frame), len(self.sources))), 0
        for name, values in self.categories.items():
            column = frame[name]
            if values is not None:
                folded = _folded(column)
                parts = [folded.isin([value]).to_numpy() for value in values]
            elif is_numeric(column) or column.isna().all():
                parts = [column.to_numpy(float, na_value=np.nan)]
            else:
                raise InputError(f"column {name!r} held numbers in warm-up and now holds text")
            for part in parts:
                x[:, start], start = part, start + 1
        return x


def _folded(column: pd.Series) -> pd.Series:
    if is_numeric(column):  # a block in which a text column happens to hold only numbers
        column = column.map("{:g}".format, na_action="ignore")
    return column.astype(object).map({value: plain(value) for value in column.dropna().unique()})


def _categories(column: pd.Series) -> list[str]:
    return sorted(_folded(column).dropna().unique())


def _counts_rows(values: np.ndarray) -> bool:
    """Whole numbers that only rise or only fall, or any numbers in even steps."""
    if len(values) < 10:
        return False
    steps, ranked = np.diff(values), np.diff(np.sort(values))
    one_way = (steps > 0).all() or (steps < 0).all()
    even = ranked[0] > 0 and np.allclose(ranked, ranked[0], rtol=1e-3, atol=0)
    return bool((one_way and even) or ((values % 1 == 0).all() and (one_way or even)))
