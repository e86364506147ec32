"""Two predictions inside a learner, mixed by the weight that did best on recent unseen rows."""

from typing import NamedTuple, Self

import numpy as np

from clearjax.core.rows import Numbers

# How much evidence it takes to leave an even mix, in rows whose gap equals their error.
PRIOR_ROWS = 60.0


class Blend(NamedTuple):
    """Decaying sums of a least-squares fit of the first prediction's error on the gap."""

    agreement: Numbers
    gap: Numbers

    @classmethod
    def even(cls) -> Self:
        return cls(np.zeros((), np.float32), np.zeros((), np.float32))

    @property
    def weight(self) -> Numbers:
        """That of the second prediction."""
        return ((self.agreement + PRIOR_ROWS / 2) / (self.gap + PRIOR_ROWS)).clip(0, 1)

    def judged(self, first: Numbers, second: Numbers, target: Numbers, half_life: float) -> Self:
        """After more rows, each (rows,). The half-life is in rows."""
        gap, error = second - first, target - first
        scale = (error**2).mean() + 1e-8
        decay = 0.5 ** (len(target) / half_life)
        return self._replace(
            agreement=decay * self.agreement + (gap * error).sum() / scale,
            gap=decay * self.gap + (gap * gap).sum() / scale,
        )

    def __call__(self, first: Numbers, second: Numbers) -> Numbers:
        return first + self.weight * (second - first)
