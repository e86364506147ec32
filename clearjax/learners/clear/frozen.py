"""CLeaR's networks, trained once: Instance A, and Baseline when given all rows."""

from collections.abc import Mapping
from typing import ClassVar, Generic, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from clearjax.core import random
from clearjax.core.component import derived
from clearjax.core.rows import Rows
from clearjax.learners.base import Counts, Learner, Outputs
from clearjax.learners.clear.architecture import Architecture, head_examples
from clearjax.nets.activity import TrainedModel
from clearjax.nets.hooks import Memory, Tracked
from clearjax.nets.schedules import Schedules
from clearjax.nets.training import Training, split, train
from clearjax.strategies.base import Strategy, Task


class FrozenState(NamedTuple, Generic[Tracked]):
    """What the warm-up gave, by head."""

    weights: dict[str, Array]
    tracked: dict[str, Tracked]
    counts: dict[str, Counts]
    schedules: Mapping[str, Schedules] = {}  # of a user's optimiser that has any


class Frozen(Learner[FrozenState[Tracked]], Generic[Memory, Tracked]):
    """Trains the autoencoder, then the predictor, and never changes them."""

    needs_target: ClassVar[bool] = False

    architecture: Architecture = Architecture()
    training: Training = Training()
    on_all_rows: bool = derived(False)
    # One for each head, to track the steps for a learner that builds on this one.
    trackers: tuple[Strategy[Memory, Tracked], ...] = (Strategy(), Strategy())

    @property
    def offline(self) -> bool:
        return self.on_all_rows

    def sized(self, features: int, outputs: int) -> Self:
        sized = self.architecture.replace(features=features, outputs=outputs)
        return self.replace(architecture=sized)

    @random.threefry()
    def warm_up(self, key: Array, rows: Rows) -> FrozenState[Tracked]:
        state = FrozenState[Tracked]({}, {}, {})
        schedules = {}
        split_key, task_key, *keys = random.split(key, 6)
        for head, tracker in zip(self.architecture.heads, self.trackers, strict=False):
            model = self.architecture.model(head, state.weights)
            weights = model.network.init(keys.pop())
            examples = head_examples(head, rows)
            parts = split(split_key, examples, self.training.validation_fraction)
            untrained = Task(model, weights, examples, tracker.start_tracking(weights), task_key)
            memory = tracker.empty_memory(untrained)
            trained = train(self.training, keys.pop(), model, weights, *parts, tracker, memory)
            state.weights[head] = trained.weights
            state.tracked[head] = trained.tracked
            state.counts[head] = Counts(jnp.int32(0), trained.steps, jnp.int32(trained.diverged))
            if trained.schedules:
                schedules[head] = trained.schedules
        return state._replace(schedules=schedules)

    def predict(self, state: FrozenState[Tracked], x: Array) -> Outputs:
        return self.architecture.predict(state.weights, x)

    def probed_network(self, state: FrozenState[Tracked]) -> TrainedModel:
        return self.architecture.scored_model(state.weights)
