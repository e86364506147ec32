"""The times of all rows that a model has learned. A regular series takes a few numbers a gap."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from clearjax.model.keys import in_order, is_before, latest

MOST_POINTS, POINTS_A_SITE = 20_000, 200  # in all, and at least


class LearnedTimes(NamedTuple):
    """Sorted points, between which every multiple of a step was learned too.

    A key is a site's number followed by a time's keys, and steps go along the last of those.
    """

    points: np.ndarray  # (points, keys)
    steps: np.ndarray  # from each point up to the next; 0 where the next is of another series
    floor: np.ndarray  # the time before which it has forgotten, or nothing

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 0)), np.empty(0), np.empty(0))

    @property
    def times(self) -> np.ndarray:
        return self.points[:, 1:]

    def holds(self, keys: np.ndarray) -> np.ndarray:
        if not (len(self.points) and len(keys)):
            return np.zeros(len(keys), bool)
        point, step = self._before(keys)
        distance = keys[:, -1] - point[:, -1]
        on_step = distance % np.where(step > 0, step, np.inf) == 0
        return (point[:, :-1] == keys[:, :-1]).all(axis=1) & on_step

    def has_forgotten(self, times: np.ndarray) -> np.ndarray:
        """Which times are too old for it to tell."""
        return is_before(times, self.floor) if self.floor.size else np.zeros(len(times), bool)

    def with_keys(self, keys: np.ndarray) -> Self:
        if not len(keys):
            return self
        inherited = np.zeros(len(keys))
        if len(self.points):
            keys = np.vstack([self.points, keys, self._around(keys)])
            inherited = self._before(keys)[1]
        order = in_order(keys)
        keys, inherited = keys[order], inherited[order]
        distinct = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
        keys, inherited = keys[distinct], inherited[distinct]

        whole = keys[:, -1] % 1 == 0  # multiples of other steps would not be exact
        in_series = (keys[1:, :-1] == keys[:-1, :-1]).all(axis=1) & whole[1:] & whole[:-1]
        gaps = np.append(np.where(in_series, np.diff(keys[:, -1]), 0), 0)
        steps = np.where(inherited > 0, np.minimum(inherited, gaps), gaps)
        needed = np.append(True, steps[1:] != steps[:-1]) | (steps == 0)
        return self._replace(points=keys[needed], steps=steps[needed])._bounded()

    def of_sites(self, kept: np.ndarray) -> Self:
        """Of those that are marked, numbered anew. It has then forgotten the others' times."""
        sites = self.points[:, 0].astype(int)
        own = kept[sites]
        ends = np.vstack([np.nextafter(self.times[~own], np.inf), *filter(len, [self.floor])])
        points = np.column_stack([np.cumsum(kept)[sites] - 1, self.times])
        return type(self)(points[own], self.steps[own], latest(ends) if len(ends) else self.floor)

    def expanded(self) -> np.ndarray:
        """Every key."""
        gaps = np.append(np.diff(self.points[:, -1]), 0)
        counts = np.where(self.steps > 0, gaps / np.maximum(self.steps, 1), 1).astype(int)
        keys = np.repeat(self.points, counts, axis=0)
        within = np.arange(len(keys)) - np.repeat(np.cumsum(counts) - counts, counts)
        keys[:, -1] += within * np.repeat(self.steps, counts)
        return keys

    def retimed(self, converted: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With one instant in the place of each time's keys."""
        if not len(self.points):
            return self
        keys = self.expanded()
        floor = converted(self.floor[None]) if self.floor.size else self.floor
        moved = np.column_stack([keys[:, 0], converted(keys[:, 1:])])
        return self.empty()._replace(floor=floor).with_keys(moved)

    def _before(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last point at or before each key, NaN if there is none; and its step."""
        order = in_order(np.vstack([self.points, keys]))
        last = np.empty(len(order), int)
        last[order] = np.cumsum(order < len(self.points)) - 1
        last = last[len(self.points) :]
        points = np.where(last[:, None] >= 0, self.points[last], np.nan)
        return points, np.where(last >= 0, self.steps[last], 0)

    def _around(self, keys: np.ndarray) -> np.ndarray:
        """The learned times on both sides of each key that lies between two of them."""
        point, step = self._before(keys)
        inside = step > 0
        below, step = point[inside], step[inside]
        below[:, -1] += (keys[inside, -1] - below[:, -1]) // step * step
        above = below.copy()
        above[:, -1] += step
        return np.vstack([below, above])

    def _bounded(self) -> Self:
        most = max(MOST_POINTS, POINTS_A_SITE * (int(self.points[-1, 0]) + 1))
        if len(self.points) <= most:
            return self
        floor = self.times[in_order(self.times)[-most]]
        kept = ~is_before(self.times, floor)
        kept[:-1] |= kept[1:] & (self.steps[:-1] > 0)  # the start of a stretch across the floor
        if self.floor.size and is_before(floor[None], self.floor)[0]:
            floor = self.floor
        return type(self)(self.points[kept], self.steps[kept], floor)
