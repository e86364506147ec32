"""The base of all strategies, and the sum of two."""

from typing import Generic, NamedTuple, Self, cast

import jax
from jax import Array

from clearjax.core import random
from clearjax.core.conformance import like
from clearjax.core.rows import Examples
from clearjax.core.user_code import BrokenContract
from clearjax.nets.hooks import (
    Hooks,
    Memory,
    Rehearsal,
    Step,
    Tracked,
    checked_gradient,
    checked_penalty,
    checked_track,
)
from clearjax.nets.layers import ByLayer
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
    one. `before_steps` and `after_step` act in the online learner alone. `first + second` is
    a strategy that does both.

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

    def end_task(self, memory: Memory, task: Task[Tracked]) -> Memory:
        """The memory at a boundary in a study of tasks, for a strategy that wants to know those.

        `remember` follows each training, wherever the gate opens. This follows each of the data's
        tasks, with all of its training rows as `task.examples`, and with nothing tracked.
        """
        return memory

    def before_steps(self, layers: ByLayer) -> Tracked:
        """What `after_step` keeps, before the first step. The layers' inputs have only a shape."""
        return cast(Tracked, None)

    def after_step(self, kept: Tracked, layers: ByLayer, key: Array) -> tuple[Tracked, ByLayer]:
        """What it keeps, and the layers with any new weights and moments, after an online step.

        The dicts are its own, so it may change them in place. The key is new at each step.
        """
        return kept, layers

    def for_head(self, head: str) -> Self:
        """The strategy as it acts on the "autoencoder" or the "predictor"."""
        return self

    def __add__(self, other: "Strategy[Memory, Tracked]") -> "Strategy[Memory, Tracked]":
        return cast(Self, Combined(self, other))

    def remembered(self, memory: Memory, task: Task[Tracked]) -> Memory:
        """What `remember` gives, checked to have the structure of `memory`."""
        return like(memory, self.remember(memory, task), self.remember, "`empty_memory`")

    def after_boundary(self, memory: Memory, task: Task[Tracked]) -> Memory:
        """What `end_task` gives, checked in the same way."""
        return like(memory, self.end_task(memory, task), self.end_task, "`empty_memory`")

    def stepped(self, kept: Tracked, layers: ByLayer, key: Array) -> tuple[Tracked, ByLayer]:
        """What `after_step` gives, checked in the same way."""
        before = jax.tree.map(lambda leaf: leaf, (kept, layers))
        own = jax.tree.map(lambda leaf: leaf, kept)
        result = self.after_step(own, layers, key)
        if not (type(result) is tuple and len(result) == 2):
            raise BrokenContract(self.after_step, "must give what it keeps, and the layers")
        kept, changed = like(before, result, self.after_step)
        return kept, {name: changed[name] for name in layers}  # a tree map would have sorted them

    @property
    def acts_after_steps(self) -> bool:
        """Whether it overrides `after_step`."""
        return type(self).after_step is not Strategy.after_step

    @property
    def acts_in_training(self) -> bool:
        """Whether it overrides a hook that changes a gradient."""
        hooks = "penalty", "rehearsals", "adjust_gradient"
        return any(getattr(type(self), hook) is not getattr(Hooks, hook) for hook in hooks)

    @property
    def wants_boundaries(self) -> bool:
        """Whether it overrides `end_task`."""
        return type(self).end_task is not Strategy.end_task

    @property
    def tracks_steps(self) -> bool:
        """Whether it overrides `track`. It then needs a warm-up of its own to track."""
        return type(self).track is not Hooks.track


class Both(NamedTuple, Generic[Memory]):
    """What each of two combined strategies keeps or tracks."""

    first: Memory
    second: Memory


class Combined(Strategy[Both[Memory], Both[Tracked]]):
    """Two strategies at once, such as Online-EWC with replay.

    Penalties and rehearsals add up. The second adjusts the gradient that the first gave.
    """

    first: Strategy[Memory, Tracked]
    second: Strategy[Memory, Tracked]

    def for_head(self, head: str) -> Self:
        return self.replace(first=self.first.for_head(head), second=self.second.for_head(head))

    @property
    def tracks_steps(self) -> bool:
        return self.first.tracks_steps or self.second.tracks_steps

    @property
    def acts_after_steps(self) -> bool:
        return self.first.acts_after_steps or self.second.acts_after_steps

    @property
    def acts_in_training(self) -> bool:
        return self.first.acts_in_training or self.second.acts_in_training

    def before_steps(self, layers: ByLayer) -> Both[Tracked]:
        return Both(self.first.before_steps(layers), self.second.before_steps(layers))

    def after_step(
        self, kept: Both[Tracked], layers: ByLayer, key: Array
    ) -> tuple[Both[Tracked], ByLayer]:
        first_key, second_key = random.split(key)
        first, layers = self.first.stepped(kept.first, layers, first_key)
        second, layers = self.second.stepped(kept.second, layers, second_key)
        return Both(first, second), layers

    def empty_memory(self, task: Task[Both[Tracked]]) -> Both[Memory]:
        tasks = _own_tasks(task)
        return Both(self.first.empty_memory(tasks.first), self.second.empty_memory(tasks.second))

    def remember(self, memory: Both[Memory], task: Task[Both[Tracked]]) -> Both[Memory]:
        tasks = _own_tasks(task)
        return Both(
            self.first.remembered(memory.first, tasks.first),
            self.second.remembered(memory.second, tasks.second),
        )

    @property
    def wants_boundaries(self) -> bool:
        return self.first.wants_boundaries or self.second.wants_boundaries

    def end_task(self, memory: Both[Memory], task: Task[Both[Tracked]]) -> Both[Memory]:
        tasks = _own_tasks(task)
        return Both(
            self.first.after_boundary(memory.first, tasks.first),
            self.second.after_boundary(memory.second, tasks.second),
        )

    def penalty(self, memory: Both[Memory], weights: Array) -> Array:
        first = checked_penalty(self.first, memory.first, weights)
        second = checked_penalty(self.second, memory.second, weights)
        return first + second

    def rehearsals(
        self, memory: Both[Memory], model: Model, weights: Array, training: Examples
    ) -> list[Rehearsal]:
        first = self.first.rehearsals(memory.first, model, weights, training)
        second = self.second.rehearsals(memory.second, model, weights, training)
        return [*first, *second]

    def adjust_gradient(self, memory: Both[Memory], gradient: Array, step: Step) -> Array:
        first_key, second_key = random.split(step.key)
        first_step, second_step = step._replace(key=first_key), step._replace(key=second_key)
        gradient = checked_gradient(self.first, memory.first, gradient, first_step)
        return checked_gradient(self.second, memory.second, gradient, second_step)

    def start_tracking(self, weights: Array) -> Both[Tracked]:
        return Both(self.first.start_tracking(weights), self.second.start_tracking(weights))

    def track(self, tracked: Both[Tracked], gradient: Array, change: Array) -> Both[Tracked]:
        return Both(
            checked_track(self.first, tracked.first, gradient, change),
            checked_track(self.second, tracked.second, gradient, change),
        )


def _own_tasks(task: Task[Both[Tracked]]) -> Both[Task[Tracked]]:
    """The task as each of the two sees it: with what it tracked itself, and a key of its own."""
    tracked = task.tracked
    if tracked is None:  # a shared warm-up tracks nothing
        tracked = Both(None, None)
    first_key, second_key = random.split(task.key)
    return Both(
        Task(task.model, task.weights, task.examples, tracked.first, first_key),
        Task(task.model, task.weights, task.examples, tracked.second, second_key),
    )
