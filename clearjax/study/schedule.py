"""Packs units into groups of lanes, sharing each warm-up among the units that start from it."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from clearjax.learners.composed import foundation
from clearjax.runtime import compiling
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes, each_once
from clearjax.study.plan import Unit


class SharedWarmUp:
    """A group of foundations, computed by the first task that needs one of them."""

    def __init__(self, units: list[Unit]) -> None:
        self._units, self._lock, self._states = units, threading.Lock(), list[Any]()
        self.seconds = 0.0  # for one lane

    def state(self, lane: int, lanes: Lanes) -> Any:
        with self._lock:
            if not self._states:
                start = compiling.clock()
                group = Group.of([unit.learner for unit in self._units], lanes)
                feeds = [unit.feed() for unit in self._units]
                rows = each_once(lambda feed: feed.first_rows(group.learners[0]), feeds)
                self._states = group.warm_up_foundations([unit.seed for unit in self._units], rows)
                self.seconds = (compiling.clock() - start) / len(self._units)
        return self._states[lane]


class Batch(NamedTuple):
    """Units of one shape that run side by side, and where each one's foundation comes from."""

    units: list[Unit]
    foundations: list[tuple[SharedWarmUp, int]]


def waves(units: Iterable[Unit], families: int) -> Iterator[list[Unit]]:
    """Consecutive units, of so many families at a time. A family is a stream and a seed."""
    grouped = (list(family) for _, family in itertools.groupby(units, _family))
    while wave := [unit for family in itertools.islice(grouped, families) for unit in family]:
        yield wave


def shard(units: list[Unit], index: int, count: int) -> list[Unit]:
    """One of `count` even shares. Neighbours stay together, since they share warm-ups."""
    return units[index * len(units) // count : (index + 1) * len(units) // count]


def batches(wave: list[Unit], lanes: int) -> Iterator[Batch]:
    """Lets go of each batch as it is handed out, so a warm-up lives only while it is needed."""
    planned = _plan(wave, lanes)
    while planned:
        yield planned.pop(0)


def _plan(wave: list[Unit], lanes: int) -> list[Batch]:
    shapes = {unit.source.name: unit.source for unit in wave}
    sizes = {name: _stream_shape(source.stream(0)) for name, source in shapes.items()}

    # Seeds share their learner, so each is looked at once.
    learners = [unit.learner for unit in wave]
    own = dict(zip(map(id, wave), each_once(_Key.of, learners), strict=True))
    bases = each_once(lambda learner: _Key.of(foundation(learner)), learners)
    base = dict(zip(map(id, wave), bases, strict=True))

    def _foundation(unit: Unit) -> Hashable:
        conditions = (vars(unit.scenario) | {"label_delay": 0}).values()
        return _family(unit), *conditions, unit.without, base[id(unit)]

    def groups(units: Iterable[Unit], keys: dict[int, _Key]) -> list[list[Unit]]:
        alike = defaultdict(list)
        for unit in units:
            alike[keys[id(unit)].shape, sizes[unit.source.name]].append(unit)
        packed = [
            [same[start : start + lanes] for start in range(0, len(same), lanes)]
            for same in alike.values()
        ]
        # Shapes take turns, so that while one worker compiles the next has other work.
        return [group for turn in itertools.zip_longest(*packed) for group in turn if group]

    founders = {_foundation(unit): unit for unit in wave}
    places: dict[Hashable, tuple[SharedWarmUp, int]] = {}
    for group in groups(founders.values(), base):
        shared = SharedWarmUp(group)
        places |= {_foundation(unit): (shared, lane) for lane, unit in enumerate(group)}
    return [
        Batch(group, [places[_foundation(unit)] for unit in group]) for group in groups(wave, own)
    ]


def _family(unit: Unit) -> Hashable:
    return unit.source.name, unit.seed


class _Key(NamedTuple):
    shape: Hashable  # learners of one shape share a program
    values: Hashable

    @classmethod
    def of(cls, learner: Any) -> "_Key":
        leaves, structure = jax.tree.flatten(learner)
        values = tuple(np.asarray(leaf).tobytes() for leaf in leaves)
        return cls((structure, *map(np.shape, leaves)), values)


def _stream_shape(stream: Any) -> Hashable:
    return stream.phases, stream.x.shape, stream.y.shape
