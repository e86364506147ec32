"""What warm-up fixes about a table, and all that a feature step needs to name its columns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearjax.features.clock import Clock
from clearjax.features.sparse import Sparse


class Input(NamedTuple):
    """A column of numbers that a table's column gave."""

    name: str
    source: str  # the table's column
    from_target: bool = False  # whether it is a mean of earlier targets
    observed: bool = False  # whether it is known only for the past
    late: bool = False  # whether it was empty throughout warm-up


@dataclass(frozen=True)
class Layout:
    """The inputs, the clock and the sites. A history holds the target and then these inputs."""

    inputs: tuple[Input, ...]
    grid: Clock | None  # None if no step reads the time
    sites: int  # in warm-up; 0 without a group column
    sparse: dict[int, Sparse] = field(default_factory=dict)  # by their places in a history

    @property
    def clock(self) -> Clock:
        assert self.grid is not None
        return self.grid

    @cached_property
    def ahead(self) -> list[Input]:
        """The inputs that are known ahead, as weather forecasts are."""
        return [each for each in self.inputs if not each.observed]

    @cached_property
    def observed(self) -> list[Input]:
        return [each for each in self.inputs if each.observed]

    @cached_property
    def ahead_columns(self) -> np.ndarray:
        """Their places in a history."""
        return 1 + np.flatnonzero([not each.observed for each in self.inputs])

    @cached_property
    def needed(self) -> np.ndarray:
        """Which of those a forecast needs: all but the sparse ones that are not in use yet."""
        unused = [column for column, sparse in self.sparse.items() if not sparse.spread]
        return ~np.isin(self.ahead_columns, unused)

    @cached_property
    def observed_columns(self) -> np.ndarray:
        return 1 + np.flatnonzero([each.observed for each in self.inputs])
