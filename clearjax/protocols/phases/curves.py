"""Readings along the update phase: the error since the last one, and the probes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from clearjax import probes
from clearjax.core.notices import Notify
from clearjax.core.rows import Rows, take
from clearjax.learners.base import scored_head
from clearjax.probes import Readings
from clearjax.protocols.base import Row
from clearjax.protocols.phases.feed import Feed
from clearjax.runtime import compiling
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import each_once


class Prober:
    """Reads a group's probes as it goes. Places count all arrivals, the incomplete rows too."""

    def __init__(self, group: Group, feed: Feed, notify: Notify) -> None:
        self._group, self._notify = group, notify
        after = probes.reading_rows(feed.stream.phases.update)
        self._places = [int(feed.arrivals.scored[count - 1]) + 1 for count in after]
        self._size = min(after[0], probes.MOST_PROBED)
        # By lane, and then by reading.
        self.ours: list[list[Readings]] = [[] for _ in group.learners]
        self.users: list[list[Readings]] = [[] for _ in group.learners]
        self.seconds = 0.0

    def stops(self, start: int, stop: int) -> Iterator[int]:
        """Where the readings within a block fall. None cuts through a host model's batch."""
        learner = self._group.learners[0]
        if not probes.apply_to(learner):
            return
        batch = probes.rows_per_batch(learner)
        for place in self._places:
            if place == stop:
                yield place
            elif start < place < stop:
                yield place - (place - start) % batch

    def read(self, state: Any, rows: Sequence[Rows]) -> None:
        """Takes the next reading. `rows` are all arrivals of each lane."""
        start, place = compiling.clock(), self._places[len(self.ours[0])]
        latest = each_once(partial(take, index=slice(place - self._size, place)), rows)
        ours = probes.read_ours(self._group, state, latest)
        users = probes.read_users(self._group, state, latest, self._notify)
        for lane in range(len(rows)):
            self.ours[lane].append(ours[lane])
            self.users[lane].append(users[lane])
        self.seconds += compiling.clock() - start


def curves_of(
    feed: Feed, trace: Arrays, offline: bool, ours: list[Readings], users: list[Readings]
) -> list[Row]:
    """One lane's curves. An offline learner has seen these rows, and so has no "mse"."""
    phases, curves, start = feed.stream.phases, [], feed.label_delay
    target = feed.target(scored_head(feed.y.shape[1]))[phases.warmup : phases.seen]
    errors = np.square(trace["prediction"] - target).mean(axis=1)
    for index, stop in enumerate(probes.reading_rows(phases.update)):
        row: Row = {"row": phases.warmup + stop}
        if start < stop and not offline:
            row["mse"] = float(errors[start:stop].mean())
        row |= probes.joined(ours[index] if ours else {}, users[index] if users else {})
        curves.append(row)
        start = max(start, stop)
    return curves
