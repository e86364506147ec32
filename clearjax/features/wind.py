"""Wind as a learner needs it: a speed from its components, components from a direction."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.text import plain
from clearjax.features.encoding import Encoding
from clearjax.features.layout import Input

NO_DIRECTIONS = "none"  # as the value of --directions

_EAST = re.compile(r"(?<![a-z])u(?![a-z])|(?<![a-z])u(?=wind|wnd|grd)")
# Whole words only: "direct" radiation and "redirects" are no directions.
_DIRECTION = re.compile(
    r"(w|wind|wave|gust)?(directions?|direc|direcci[oó]n|direç[aã]o|richtung)|(w|wind|wnd)dir|wd"
)
# "dir" may be short for "direct" too, so it needs to stand alone or beside one of these.
_OF_A_DIRECTION = {"w", "wind", "wnd", "gust", "wave", "nacelle", "deg", "degrees"}


class Wind(NamedTuple):
    """The places of wind's columns among the encoded ones."""

    components: Sequence[tuple[int, int]] = ()  # such as U100 and V100
    directions: Sequence[int] = ()  # in degrees

    @classmethod
    def find(
        cls,
        encoding: Encoding,
        x: np.ndarray,
        observed: Collection[str] = (),
        directions: Collection[str] = (),
    ) -> Self:
        """By their names and, for directions, their range; unless `directions` names those."""
        numbers = {
            each.source: place
            for place, each in enumerate(encoding.inputs)
            if encoding.categories[each.source] is None
        }
        places = {plain(name): place for name, place in numbers.items()}
        past = set(map(plain, observed))
        components = []
        for east, place in places.items():
            north = _EAST.sub("v", east)
            if north != east and north in places and (east in past) == (north in past):
                components.append((place, places[north]))
        if directions:
            return cls(components, _named_directions(directions, places, encoding))
        found = [
            place
            for name, place in numbers.items()
            if _names_a_direction(name) and _spans_degrees(x[:, place])
        ]
        return cls(components, found)

    def apply(self, x: np.ndarray) -> np.ndarray:
        """A direction becomes its sine, and its cosine and the speeds follow the other columns."""
        if not (self.components or self.directions):
            return x
        angles = np.radians(x[:, list(self.directions)])
        speeds = [np.hypot(x[:, east], x[:, north]) for east, north in self.components]
        x = np.column_stack([x, np.cos(angles), *speeds])
        x[:, list(self.directions)] = np.sin(angles)
        return x

    def inputs(self, encoded: list[Input]) -> list[Input]:
        """The columns that `apply` gives."""
        inputs = list(encoded)
        for place in self.directions:
            name, source = encoded[place].name, encoded[place].source
            inputs[place] = Input(f"sin {name}", source)
            inputs.append(Input(f"cos {name}", source))
        for east, north in self.components:
            name = f"speed of {encoded[east].name} and {encoded[north].name}"
            inputs.append(Input(name, encoded[east].source))
        return inputs


def _names_a_direction(name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = set(re.findall(r"[^\W\d_]{2,}|\bw\b", plain(spaced).replace("_", " ")))
    if any(_DIRECTION.fullmatch(word) for word in words):
        return True
    return words == {"dir"} or ("dir" in words and bool(words & _OF_A_DIRECTION))


def _spans_degrees(values: np.ndarray) -> bool:
    return bool(np.nanmin(values) >= 0 and 90 < np.nanmax(values) <= 360)


def _named_directions(
    names: Collection[str], places: dict[str, int], encoding: Encoding
) -> list[int]:
    wanted = {plain(name) for name in names}
    passed_over = {NO_DIRECTIONS, *map(plain, encoding.left_out)}
    for name in names:
        if plain(name) not in places and plain(name) not in passed_over:
            raise InputError(f"--directions: {name!r} is no input that holds numbers")
    return [place for name, place in places.items() if name in wanted]
