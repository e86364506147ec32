"""The contract of an expert: it forecasts quantiles from what is known at a cut-off."""

import copy
from typing import ClassVar, NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.stored import Stored
from clearjax.features.clock import Clock
from clearjax.features.known import Known
from clearjax.features.layout import Layout


class Unavailable(InputError):
    """An expert cannot be consulted on this machine."""


class Assignment(NamedTuple):
    """What an expert is asked to forecast. Warm-up fixes it."""

    layout: Layout
    horizon: int  # in slots, as is the gap
    gap: int


class Period(NamedTuple):
    """A local day, or one longer step, that has ended."""

    examples: Known  # its rows, each as a forecast would have met it; some come more than once
    targets: np.ndarray  # of the examples, in their own units
    rows: int  # the distinct ones among them
    # A row for each site that had a target, at the period's first slot. Its cut-off follows the
    # site's last target, so all of the period can be read from it.
    sites: Known


class Expert:
    """A member of a panel. It is immutable, and its state is bounded.

    A model stores the name and revision of each of its experts. So an expert's results never
    change: a better one is another class with the next revision.
    """

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    reads_inputs: ClassVar[bool] = False  # those that are known ahead
    may_abstain: ClassVar[bool] = True  # otherwise NaN from it is a failure
    is_slow: ClassVar[bool] = False  # then it is asked for real forecasts, and for no replays

    def __init__(self, assignment: Assignment) -> None:
        """Before it has learned anything."""
        self.assignment = assignment

    @classmethod
    def suits(cls, clock: Clock) -> bool:
        """Whether it can forecast rows of this step."""
        return True

    @property
    def clock(self) -> Clock:
        return self.assignment.layout.clock

    @property
    def first_weight(self) -> float:
        """In the blend, until it has been judged. With few, long steps that lasts for years."""
        return 1.0

    @property
    def reach(self) -> int:
        """How many slots before a cut-off it reads."""
        return 0

    def quantiles(self, known: Known) -> np.ndarray:
        """(rows, `LEVELS`) in the target's units, rising; NaN for a row that it cannot forecast."""
        raise NotImplementedError

    def replayed(self, period: Period, rows: np.ndarray) -> np.ndarray:
        """Its quantiles for some of a period's examples."""
        return self.quantiles(period.examples.only(rows))

    def learned(self, period: Period) -> Self:
        """An expert that reads only the history has nothing to learn."""
        return self

    def warmed_up(self) -> Self:
        """After it has `learned` the periods of warm-up."""
        return self

    def changed(self, **attributes: object) -> Self:
        """A copy with other attributes."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def stored(self) -> Stored:
        """What it has learned."""
        return {}

    def restored(self, stored: Stored) -> Self:
        return self
