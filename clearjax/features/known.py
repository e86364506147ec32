"""What is known of some rows at their cut-offs. Steps and experts get nothing else."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clearjax.features.history import NEVER, History, keys_of
from clearjax.features.layout import Layout
from clearjax.features.scaling import Scale

AT_ONCE = 2048  # rows

Summary = TypeVar("Summary")


class Query(NamedTuple):
    """Rows to predict, and when that is done. Each member has an entry for every row."""

    sites: np.ndarray
    slots: np.ndarray
    cutoffs: np.ndarray  # everything before this slot is known
    firsts: np.ndarray  # inputs that are known ahead are there from this slot
    ends: np.ndarray  # to before this one

    @classmethod
    def with_all_inputs(cls, sites: np.ndarray, slots: np.ndarray, cutoffs: np.ndarray) -> "Query":
        """With every input that the history has and that is known ahead."""
        return cls(sites, slots, cutoffs, cutoffs, np.full(len(slots), NEVER))

    def only(self, rows: np.ndarray | slice) -> "Query":
        return Query(*(part[rows] for part in self))


class Known:
    """A history as it stood for each row. What came too late for a row reads as NaN.

    Attributes:
        inputs: each row's own inputs that are known ahead, (rows, inputs).
        scale: the lasting scale of each row's target, if the model has one by site.
    """

    def __init__(
        self, layout: Layout, history: History, query: Query, inputs: np.ndarray, scale: Scale
    ) -> None:
        self.layout = layout
        self.inputs = inputs
        self.scale = scale
        self.sites = query.sites
        self.slots = query.slots
        self.cutoffs = query.cutoffs
        self._history = history
        self._query = query
        self._summaries: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def leads(self) -> np.ndarray:
        """Slots from the first one whose target is unknown."""
        return self.slots - self.cutoffs

    def only(self, rows: np.ndarray | slice) -> "Known":
        scale = Scale(*(part[rows] for part in self.scale))
        return Known(self.layout, self._history, self._query.only(rows), self.inputs[rows], scale)

    def in_parts(self) -> list["Known"]:
        """Few enough rows at a time to bound the memory of their features."""
        if len(self) <= AT_ONCE:
            return [self]
        return [self.only(slice(first, first + AT_ONCE)) for first in range(0, len(self), AT_ONCE)]

    def past(self, slots: np.ndarray) -> np.ndarray:
        """The target and all inputs at (rows, times) of each row's site: (rows, times, columns)."""
        values = self._history.at(keys_of(self.sites[:, None], slots))
        values[slots >= self.cutoffs[:, None]] = np.nan
        return values

    def ahead(self, slots: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
        """Likewise for the inputs that are known ahead, and for any sites."""
        keys = keys_of(self.sites[:, None] if sites is None else sites, slots)
        given = (self._query.firsts[:, None] <= slots) & (slots < self._query.ends[:, None])
        known = given | (slots < self.cutoffs[:, None])
        return np.where(
            known[..., None], self._history.at(keys)[..., self.layout.ahead_columns], np.nan
        )

    def by_origin(self) -> tuple["Known", np.ndarray]:
        """One row for each site and cut-off, and which of those stands for each row."""
        origins = keys_of(self.sites, self.cutoffs)
        _, first, index = np.unique(origins, return_index=True, return_inverse=True)
        return self.only(first), index


def shared(summarise: Callable[[Known], Summary]) -> Callable[[Known], Summary]:
    """For a summary that several steps read: it is worked out once for a set of rows."""

    @functools.wraps(summarise)
    def once(known: Known) -> Summary:
        if summarise not in known._summaries:
            known._summaries[summarise] = summarise(known)
        return known._summaries[summarise]

    return once
