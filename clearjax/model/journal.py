"""A plain model's latest rows: they stand in for missing inputs, and can be corrected."""

from typing import NamedTuple, Self

import numpy as np

KEPT, DONORS = 1000, 25


class Journal(NamedTuple):
    x: np.ndarray  # as the learner got them
    y: np.ndarray
    target: np.ndarray  # as it was given
    unit: np.ndarray  # how much of the target one of y is
    keys: np.ndarray  # the time and site; NaN in rows that cannot be learned again

    @classmethod
    def empty(cls, features: int) -> Self:
        x, y = np.empty((0, features), np.float32), np.empty(0, np.float32)
        return cls(x, y, np.empty(0), np.empty(0), np.empty((0, 0)))

    def only(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(part[rows] for part in self))

    def keyed(self) -> Self:
        return self.only(~np.isnan(self.keys[:, 0]))

    def then(self, more: "Journal") -> Self:
        """Rows of the two that have no keys get NaN."""
        width = max(self.keys.shape[1], more.keys.shape[1])
        parts = (
            each._replace(
                keys=each.keys
                if each.keys.shape[1] == width
                else np.full((len(each.y), width), np.nan)
            )
            for each in (self, more)
        )
        return type(self)(*map(np.concatenate, zip(*parts, strict=True)))

    def completed(self, first: int) -> Self:
        """From row `first` on, a missing input is that of the earlier row that is most like it.

        The target counts in that likeness, so the filled row does not contradict the others.
        """
        rows = np.column_stack([self.x, self.y])
        weights = np.append(np.ones(self.x.shape[1]), 4 * self.x.shape[1])
        for row in first + np.flatnonzero(np.isnan(self.x[first:]).any(axis=1)):
            earlier, gaps = rows[max(0, row - KEPT) : row], np.isnan(rows[row])
            distance = np.square(earlier[:, ~gaps] - rows[row, ~gaps]) @ weights[~gaps]
            rows[row, gaps] = earlier[distance.argmin(), gaps] if row else 0
        return self._replace(x=rows[:, :-1])

    def guesses(self, x: np.ndarray) -> np.ndarray:
        """(rows, DONORS, features): each row, completed from the rows nearest in what it has."""
        donors = self.x
        if len(donors) < DONORS:  # then from a normal distribution, which is the inputs' scale
            donors = np.vstack([donors, np.random.default_rng(0).normal(size=(DONORS, x.shape[1]))])
        guesses = np.empty((len(x), DONORS, x.shape[1]), np.float32)
        for row, gaps, guess in zip(x, np.isnan(x), guesses, strict=True):
            distance = np.square(donors[:, ~gaps] - row[~gaps]).sum(axis=1)
            guess[:] = np.where(gaps, donors[np.argsort(distance, kind="stable")[:DONORS]], row)
        return guesses
