"""Ridge regressions from fading sums, and their weights in a blend.

They take JAX arrays in the learner, and NumPy arrays in the expert of a forecast model's panel.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.rows import Numbers

LONG_MEMORY = 20  # times the short one; forgetting a little keeps float32 sums exact enough
SHARPNESS = 12  # a member with 6% more squared error than the best gets half its weight
JITTER = 1e-6  # of the trace, so that the factor exists
MEMBERS = 4  # of one `Regressions`: two memories, each with shared and with own weights


class Algebra(NamedTuple):
    """The operations that differ between the two libraries. Both take batches."""

    matmul: Callable[[Numbers, Numbers], Numbers]
    solve: Callable[[Numbers, Numbers], Numbers]  # for positive definite matrices


class Regressions(NamedTuple):
    """Related problems, each with weights of its own that are pulled toward shared ones.

    The first axis is the memory: long, then short.
    """

    sums: Numbers  # (2, problems, columns, columns + outputs)
    shared: Numbers  # (2, the first columns, outputs); those mean the same in each problem
    own: Numbers  # (2, problems, columns, outputs)

    @classmethod
    def untrained(cls, problems: int, columns: int, shared_columns: int, outputs: int) -> Self:
        return cls(
            np.zeros((2, problems, columns, columns + outputs), np.float32),
            np.zeros((2, shared_columns, outputs), np.float32),
            np.zeros((2, problems, columns, outputs), np.float32),
        )

    @property
    def weights(self) -> Numbers:
        """(`MEMBERS`, problems, columns, outputs)."""
        xp = self.own.__array_namespace__()
        others = self.own.shape[2] - self.shared.shape[1]
        shared = xp.pad(self.shared, [(0, 0), (0, others), (0, 0)])[:, None]
        shared = xp.broadcast_to(shared, self.own.shape)
        return xp.stack([shared, shared + self.own], axis=1).reshape(MEMBERS, *shared.shape[1:])

    def adding(self, sums: Numbers, half_life: Numbers) -> Self:
        """With the sums of one more batch. The half-life is the short memory's, in batches."""
        half_lives = half_life * np.array([LONG_MEMORY, 1], np.float32)
        return self._replace(sums=(0.5 ** (1 / half_lives))[:, None, None, None] * self.sums + sums)

    def solved(self, algebra: Algebra, shared_ridge: Numbers, own_ridge: Numbers) -> Self:
        columns, common = self.own.shape[2], self.shared.shape[1]
        gram, moments = self.sums[..., :columns], self.sums[..., columns:]
        shared = algebra.solve(
            _regularised(gram[..., :common, :common].sum(axis=1), shared_ridge),
            moments[..., :common, :].sum(axis=1),
        )
        left = moments - algebra.matmul(gram[..., :common], shared[:, None])
        return self._replace(shared=shared, own=algebra.solve(_regularised(gram, own_ridge), left))


def shares(squared_errors: Numbers) -> Numbers:
    """Of the members on the first axis, in their blend."""
    errors = squared_errors + 1e-12
    weights = (errors.min(axis=0) / errors) ** SHARPNESS
    return weights / weights.sum(axis=0)


def _regularised(gram: Numbers, ridge: Numbers) -> Numbers:
    trace = gram.diagonal(axis1=-2, axis2=-1).sum(axis=-1)[..., None, None]
    return gram + (ridge + JITTER * trace) * np.eye(gram.shape[-1], dtype=np.float32)
