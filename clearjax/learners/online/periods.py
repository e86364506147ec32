"""How a strategy against forgetting acts on a stream of steps: each period of rows is a task."""

from typing import Generic, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core import random
from clearjax.core.branching import when
from clearjax.core.rows import Examples, take
from clearjax.nets.hooks import (
    Memory,
    Step,
    Tracked,
    checked_gradient,
    checked_penalty,
    checked_track,
)
from clearjax.nets.networks import Model
from clearjax.strategies.base import Strategy, Task


class Protection(NamedTuple, Generic[Memory, Tracked]):
    """What a strategy knows of the periods so far. Weights are one vector, as in a training."""

    memory: Memory
    tracked: Tracked
    weights: Array  # at the start of this period
    examples: Examples  # of this period, as (steps, batch, ...)

    @classmethod
    def start(
        cls, strategy: Strategy[Memory, Tracked], step: Step, batch: Examples, steps: int
    ) -> Self:
        """Before the first period, which has so many steps on such batches."""
        examples = jax.tree.map(lambda a: jnp.zeros((steps, *a.shape), a.dtype), batch)
        tracked = jax.tree.map(jnp.asarray, strategy.start_tracking(step.weights))
        task = Task(step.model, step.weights, _rows(examples), tracked, step.key)
        return cls(strategy.empty_memory(task), tracked, step.weights, examples)

    def rehearsed(
        self, strategy: Strategy[Memory, Tracked], step: Step, batch: Examples, number: Array
    ) -> Array:
        """The loss on a batch from each of the strategy's rehearsals; 0 in the first period."""
        total = jnp.float32(0)
        rehearsals = strategy.rehearsals(self.memory, step.model, self.weights, batch)
        for index, (pool, strength) in enumerate(rehearsals):
            ranks = random.below(random.fold(step.key, index), batch.weight.shape, pool.count())
            drawn = take(pool, jnp.searchsorted(jnp.cumsum(pool.weight > 0), ranks + 1))
            total += strength * step.model.mean_loss(step.weights, drawn)
        return jnp.where(number < len(self.examples.x), 0, total)

    def penalty(self, strategy: Strategy[Memory, Tracked], weights: Array) -> Array:
        return 1.0 * checked_penalty(strategy, self.memory, weights)  # it may be an int

    def adjusted(self, strategy: Strategy[Memory, Tracked], step: Step, gradient: Array) -> Array:
        whole = gradient + jax.grad(lambda weights: self.penalty(strategy, weights))(step.weights)
        return checked_gradient(strategy, self.memory, whole, step)

    def tracking(self, strategy: Strategy[Memory, Tracked], gradient: Array, change: Array) -> Self:
        return self._replace(tracked=checked_track(strategy, self.tracked, gradient, change))

    def after(
        self, strategy: Strategy[Memory, Tracked], step: Step, batch: Examples, number: Array
    ) -> Self:
        """With the batch of the step of that number. At a period's end the strategy remembers."""
        place = number % len(self.examples.x)
        examples = jax.tree.map(lambda held, new: held.at[place].set(new), self.examples, batch)

        def remember(now: Self) -> Self:
            task = Task(step.model, step.weights, _rows(now.examples), now.tracked, step.key)
            return now._replace(
                memory=strategy.remembered(now.memory, task),
                tracked=strategy.start_tracking(step.weights),
                weights=step.weights,
            )

        return when(place == len(examples.x) - 1, remember, self._replace(examples=examples))

    def at_boundary(
        self,
        strategy: Strategy[Memory, Tracked],
        model: Model,
        weights: Array,
        examples: Examples,
        key: Array,
    ) -> Self:
        task = Task(model, weights, examples, strategy.start_tracking(weights), key)
        return self._replace(memory=strategy.after_boundary(self.memory, task))


def _rows(batches: Examples) -> Examples:
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), batches)
