"""The base of all strategies."""

from typing import Generic, NamedTuple, Self, cast

from jax import Array

from clearjax.core.conformance import like
from clearjax.core.rows import Examples
from clearjax.nets.hooks import Hooks, Memory, Rehearsal, Tracked
from clearjax.nets.networks import Model

__all__ = ["Lesson", "Rehearsal", "Strategy", "Task"]


class Task(NamedTuple, Generic[Tracked]):
    """A training that has just ended: the warm-up or an update.

    >>> clearjax.Task._fields
    ('model', 'weights', 'examples', 'tracked', 'key')
    """

    model: Model  # `model(weights, x)` gives the outputs
    weights: Array  # (parameters,)
    examples: Examples  # the warm-up rows, or both buffers; raw, because the encoder moves
    tracked: Tracked
    key: Array


Lesson = Task  # its name in release 1


class Strategy(Hooks[Memory, Tracked]):
    """What protects a network from forgetting. As it stands it is plain fine-tuning.

    Its fields are its settings. `empty_memory` and `remember` say what it keeps between
    trainings; `penalty`, `rehearsals`, `adjust_gradient`, `start_tracking` and `track` act within
    one. `first + second` is a strategy that does both.

    >>> class Decay(clearjax.Strategy):
    ...     rate: float = 0.5
    ...     def penalty(self, memory, weights):
    ...         return self.rate * (weights**2).sum()
    >>> float(Decay().penalty(None, np.ones(4)))
    2.0
    """

    def empty_memory(self, task: Task[Tracked]) -> Memory:
        """The memory before the first task. It has the shapes of every later one."""
        return cast(Memory, None)

    def remember(self, memory: Memory, task: Task[Tracked]) -> Memory:
        """The memory after a task."""
        return memory

    def for_head(self, head: str) -> Self:
        """The strategy as it acts on the "autoencoder" or the "predictor"."""
        return self

    def __add__(self, other: "Strategy[Memory, Tracked]") -> "Strategy[Memory, Tracked]":
        from clearjax.strategies.combined import Combined  # which is a strategy itself

        return cast(Self, Combined(self, other))

    def remembered(self, memory: Memory, task: Task[Tracked]) -> Memory:
        """`remember`, checked."""
        return like(memory, self.remember(memory, task), self.remember, "`empty_memory`")

    @property
    def tracks_steps(self) -> bool:
        """If so it must watch the warm-up too, which it then cannot share."""
        return type(self).track is not Hooks.track
