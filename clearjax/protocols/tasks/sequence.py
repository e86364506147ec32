"""A stream as a sequence of tasks, each with rows to learn and rows to test on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from clearjax.core.errors import InputError
from clearjax.protocols.options import MOST_TASKS

ROWS_A_TEST_ROW = 5

Places = tuple[np.ndarray, np.ndarray]  # of a task's training rows, and of its test rows


class Sample(NamedTuple):
    """Finite float64 rows in their own units."""

    x: np.ndarray
    y: np.ndarray  # (rows, 0) when there is no target

    @property
    def target(self) -> np.ndarray:
        """What errors are measured from. Without a target, the inputs are reconstructed."""
        return self.y if self.y.shape[1] else self.x

    @classmethod
    def joined(cls, samples: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*samples, strict=True)))


class TaskRows(NamedTuple):
    """One task. Its test rows are never learned."""

    name: str
    training: Sample
    test: Sample


@dataclass(frozen=True, eq=False)
class TaskSequence:
    """Tasks with the same columns, in the data's order."""

    tasks: tuple[TaskRows, ...]
    features: tuple[str, ...]  # a name for each column of x; an encoded text column repeats
    target: str = ""
    arrives_scaled: bool = False

    @property
    def outputs(self) -> int:
        return self.tasks[0].training.y.shape[1]

    @property
    def lengths(self) -> tuple[int, ...]:
        """Each task's training rows."""
        return tuple(len(task.training.x) for task in self.tasks)

    def without(self, feature: str) -> Self:
        """The same shape, so the same compiled programs, with one feature held at zero."""

        def hidden(sample: Sample) -> Sample:
            return sample._replace(x=np.where(np.array(self.features) == feature, 0.0, sample.x))

        tasks = (TaskRows(t.name, hidden(t.training), hidden(t.test)) for t in self.tasks)
        return replace(self, tasks=tuple(tasks))


def equal_parts(rows: int, count: int) -> dict[str, np.ndarray]:
    """The places of each of so many consecutive tasks, which are named from 1."""
    parts = np.array_split(np.arange(rows), count)
    return {str(number): part for number, part in enumerate(parts, 1)}


def by_label(codes: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
    """The places of each code's rows, under the name of its first row and in that row's order."""
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    places = np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1])
    return {names[firsts[index]]: places[index] for index in np.argsort(firsts)}


def held_out(tasks: dict[str, np.ndarray], most_rows: int, stream: str) -> dict[str, Places]:
    """Each task's places, parted so that the last fifth are its test rows."""
    if not 2 <= len(tasks) <= MOST_TASKS:
        raise InputError(f"{stream} has {len(tasks):,} task(s); 2 to {MOST_TASKS:,} will do")
    parted = {}
    for name, places in tasks.items():
        used = places[:most_rows] if most_rows else places
        if len(used) < ROWS_A_TEST_ROW:
            raise InputError(
                f"{stream}: task {name!r} has {len(used)} row(s), "
                f"and a task needs {ROWS_A_TEST_ROW} so that one is a test row"
            )
        cut = len(used) - len(used) // ROWS_A_TEST_ROW
        parted[name] = used[:cut], used[cut:]
    return parted


def tasks_at(rows: Sample, places: dict[str, Places], stream: str) -> tuple[TaskRows, ...]:
    """The tasks that have these places, without the rows that lack an input."""
    complete = np.isfinite(rows.x).all(axis=1)
    tasks = []
    for name, parts in places.items():
        training, test = (part[complete[part]] for part in parts)
        if not (len(training) and len(test)):
            kind = "test" if len(training) else "training"
            raise InputError(f"{stream}: every {kind} row of task {name!r} lacks a feature")
        samples = (Sample(rows.x[part], rows.y[part]) for part in (training, test))
        tasks.append(TaskRows(name, *samples))
    return tuple(tasks)
