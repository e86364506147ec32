"""The one way from a frame to a learner's rows: columns → inputs → history → features."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import chex
import numpy as np

from clearjax.core.stored import Stored
from clearjax.core.text import plain
from clearjax.features.clock import Clock
from clearjax.features.columns import Frame
from clearjax.features.encoding import Encoding
from clearjax.features.history import History, keys_of
from clearjax.features.known import Known, Query, shared
from clearjax.features.layout import Layout
from clearjax.features.scaling import Scale
from clearjax.features.sparse import Sparse, is_coarse
from clearjax.features.steps import Steps
from clearjax.features.steps.base import Feature
from clearjax.features.wind import Wind


@dataclass(frozen=True)
class Pipeline:
    """An encoding of the columns, and the steps that make features of them.

    Warm-up fixes all of it but the mean targets of text values, and which sparse inputs are in use.
    """

    encoding: Encoding
    steps: Steps
    clock: Clock | None = None  # for steps that read the time
    wind: Wind = field(default_factory=Wind)
    observed: tuple[str, ...] = ()  # the columns that are known only for the past
    sites: int = 0  # in warm-up; 0 without a group column
    sparse: dict[int, Sparse] = field(default_factory=dict)  # by their places in a history

    def on_clock(self, clock: Clock, warmup: Frame, directions: Collection[str]) -> Self:
        """For rows with times, among which it also finds those of the wind."""
        x = self.encoding.encode(warmup, len(warmup))
        wind = Wind.find(self.encoding, x, self.observed, directions)
        return replace(self, clock=clock, wind=wind)

    def with_sparse(self, warmup: Frame, keys: np.ndarray) -> Self:
        """With the inputs marked that are awaited, or of a coarser step than these rows."""
        order, sources = np.argsort(keys), set(self.encoding.left_out)
        for name in self.encoding.in_use:
            if is_coarse(keys[order][warmup[name].notna().to_numpy()[order]]):
                sources.add(name)
        inputs = enumerate(self.layout.inputs, 1)
        return replace(self, sparse={at: Sparse() for at, each in inputs if each.source in sources})

    def adopting(self, history: History, end: int) -> Self:
        """With any sparse input in use that most of the latest rows before this slot have."""
        pipeline = self
        for column in [column for column, sparse in self.sparse.items() if not sparse.spread]:
            source, encoding = self.layout.inputs[column - 1].source, pipeline.encoding
            found = Sparse.fit(history, column, end, self.layout.clock)
            if found.spread:
                is_text = encoding.using(source).in_use[source] is not None
                sparse = pipeline.sparse | {column: Sparse(0.0, 1.0) if is_text else found}
                pipeline = replace(pipeline, encoding=encoding.using(source), sparse=sparse)
        return pipeline

    @classmethod
    def restored(cls, stored: Stored, steps: Steps) -> Self:
        return cls(
            Encoding.restored(stored["encoding"]),
            steps,
            Clock(**stored["clock"]) if stored["clock"] else None,
            Wind(**stored["wind"]),
            tuple(stored["observed"]),
            stored["sites"],
            {column: Sparse(*values) for column, *values in stored.get("sparse", ())},
        )

    def stored(self) -> Stored:
        """All but the steps, which a model has from its first row on."""
        return {
            "encoding": self.encoding.stored(),
            "clock": self.clock._asdict() if self.clock else None,
            "wind": self.wind._asdict(),
            "observed": self.observed,
            "sites": self.sites,
            "sparse": [[column, *sparse] for column, sparse in self.sparse.items()],
        }

    @cached_property
    def layout(self) -> Layout:
        observed = set(map(plain, self.observed))
        inputs = self.wind.inputs(self.encoding.inputs)
        marked = (each._replace(observed=plain(each.source) in observed) for each in inputs)
        return Layout(tuple(marked), self.clock, self.sites, self.sparse)

    @cached_property
    def features(self) -> list[Feature]:
        return [feature for step in self.steps for feature in step.features(self.layout)]

    @cached_property
    def reach(self) -> int:
        """How many slots before a cut-off its steps read."""
        return max(step.reach(self.layout) for step in self.steps)

    @property
    def directions(self) -> list[str]:
        """The columns that count as directions in degrees."""
        return [self.layout.inputs[place].source for place in self.wind.directions]

    def inputs(self, frame: Frame, rows: int) -> np.ndarray:
        """(rows, inputs) in their own units."""
        return self.wind.apply(self.encoding.encode(frame, rows))

    def learning(self, frame: Frame, y: np.ndarray) -> tuple[Self, np.ndarray]:
        """The pipeline after these standardised targets, and each row's inputs from before."""
        encoding, x = self.encoding.learning(frame, y)
        after = replace(self, encoding=encoding) if encoding.means else self
        return after, self.wind.apply(x)

    def known(self, history: History, query: Query, scale: Scale) -> Known:
        """For rows that the history holds. A site's cut-off follows its last target."""
        query = query._replace(cutoffs=history.origins(query.sites, query.cutoffs))
        inputs = history.at(keys_of(query.sites, query.slots))[:, self.layout.ahead_columns]
        known = Known(self.layout, history, query, inputs, scale)
        if self.sparse:
            known.inputs = known.ahead(query.slots[:, None])[:, 0]
        return known

    def rows(self, known: Known) -> np.ndarray:
        """(rows, features)."""
        parts = [np.hstack([step(part) for step in self.steps]) for part in known.in_parts()]
        x = np.ascontiguousarray(np.vstack(parts), float)
        chex.assert_shape(x, (len(known), len(self.features)))
        return x

    def shared_rows(self, known: Known) -> np.ndarray:
        """The same, worked out once for all who ask."""
        return shared(self.rows)(known)

    def rows_as_given(
        self, inputs: np.ndarray, history: History, sites: np.ndarray, slots: np.ndarray
    ) -> np.ndarray:
        """(rows, features) from each row's own inputs, and all that the history has around it."""
        query = Query.with_all_inputs(sites, slots, cutoffs=slots)
        return self.rows(Known(self.layout, history, query, inputs, Scale.identity(len(inputs))))

    def slots(self, times: np.ndarray) -> np.ndarray:
        """For (rows, keys). Without a clock no step reads them, and they are 0."""
        if self.clock is None:
            return np.zeros(len(times), np.int64)
        return self.clock.slots(times[:, 0])[0]

    def with_inputs(
        self, history: History, frame: Frame, sites: np.ndarray, slots: np.ndarray
    ) -> History:
        """The history with these rows' inputs, if any step reads a history."""
        if not self.reach:
            return history
        values = np.column_stack([np.full(len(slots), np.nan), self.inputs(frame, len(slots))])
        return history.with_rows(keys_of(sites, slots), values)

    def empty_history(self) -> History:
        return History.empty(1 + len(self.layout.inputs))
