"""From a frame's columns to numbers. Warm-up fixes which columns are used."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.features.columns import (
    FEWEST_COMPLETE,
    MOST_CATEGORIES,
    Frame,
    categories,
    complete_rows,
    folded,
    is_numeric,
    left_out_columns,
)
from clearjax.features.layout import Input

MOST_FEATURES, MOST_VALUES = 2000, 20_000
MOST_LATE = 8  # empty columns that a place is kept for
PRIOR_ROWS = 2  # that pull a value's mean target toward zero

TargetSums = dict[str, tuple[int, float]]  # each value's count and sum of targets


class Encoding(NamedTuple):
    """How each column becomes numbers.

    Numbers pass. Text gets a 0/1 column for each value of warm-up, if those are few, and one
    column for any other value: its mean target so far.
    """

    categories: dict[str, list[str] | None]  # of each column in use; None for numbers
    left_out: dict[str, str]  # the other columns, and why
    means: dict[str, TargetSums]  # by column; replaced, never changed
    # Columns that were empty in warm-up. Each is one input: its number, or its text's mean target.
    late: tuple[str, ...] = ()

    @classmethod
    def fit(cls, frame: pd.DataFrame, warmup: int, *, counters: bool, means: bool = True) -> Self:
        """From a stream's first rows. With `counters`, columns that count rows are left out."""
        left_out = left_out_columns(frame, warmup, counters=counters, many_values=means)
        used = frame.drop(columns=list(left_out))
        first = used.iloc[np.flatnonzero(complete_rows(used))[:warmup]]
        found: dict[str, list[str] | None] = {}
        sums: dict[str, TargetSums] = {}
        for name, column in first.items():
            if is_numeric(column):
                found[name] = None
                continue
            values = categories(column)
            found[name] = values if len(values) <= MOST_CATEGORIES else []
            if means:
                sums[name] = {}
        return cls(found, left_out, sums)

    def awaiting(self, frame: pd.DataFrame) -> Self:
        """With places for the columns that warm-up mostly lacked. They still count as left out."""
        gappy = [name for name in self.left_out if frame[name].notna().mean() < FEWEST_COMPLETE]
        empty = [name for name in gappy if frame[name].isna().all()]
        numbers = [name for name in gappy if name not in empty and is_numeric(frame[name])]
        late = tuple(empty[:MOST_LATE])
        return self._replace(
            categories=self.categories | dict.fromkeys(numbers) | {name: [] for name in late},
            means=self.means | {name: {} for name in late},
            late=late,
        )

    def using(self, name: str) -> Self:
        """With an awaited column no longer left out."""
        return self._replace(
            left_out={key: why for key, why in self.left_out.items() if key != name}
        )

    @classmethod
    def restored(cls, stored: Stored) -> Self:
        late = tuple(stored.get("late", ()))
        return cls(dict(stored["categories"]), stored["left_out"], dict(stored["means"]), late)

    def stored(self) -> Stored:
        # As lists, since the columns' order matters.
        return {
            "categories": list(self.categories.items()),
            "left_out": self.left_out,
            "means": list(self.means.items()),
            "late": self.late,
        }

    @property
    def in_use(self) -> dict[str, list[str] | None]:
        """`categories` without the awaited columns. A late one holds text if it has means."""
        return {
            name: None if name in self.late and not self.means[name] else values
            for name, values in self.categories.items()
            if name not in self.left_out
        }

    @property
    def inputs(self) -> list[Input]:
        """The encoded columns. The mean targets come last."""
        inputs = []
        for name, values in self.categories.items():
            if values is None:
                inputs.append(Input(name, name))
            else:
                inputs += [Input(f"{name} is {value}", name) for value in values]
        for name in self.means:
            if name in self.late:
                inputs.append(Input(name, name, from_target=True, late=True))
            else:
                inputs.append(Input(f"mean target of its {name}", name, from_target=True))
        return inputs

    def complete(self, frame: pd.DataFrame) -> np.ndarray:
        """Which rows have every number."""
        return complete_rows(frame[list(self.in_use)])

    def require_inputs(self) -> None:
        if not 0 < (count := len(self.inputs)) <= MOST_FEATURES:
            raise InputError(f"there are {count:,} usable features; 1 to {MOST_FEATURES:,} will do")

    def encode(self, frame: Frame, rows: int) -> np.ndarray:
        """(rows, inputs) in float64 and in their own units."""
        if not self.categories:
            return np.empty((rows, 0))
        self.require_inputs()
        parts, means = [], list[np.ndarray | list[float]]()
        for name, values in self.categories.items():
            column = frame[name]
            if name in self.late and is_numeric(column):
                means.append(np.asarray(column))
            elif values is not None:
                text = folded(pd.Series(column))
                parts += [text.isin([value]).to_numpy() for value in values]
                if name in self.means:
                    means.append([_mean(*self.means[name].get(value, (0, 0))) for value in text])
            elif is_numeric(column):
                parts.append(np.asarray(column))
            elif pd.isna(column).all():
                parts.append(np.full(rows, np.nan))
            else:
                raise InputError(f"column {name!r} held numbers in warm-up and now holds text")
        return np.stack([*parts, *means], axis=1, dtype=float)

    def learning(self, frame: Frame, y: np.ndarray) -> tuple[Self, np.ndarray]:
        """The encoding after these standardised targets, and each row as it was encoded before."""
        x = self.encode(frame, len(y))
        means = {}
        for place, name in enumerate(self.means, -len(self.means)):
            means[name], x[:, place] = self._running_means(name, frame[name], y)
        return self._replace(means=means), x

    def counting(self, frame: Frame, y: np.ndarray) -> Self:
        """The encoding after these standardised targets. It reads only the columns of text."""
        means = {name: self._running_means(name, frame[name], y)[0] for name in self.means}
        return self._replace(means=means)

    def _running_means(
        self, name: str, column: pd.Series | np.ndarray, y: np.ndarray
    ) -> tuple[TargetSums, np.ndarray]:
        """A column's sums after these rows, and each row's mean from before it."""
        if name in self.late and is_numeric(column):
            return self.means[name], np.asarray(column)
        text, sums, means = folded(pd.Series(column)), dict(self.means[name]), np.zeros(len(y))
        others = np.flatnonzero(text.notna() & ~text.isin(self.categories[name]))
        for row, value in zip(others, text.iloc[others], strict=True):
            count, total = sums.get(value, (0, 0.0))
            means[row] = _mean(count, total)
            if np.isfinite(y[row]) and (count or len(sums) < MOST_VALUES):
                sums[value] = count + 1, total + float(y[row])
        return sums, means


def _mean(count: int, total: float) -> float:
    return total / (count + PRIOR_ROWS)
