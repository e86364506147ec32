"""The examples that a period's rows give: each row as it would have been forecast."""

from typing import NamedTuple

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.context import View

MOST_ROWS = 768  # of a period; of more, a sample is learned
FEWEST_EXAMPLES = 8
STALE_SHARE, STALEST_CYCLES = 0.25, 14


class Schedule(NamedTuple):
    """Forecasts are issued at midnight and then every `horizon` slots, `gap` after the cut-off."""

    clock: Clock
    horizon: int
    gap: int

    def examples(
        self, period: int, sites: np.ndarray, slots: np.ndarray, seed: int
    ) -> tuple[View, int]:
        """The examples, and how many of the first are by the schedule.

        A third more are issued at any time, some from a stale history, as a real job's may be.
        """
        random, day = np.random.default_rng([seed, period + 2**40]), self.clock.day
        rows = np.sort(random.permutation(len(slots))[:MOST_ROWS])
        start, end = (self.clock.period_start(period + more) for more in (0, 1))
        leads = slots[rows] - start
        if self.horizon < day:
            leads %= self.horizon
        else:
            leads += day * random.integers(np.maximum(1, -((leads - self.horizon) // day)))
        more = random.choice(rows, max(-(-len(rows) // 3), FEWEST_EXAMPLES - len(rows)))
        stale = (STALEST_CYCLES * self.clock.cycle) ** random.random(len(more))
        stale = np.append(0 * rows, stale.astype(int) * (random.random(len(more)) < STALE_SHARE))
        chosen = np.append(rows, more)
        issues = slots[chosen] - np.append(leads, random.integers(self.horizon, size=len(more)))
        ends = np.clip(issues + self.horizon, slots[chosen] + 1, end)
        view = View(sites[chosen], slots[chosen], issues - self.gap - stale, issues, ends)
        return view, len(rows)
