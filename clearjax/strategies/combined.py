"""Two strategies at once, such as Online-EWC with replay."""

from typing import Generic, NamedTuple, Self, TypeVar

from jax import Array

from clearjax.core import random
from clearjax.core.conformance import like, shaped
from clearjax.core.rows import Examples
from clearjax.nets.hooks import Memory, Step, Tracked
from clearjax.nets.networks import Model
from clearjax.strategies.base import Rehearsal, Strategy, Task

Own = TypeVar("Own")


class Both(NamedTuple, Generic[Memory]):
    first: Memory
    second: Memory


class Combined(Strategy[Both[Memory], Both[Tracked]]):
    """Penalties and rehearsals add up. The second adjusts the gradient that the first gave."""

    first: Strategy[Memory, Tracked]
    second: Strategy[Memory, Tracked]

    def for_head(self, head: str) -> Self:
        return self.replace(first=self.first.for_head(head), second=self.second.for_head(head))

    @property
    def tracks_steps(self) -> bool:
        return self.first.tracks_steps or self.second.tracks_steps

    def empty_memory(self, task: Task[Both[Tracked]]) -> Both[Memory]:
        return Both(*(s.empty_memory(own) for s, own in self._with(_own_tasks(task))))

    def remember(self, memory: Both[Memory], task: Task[Both[Tracked]]) -> Both[Memory]:
        pairs = zip(self._with(memory), _own_tasks(task), strict=True)
        return Both(*(s.remembered(kept, own) for (s, kept), own in pairs))

    def penalty(self, memory: Both[Memory], weights: Array) -> Array:
        first, second = (
            shaped((), s.penalty(kept, weights), s.penalty, "a number")
            for s, kept in self._with(memory)
        )
        return first + second

    def rehearsals(
        self, memory: Both[Memory], model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        lists = (s.rehearsals(kept, model, weights, training) for s, kept in self._with(memory))
        return [rehearsal for each in lists for rehearsal in each]

    def adjust_gradient(self, memory: Both[Memory], gradient: Array, step: Step) -> Array:
        for (s, kept), key in zip(self._with(memory), random.split(step.key), strict=True):
            gradient = s.adjust_gradient(kept, gradient, step._replace(key=key))
            shaped(step.weights.shape, gradient, s.adjust_gradient, "a gradient")
        return gradient

    def start_tracking(self, weights: Array) -> Both[Tracked]:
        return Both(self.first.start_tracking(weights), self.second.start_tracking(weights))

    def track(self, tracked: Both[Tracked], gradient: Array, change: Array) -> Both[Tracked]:
        pairs = self._with(tracked)
        return Both(*(like(old, s.track(old, gradient, change), s.track) for s, old in pairs))

    def _with(self, both: Both[Own]) -> list[tuple[Strategy[Memory, Tracked], Own]]:
        return [(self.first, both.first), (self.second, both.second)]


def _own_tasks(task: Task[Both[Tracked]]) -> Both[Task[Tracked]]:
    tracked = task.tracked or (None, None)  # a shared warm-up tracks nothing
    pairs = zip(tracked, random.split(task.key), strict=True)
    return Both(*(task._replace(tracked=own, key=key) for own, key in pairs))  # type: ignore[arg-type]
