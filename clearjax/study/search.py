"""A random search: the same number of settings for each method, drawn from the grid's axes."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clearjax.core.errors import InputError
from clearjax.protocols.base import Cell

# By its name, whether a range is even in the logarithm, and whether it has only whole numbers.
SCALES = {
    "log": (True, False),
    "lin": (False, False),
    "linear": (False, False),
    "int": (False, True),
    "logint": (True, True),
}
DIGITS = 3  # of a drawn number, so that a paper can state it in full
ATTEMPTS = 50  # for each cell that is wanted, as draws may repeat


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    logarithmic: bool
    whole: bool
    kind: type  # of the setting's values

    def __str__(self) -> str:
        scale = next(n for n, form in SCALES.items() if form == (self.logarithmic, self.whole))
        return f"{scale}:{self.low!r}:{self.high!r}"

    def at(self, share: float) -> Any:
        """The value with this share of the range below it."""
        low, high = self.low, self.high + 1 if self.whole else self.high
        value = low * (high / low) ** share if self.logarithmic else low + (high - low) * share
        if self.whole:
            return self.kind(min(math.floor(value), int(self.high)))
        # A narrow range, such as 0.99 to 0.999, needs further digits.
        further = max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return min(max(float(f"{value:.{DIGITS + further}g}"), low), high)


class Search(NamedTuple):
    """What a study has drawn. It is empty for a plain grid."""

    columns: tuple[str, ...] = ()  # of results, whose values are drawn
    cells: Mapping[str, list[Cell]] = {}  # by method
    origin: str = ""  # the axes and the seed, as text


def parse_range(text: str, typed: Callable[[str], Any]) -> Range | None:
    """The range that SCALE:LOW:HIGH stands for, or None for any other value.

    `typed` converts and checks a value of the setting.
    """
    scale, colon, rest = text.partition(":")
    if not (colon and scale in SCALES):
        if re.fullmatch(r"(\w+:)?[-+.\de]+:[-+.\de]+", text):
            raise InputError(f"a range starts with one of {', '.join(SCALES)}, unlike {text!r}")
        return None
    logarithmic, whole = SCALES[scale]
    try:
        low, high = map(float, rest.split(":"))
    except ValueError:
        raise InputError(f"a range looks like {scale}:LOW:HIGH, not {text!r}") from None
    if not -math.inf < low < high < math.inf or (logarithmic and low <= 0):
        needs = "0 < LOW < HIGH" if logarithmic else "LOW < HIGH"
        raise InputError(f"the range {text} needs finite ends with {needs}")
    if whole and (low % 1 or high % 1):
        raise InputError(f"the ends of {text} must be whole numbers")
    kind, _ = (type(typed(str(int(end) if whole else end))) for end in (low, high))
    return Range(low, high, logarithmic, whole or kind is not float, kind)


def varies(values: Sequence[Any]) -> bool:
    return len(values) > 1 or any(isinstance(value, Range) for value in values)


def draw(axes: Mapping[str, Sequence[Any]], count: int, seed: int) -> list[Cell]:
    """So many different cells, or all of them if there are fewer.

    A value depends only on the seed, the setting's name and the draw's number. So methods that
    share a setting try the same values, and a larger count adds to a smaller one's cells.
    """
    cells: dict[Cell, None] = {}
    for attempt in range(ATTEMPTS * count):
        cell = tuple((c, _value(values, _share(seed, c, attempt))) for c, values in axes.items())
        cells[cell] = None
        if len(cells) == count:
            break
    return list(cells)


def _value(values: Sequence[Any], share: float) -> Any:
    """Each entry of an axis is as likely as any other, be it a value or a range."""
    place, within = divmod(share * len(values), 1)
    value = values[int(place)]
    return value.at(within) if isinstance(value, Range) else value


def _share(seed: int, column: str, attempt: int) -> float:
    """Uniform in [0, 1). Unlike a library's generator, a hash is the same in every version."""
    name = column.rpartition(":")[2]
    digest = hashlib.sha256(f"{seed},{name},{attempt}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48
