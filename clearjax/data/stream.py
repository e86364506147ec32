"""A stream of rows in time order, cut into the three phases."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import chex
import numpy as np

from clearjax.core.errors import InputError

Sizes = tuple[float, float, float]  # of the phases as asked for: rows, or fractions


class TooShort(InputError):
    """A stream has fewer rows than its phases need."""


class Phases(NamedTuple):
    """Rows in each phase."""

    warmup: int
    update: int
    evaluation: int

    @property
    def seen(self) -> int:
        return self.warmup + self.update

    @property
    def total(self) -> int:
        return self.seen + self.evaluation

    @classmethod
    def fit(cls, wanted: Sizes, rows: int, name: str) -> Self:
        """Phases for a stream of this many rows. A size below 1 is a fraction of the stream."""
        for field, size in zip(cls._fields, wanted, strict=True):
            if size <= 0 or (size > 1 and size % 1):
                raise InputError(f"{field} must be a number of rows or a fraction, not {size:g}")
        sizes = [size * rows if size < 1 else size for size in wanted]
        if max(wanted) < 1 and sum(wanted) > 1 + 1e-9:
            raise InputError(f"the phases' fractions add up to {sum(wanted):g}, more than 1")
        phases = cls(*map(int, np.diff(np.rint(np.cumsum([0, *sizes])))))
        if min(phases) < 1 or phases.total > rows:
            raise TooShort(f"{name} has {rows:,} usable rows; {phases._advice(rows)}")
        return phases

    def _advice(self, rows: int) -> str:
        if rows < 3:
            return "each of the three phases needs one at least"
        warmup, evaluation = self.warmup, self.evaluation
        if not 0 < 2 * min(warmup, evaluation) <= warmup + evaluation <= rows / 2:
            warmup = evaluation = max(1, rows // 10)
        need = f"the phases need {self.total:,}" if self.total > rows else "a phase would be empty"
        flags = f"--warmup={warmup} --update={rows - warmup - evaluation} --evaluation={evaluation}"
        return f"{need}. These would fit: {flags}"


class IncompleteRows(NamedTuple):
    """Rows that lack an input. They are learned, but neither counted in a phase nor scored."""

    x: np.ndarray  # NaN where it is missing
    y: np.ndarray
    before: np.ndarray  # the complete row that comes next after each


@dataclass(frozen=True, eq=False)
class Stream:
    """Finite float64 rows in their own units, exactly as many as the phases need."""

    x: np.ndarray
    y: np.ndarray  # (rows, 0) when there is no target
    phases: Phases
    features: tuple[str, ...]  # a name for each column of x; an encoded text column repeats
    target: str = ""
    arrives_scaled: bool = False
    from_target: tuple[int, ...] = ()  # columns of x that are means of earlier targets
    incomplete: IncompleteRows | None = None  # among the warm-up and update rows

    def __post_init__(self) -> None:
        chex.assert_shape(self.x, (self.phases.total, len(self.features)))
        chex.assert_shape(self.y, (self.phases.total, None))

    def without(self, feature: str) -> Self:
        """The same shape, so the same compiled programs, with one feature held at zero."""
        return self.with_zeros(np.array(self.features) == feature)

    def with_zeros(self, columns: np.ndarray) -> Self:
        return self.mapped(lambda x, y, rows: (np.where(columns, 0.0, x), y))

    def mapped(self, change: Callable[..., tuple[np.ndarray, np.ndarray]]) -> Self:
        """With `change(x, y, rows)` as its x and y, where `rows` is each one's place."""
        x, y = change(self.x, self.y, np.arange(len(self.x)))
        incomplete = self.incomplete
        if incomplete:
            incomplete = IncompleteRows(*change(*incomplete), incomplete.before)
        return replace(self, x=x, y=y, incomplete=incomplete)


class Source(NamedTuple):
    """A named stream for each seed. Recorded data gives every seed the same one."""

    name: str
    sha256: str
    stream: Callable[[int], Stream]
    file: str = ""  # that it was read from
    dataset: str = ""  # that it belongs to, in a study of several
    from_code: bool = False  # a user's, which may give other numbers tomorrow

    def seed_hash(self, seed: int) -> str:
        """A hash of all the numbers that a user's code gives this seed; empty for other data."""
        if not self.from_code:
            return ""
        stream = self.stream(seed)
        values = np.hstack([stream.x, stream.y])
        # As float32, because the last bit of a sine differs between machines. The differences
        # from the first row keep what a large offset would blur.
        with np.errstate(over="ignore"):
            rounded = np.vstack([values, values - values[0]]).astype(np.float32)
        return hashlib.sha256(rounded.tobytes()).hexdigest()[:16]

    @classmethod
    def recorded(cls, name: str, sha256: str, stream: Stream) -> Self:
        return cls(name, sha256, partial(_same_for_all, stream))


def _same_for_all(stream: Stream, seed: int) -> Stream:
    return stream
