"""Tasks as a learner gets them: in order, scaled by the rows of its warm-up, and padded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clearjax import probes
from clearjax.core.rows import Rows, concatenate_on_host, masked_rows, padded, take
from clearjax.features.scaling import Scaling
from clearjax.protocols.phases.feed import sound_rows
from clearjax.protocols.tasks.sequence import Sample, TaskRows, TaskSequence


class Stage(NamedTuple):
    """Rows to learn, and the scaling once they are learned."""

    rows: Rows
    scaling: Scaling


class CurvePoint(NamedTuple):
    """A point of a curve."""

    stop: int  # the training rows up to it, with those of the first task
    row: int  # its place on the curve


@dataclass(frozen=True, eq=False)
class TaskFeed:
    """A sequence in one order. Lanes may share one. No stage reads a test row."""

    tasks: tuple[TaskRows, ...]
    # The rows that each place is padded to. They are the same in every order that can be drawn,
    # so all seeds share their programs.
    sizes: tuple[int, ...]
    arrives_scaled: bool
    shuffled: bool

    @classmethod
    def of(cls, sequence: TaskSequence, seed: int | None = None) -> Self:
        """In the data's order, or in the one that this seed draws."""
        tasks, sizes = sequence.tasks, sequence.lengths
        if seed is not None:
            order = np.random.default_rng([seed, 2]).permutation(len(tasks))
            tasks, sizes = tuple(tasks[place] for place in order), (max(sizes),) * len(sizes)
        return cls(tasks, sizes, sequence.arrives_scaled, shuffled=seed is not None)

    @cached_property
    def in_turn(self) -> list[Stage]:
        """The warm-up on the first task, and then each further task."""
        stages = [self._warm_up(_sound(self.tasks[0]), self.sizes[0])]
        for task, size in zip(self.tasks[1:], self.sizes[1:], strict=True):
            stages.append(_stage(stages[-1].scaling, task.training, size))
        return stages

    def readings(self, place: int) -> list[CurvePoint]:
        """Those along a task after the first. Each task has as many, the last one at its end.

        In a drawn order, rows are numbered as if the tasks were equally long, so that the seeds'
        curves line up.
        """
        lengths = [len(task.training.x) for task in self.tasks]
        shown = [sum(lengths) // len(lengths)] * len(lengths) if self.shuffled else lengths
        count = math.ceil(len(probes.reading_rows(sum(shown[1:]))) / (len(lengths) - 1))
        count = min(count, *lengths)
        start, shown_start = sum(lengths[:place]), sum(shown[:place])
        return [
            CurvePoint(
                start + lengths[place] * number // count,
                shown_start + shown[place] * number // count,
            )
            for number in range(1, count + 1)
        ]

    @cached_property
    def stream(self) -> Rows:
        """The stages in turn as one block, with a row for each training row."""
        pairs = zip(self.in_turn, self.tasks, strict=True)
        return concatenate_on_host([take(s.rows, slice(len(t.training.x))) for s, t in pairs])

    def alone(self, place: int) -> Stage:
        """A warm-up on one task."""
        return self._warm_up(_sound(self.tasks[place]), max(self.sizes))

    @cached_property
    def together(self) -> Stage:
        """A warm-up on all tasks, mixed.

        Each task counts the same in the average error, so a shorter one's rows are repeated.
        """
        size = max(self.sizes)
        rows = Sample.joined([_stretched(_sound(task), size) for task in self.tasks])
        order = np.random.default_rng(0).permutation(len(rows.x))
        return self._warm_up(Sample(rows.x[order], rows.y[order]), len(order))

    @cached_property
    def training(self) -> Sample:
        return Sample.joined([task.training for task in self.tasks])

    @cached_property
    def test(self) -> Sample:
        return Sample.joined([task.test for task in self.tasks])

    @cached_property
    def training_places(self) -> np.ndarray:
        """The place of each training row's task."""
        return _places([task.training for task in self.tasks])

    @cached_property
    def test_places(self) -> np.ndarray:
        return _places([task.test for task in self.tasks])

    @cached_property
    def untrained(self) -> np.ndarray:
        """What a model that has learned nothing predicts: zero, once the warm-up is centred."""
        mean = _sound(self.tasks[0]).target.mean(axis=0)
        return np.broadcast_to(mean, self.test.target.shape)

    def _warm_up(self, rows: Sample, size: int) -> Stage:
        if self.arrives_scaled:
            return _stage(Scaling.identity(rows.x.shape[1], rows.y.shape[1]), rows, size)
        return _stage(Scaling.fit(*rows), rows, size)


def _stage(scaling: Scaling, rows: Sample, size: int) -> Stage:
    scale, x = scaling.x.learning(rows.x)
    scaled = masked_rows(x, scaling.y.apply(rows.y), x)
    return Stage(padded(scaled, size), scaling._replace(x=scale))


def _sound(task: TaskRows) -> Sample:
    x, y = task.training
    sound = sound_rows(x, y)
    return Sample(x[sound], y[sound])


def _stretched(rows: Sample, size: int) -> Sample:
    evenly = np.arange(size) * len(rows.x) // size
    return Sample(rows.x[evenly], rows.y[evenly])


def _places(samples: Sequence[Sample]) -> np.ndarray:
    return np.repeat(np.arange(len(samples)), [len(sample.x) for sample in samples])
