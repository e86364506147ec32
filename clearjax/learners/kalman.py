"""A Bayesian last layer that drifts: a Kalman filter on the features of a frozen network."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.core.rows import Rows, select
from clearjax.learners.base import PREDICTOR, SCALE, Counts, Outputs, Trace
from clearjax.learners.clear.architecture import Architecture
from clearjax.learners.clear.frozen import Frozen, FrozenState
from clearjax.learners.composed import Staged
from clearjax.nets.networks import matmul
from clearjax.nets.training import Training

SMALLEST_NOISE = 1e-12


class Posterior(NamedTuple):
    """The belief about the last layer. All outputs share one covariance, in units of `noise`."""

    mean: Array  # (features, outputs)
    covariance: Array  # (features, features), for the next row
    noise: Array  # (outputs,): the variance of an observation
    rows: Array  # that `noise` is the mean of

    def forecast(self, features: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation for (rows, features)."""
        doubt = jnp.sum(matmul(features, self.covariance) * features, axis=1, keepdims=True)
        return matmul(features, self.mean), jnp.sqrt(self.noise * (1 + jnp.maximum(doubt, 0)))


class KalmanState(NamedTuple):
    """The frozen network, and the filter on it."""

    weights: dict[str, Array]
    posterior: Posterior
    counts: dict[str, Counts]


class Kalman(Staged[KalmanState, FrozenState[None]]):
    """y = φ(x)·w + N(0, σ²), where w starts as N(0, p σ² I) and moves by N(0, q σ² I) each row.

    φ is the last hidden layer of a network that the warm-up trained, the inputs, and a 1. σ² is a
    running mean of the squared errors, each over the variance that the filter expected of it.
    """

    architecture: Architecture = Architecture(has_autoencoder=False)
    training: Training = Training()
    kalman_drift: float = setting(1e-4, "Process noise q, over the observations'.", at_least=0)
    kalman_prior: float = setting(10.0, "Prior variance p, over the observations'.", above=0)
    kalman_memory: int = setting(250, "Rows behind the observations' variance.", at_least=1)

    def sized(self, features: int, outputs: int) -> Self:
        sized = self.architecture.replace(features=features, outputs=outputs)
        return self.replace(architecture=sized)

    def foundation(self) -> Frozen[None, None]:
        return Frozen(self.architecture, self.training)

    def build_on(self, base: FrozenState[None], key: Array, rows: Rows) -> KalmanState:
        size, outputs = self.features(base.weights, rows.x[:1]).shape[1], rows.y.shape[1]
        prior = Posterior(
            mean=jnp.zeros((size, outputs), jnp.float32),
            covariance=self.kalman_prior * jnp.eye(size, dtype=jnp.float32),
            noise=jnp.ones(outputs, jnp.float32),
            rows=jnp.int32(0),
        )
        state, _ = self.learn(KalmanState(base.weights, prior, base.counts), rows)
        return state._replace(counts=base.counts)

    def learn(self, state: KalmanState, rows: Rows) -> tuple[KalmanState, Trace]:
        def step(now: Posterior, row: Rows) -> tuple[Posterior, Trace]:
            # Row by row, since the bits of a product depend on how many rows it has.
            own, ahead = self.features(state.weights, jnp.stack([row.x, row.ahead]))
            mean, scale = now.forecast(ahead[None])
            after = select(row.mask, self._filtered(now, own, row.y), now)
            return after, {"prediction": mean[0], SCALE: scale[0]}

        posterior, trace = jax.lax.scan(step, state.posterior, rows)
        old = state.counts[PREDICTOR]
        counts = old._replace(updates=old.updates + rows.mask.sum(dtype=jnp.int32))
        return KalmanState(state.weights, posterior, {PREDICTOR: counts}), trace

    def predict(self, state: KalmanState, x: Array) -> Outputs:
        mean, scale = state.posterior.forecast(self.features(state.weights, x))
        return {PREDICTOR: mean, SCALE: scale}

    def features(self, weights: dict[str, Array], x: Array) -> Array:
        """φ for each row."""
        hidden = self.architecture.scored_model(weights).activations(x)[-1]
        return jnp.hstack([hidden, x, jnp.ones((len(x), 1), jnp.float32)])

    def _filtered(self, now: Posterior, features: Array, target: Array) -> Posterior:
        """After one row, and the drift up to the next."""
        direction = matmul(now.covariance, features)
        variance = 1 + jnp.maximum(matmul(features, direction), 0)
        error = target - matmul(features, now.mean)
        # As the square of one vector, what is taken away is symmetric to the last bit.
        root = direction / jnp.sqrt(variance)
        drift = self.kalman_drift * jnp.eye(len(features), dtype=jnp.float32)
        rows = jnp.minimum(now.rows + 1, self.kalman_memory)
        noise = now.noise + (error**2 / variance - now.noise) / rows
        return Posterior(
            mean=now.mean + jnp.outer(direction / variance, error),
            covariance=now.covariance - jnp.outer(root, root) + drift,
            noise=jnp.maximum(noise, SMALLEST_NOISE),
            rows=rows,
        )
