"""The one way from a frame to numbers. Warm-up fixes its columns, and a model stores it."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.features.columns import (
    MOST_CATEGORIES,
    Frame,
    categories,
    complete_rows,
    folded,
    is_numeric,
    left_out_columns,
)

MOST_FEATURES, MOST_VALUES = 2000, 20_000
PRIOR_ROWS = 2  # that pull a value's mean target toward zero

Means = dict[str, tuple[int, float]]  # each value's count and sum of targets


class Pipeline(NamedTuple):
    """Numbers pass. Text gets a 0/1 column for each value of warm-up, if those are few, and one
    for any other value: its mean target so far.
    """

    categories: dict[str, list[str] | None]  # of each column in use; None for numbers
    left_out: dict[str, str]  # the other columns, and why
    means: dict[str, Means] = {}  # noqa: RUF012 (replaced, never changed)

    @classmethod
    def fit(cls, frame: pd.DataFrame, warmup: int, *, counters: bool, means: bool = True) -> Self:
        """From a stream's first rows. With `counters`, columns that count rows are left out."""
        left_out = left_out_columns(frame, warmup, counters=counters, many_values=means)
        used = frame.drop(columns=list(left_out))
        first = used.iloc[np.flatnonzero(complete_rows(used))[:warmup]]
        values = {
            name: categories(column) for name, column in first.items() if not is_numeric(column)
        }
        few = {name: own * (len(own) <= MOST_CATEGORIES) for name, own in values.items()}
        return cls({name: few.get(name) for name in first}, left_out, {n: {} for n in few if means})

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Which rows have every number."""
        return complete_rows(frame[list(self.categories)])

    @property
    def sources(self) -> tuple[str, ...]:
        """The column that each encoded feature comes from. The means come last."""
        own = (
            n for n, values in self.categories.items() for _ in ([n] if values is None else values)
        )
        return *own, *self.means

    def encode(self, frame: Frame, rows: int | None = None) -> np.ndarray:
        """(rows, features) in float64 and in their own units. Given `rows`, there may be none."""
        if rows is not None and not self.categories:
            return np.empty((rows, 0))
        if not 0 < (count := len(self.sources)) <= MOST_FEATURES:
            raise InputError(f"there are {count:,} usable features; 1 to {MOST_FEATURES:,} will do")
        parts, means = [], []
        for name, values in self.categories.items():
            column = frame[name]
            if values is not None:
                text = folded(pd.Series(column))
                parts += [text.isin([value]).to_numpy() for value in values]
                if (known := self.means.get(name)) is not None:
                    means.append([_mean(*known.get(value, (0, 0))) for value in text])
            elif is_numeric(column):
                parts.append(np.asarray(column))
            elif pd.isna(column).all():
                parts.append(np.full(len(column), np.nan))
            else:
                raise InputError(f"column {name!r} held numbers in warm-up and now holds text")
        return np.stack([*parts, *means], axis=1, dtype=float)

    def learning(self, frame: Frame, y: np.ndarray) -> tuple[Self, np.ndarray]:
        """The pipeline after these standardised targets, and each row as it was encoded before."""
        x, means = self.encode(frame, rows=len(y)), dict[str, Means]()
        for place, name in enumerate(self.means, -len(self.means)):
            text, known = folded(pd.Series(frame[name])), dict(self.means[name])
            others = np.flatnonzero(text.notna() & ~text.isin(self.categories[name]))
            for row, value in zip(others, text.iloc[others], strict=True):
                count, total = known.get(value, (0, 0.0))
                x[row, place] = _mean(count, total)
                if np.isfinite(y[row]) and (count or len(known) < MOST_VALUES):
                    known[value] = count + 1, total + float(y[row])
            means[name] = known
        return self._replace(means=means), x


def _mean(count: int, total: float) -> float:
    return total / (count + PRIOR_ROWS)
