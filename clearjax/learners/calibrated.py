"""Prediction intervals for any learner with one target.

Predictions are sorted into bands by their size. Each band has a margin below and one above the
prediction, which the calibrator keeps at the rate of misses that was asked for.
"""

from typing import Generic, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component, derived, setting
from clearjax.core.rows import Rows, select
from clearjax.learners import calibration  # release 1 pickled another `Calibration` from here
from clearjax.learners.base import OWN_BOUNDS, PREDICTOR, Counts, Outputs, Trace
from clearjax.learners.composed import Inner, Wrapper, build_on

BANDS = 8
FIRST_WIDENING = 1.3  # the first margins come from training errors, which flatter a model
STEP = 0.2  # of a band's typical error
ERROR_RATE, EDGE_RATE = 0.02, 0.002
SMALLEST_ERROR = 1e-6


class Intervals(NamedTuple):
    """The state of the intervals."""

    margins: calibration.Calibration  # its corrections are (bands, 2)
    typical_error: Array  # of each band
    issued: Array  # a ring of (prediction, band, two margins) whose labels have not come yet
    row: Array


class CalibratedState(NamedTuple, Generic[Inner]):
    """A learner's state beside that of its intervals."""

    model: Inner
    intervals: Intervals

    @property
    def counts(self) -> dict[str, Counts]:
        return getattr(self.model, "counts", {})


class Conformal(Component):
    """The intervals alone. They are compiled by themselves when the learner runs on the host."""

    coverage: float = setting(0.9, "Share of targets that intervals should hold.", above=0, below=1)
    label_delay: int = derived(0)

    @jax.jit
    def start(self, prediction: Array, rows: Rows) -> Intervals:
        chex.assert_shape([prediction, rows.y], (len(rows.y), 1))
        error = jnp.where(rows.mask, jnp.abs(rows.y - prediction)[:, 0], jnp.nan)
        margin = FIRST_WIDENING * jnp.nanquantile(error, self.coverage)
        edges = jnp.nanquantile(
            jnp.where(rows.mask, prediction[:, 0], jnp.nan), calibration.edge_levels(BANDS)
        )
        return Intervals(
            calibration.Calibration(edges, jnp.full((BANDS, 2), margin, jnp.float32)),
            jnp.full(BANDS, jnp.nanmean(error), jnp.float32),
            jnp.zeros((self.label_delay + 1, 4), jnp.float32),
            jnp.int32(0),
        )

    @jax.jit
    def learn(self, now: Intervals, prediction: Array, rows: Rows) -> tuple[Intervals, Trace]:
        after, margins = jax.lax.scan(self._step, now, (prediction[:, 0], rows.y[:, 0], rows.mask))
        return after, _bounds(prediction, margins)

    @jax.jit
    def bounds(self, now: Intervals, prediction: Array) -> Outputs:
        return _bounds(prediction, now.margins.corrections[now.margins.band(prediction[:, 0])])

    def _step(self, now: Intervals, row: tuple[Array, Array, Array]) -> tuple[Intervals, Array]:
        """Issues an interval for the row ahead, then learns from the label that has just come."""
        prediction, target, real = row
        band, ring = now.margins.band(prediction), len(now.issued)
        margins = now.margins.corrections[band]
        entry = jnp.hstack([prediction, band.astype(jnp.float32), margins])
        issued = jnp.where(jnp.arange(ring)[:, None] == now.row % ring, entry, now.issued)

        oldest = issued[(now.row + 1) % ring]
        judged = select(now.row >= self.label_delay, self._judged(now, oldest, target), now)
        edges = now.margins.edges
        span = jnp.abs(edges[-1] - edges[0]) + now.typical_error[0]
        followed = judged.margins.following(prediction[None], EDGE_RATE * span)
        after = Intervals(followed, judged.typical_error, issued, now.row + 1)
        return select(real, after, now), margins

    def _judged(self, now: Intervals, entry: Array, target: Array) -> Intervals:
        """After the target of one entry of the ring."""
        error, band, margins = target - entry[0], entry[1].astype(jnp.int32), entry[2:]
        missed = jnp.stack([-error, error]) > margins
        # A margin stops at zero; the other one then takes all the shrinking.
        is_open = now.margins.corrections[band] > 0
        share = (1 - self.coverage) * is_open / (1 + is_open[::-1])
        member = jnp.arange(BANDS) == band
        typical = jnp.maximum(now.typical_error, SMALLEST_ERROR)
        moved = now.margins.corrected(member[None], (missed - share)[None], STEP * typical[:, None])
        # One wild label must not set the size of the steps.
        typical += ERROR_RATE * (jnp.minimum(jnp.abs(error), 20 * typical) - typical)
        return now._replace(
            margins=moved._replace(corrections=jnp.maximum(moved.corrections, 0)),
            typical_error=jnp.where(member, typical, now.typical_error),
        )


class Calibrated(Wrapper[CalibratedState[Inner], Inner]):
    """Adds `lower` and `upper` to a learner's predictions and trace."""

    conformal: Conformal = Conformal()
    yields: bool = derived(False)  # to the interval of a learner's own distribution

    def inner_state(self, state: CalibratedState[Inner]) -> Inner:
        return state.model

    def build_on(self, base: object, key: Array, rows: Rows) -> CalibratedState[Inner]:
        model = build_on(self.learner, base, key, rows)
        prediction = self.learner.predict(model, rows.x)[PREDICTOR]
        return CalibratedState(model, self.conformal.start(prediction, rows))

    def learn(
        self, state: CalibratedState[Inner], rows: Rows
    ) -> tuple[CalibratedState[Inner], Trace]:
        model, trace = self.learner.learn(state.model, rows)
        intervals, bounds = self.conformal.learn(state.intervals, trace["prediction"], rows)
        # Even if only `predict` gives an interval, ours must not be scored in its name.
        if self.yields and _has_interval(trace | self.learner.predict(model, rows.ahead[:1])):
            bounds = {}
        return CalibratedState(model, intervals), trace | bounds

    def end_task(self, state: CalibratedState[Inner], rows: Rows) -> CalibratedState[Inner]:
        return state._replace(model=self.learner.end_task(state.model, rows))

    def predict(self, state: CalibratedState[Inner], x: Array) -> Outputs:
        outputs = self.learner.predict(state.model, x)
        if self.yields and _has_interval(outputs):
            return outputs
        return outputs | self.conformal.bounds(state.intervals, outputs[PREDICTOR])


def _has_interval(outputs: Outputs) -> bool:
    return OWN_BOUNDS[0] in outputs


def _bounds(prediction: Array, margins: Array) -> dict[str, Array]:
    return {"lower": prediction - margins[:, :1], "upper": prediction + margins[:, 1:]}
