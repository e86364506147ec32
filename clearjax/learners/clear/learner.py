"""CLeaR: each head is updated by its strategy whenever its gate opens."""

from collections.abc import Mapping
from functools import partial
from typing import Generic, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core import random
from clearjax.core.branching import when
from clearjax.core.component import setting
from clearjax.core.rows import Examples, Rows, select, take
from clearjax.learners.base import LOSSES, Counts, Outputs, Trace
from clearjax.learners.clear.architecture import Architecture, head_examples
from clearjax.learners.clear.frozen import Frozen, FrozenState
from clearjax.learners.clear.gate import Gate, GateState
from clearjax.learners.composed import Staged
from clearjax.learners.windows import learn_in_windows
from clearjax.nets.activity import TrainedModel
from clearjax.nets.hooks import Memory, Tracked
from clearjax.nets.schedules import Schedules
from clearjax.nets.training import Training, mean_error, row_errors, split, train
from clearjax.strategies.base import Strategy, Task

WINDOW = 125  # rows that are scored at once


class ClearState(NamedTuple, Generic[Memory]):
    """CLeaR along a stream. Each dict is by head."""

    key: Array
    row: Array  # rows taken since warm-up
    weights: dict[str, Array]
    memory: dict[str, Memory]
    gates: dict[str, GateState]
    counts: dict[str, Counts]
    schedules: Mapping[str, Schedules] = {}  # of a user's optimiser that has any


class Clear(Staged[ClearState[Memory], FrozenState[Tracked]], Generic[Memory, Tracked]):
    """CLeaR: a head's gate collects rows, and once it opens the head trains on them.

    The head's strategy protects what it has learned before. The warm-up is that of `Frozen`.
    """

    architecture: Architecture = Architecture()
    training: Training = Training()
    gate: Gate = Gate()
    train_on: str = setting(
        "novelties", "The buffers that an update trains on.", choices=("novelties", "both")
    )
    strategies: tuple[Strategy[Memory, Tracked], ...] = ()  # one for each head

    @property
    def needs_target(self) -> bool:  # type: ignore[override]
        return not self.architecture.has_autoencoder

    def _unread(self) -> tuple[str, ...]:
        if self.architecture.has_autoencoder:
            return ()
        # This is `periodic_learner`, which has fixed its gate.
        gate = "gate", "novelty_buffer", "familiarity_buffer", "threshold_factor", "train_on"
        return (*gate, "ewc_lambda_autoencoder")

    def sized(self, features: int, outputs: int) -> Self:
        architecture = self.architecture.replace(features=features, outputs=outputs)
        pairs = zip(self.strategies, architecture.heads, strict=False)
        strategies = tuple(strategy.for_head(head) for strategy, head in pairs)
        return self.replace(
            architecture=architecture, gate=self.gate.sized(), strategies=strategies
        )

    def foundation(self) -> Frozen[Memory, Tracked]:
        plain: Frozen[Memory, Tracked] = Frozen(self.architecture, self.training)
        if not any(strategy.tracks_steps for strategy in self.strategies):
            return plain
        trackers = tuple(each if each.tracks_steps else Strategy() for each in self.strategies)
        return plain.replace(trackers=trackers)

    @random.threefry()
    def build_on(self, base: FrozenState[Tracked], key: Array, rows: Rows) -> ClearState[Memory]:
        weights, tracked, counts, schedules = base
        # The foundation used the key's first few children.
        key = random.fold(key, 2**16)
        memory, gates = {}, {}
        for head, strategy in zip(self.architecture.heads, self.strategies, strict=True):
            model = self.architecture.model(head, weights)
            examples = head_examples(head, rows)
            task = Task(model, weights[head], examples, tracked[head], key)
            memory[head] = strategy.remembered(strategy.empty_memory(task), task)
            error = mean_error(model, weights[head], examples)
            gates[head] = self.gate.start(error, examples.x.shape[1], examples.y.shape[1])
        return ClearState(key, jnp.int32(0), weights, memory, gates, counts, schedules)

    @random.threefry()
    def learn(self, state: ClearState[Memory], rows: Rows) -> tuple[ClearState[Memory], Trace]:
        return learn_in_windows(
            state, rows, WINDOW, self._observe, self._due, self._update_due, noted=self._losses
        )

    @property
    def wants_boundaries(self) -> bool:
        """Only its strategies may. The gates go by the errors alone."""
        return any(strategy.wants_boundaries for strategy in self.strategies)

    @random.threefry()
    def end_task(self, state: ClearState[Memory], rows: Rows) -> ClearState[Memory]:
        memory = {}
        # Counted down from the last child of the key, which no window or update reaches.
        key = random.fold(state.key, 2**31 - 1 - state.row)
        for index, head in enumerate(self.architecture.heads):
            strategy, weights = self.strategies[index], state.weights[head]
            model = self.architecture.model(head, state.weights)
            examples, tracked = head_examples(head, rows), strategy.start_tracking(weights)
            task = Task(model, weights, examples, tracked, random.fold(key, index))
            memory[head] = strategy.after_boundary(state.memory[head], task)
        return state._replace(memory=memory)

    def predict(self, state: ClearState[Memory], x: Array) -> Outputs:
        return self.architecture.predict(state.weights, x)

    def probed_network(self, state: ClearState[Memory]) -> TrainedModel:
        return self.architecture.scored_model(state.weights)

    @property
    def _losses(self) -> list[str]:
        return [f"{head}/{kind}" for head in self.architecture.heads for kind in LOSSES]

    def _observe(
        self, state: ClearState[Memory], window: Rows
    ) -> tuple[ClearState[Memory], Array, Trace]:
        """Scores a window, and sorts its rows into the buffers until a gate opens."""
        heads = self.architecture.heads
        both = self.predict(state, jnp.concatenate([window.x, window.ahead]))
        outputs = take(both, slice(WINDOW))
        ahead = take(both, slice(WINDOW, None))
        targets = {head: head_examples(head, window).y for head in heads}
        errors = {head: row_errors(outputs[head], targets[head]) for head in heads}
        opens, watches = {}, {}
        for head in heads:
            opens[head], watches[head] = self.gate.open_after(
                state.gates[head], errors[head], window.mask
            )
        # The first row that opens a gate is the last one these weights may score.
        any_open = jnp.stack(list(opens.values())).any(axis=0)
        taken = window.mask & (jnp.cumsum(any_open) <= 1)

        window_key = random.fold(state.key, 2 * (state.row // WINDOW))
        random_bits = random.bits(window_key, (len(heads), WINDOW))
        gates = {}
        trace = {"prediction": ahead[heads[-1]]}
        for head, bits in zip(heads, random_bits, strict=True):
            gate = state.gates[head]
            rows = Examples(window.x, targets[head], taken)
            gates[head] = self.gate.sorted_in(gate, rows, errors[head], watches[head], bits)
            trace |= {
                f"{head}/error": errors[head],
                f"{head}/threshold": jnp.full(WINDOW, gate.threshold),
                f"{head}/updated": opens[head],
                f"{head}/steps": jnp.full(WINDOW, state.counts[head].steps),
            }
        return state._replace(gates=gates), taken, trace

    def _due(self, state: ClearState[Memory]) -> Array:
        return jnp.stack([self.gate.is_open(gate) for gate in state.gates.values()]).any()

    def _update_due(self, state: ClearState[Memory]) -> tuple[ClearState[Memory], Trace]:
        losses = dict.fromkeys(self._losses, jnp.float32(jnp.nan))
        for head in self.architecture.heads:
            is_open = self.gate.is_open(state.gates[head])
            state, losses = when(is_open, partial(self._update, head=head), (state, losses))
        return state, losses

    def _update(
        self, carry: tuple[ClearState[Memory], Trace], head: str
    ) -> tuple[ClearState[Memory], Trace]:
        """Trains one head on its buffers, lets its strategy remember, and empties its gate."""
        state, losses = carry
        index = self.architecture.heads.index(head)
        strategy = self.strategies[index]
        gate = state.gates[head]
        memory = state.memory[head]
        # Under `vmap` a lane whose gate is shut comes here too. Without rows it takes no turn.
        due = self.gate.is_open(gate)
        model = self.architecture.model(head, state.weights)
        examples = gate.examples().only(due)
        # Odd children of the key serve updates, even ones the windows.
        row_key = random.fold(state.key, 2 * state.row + 1)
        keys = random.split(row_key, 6)  # three for each head
        train_key, split_key, task_key = keys[3 * index : 3 * index + 3]

        if self.train_on == "both":
            training, validation = split(split_key, examples, self.training.validation_fraction)
        else:
            training = gate.novel.examples().only(due)
            validation = gate.familiar.examples()
        weights = state.weights[head]
        earlier = state.schedules.get(head, ())
        weights, tracked, steps, diverged, validation_loss, reached = train(
            self.training,
            train_key,
            model,
            weights,
            training,
            validation,
            strategy,
            memory,
            earlier,
        )
        if earlier:
            state = state._replace(schedules={**state.schedules, head: reached})

        error = mean_error(model, weights, examples)
        learned = strategy.remembered(memory, Task(model, weights, examples, tracked, task_key))
        sound = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(learned)]).all()
        old = state.counts[head]
        counts = Counts(old.updates + 1, old.steps + steps, old.diverged + (diverged | ~sound))
        losses = losses | {
            f"{head}/training_loss": model.mean_loss(weights, training),
            f"{head}/validation_loss": validation_loss,
        }
        state = state._replace(
            weights=state.weights | {head: weights},
            memory=state.memory | {head: select(sound, learned, memory)},
            gates=state.gates | {head: self.gate.restart(gate, error)},
            counts=state.counts | {head: counts},
        )
        return state, losses
