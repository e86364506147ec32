"""Missing inputs, filled in from the latest rows that are most alike."""

from typing import NamedTuple, Self

import numpy as np

KEPT, GUESSES = 1000, 25


class Donors(NamedTuple):
    """The latest rows as a learner got them."""

    x: np.ndarray  # (rows, features)
    y: np.ndarray  # (rows,)

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> Self:
        return cls(x[-KEPT:], y[-KEPT:])

    def completing(self, x: np.ndarray, y: np.ndarray) -> tuple[Self, np.ndarray]:
        """The donors after these rows; and `x`, each gap filled from the likest earlier row.

        The target counts in that likeness, so the filled row does not contradict the others.
        """
        first, features = len(self.y), x.shape[1]
        rows = np.column_stack([np.vstack([self.x, x]), np.append(self.y, y)])
        weights = np.append(np.ones(features), 4 * features)
        for row in first + np.flatnonzero(np.isnan(x).any(axis=1)):
            earlier, gaps = rows[max(0, row - KEPT) : row], np.isnan(rows[row])
            distance = np.square(earlier[:, ~gaps] - rows[row, ~gaps]) @ weights[~gaps]
            rows[row, gaps] = earlier[distance.argmin(), gaps] if row else 0
        return self.of(rows[:, :-1], rows[:, -1]), rows[first:, :-1]

    def guesses(self, x: np.ndarray) -> np.ndarray:
        """(rows, GUESSES, features): each row, completed from the rows nearest in what it has."""
        donors = self.x
        if len(donors) < GUESSES:  # then from a normal distribution, which is the inputs' scale
            drawn = np.random.default_rng(0).normal(size=(GUESSES, x.shape[1]))
            donors = np.vstack([donors, drawn])
        guesses = np.empty((len(x), GUESSES, x.shape[1]), np.float32)
        for row, gaps, guess in zip(x, np.isnan(x), guesses, strict=True):
            distance = np.square(donors[:, ~gaps] - row[~gaps]).sum(axis=1)
            guess[:] = np.where(gaps, donors[np.argsort(distance, kind="stable")[:GUESSES]], row)
        return guesses
