"""A method's learner as an expert: today's networks, a plug-in's, or a backtest's rival."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.quantiles import LEVELS, through_interval
from clearjax.core.rows import make_rows
from clearjax.core.stored import Stored
from clearjax.experts.base import Assignment, Expert, Period
from clearjax.features import summaries
from clearjax.features.known import Known
from clearjax.features.layout import Layout
from clearjax.features.pipeline import Pipeline
from clearjax.learners.base import BOUNDS, PREDICTOR, QUANTILES, Learner
from clearjax.runtime.deployed import Deployed
from clearjax.storage import schema
from clearjax.tables.zones import DAY

# Fixed, so that all models of a width share their programs.
WARMUP_EXAMPLES, BLOCK = 512, 128
MOST_ROWS = 768  # of a period; of more, a sample is learned
USUAL_ROWS, USUAL_EXAMPLES = 24, 32  # of one site's day of hours, which the networks' defaults suit


class Enlisted(NamedTuple):
    """A learner, and what an expert must know of its method."""

    learner: Learner
    seed: int
    coverage: float  # of its intervals
    update_steps: int | None  # of the built-in networks, for 24 rows; None for any other learner
    restore: Callable[[Stored], Any]  # from its stored arrays to its state


class LearnerExpert(Expert):
    """Gives a learner the model's features, and the target in its site's scale."""

    reads_inputs = True
    may_abstain = False

    def __init__(self, assignment: Assignment, pipeline: Pipeline, enlisted: Enlisted) -> None:
        super().__init__(assignment)
        self.pipeline, self.enlisted = pipeline, enlisted
        self.deployed: Deployed | None = None  # from the end of warm-up on
        self.collected: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # examples, until then

    @property
    def first_weight(self) -> float:
        """The built-in networks need more rows than a series of long steps has."""
        built_in = self.enlisted.update_steps is not None
        return 0.3 if built_in and self.clock.step > DAY else 1.0

    @property
    def reach(self) -> int:
        return self.pipeline.reach

    def quantiles(self, known: Known) -> np.ndarray:
        if self.deployed is None:
            return np.full((len(known), len(LEVELS)), np.nan)
        outputs = self.deployed.predict(self.pipeline.shared_rows(known).astype(np.float32))
        if QUANTILES in outputs:
            standard = outputs[QUANTILES]
        else:
            interval = np.hstack([outputs[name] for name in BOUNDS])
            standard = through_interval(outputs[PREDICTOR][:, 0], interval, self.enlisted.coverage)
        return summaries.centre(known)[:, None] + known.scale.spread[:, None] * standard

    def replayed(self, period: Period, rows: np.ndarray) -> np.ndarray:
        """From the features of all examples, which learning needs too."""
        return self.quantiles(period.examples)[rows]

    def learned(self, period: Period) -> Self:
        known = period.examples
        x = self.pipeline.shared_rows(known)
        y = (period.targets - summaries.centre(known)) / known.scale.spread
        if self.deployed is None:
            return self.changed(collected=(*self.collected, (x, y)))
        return self.changed(deployed=self._trained(self.deployed, x, y, period.rows))

    def warmed_up(self) -> Self:
        x, y = (np.concatenate(parts) for parts in zip(*self.collected, strict=True))
        first = make_rows(x[:WARMUP_EXAMPLES], y[:WARMUP_EXAMPLES, None], size=WARMUP_EXAMPLES)
        deployed = Deployed.start(self.enlisted.learner, self.enlisted.seed, first)
        if len(y) > WARMUP_EXAMPLES:
            x, y = x[WARMUP_EXAMPLES:], y[WARMUP_EXAMPLES:]
            deployed = self._trained(deployed, x, y, len(y))
        return self.changed(deployed=deployed, collected=())

    def stored(self) -> Stored:
        assert self.deployed is not None
        return schema.named(self.deployed.state, "state")

    def restored(self, stored: Stored) -> Self:
        state = self.enlisted.restore(stored)
        return self.changed(deployed=Deployed.resume(self.enlisted.learner, state))

    def _trained(self, deployed: Deployed, x: np.ndarray, y: np.ndarray, rows: int) -> Deployed:
        """After a period's examples, which come from so many distinct rows."""
        block = BLOCK
        if self.enlisted.update_steps is not None:  # the networks update as each period ends
            steps = self.enlisted.update_steps * (min(rows, MOST_ROWS) / USUAL_ROWS) ** 0.5
            pace = {"update_every": min(len(y), 2 * MOST_ROWS), "update_steps": math.ceil(steps)}
            deployed = deployed.with_settings(pace)
            # A block holds a whole period, since each call copies their memory.
            block = max(BLOCK, USUAL_EXAMPLES * workload(period_rows(self.assignment.layout)))
        return deployed.learn(make_rows(x, y[:, None]), block)[0]


def period_rows(layout: Layout) -> int:
    """Those that are learned from a period, if every site of warm-up has all of its own."""
    return min(max(layout.sites, 1) * layout.clock.day, MOST_ROWS)


def workload(rows: float) -> int:
    """Rows in units of `USUAL_ROWS`. It is rounded up to a power of two, for few shapes."""
    return 2 ** max(0, math.ceil(math.log2(rows / USUAL_ROWS)))
