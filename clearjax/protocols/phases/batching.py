"""Packs units into lanes, sharing each warm-up among the units that start from it."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from clearjax.data.stream import Source
from clearjax.learners.composed import foundation
from clearjax.protocols.base import Unit, UnitBatch
from clearjax.protocols.phases.feed import Feed
from clearjax.runtime import compiling
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes, each_once

FeedOf = Callable[[Unit], Feed]


class SharedWarmUp:
    """A group of foundations, computed by the first task that needs one of them."""

    def __init__(self, units: list[Unit], feed_of: FeedOf) -> None:
        self._units, self._feed_of = units, feed_of
        self._lock = threading.Lock()
        self._states: list[Any] = []
        self.seconds = 0.0  # for one lane

    def state(self, lane: int, lanes: Lanes) -> Any:
        with self._lock:
            if not self._states:
                start = compiling.clock()
                group = Group.of([unit.learner for unit in self._units], lanes)
                feeds = [self._feed_of(unit) for unit in self._units]
                rows = each_once(lambda feed: feed.first_rows(group.learners[0]), feeds)
                self._states = group.warm_up_foundations([unit.seed for unit in self._units], rows)
                self.seconds = (compiling.clock() - start) / len(self._units)
        return self._states[lane]


def batches(
    units: list[Unit], width: int, sources: Mapping[str, Source], feed_of: FeedOf
) -> Iterator[UnitBatch]:
    """Units of one shape together. `shared` has each one's `SharedWarmUp` and its lane there.

    It lets go of each batch as it is handed out, so a warm-up lives only while it is needed.
    """
    planned = _plan(units, width, sources, feed_of)
    while planned:
        yield planned.pop(0)


def _plan(
    units: list[Unit], width: int, sources: Mapping[str, Source], feed_of: FeedOf
) -> list[UnitBatch]:
    sizes = {name: _stream_shape(sources[name]) for name in {unit.stream for unit in units}}

    # Seeds share their learner, so each is looked at once.
    learners = [unit.learner for unit in units]
    own = dict(zip(map(id, units), each_once(_Signature.of, learners), strict=True))
    bases = each_once(lambda learner: _Signature.of(foundation(learner)), learners)
    base = dict(zip(map(id, units), bases, strict=True))

    def warm_up_of(unit: Unit) -> Hashable:
        conditions = (vars(unit.conditions) | {"label_delay": 0}).values()
        return unit.stream, unit.seed, *conditions, unit.without, base[id(unit)]

    def groups(members: Iterable[Unit], signatures: dict[int, _Signature]) -> list[list[Unit]]:
        alike = defaultdict(list)
        for unit in members:
            alike[signatures[id(unit)].shape, sizes[unit.stream]].append(unit)
        packed = [
            [same[start : start + width] for start in range(0, len(same), width)]
            for same in alike.values()
        ]
        # Shapes take turns, so that while one worker compiles the next has other work.
        return [group for turn in itertools.zip_longest(*packed) for group in turn if group]

    founders = {warm_up_of(unit): unit for unit in units}
    places: dict[Hashable, tuple[SharedWarmUp, int]] = {}
    for group in groups(founders.values(), base):
        shared = SharedWarmUp(group, feed_of)
        places |= {warm_up_of(unit): (shared, lane) for lane, unit in enumerate(group)}
    return [
        UnitBatch(group, [places[warm_up_of(unit)] for unit in group])
        for group in groups(units, own)
    ]


class _Signature(NamedTuple):
    """A learner as a key. Those of one shape share a program."""

    shape: Hashable
    values: Hashable

    @classmethod
    def of(cls, learner: Any) -> Self:
        leaves, structure = jax.tree.flatten(learner)
        values = tuple(np.asarray(leaf).tobytes() for leaf in leaves)
        return cls((structure, *map(np.shape, leaves)), values)


def _stream_shape(source: Source) -> Hashable:
    stream = source.stream(0)
    gaps = stream.incomplete.before.tobytes() if stream.incomplete else b""
    return stream.phases, stream.x.shape, stream.y.shape, gaps
