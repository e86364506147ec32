"""Packs units into groups of lanes, sharing each warm-up among the units that start from it."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from clearjax.learners.composed import foundation
from clearjax.runtime import compiling
from clearjax.runtime.group import Group, Lanes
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
                rows = [unit.feed().first_rows(unit.learner) for unit in self._units]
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

    def groups(units: Iterable[Unit], learner: Callable[[Unit], Any]) -> list[list[Unit]]:
        alike = defaultdict(list)
        for unit in units:
            leaves, structure = jax.tree.flatten(learner(unit))
            alike[structure, *map(np.shape, leaves), sizes[unit.source.name]].append(unit)
        packed = [
            [same[start : start + lanes] for start in range(0, len(same), lanes)]
            for same in alike.values()
        ]
        # Shapes take turns, so that while one worker compiles the next has other work.
        return [group for turn in itertools.zip_longest(*packed) for group in turn if group]

    founders = {_foundation(unit): unit for unit in wave}
    places: dict[Hashable, tuple[SharedWarmUp, int]] = {}
    for group in groups(founders.values(), lambda unit: foundation(unit.learner)):
        shared = SharedWarmUp(group)
        places |= {_foundation(unit): (shared, lane) for lane, unit in enumerate(group)}
    return [
        Batch(group, [places[_foundation(unit)] for unit in group])
        for group in groups(wave, lambda unit: unit.learner)
    ]


def _family(unit: Unit) -> Hashable:
    return unit.source.name, unit.seed


def _foundation(unit: Unit) -> Hashable:
    rows = replace(unit.scenario, label_delay=0), unit.without
    leaves, structure = jax.tree.flatten(foundation(unit.learner))
    return _family(unit), rows, structure, *(np.asarray(leaf).tobytes() for leaf in leaves)


def _stream_shape(stream: Any) -> Hashable:
    return stream.phases, stream.x.shape, stream.y.shape
