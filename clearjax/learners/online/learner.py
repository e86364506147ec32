"""The online learner: a gradient step on each row, or on each small batch."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jax import Array

from clearjax.core import random
from clearjax.core.component import derived, setting, static
from clearjax.core.errors import InputError
from clearjax.core.rows import Examples, Rows, concatenate, select
from clearjax.learners.base import PREDICTOR, Counts, Learner, Outputs, Trace
from clearjax.learners.clear.architecture import MOST_WEIGHTS, head_examples
from clearjax.learners.online.batches import no_rows, scan_batches
from clearjax.learners.online.network import ReluNetwork, TrainedModule
from clearjax.learners.online.periods import Protection
from clearjax.nets.buffers import Reservoir
from clearjax.nets.flax_network import FlaxNetwork, as_vector
from clearjax.nets.hooks import Step
from clearjax.nets.layers import by_layer, by_path, from_layers
from clearjax.nets.modules import NNX, Pass, Variables
from clearjax.nets.networks import Loss, Model, Network, squared_error
from clearjax.nets.training import Optimizer
from clearjax.strategies.base import Strategy

OPTIMIZERS = {"adam": optax.adam, "sgd": optax.sgd}


class Stepping(NamedTuple):
    """What a step changes."""

    steps: Array
    variables: Variables
    optimiser: dict[str, Array]  # its arrays, by the names under which they are stored
    kept: object  # by the strategy's `after_step`
    replay: Reservoir | None
    protection: Protection[object, object] | None


class OnlineState(NamedTuple):
    """The online learner along a stream."""

    key: Array
    stepping: Stepping
    waiting: Rows  # a batch that is not yet full
    counts: dict[str, Counts]


class Online(Learner[OnlineState]):
    """One network, with a gradient step on each batch of new rows, those of the warm-up too."""

    learning_rate: float = setting(1e-3, "The optimiser's step size.", above=0)
    online_optimizer: str = setting(
        "adam", "The online network's optimiser.", choices=tuple(OPTIMIZERS)
    )
    online_widths: tuple[int, ...] = setting(
        (64, 64), "Hidden layers of the online network.", at_least=1, at_most=8192
    )
    online_batch: int = setting(1, "New rows in an online step.", static=True, at_least=1)
    online_replay: int = setting(0, "Stored rows added to an online step.", static=True, at_least=0)
    online_buffer: int = setting(1000, "Rows stored for online_replay.", static=True, at_least=1)
    online_period: int = setting(
        250, "Rows that are one task to a strategy.", static=True, at_least=1
    )
    strategy: Strategy[object, object] = Strategy()
    module: nn.Module | NNX | None = static(None)  # a user's, in place of ours
    optimizer: Optimizer | None = derived(None)
    loss: Loss = derived(squared_error)
    features: int = derived(0)
    outputs: int = derived(0)

    def __post_init__(self) -> None:
        if Network(0, self.online_widths).size > MOST_WEIGHTS:
            raise InputError(f"online_widths may give at most {MOST_WEIGHTS:,} weights")

    def _unread(self) -> tuple[str, ...]:
        read = {
            "learning_rate": not isinstance(self.optimizer, optax.GradientTransformation),
            "online_optimizer": self.optimizer is None,
            "online_widths": self.module is None,
            "online_period": self.strategy.acts_in_training,
            "ewc_lambda_autoencoder": False,
        }
        return tuple(name for name, used in read.items() if not used)

    def sized(self, features: int, outputs: int) -> Self:
        strategy = self.strategy.for_head(PREDICTOR)
        return self.replace(features=features, outputs=outputs, strategy=strategy)

    @random.threefry()
    def warm_up(self, key: Array, rows: Rows) -> OnlineState:
        weights_key, strategy_key, key = random.split(key, 3)
        variables = self._network.first_variables(weights_key)
        self._network.require_rows(self.online_batch + self.online_replay, "online_batch")
        optimiser = self._optimiser.init(variables.parameters)
        waiting = no_rows(self.online_batch, rows)
        done = self._network.run(variables, waiting.x)
        kept = self.strategy.before_steps(by_layer(variables.parameters, optimiser, done))
        replay, protection = None, None
        if self.online_replay:
            replay = Reservoir.empty(self.online_buffer, self.features, self.outputs)
        if self.strategy.acts_in_training:
            step = Step(self._model, as_vector(variables), strategy_key)
            steps = math.ceil(self.online_period / self.online_batch)
            batch = head_examples(PREDICTOR, waiting)
            protection = Protection.start(self.strategy, step, batch, steps)
        stepping = Stepping(jnp.int32(0), variables, _stored(optimiser), kept, replay, protection)
        state, _ = self.learn(OnlineState(key, stepping, waiting, {PREDICTOR: Counts.zero()}), rows)
        counts = state.counts[PREDICTOR]._replace(updates=jnp.int32(0))
        return state._replace(counts={PREDICTOR: counts})

    @random.threefry()
    def learn(self, state: OnlineState, rows: Rows) -> tuple[OnlineState, Trace]:
        def step(now: Stepping, batch: Rows) -> tuple[Stepping, Array]:
            prediction = self._network.run(now.variables, batch.ahead).output
            examples = Examples(batch.x, batch.y, jnp.ones(len(batch.x), jnp.float32))
            stepped = self._step(now, examples, random.fold(state.key, now.steps))
            return select(batch.mask.all(), stepped, now), prediction

        stepping, waiting, prediction = scan_batches(step, state.stepping, state.waiting, rows)
        updates = state.counts[PREDICTOR].updates + stepping.steps - state.stepping.steps
        diverged = ~jnp.isfinite(as_vector(stepping.variables)).all()
        counts = {PREDICTOR: Counts(updates, stepping.steps, jnp.int32(diverged))}
        trace = {"prediction": jnp.where(rows.mask[:, None], prediction, jnp.nan)}
        return OnlineState(state.key, stepping, waiting, counts), trace

    @random.threefry()
    def predict(self, state: OnlineState, x: Array) -> Outputs:
        return {PREDICTOR: self._network.run(state.stepping.variables, x).output}

    def probed_network(self, state: OnlineState) -> TrainedModule:
        return TrainedModule(self._network, state.stepping.variables)

    @property
    def wants_boundaries(self) -> bool:
        return self.strategy.wants_boundaries

    @random.threefry()
    def end_task(self, state: OnlineState, rows: Rows) -> OnlineState:
        now = state.stepping
        if now.protection is None:
            return state
        # Counted down from the last child of the key, which no step reaches.
        key = random.fold(state.key, 2**31 - 1 - now.steps)
        weights, examples = as_vector(now.variables), head_examples(PREDICTOR, rows)
        protection = now.protection.at_boundary(self.strategy, self._model, weights, examples, key)
        return state._replace(stepping=now._replace(protection=protection))

    @property
    def _network(self) -> FlaxNetwork:
        module = self.module or ReluNetwork(self.online_widths, self.outputs)
        return FlaxNetwork(module, self.features, self.outputs)

    @property
    def _model(self) -> Model:
        return Model(self._network, None, self.loss)

    @property
    def _optimiser(self) -> optax.GradientTransformationExtraArgs:
        given = self.optimizer or OPTIMIZERS[self.online_optimizer]
        made = given(self.learning_rate) if callable(given) else given
        return optax.with_extra_args_support(made)

    def _step(self, now: Stepping, new: Examples, key: Array) -> Stepping:
        store_key, draw_key, dropout_key, *strategy_keys, hook_key = random.split(key, 7)
        rehearsal_key, gradient_key, task_key = strategy_keys
        network, model, strategy = self._network, self._model, self.strategy
        parameters, statistics = now.variables
        batch, replay, protection = new, now.replay, now.protection
        if replay is not None:  # it takes the new rows first, so that it is never empty
            replay = replay.add(new.x, new.y, new.weight > 0, random.bits(store_key, (len(new.x),)))
            batch = concatenate(new, replay.sample(draw_key, self.online_replay))

        def loss(parameters: optax.Params) -> tuple[Array, Pass]:
            variables = Variables(parameters, statistics)
            done = network.run(variables, batch.x, dropout_key)
            value = jax.vmap(model.row_loss)(done.output, batch.y).mean()
            if now.protection is not None:
                step = Step(model, as_vector(variables), rehearsal_key)
                value += now.protection.rehearsed(strategy, step, new, now.steps)
            return value, done

        def objective(parameters: optax.Params) -> Array:
            value, _ = loss(parameters)
            if now.protection is None:
                return value
            return value + now.protection.penalty(strategy, as_vector((parameters, statistics)))

        gradient, done = jax.grad(loss, has_aux=True)(parameters)
        if protection is not None:
            still = jax.tree.map(jnp.zeros_like, statistics)
            plain = as_vector((gradient, still))
            step = Step(model, as_vector(now.variables), gradient_key)
            gradient = network.parameters(protection.adjusted(strategy, step, plain))
        change, optimiser = self._optimiser.update(
            gradient,
            _restored(now.optimiser, jax.eval_shape(self._optimiser.init, parameters)),
            parameters,
            value=objective(parameters),
            grad=gradient,
            value_fn=objective,
        )
        parameters = optax.apply_updates(parameters, change)
        layers = by_layer(parameters, optimiser, done)
        kept, layers = strategy.stepped(now.kept, layers, hook_key)
        parameters, optimiser = from_layers(layers, parameters, optimiser)
        variables = Variables(parameters, done.statistics)
        if protection is not None:
            protection = protection.tracking(strategy, plain, as_vector((change, still)))
            step = Step(model, as_vector(variables), task_key)
            protection = protection.after(strategy, step, new, now.steps)
        return Stepping(now.steps + 1, variables, _stored(optimiser), kept, replay, protection)


def _stored(optimiser: optax.OptState) -> dict[str, Array]:
    return {f"part_{path.replace('/', '.')}": array for path, array in by_path(optimiser).items()}


def _restored(arrays: dict[str, Array], like: optax.OptState) -> optax.OptState:
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in _stored(like)])
