"""Cuts a study's units into parts. Neighbours stay together, since they may share work."""

import itertools
from collections.abc import Iterable, Iterator

from clearjax.protocols.base import Unit


def waves(units: Iterable[Unit], families: int) -> Iterator[list[Unit]]:
    """Consecutive units, of so many families at a time. A family is a stream and a seed."""
    by_family = itertools.groupby(units, lambda unit: (unit.stream, unit.seed))
    grouped = (list(family) for _, family in by_family)
    while wave := [unit for family in itertools.islice(grouped, families) for unit in family]:
        yield wave


def shard(units: list[Unit], index: int, count: int) -> list[Unit]:
    """One of `count` even shares."""
    return units[index * len(units) // count : (index + 1) * len(units) // count]
