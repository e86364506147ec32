"""What is known of some rows at their cut-offs. Steps and experts get nothing else."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clearjax.features.history import NEVER, History, keys_of
from clearjax.features.layout import Layout
from clearjax.features.outlook import Outlook
from clearjax.features.scaling import Scale
from clearjax.features.sparse import Readings, Slots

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
        outlook: for rows of the past whose inputs came in runs, those that were out for each.
        ages: those of the runs that gave the rows' own inputs, in steps; NaN without one.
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
        self.outlook: Outlook | None = None
        self.ages = np.full(len(query.slots), np.nan)
        self._history = history
        self._query = query
        self._summaries: dict[object, Any] = {}
        self._readings: dict[int, Readings] = {}

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def leads(self) -> np.ndarray:
        """Slots from the first one whose target is unknown."""
        return self.slots - self.cutoffs

    def only(self, rows: np.ndarray | slice) -> "Known":
        scale = Scale(*(part[rows] for part in self.scale))
        part = Known(self.layout, self._history, self._query.only(rows), self.inputs[rows], scale)
        part._readings, part.ages = self._readings, self.ages[rows]
        part.outlook = self.outlook and self.outlook.only(rows)
        return part

    def with_outlook(self, outlook: Outlook) -> "Known":
        """The same rows, as forecasts that had those runs."""
        known = self.only(slice(None))
        known.outlook, known.ages = outlook, outlook.ages(keys_of(self.sites, self.slots))
        known.inputs = known.ahead(self.slots[:, None])[:, 0]
        return known

    def in_parts(self) -> list["Known"]:
        """Few enough rows at a time to bound the memory of their features."""
        if len(self) <= AT_ONCE:
            return [self]
        return [self.only(slice(first, first + AT_ONCE)) for first in range(0, len(self), AT_ONCE)]

    def past(self, slots: np.ndarray) -> np.ndarray:
        """The target and all inputs at (rows, times) of each row's site: (rows, times, columns)."""
        values = self._history.at(keys_of(self.sites[:, None], slots))
        self._read_sparse(values, self.sites[:, None], slots, [self._before_cutoff])
        values[slots >= self.cutoffs[:, None]] = np.nan
        return values

    def targets(self, slots: np.ndarray) -> np.ndarray:
        """The target alone, as (rows, times)."""
        values = self._history.targets().at(keys_of(self.sites[:, None], slots))[..., 0]
        return np.where(slots < self.cutoffs[:, None], values, np.nan)

    def ahead(self, slots: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
        """Likewise for the inputs that are known ahead, and for any sites."""
        sites = self.sites[:, None] if sites is None else sites
        first, end = self._query.firsts[:, None], self._query.ends[:, None]
        values = self._as_forecast(keys_of(sites, slots))
        self._read_sparse(values, sites, slots, [self._before_cutoff, (first, end)], ahead=True)
        known = ((first <= slots) & (slots < end)) | (slots < self.cutoffs[:, None])
        return np.where(known[..., None], values[..., self.layout.ahead_columns], np.nan)

    def by_origin(self) -> tuple["Known", np.ndarray]:
        """One row for each site and cut-off, and which of those stands for each row."""
        origins = keys_of(self.sites, self.cutoffs)
        _, first, index = np.unique(origins, return_index=True, return_inverse=True)
        return self.only(first), index

    @property
    def _before_cutoff(self) -> Slots:
        return np.array(-NEVER), self.cutoffs[:, None]

    def _as_forecast(self, keys: np.ndarray, column: int | slice = slice(None)) -> np.ndarray:
        """The history's values at (rows, times), or those of the runs that were out."""
        values = self._history.at(keys)
        if self.outlook:
            values = self.outlook.instead_of(values, keys)
        return values[..., column]

    def _read_sparse(
        self,
        values: np.ndarray,
        sites: np.ndarray,
        slots: np.ndarray,
        spans: list[Slots],
        *,
        ahead: bool = False,
    ) -> None:
        """Replaces the history's sparse columns by what can be told of them from those spans."""
        for column, sparse in self.layout.sparse.items():
            if not sparse.spread:
                values[..., column] = np.nan
                continue
            if column not in self._readings:
                self._readings[column] = Readings.of(self._history, column)
            keys = keys_of(sites, slots)
            of_runs = functools.partial(self._as_forecast, column=column)
            lookup = of_runs if ahead and self.outlook else None
            read = self._readings[column].at(keys, spans, self.layout.clock, sparse.held, lookup)
            values[..., column] = sparse.standardised(read)


def shared(summarise: Callable[[Known], Summary]) -> Callable[[Known], Summary]:
    """For a summary that several steps read: it is worked out once for a set of rows."""

    @functools.wraps(summarise)
    def once(known: Known) -> Summary:
        if summarise not in known._summaries:
            known._summaries[summarise] = summarise(known)
        return known._summaries[summarise]

    return once
