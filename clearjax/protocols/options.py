"""What a user says about a study's protocol. Apart from the protocols, which are slow to import."""

import itertools
import re
from dataclasses import dataclass

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option

MOST_TASKS = 1000
MOST_ROWS = 2 * 10**9  # steps are counted in 32 bits
DEFAULT_SPLIT = (0.2, 0.05, 0.75)


@dataclass(frozen=True, kw_only=True)
class ProtocolChoice(Options):
    """Protocol"""

    protocol: str = option(
        "phases",
        "A warm-up, updates and an evaluation; a sequence of tasks; or every row predicted and "
        "then learned.",
        choices=("phases", "tasks", "prequential"),
    )


@dataclass(frozen=True, kw_only=True)
class PrequentialOptions(Options):
    """Every row predicted and then learned (--protocol=prequential)"""

    split: tuple[str, ...] = option(
        (),
        "TRAIN,VALIDATION,TEST in rows or fractions: the warm-up, the rows that choose settings, "
        "and those that are scored. By default 0.2,0.05,0.75.",
    )
    scaling: str = option(
        "standard",
        "Standardise by the training rows, or leave the data as they are.",
        choices=("standard", "none"),
    )
    length: int = option(
        0,
        "Rows of slowly_changing; by default a million, or what --split needs.",
        at_least=0,
        at_most=MOST_ROWS,
    )
    trace: bool = option(False, "Keep each unit's row-by-row trace.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.split:
            return
        try:
            sizes = [float(size) for size in self.split]
        except ValueError:
            sizes = []
        given = ",".join(self.split)
        valid = [size for size in sizes if 0 <= size < 1 or (size >= 1 and size % 1 == 0)]
        if len(sizes) != 3 or valid != sizes or not sizes[-1] or sum(sizes) > MOST_ROWS:
            raise InputError(f"--split is TRAIN,VALIDATION,TEST in rows or fractions, not {given}")
        if max(sizes) < 1 and sum(sizes) > 1 + 1e-9:
            raise InputError(f"the fractions of --split={given} add up to more than 1")
        # One spelling, so that equal splits share a folder.
        object.__setattr__(self, "split", tuple(f"{size:.15g}" for size in sizes))

    @property
    def sizes(self) -> tuple[float, ...]:
        """The split as numbers. One below 1 is a fraction of the stream."""
        return tuple(map(float, self.split)) or DEFAULT_SPLIT

    def rows_of(self, rows: int, name: str) -> list[int]:
        """The training, validation and test rows of a stream of this length."""
        sizes = [size * rows if size < 1 else size for size in self.sizes]
        if self.sizes == (0, 0, 1):  # the whole stream, not one row of it
            return [0, 0, rows]
        edges = [round(edge) for edge in itertools.accumulate(sizes, initial=0)]
        parts = [stop - start for start, stop in itertools.pairwise(edges)]
        if edges[-1] > rows or not parts[-1]:
            raise self.too_short(f"{name} has {rows:,} rows")
        return parts

    def too_short(self, cause: str) -> InputError:
        split = ",".join(f"{size:.15g}" for size in self.sizes)
        return InputError(f"{cause}: too few for --split={split}")


@dataclass(frozen=True, kw_only=True)
class WindowOptions(Options):
    """Windows of several channels (--protocol=prequential)"""

    lookback: str = option(
        "",
        "Forecast from a window of so many rows, or of a span such as 4d. --target may then list "
        "several columns, and is all columns of numbers by default.",
    )
    horizon: str = option("1", "The rows, or the span, that each window's forecast covers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("lookback", "horizon") if self.lookback else ():
            length = getattr(self, name).strip()
            if not re.fullmatch(r"[1-9]\d*|[\d.]+ ?[a-zA-Z]+", length):
                raise InputError(
                    f"--{name} is rows, such as 24, or a span, such as 1d; not {length!r}"
                )
            object.__setattr__(self, name, length)


@dataclass(frozen=True, kw_only=True)
class TaskOptions(Options):
    """Tasks (without --task or --tasks, each file of --data is one)"""

    task: str = option("", "The column that names each row's task. It is never a feature.")
    tasks: int = option(
        0, "Cut each stream into this many equal tasks.", at_least=0, at_most=MOST_TASKS
    )
    task_rows: int = option(0, "Use only so many rows of each task; 0 is all.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task and self.tasks:
            raise InputError("give --task=COLUMN or --tasks=N, not both")


@dataclass(frozen=True, kw_only=True)
class TaskOrder(Options):
    """Conditions of tasks"""

    task_order: str = option(
        "given",
        "The tasks' order: as in the data, or drawn for each seed.",
        choices=("given", "shuffled"),
    )
