"""Wind as a learner needs it: a speed from its components, components from a direction."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.text import plain
from clearjax.features.pipeline import Pipeline

_EAST = re.compile(r"(?<![a-z])u(?![a-z])|(?<![a-z])u(?=wind|wnd|grd)")
_DIRECTION = re.compile(r"(?<![a-z])(dir|wd)(?![a-z])|direc|w(ind)?_?dir|richtung")


class Wind(NamedTuple):
    """Places among the encoded columns, found by their names."""

    components: list[tuple[int, int]]  # such as U100 and V100
    directions: list[int]  # in degrees

    @classmethod
    def find(cls, pipeline: Pipeline, x: np.ndarray, observed: Collection[str] = ()) -> Self:
        numbers = {
            plain(name): place
            for place, name in enumerate(pipeline.sources)
            if pipeline.categories[name] is None
        }
        past = set(map(plain, observed))
        components = [
            (place, numbers[north])
            for name, place in numbers.items()
            if (north := _EAST.sub("v", name)) != name
            and north in numbers
            and (name in past) == (north in past)
        ]
        directions = [
            place
            for name, place in numbers.items()
            if _DIRECTION.search(name)
            and np.nanmin(x[:, place]) >= 0
            and 90 < np.nanmax(x[:, place]) <= 360
        ]
        return cls(components, directions)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """A direction becomes its sine, and its cosine and the speeds follow the other columns."""
        angles = np.radians(x[:, self.directions])
        speeds = [np.hypot(x[:, east], x[:, north]) for east, north in self.components]
        x = np.column_stack([x, np.cos(angles), *speeds])
        x[:, self.directions] = np.sin(angles)
        return x

    def sources(self, names: Sequence[str]) -> list[str]:
        return [
            *names,
            *(names[i] for i in self.directions),
            *(names[i] for i, _ in self.components),
        ]
