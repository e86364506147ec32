"""Prediction intervals for any learner with one target, by adaptive conformal calibration.

Predictions are sorted into levels. Each level has a margin below and above the prediction, which
grows after a miss and shrinks otherwise, so that misses settle at the rate asked for (Gibbs and
Candès 2021, arXiv:2106.00170, applied to the margin itself).
"""

from typing import Generic, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax.core.component import Component, derived, setting
from clearjax.core.rows import Rows, select
from clearjax.learners.base import PREDICTOR, Counts, Outputs, Trace
from clearjax.learners.composed import Inner, Wrapper, build_on

LEVELS = 8
EDGE_QUANTILES = np.arange(1, LEVELS, dtype=np.float32) / LEVELS
FIRST_WIDENING = 1.3  # the first margins come from training errors, which flatter a model
STEP = 0.2  # of a level's typical error
ERROR_RATE, EDGE_RATE = 0.02, 0.002
SMALLEST_ERROR = 1e-6


class Calibration(NamedTuple):
    edges: Array  # between the levels; they follow the quantiles of the predictions
    margins: Array  # (levels, 2)
    typical_error: Array
    issued: Array  # a ring of (prediction, level, two margins) whose labels have not come yet
    row: Array

    def level(self, prediction: Array) -> Array:
        return jnp.sum(prediction[..., None] > self.edges, axis=-1)


class CalibratedState(NamedTuple, Generic[Inner]):
    model: Inner
    calibration: Calibration

    @property
    def counts(self) -> dict[str, Counts]:
        return getattr(self.model, "counts", {})


class Conformal(Component):
    """The calibration alone. It is compiled by itself when the learner runs on the host."""

    coverage: float = setting(0.9, "Share of targets that intervals should hold.", above=0, below=1)
    label_delay: int = derived(0)

    @jax.jit
    def start(self, prediction: Array, rows: Rows) -> Calibration:
        chex.assert_shape([prediction, rows.y], (len(rows.y), 1))
        error = jnp.where(rows.mask, jnp.abs(rows.y - prediction)[:, 0], jnp.nan)
        margin = FIRST_WIDENING * jnp.nanquantile(error, self.coverage)
        return Calibration(
            jnp.nanquantile(jnp.where(rows.mask, prediction[:, 0], jnp.nan), EDGE_QUANTILES),
            jnp.full((LEVELS, 2), margin, jnp.float32),
            jnp.full(LEVELS, jnp.nanmean(error), jnp.float32),
            jnp.zeros((self.label_delay + 1, 4), jnp.float32),
            jnp.int32(0),
        )

    @jax.jit
    def learn(self, now: Calibration, prediction: Array, rows: Rows) -> tuple[Calibration, Trace]:
        after, margins = jax.lax.scan(self._step, now, (prediction[:, 0], rows.y[:, 0], rows.mask))
        return after, _bounds(prediction, margins)

    @jax.jit
    def bounds(self, now: Calibration, prediction: Array) -> Outputs:
        return _bounds(prediction, now.margins[now.level(prediction[:, 0])])

    def _step(self, now: Calibration, row: tuple[Array, Array, Array]) -> tuple[Calibration, Array]:
        """Issues an interval for the row ahead, then learns from the label that has just come."""
        prediction, target, real = row
        level, ring = now.level(prediction), len(now.issued)
        margins = now.margins[level]
        entry = jnp.hstack([prediction, level.astype(jnp.float32), margins])
        issued = jnp.where(jnp.arange(ring)[:, None] == now.row % ring, entry, now.issued)
        oldest = issued[(now.row + 1) % ring]

        error = target - oldest[0]
        missed = jnp.stack([-error, error]) > oldest[2:]
        judged = (jnp.arange(LEVELS) == oldest[1]) & (now.row >= self.label_delay)
        # A margin stops at zero; the other one then takes all the shrinking.
        open_sides = now.margins > 0
        shrink = (1 - self.coverage) * open_sides / (1 + open_sides[:, ::-1])
        typical = jnp.maximum(now.typical_error, SMALLEST_ERROR)
        moved = jnp.maximum(now.margins + STEP * typical[:, None] * (missed - shrink), 0)
        # One wild label must not set the size of the steps.
        typical += ERROR_RATE * (jnp.minimum(jnp.abs(error), 20 * typical) - typical)

        span = jnp.abs(now.edges[-1] - now.edges[0]) + now.typical_error[0]
        after = Calibration(
            now.edges + EDGE_RATE * span * (EDGE_QUANTILES - (prediction <= now.edges)),
            *select(judged, (moved, typical), (now.margins, now.typical_error)),
            issued,
            now.row + 1,
        )
        return select(real, after, now), margins


class Calibrated(Wrapper[CalibratedState[Inner], Inner]):
    """Adds `lower` and `upper` to a learner's predictions and trace."""

    conformal: Conformal = Conformal()

    def build_on(self, base: object, key: Array, rows: Rows) -> CalibratedState[Inner]:
        model = build_on(self.learner, base, key, rows)
        prediction = self.learner.predict(model, rows.x)[PREDICTOR]
        return CalibratedState(model, self.conformal.start(prediction, rows))

    def learn(
        self, state: CalibratedState[Inner], rows: Rows
    ) -> tuple[CalibratedState[Inner], Trace]:
        model, trace = self.learner.learn(state.model, rows)
        calibration, bounds = self.conformal.learn(state.calibration, trace["prediction"], rows)
        return CalibratedState(model, calibration), trace | bounds

    def predict(self, state: CalibratedState[Inner], x: Array) -> Outputs:
        outputs = self.learner.predict(state.model, x)
        return outputs | self.conformal.bounds(state.calibration, outputs[PREDICTOR])


def _bounds(prediction: Array, margins: Array) -> dict[str, Array]:
    return {"lower": prediction - margins[:, :1], "upper": prediction + margins[:, 1:]}
