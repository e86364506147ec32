"""CLeaR's networks, trained once: Instance A, and Baseline when given all rows."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.branching import uneven
from clearjax.core.rows import Examples, Rows
from clearjax.learners.base import AUTOENCODER, PREDICTOR, Counts, Learner
from clearjax.nets.networks import Model, Network
from clearjax.nets.training import Training, split, train
from clearjax.strategies.base import Lesson, Strategy


class Architecture(struct.PyTreeNode):
    """An autoencoder and, where there is a target, a predictor."""

    slope: float
    features: int = struct.field(pytree_node=False)
    outputs: int = struct.field(pytree_node=False)
    encoder_widths: tuple[int, ...] = struct.field(pytree_node=False)
    predictor_widths: tuple[int, ...] = struct.field(pytree_node=False)
    predictor_input: str = struct.field(pytree_node=False)

    @property
    def heads(self) -> tuple[str, ...]:
        return (AUTOENCODER, PREDICTOR) if self.outputs else (AUTOENCODER,)

    def model(self, head: str, weights: dict[str, Array]) -> Model:
        encoder = (self.features, *self.encoder_widths)
        autoencoder = Network(self.slope, encoder + encoder[-2::-1], len(encoder) - 2)
        if head == AUTOENCODER:
            return Model(autoencoder)
        later = (*self.predictor_widths, self.outputs)
        if self.predictor_input == "inputs":
            return Model(Network(self.slope, (self.features, *later)))
        return Model(
            Network(self.slope, (encoder[-1], *later)), (autoencoder, weights[AUTOENCODER])
        )

    def predict(self, weights: dict[str, Array], x: Array) -> dict[str, Array]:
        return {head: self.model(head, weights)(weights[head], x) for head in self.heads}


def head_examples(head: str, rows: Rows) -> Examples:
    x, y = (jnp.where(rows.mask[:, None], part, 0) for part in (rows.x, rows.y))
    return Examples(x, x if head == AUTOENCODER else y, rows.mask.astype(jnp.float32))


class FrozenState(NamedTuple):
    weights: dict[str, Array]
    tracked: dict[str, Any]
    counts: dict[str, Counts]


class Frozen(Learner):
    """Trains the autoencoder, then the predictor, and never changes them."""

    needs_target: ClassVar[bool] = False

    architecture: Architecture
    training: Training
    lockstep: bool = struct.field(pytree_node=False)
    on_all_rows: bool = struct.field(pytree_node=False, default=False)
    watcher: Strategy = Strategy()  # tracks the steps for a learner that builds on this one

    @property
    def offline(self) -> bool:
        return self.on_all_rows

    def warm_up(self, key: Array, rows: Rows) -> FrozenState:
        return uneven(Frozen._warm_up, lockstep=self.lockstep)(self, key, rows)

    def predict(self, state: FrozenState, x: Array) -> dict[str, Array]:
        return self.architecture.predict(state.weights, x)

    def _warm_up(self, key: Array, rows: Rows) -> FrozenState:
        state = FrozenState({}, {}, {})
        split_key, *keys = jax.random.split(key, 5)
        for head in self.architecture.heads:
            model = self.architecture.model(head, state.weights)
            weights = model.network.init(keys.pop())
            examples = head_examples(head, rows)
            parts = split(split_key, examples, self.training.validation_fraction)
            memory = self.watcher.empty_memory(Lesson(model, weights, examples, None, key))
            trained = train(self.training, keys.pop(), model, weights, *parts, self.watcher, memory)
            state.weights[head], state.tracked[head] = trained.weights, trained.tracked
            state.counts[head] = Counts(jnp.int32(0), trained.steps, jnp.int32(trained.diverged))
        return state
