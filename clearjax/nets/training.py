"""The one training loop: steps on shuffled batches, stopped early on validation rows."""

import math
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from clearjax.core import loops, random
from clearjax.core.component import Component, derived, setting
from clearjax.core.conformance import shaped
from clearjax.core.rows import Examples, concatenate, front_first, in_batches, pad, select, take
from clearjax.nets import schedules
from clearjax.nets.flax_network import FlaxNetwork, as_vector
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
from clearjax.nets.networks import AnyNetwork, Model
from clearjax.nets.schedules import Schedules

# Rows scored at once: few enough to stay in a CPU's cache and to skip most padding.
SCORING_BATCH = 200
# A validation error this many times the data's mean square has diverged, even while it is finite.
DIVERGENCE = 1e4

# A transformation, or a function from the learning rate to one.
Optimizer: TypeAlias = (
    optax.GradientTransformation | Callable[[float], optax.GradientTransformation]
)


class Training(Component):
    """The settings of the training loop, and its optimiser."""

    learning_rate: float = setting(1e-3, "The optimiser's step size.", above=0)
    batch_size: int = setting(32, "Rows in a training batch.", static=True, at_least=1)
    max_epochs: int = setting(512, "Most epochs in one training.", at_least=1)
    patience: int = setting(30, "Epochs without a better validation error to stop at.", at_least=1)
    validation_fraction: float = setting(
        0.2, "Share of the rows held out in warm-up.", static=True, at_least=0, below=1
    )
    optimizer: Optimizer | None = derived(None)  # by default Adam

    def _unread(self) -> tuple[str, ...]:
        if isinstance(self.optimizer, optax.GradientTransformation):
            return ("learning_rate",)  # it has its own
        return ()

    def _corrections(self) -> tuple[str, ...]:
        if self.optimizer is None:
            return ()
        try:
            state = jax.eval_shape(self._given().init, {"weights": np.zeros((2, 2), np.float32)})
        except Exception:  # its masks need the network's own tree, so it may have one
            return ("schedules go on",)
        return ("schedules go on",) if schedules.within(state) else ()

    def _given(self) -> optax.GradientTransformationExtraArgs:
        given = self.optimizer(self.learning_rate) if callable(self.optimizer) else self.optimizer
        return optax.with_extra_args_support(given)

    def on_vector(self, network: AnyNetwork) -> optax.GradientTransformationExtraArgs:
        """The optimiser for flat weights. A user's sees the network's own tree, for its masks."""
        if self.optimizer is None:
            return optax.adam(self.learning_rate)
        given, tree = self._given(), network.parameters

        def init(weights: Array) -> optax.OptState:
            return given.init(tree(weights))

        def update(
            gradient: Array,
            state: optax.OptState,
            weights: Array,
            *,
            objective: Callable[[Array], Array],
        ) -> tuple[Array, optax.OptState]:
            statistics = weights[len(as_vector(tree(weights))) :]  # they are not the optimiser's
            change, state = given.update(
                tree(gradient),
                state,
                tree(weights),
                value=objective(weights),
                grad=tree(gradient),
                value_fn=lambda parameters: objective(as_vector((parameters, statistics))),
            )
            return as_vector((change, jnp.zeros_like(statistics))), state

        return optax.GradientTransformationExtraArgs(init, update)


class Trained(NamedTuple, Generic[Tracked]):
    """What one training gives: its best weights, and how it went."""

    weights: Array
    tracked: Tracked  # on the way to these weights
    steps: Array
    diverged: Array
    validation_loss: Array
    schedules: Schedules  # after the last step


class _Iterate(NamedTuple, Generic[Tracked]):
    """What changes at every step."""

    weights: Array
    optimiser: optax.OptState
    tracked: Tracked


class _TrainingState(NamedTuple, Generic[Tracked]):
    """What changes at every epoch."""

    iterate: _Iterate[Tracked]
    best: tuple[Array, Tracked]  # the weights, and what was tracked on the way to them
    best_error: Array
    best_epoch: Array
    epoch: Array
    diverged: Array


def split(key: Array, examples: Examples, validation_fraction: float) -> tuple[Examples, Examples]:
    """Random training and validation parts, each no longer than it could have to be."""

    def held_out(rows: Any, numpy: Any) -> Any:
        share = numpy.round(numpy.float32(rows) * numpy.float32(validation_fraction))
        return numpy.clip(numpy.int32(share), 0, numpy.maximum(rows - 1, 0))

    most = int(held_out(len(examples.x), np))  # a shape, so by NumPy
    shuffled = _shuffled(key, examples)
    cut = held_out(examples.count(), jnp)
    training = take(shuffled, cut + jnp.arange(len(examples.x) - most))
    return training, take(shuffled, slice(most)).only(jnp.arange(most) < cut)


def row_errors(prediction: Array, target: Array) -> Array:
    """Each row's mean squared error, (rows,)."""
    return jnp.mean(jnp.square(prediction - target), axis=-1)


def mean_error(model: Model, weights: Array, examples: Examples) -> Array:
    """The weighted mean squared error on raw rows, whatever the model's loss."""
    errors = row_errors(model(weights, examples.x), examples.y)
    return jnp.sum(examples.weight * errors) / examples.weight.sum()


@jax.jit
def train(
    settings: Training,
    key: Array,
    model: Model,
    weights: Array,
    training: Examples,
    validation: Examples,
    strategy: Hooks[Memory, Tracked],
    memory: Memory,
    earlier: Schedules = (),
) -> Trained[Tracked]:
    """Returns the best weights after any epoch, or the given ones if the first diverges.

    Validation is by the plain loss, on training rows if there are no others. The optimiser starts
    afresh, but its schedules go on from where an `earlier` training left them.
    """
    if isinstance(model.network, FlaxNetwork):
        model.network.require_rows(settings.batch_size, "batch_size")
    rehearsals = []
    for pool, strength in strategy.rehearsals(memory, model, weights, training):
        for given, own, name in zip(pool, training, pool._fields, strict=True):
            shaped((len(pool.x), *own.shape[1:]), given, strategy.rehearsals, f"rows with {name}")
        rehearsals.append(Rehearsal(_packed(model.encoded(pool)), strength))
    # The encoder is frozen here, so it runs once and not at every step.
    encoded = model.encoded(concatenate(training, validation))
    cut = len(training.x)
    training = take(encoded, slice(cut))
    validation = _validation_rows(take(encoded, slice(cut, None)), training)
    scale = jnp.square(validation.x).mean(axis=1) + jnp.square(validation.y).mean(axis=1)
    ceiling = DIVERGENCE * (1 + jnp.sum(validation.weight * scale))
    trainer = _Trainer(
        settings, key, model, training, validation, ceiling, rehearsals, strategy, memory
    )

    tracked = jax.tree.map(jnp.asarray, strategy.start_tracking(weights))
    fresh = settings.on_vector(model.network).init(weights)
    start = _TrainingState(
        iterate=_Iterate(weights, schedules.resumed(fresh, earlier), tracked),
        best=(weights, tracked),
        best_error=jnp.float32(jnp.inf),
        best_epoch=jnp.int32(0),
        epoch=jnp.int32(0),
        diverged=jnp.bool(False),
    )
    most_batches = math.ceil(cut / settings.batch_size)
    end = loops.take_turns(_Trainer.epochs_left, _Trainer.epoch, trainer, start, most_batches)
    steps = (end.epoch * trainer.batch_count()).astype(jnp.int32)
    reached = schedules.within(end.iterate.optimiser)
    return Trained(*end.best, steps, end.diverged, end.best_error, reached)


def _validation_rows(held_out: Examples, training: Examples) -> Examples:
    """The rows held out, or training rows if there are none, with weights that sum to 1."""
    rows = len(held_out.x)
    if rows:
        stand_in = take(pad(training, 0, rows), slice(rows))
        chosen = select(held_out.count() > 0, held_out, stand_in)
    else:
        chosen = training
    return chosen._replace(weight=_shares(chosen.weight))


class _Trainer(NamedTuple, Generic[Memory, Tracked]):
    """All that stays the same throughout one training. Its rows are encoded."""

    settings: Training
    key: Array
    model: Model
    training: Examples
    validation: Examples
    ceiling: Array  # a validation loss from here up has diverged
    rehearsals: list[Rehearsal]
    strategy: Hooks[Memory, Tracked]
    memory: Memory

    def batch_count(self) -> Array:
        return -(-self.training.count() // self.settings.batch_size)  # rounded up

    def epochs_left(self, progress: _TrainingState[Tracked]) -> Array:
        """The epochs that remain if none of them is better than the best so far."""
        last = jnp.minimum(progress.best_epoch + self.settings.patience, self.settings.max_epochs)
        return jnp.where(progress.diverged | (self.batch_count() == 0), 0, last - progress.epoch)

    def epoch(self, progress: _TrainingState[Tracked], batched: bool) -> _TrainingState[Tracked]:
        key = random.fold(self.key, progress.epoch)
        batches = _batches(key, self.training, self.rehearsals, self.settings.batch_size)

        def step(index: Array, iterate: _Iterate[Tracked]) -> _Iterate[Tracked]:
            # The key's first few children draw the rehearsals.
            return self._step(iterate, take(batches, index), random.fold(key, index + 2**16))

        iterate = loops.counted(self.batch_count(), len(batches.x), step, progress.iterate, batched)
        error = self._validation_loss(iterate.weights, batched)
        diverged = ~(error < self.ceiling)
        now = ((iterate.weights, iterate.tracked), error, progress.epoch + 1)
        kept = (progress.best, progress.best_error, progress.best_epoch)
        best = select((error < progress.best_error) & ~diverged, now, kept)
        return _TrainingState(iterate, *best, progress.epoch + 1, diverged)

    def _step(self, iterate: _Iterate[Tracked], batch: Examples, key: Array) -> _Iterate[Tracked]:
        weights, moments, tracked = iterate

        def penalty(weights: Array) -> Array:
            return 1.0 * checked_penalty(self.strategy, self.memory, weights)  # it may be an int

        def objective(weights: Array) -> Array:
            loss, _ = self._training_loss(weights, batch, key)
            return loss + penalty(weights)

        gradient, statistics = jax.grad(self._training_loss, has_aux=True)(weights, batch, key)
        whole = gradient + jax.grad(penalty)(weights)
        step = Step(self.model, weights, key)
        adjusted = checked_gradient(self.strategy, self.memory, whole, step)
        optimiser = self.settings.on_vector(self.model.network)
        change, moments = optimiser.update(adjusted, moments, weights, objective=objective)
        tracked = checked_track(self.strategy, tracked, gradient, change)
        weights += change
        if len(statistics):
            weights = weights.at[-len(statistics) :].set(statistics)
        return _Iterate(weights, moments, tracked)

    def _training_loss(self, weights: Array, batch: Examples, key: Array) -> tuple[Array, Array]:
        """The loss with any dropout, and the batch statistics that the weights are to end in."""
        network = self.model.network
        if not isinstance(network, FlaxNetwork):
            return self._loss(weights, batch), jnp.zeros(0, weights.dtype)
        # A strategy may use the key's first few children.
        outputs, statistics = network.in_training(weights, batch, random.fold(key, 2**16))
        return self._loss_of(outputs, batch), statistics

    def _loss(self, weights: Array, batch: Examples) -> Array:
        return self._loss_of(self.model.network(weights, batch.x), batch)

    def _loss_of(self, outputs: Array, batch: Examples) -> Array:
        return jnp.sum(batch.weight * jax.vmap(self.model.row_loss)(outputs, batch.y))

    def _validation_loss(self, weights: Array, batched: bool) -> Array:
        parts = in_batches(self.validation, min(SCORING_BATCH, len(self.validation.x)))
        # The parts up to the last one that is not all padding.
        filled = jnp.max(parts.weight.any(axis=1) * (1 + jnp.arange(len(parts.x))))

        def add(index: Array, total: Array) -> Array:
            return total + self._loss(weights, take(parts, index))

        return loops.counted(filled, len(parts.x), add, jnp.float32(0), batched)


def _batches(key: Array, training: Examples, rehearsals: list[Rehearsal], size: int) -> Examples:
    """An epoch's batches, weighted so that a batch's loss is its weighted sum of row errors."""
    batches = in_batches(_shuffled(key, training), size)
    parts = [batches._replace(weight=_shares(batches.weight))]
    for index, (pool, strength) in enumerate(rehearsals):
        picks = random.below(random.fold(key, index), batches.weight.shape, pool.count())
        drawn = take(pool, picks)
        parts.append(drawn._replace(weight=strength * _shares(drawn.weight)))
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves, axis=1), *parts)


def _shuffled(key: Array, examples: Examples) -> Examples:
    """The rows in random order, then the padding."""
    rows = len(examples.weight)
    draws = jnp.where(examples.weight > 0, random.bits(key, (rows,)) >> 1, jnp.uint32(2**31))
    if rows > 2**16:
        return take(examples, jnp.argsort(draws))
    # With the row number in the low bits, a plain sort will do; on a CPU it is five times as fast.
    low_bits = jnp.uint32(2 ** rows.bit_length() - 1)
    numbered = draws & ~low_bits | jnp.arange(rows, dtype=jnp.uint32)
    return take(examples, jnp.sort(numbered, stable=False) & low_bits)


def _packed(examples: Examples) -> Examples:
    """The rows in their order, then the padding."""
    return take(examples, front_first(examples.weight > 0))


def _shares(weight: Array) -> Array:
    """Weights that sum to 1 along the last axis, unless all are 0."""
    total = weight.sum(axis=-1, keepdims=True)
    return weight / jnp.where(total > 0, total, 1)
