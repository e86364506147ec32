"""Trains the ensemble on the latest rows mixed with a sample of all earlier ones."""

from functools import partial
from typing import ClassVar, NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from clearjax.core import random
from clearjax.core.branching import when
from clearjax.core.component import setting
from clearjax.core.quantiles import mean_weights
from clearjax.core.rows import Rows, front_first, rounded_width, select, take
from clearjax.learners.base import PREDICTOR, QUANTILES, Counts, Learner, Outputs, Trace
from clearjax.learners.forecaster.ensemble import Ensemble
from clearjax.learners.forecaster.memory import ReplayMemory
from clearjax.learners.standard import Standardiser
from clearjax.learners.windows import learn_in_windows
from clearjax.nets.buffers import Reservoir
from clearjax.nets.networks import matmul

WINDOW = 64
WARMUP_STEPS = 100, 1000  # half as many as it has rows, within these
RESCALE_EVERY = 8  # updates
# For the scales, a value counts as at most so many deviations off, and no column as constant.
WINSOR = 5.0
SMALLEST_VARIANCE = 0.05


class ScaledEnsemble(NamedTuple):
    """The ensemble, with the scales of its inputs and its target."""

    x: Standardiser
    y: Standardiser
    ensemble: Ensemble

    def scaled(self, x: Array, y: Array) -> tuple[Array, Array]:
        return _softened(self.x(x)), _squashed(self.y(y))

    def weight_vector(self) -> Array:
        return jnp.concatenate([part.ravel() for part in self.ensemble.averaged])

    def activations(self, x: Array) -> list[Array]:
        return self.ensemble.activations(_softened(self.x(x)))


class ForecasterState(NamedTuple):
    key: Array
    row: Array
    waiting: Array  # rows since the last update
    memory: ReplayMemory
    fit: ScaledEnsemble
    counts: dict[str, Counts]


class QuantileNetworks(Learner[ForecasterState]):
    """Predicts a target's quantiles, and their mean, with an ensemble of small networks.

    Every `update_every` rows it takes a few steps on the latest rows and replayed older ones.
    """

    several_targets: ClassVar[bool] = False

    members: int = setting(4, "Networks of forecaster.", static=True, at_least=1, at_most=64)
    member_width: int = setting(
        64, "Units in each of their two layers.", static=True, at_least=1, at_most=2048
    )
    update_every: int = setting(24, "Rows between its updates.", at_least=1)
    update_steps: int = setting(6, "Steps in each.", at_least=0)
    update_rate: float = setting(0.003, "Their learning rate.", above=0)
    update_batch: int = setting(128, "Their batch.", static=True, at_least=2, at_most=10**5)
    memory_rows: int = setting(6000, "Old rows that it keeps.", static=True, at_least=1)
    latest_rows: int = setting(1000, "Latest rows that it keeps.", static=True, at_least=1)
    features: int = struct.field(default=0, metadata={"derived": True})  # the rest is padding

    def sized(self, features: int, outputs: int) -> Self:
        return self.replace(features=features)

    def columns(self, features: int) -> int:
        return rounded_width(features)

    def warm_up(self, key: Array, rows: Rows) -> ForecasterState:
        chex.assert_shape(rows.y, (None, 1))
        x, y, mask, _ = take(rows, front_first(rows.mask))
        inputs = x.shape[1]
        weight_key, memory_key, key = random.split(key, 3)
        empty = ReplayMemory(
            reservoir=Reservoir.empty(self.memory_rows, inputs, 1),
            latest=Reservoir.empty(self.latest_rows, inputs, 1),
        )
        memory = empty.add(memory_key, x, y, mask)
        ensemble = Ensemble.start(
            weight_key, self.members, inputs, self.features, self.member_width
        )
        fit = ScaledEnsemble(Standardiser.fit(x, mask), Standardiser.fit(y, mask), ensemble)
        fit = jax.lax.fori_loop(0, 6, lambda _, fit: _rescaled(memory, fit), fit)
        fit = self._trained(key, fit, memory, jnp.clip(mask.sum() // 2, *WARMUP_STEPS))
        counts = {PREDICTOR: Counts.zero()._replace(steps=fit.ensemble.steps)}
        return ForecasterState(key, jnp.int32(0), jnp.int32(0), memory, fit, counts)

    def learn(self, state: ForecasterState, rows: Rows) -> tuple[ForecasterState, Trace]:
        return learn_in_windows(state, rows, WINDOW, self._observe, self._due, self._update_if_due)

    def predict(self, state: ForecasterState, x: Array) -> Outputs:
        fit = state.fit
        quantiles = fit.y.undo(_unsquashed(fit.ensemble(_softened(fit.x(x)))))
        mean = matmul(quantiles, mean_weights().astype(np.float32)[:, None])
        return {PREDICTOR: mean, QUANTILES: quantiles}

    def probed_network(self, state: ForecasterState) -> ScaledEnsemble:
        return state.fit

    def _observe(
        self, state: ForecasterState, window: Rows
    ) -> tuple[ForecasterState, Array, Trace]:
        waiting = state.waiting + jnp.cumsum(window.mask, dtype=jnp.int32)
        taken = window.mask & (waiting <= self.update_every)
        key = random.fold(state.key, ~(state.row // WINDOW))
        trace = {
            "prediction": self.predict(state, window.ahead)[PREDICTOR],
            f"{PREDICTOR}/updated": waiting == self.update_every,
        }
        memory = state.memory.add(key, window.x, window.y, taken)
        waiting = state.waiting + taken.sum(dtype=jnp.int32)
        return state._replace(memory=memory, waiting=waiting), taken, trace

    def _due(self, state: ForecasterState) -> Array:
        return state.waiting >= self.update_every

    def _update_if_due(self, state: ForecasterState) -> tuple[ForecasterState, Trace]:
        def update(old: tuple[ScaledEnsemble, Counts]) -> tuple[ScaledEnsemble, Counts]:
            fit, counts = old
            memory = state.memory
            review = (counts.updates % RESCALE_EVERY == 0) | (counts.updates < RESCALE_EVERY**2)
            unseen = memory.among_latest(
                jnp.arange(WINDOW, dtype=jnp.float32) / WINDOW, state.waiting
            )
            new = fit._replace(ensemble=fit.ensemble.judged(*fit.scaled(*unseen)))
            new = when(review, partial(_rescaled, memory), new)
            new = self._trained(state.key, new, memory, self.update_steps)
            sound = jnp.isfinite(sum(leaf.sum() for leaf in new.ensemble.averaged))
            counts = Counts(counts.updates + 1, new.ensemble.steps, counts.diverged + ~sound)
            return select(sound, new, fit), counts

        due = self._due(state)
        fit, counts = when(due, update, (state.fit, state.counts[PREDICTOR]))
        waiting = jnp.where(due, 0, state.waiting)
        return state._replace(waiting=waiting, fit=fit, counts={PREDICTOR: counts}), {}

    def _trained(
        self, key: Array, fit: ScaledEnsemble, memory: ReplayMemory, steps: int | Array
    ) -> ScaledEnsemble:
        def step(_: Array, now: Ensemble) -> Ensemble:
            rows = memory.sample(random.fold(key, now.steps), self.members * self.update_batch)
            z, y = fit.scaled(*rows)
            return now.stepped(self._by_member(z), self._by_member(y), self.update_rate)

        return fit._replace(ensemble=jax.lax.fori_loop(0, steps, step, fit.ensemble))

    def _by_member(self, rows: Array) -> Array:
        """Deals rows out in turn, to (members, batch, columns), so that each gets old and new."""
        return rows.reshape(self.update_batch, self.members, -1).swapaxes(0, 1)


def _rescaled(memory: ReplayMemory, fit: ScaledEnsemble) -> ScaledEnsemble:
    """The fit with its scales revised from the reservoir.

    One wild value counts little, and a lasting change soon gets through.
    """
    x, y, weight = memory.reservoir.examples()

    def revised(old: Standardiser, values: Array) -> Standardiser:
        z = jnp.clip(old(values), -WINSOR, WINSOR)
        share = weight / weight.sum()
        mean = matmul(share, z)
        variance = (matmul(share, z * z) - mean * mean) * old.spread**2
        return Standardiser(old.undo(mean), jnp.sqrt(jnp.maximum(variance, 0) + SMALLEST_VARIANCE))

    return fit._replace(x=revised(fit.x, x), y=revised(fit.y, y))


def _softened(z: Array) -> Array:
    """z / √(1 + |z| / 4), for inputs: near z for usual values, and cheaper than asinh."""
    return z * jax.lax.rsqrt(1 + jnp.abs(z) / 4)


def _squashed(z: Array) -> Array:
    """2 asinh(z / 2), for the target. Quantiles pass through a rising map, so nothing is lost."""
    return 2 * jnp.arcsinh(z / 2)


def _unsquashed(z: Array) -> Array:
    return 2 * jnp.sinh(jnp.clip(z / 2, -5, 5))
