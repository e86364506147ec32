"""The one way from a frame to numbers. Warm-up fixes it, and a model stores it."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.data.features.columns import (
    Frame,
    categories,
    complete_rows,
    folded,
    is_numeric,
    left_out_columns,
)

MOST_FEATURES = 2000


class Pipeline(NamedTuple):
    """Numbers pass; text gets a 0/1 column for each value that warm-up saw."""

    categories: dict[str, list[str] | None]  # of each column in use; None for numbers
    left_out: dict[str, str]  # the other columns, and why

    @classmethod
    def fit(cls, frame: pd.DataFrame, warmup: int, *, counters: bool) -> Self:
        """From a stream's first rows. With `counters`, columns that count rows are left out."""
        left_out = left_out_columns(frame, warmup, counters=counters)
        used = frame.drop(columns=list(left_out))
        first = used.iloc[np.flatnonzero(complete_rows(used))[:warmup]]
        return cls(
            {n: None if is_numeric(c) else categories(c) for n, c in first.items()}, left_out
        )

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Which rows have all that is needed."""
        return complete_rows(frame[list(self.categories)])

    @property
    def sources(self) -> tuple[str, ...]:
        """The column that each encoded feature comes from."""
        return tuple(n for n, values in self.categories.items() for _ in values or [n])

    def encode(self, frame: Frame, rows: int | None = None) -> np.ndarray:
        """(rows, features) in float64 and in their own units. Given `rows`, there may be none."""
        if rows is not None and not self.categories:
            return np.empty((rows, 0))
        if not 0 < (count := len(self.sources)) <= MOST_FEATURES:
            raise InputError(f"there are {count:,} usable features; 1 to {MOST_FEATURES:,} will do")
        parts = []
        for name, values in self.categories.items():
            column = frame[name]
            if values is not None:
                text = folded(pd.Series(column))
                parts += [text.isin([value]).to_numpy() for value in values]
            elif is_numeric(column):
                parts.append(np.asarray(column))
            elif pd.isna(column).all():
                parts.append(np.full(len(column), np.nan))
            else:
                raise InputError(f"column {name!r} held numbers in warm-up and now holds text")
        return np.stack(parts, axis=1, dtype=float)
