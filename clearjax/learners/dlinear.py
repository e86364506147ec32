"""DLinear (Zeng et al., AAAI 2023), learned online: one step of Adam on each window."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from clearjax.core.component import setting
from clearjax.core.rows import Rows, select
from clearjax.learners.base import PREDICTOR, Outputs, Trace
from clearjax.learners.windowed import WindowLearner
from clearjax.nets.networks import matmul


class DLinearWeights(NamedTuple):
    """All targets share them."""

    trend: Array  # (horizon, lookback)
    remainder: Array  # likewise
    bias: Array  # (horizon, 1)


class DLinearState(NamedTuple):
    weights: DLinearWeights
    steps: Array
    first_moment: DLinearWeights
    second_moment: DLinearWeights


class DLinear(WindowLearner[DLinearState]):
    """A linear map of each target's moving average, plus another of what that leaves."""

    dlinear_rate: float = setting(3e-4, "The learning rate of dlinear.", above=0)
    dlinear_kernel: int = setting(25, "Steps of its moving average.", static=True, at_least=1)

    def warm_up(self, key: Array, rows: Rows) -> DLinearState:
        lookback, horizon = self.window.lookback, self.window.horizon
        mean = jnp.full((horizon, lookback), 1 / lookback, jnp.float32)
        weights = DLinearWeights(mean, mean, jnp.zeros((horizon, 1), jnp.float32))
        zeros = jax.tree.map(jnp.zeros_like, weights)
        return self.learn(DLinearState(weights, jnp.int32(0), zeros, zeros), rows)[0]

    def learn(self, state: DLinearState, rows: Rows) -> tuple[DLinearState, Trace]:
        def step(now: DLinearState, row: Rows) -> tuple[DLinearState, Array]:
            prediction = self._forecast(now.weights, row.ahead[None])[0]
            return select(row.mask, self._stepped(now, row.x[None], row.y[None]), now), prediction

        state, predictions = jax.lax.scan(step, state, rows)
        return state, {"prediction": predictions}

    def predict(self, state: DLinearState, x: Array) -> Outputs:
        return {PREDICTOR: self._forecast(state.weights, x)}

    def _forecast(self, weights: DLinearWeights, x: Array) -> Array:
        past = self.window.past_targets(x)
        trend = matmul(_moving_average(self.window.lookback, self.dlinear_kernel), past)
        future = matmul(weights.trend, trend) + matmul(weights.remainder, past - trend)
        return (future + weights.bias).reshape(len(x), -1)

    def _stepped(self, state: DLinearState, x: Array, y: Array) -> DLinearState:
        def loss(weights: DLinearWeights) -> Array:
            return jnp.square(self._forecast(weights, x) - y).mean()

        adam = optax.ScaleByAdamState(state.steps, state.first_moment, state.second_moment)
        direction, adam = optax.scale_by_adam().update(jax.grad(loss)(state.weights), adam)
        weights = optax.tree.add_scale(state.weights, -self.dlinear_rate, direction)
        return DLinearState(weights, *adam)


def _moving_average(steps: int, kernel: int) -> Array:
    """The centred average as a matrix. Beyond a window, its first and last step repeat."""
    read = np.clip(np.arange(steps)[:, None] + np.arange(kernel) - kernel // 2, 0, steps - 1)
    counts = np.stack([np.bincount(places, minlength=steps) for places in read])
    return jnp.asarray(counts / kernel, jnp.float32)
