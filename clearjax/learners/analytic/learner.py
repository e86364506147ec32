"""Puts the parts together: a lasting fit, a recent one, and the companion network."""

from functools import partial
from typing import ClassVar, NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.branching import when
from clearjax.core.component import setting
from clearjax.core.rows import Examples, Rows, front_first, rounded_width, select, take
from clearjax.learners.analytic import ridge
from clearjax.learners.analytic.basis import INTERCEPT, Basis
from clearjax.learners.analytic.companion import Companion
from clearjax.learners.base import PREDICTOR, Counts, Learner, Outputs, Trace
from clearjax.learners.blend import Blend
from clearjax.learners.standard import Standardiser
from clearjax.learners.windows import learn_in_windows
from clearjax.nets.buffers import Reservoir
from clearjax.nets.networks import matmul

WARMUP_STEPS = 400
# An input trends if it correlates so much with the rows' order, in a warm-up of so many rows.
TREND_CORRELATION = 0.98
TREND_ROWS = 200
EVIDENCE_EVERY = 4  # refits
RECENT_STRENGTH = 50.0  # the recent fit's pull toward the lasting one
GAIN_DEVIATION = 0.3  # its prior deviation of a change in gain
RECENT_BLEND_ROWS, COMPANION_BLEND_ROWS = 1000.0, 4000.0  # half-lives
# A target is learned as if at most this far off: in warm-up deviations, plus in median errors.
OUTLIER_DEVIATIONS = 5.0
OUTLIER_MEDIANS = 10.0


class Transforms(NamedTuple):
    """The maps from raw rows to what the fits read. The warm-up fixes them."""

    x: Standardiser
    y: Standardiser
    basis: Basis
    emphasis: Array  # what the companion's inputs are multiplied by


class AnalyticFit(NamedTuple):
    """All that is learned from the stream."""

    lasting_sums: ridge.KahanSum
    recent_sums: Array
    strength: Array  # of the ridge, for each column
    coefficients: Array  # (columns, 2): lasting and recent
    companion: Companion
    reservoir: Reservoir
    recent_blend: Blend
    companion_blend: Blend
    lowest: Array  # of the standardised targets
    highest: Array


class PendingRows(NamedTuple):
    """The rows since the last refit."""

    x: Array
    y: Array


class AnalyticState(NamedTuple):
    key: Array
    row: Array
    inputs: Transforms
    fit: AnalyticFit
    pending: PendingRows
    counts: dict[str, Counts]


class Analytic(Learner[AnalyticState]):
    """A blend of three experts: a lasting ridge fit, a recent one, and a small network.

    The ridge fits share random features and are solved from running sums, so the lasting one
    forgets nothing. All three are refitted every `refit_every` rows.
    """

    several_targets: ClassVar[bool] = False

    basis_size: int = setting(
        256, "Random features of analytic.", static=True, at_least=1, at_most=8192
    )
    refit_every: int = setting(250, "Rows between its refits.", static=True, at_least=1)
    recent_half_life: float = setting(850.0, "Half-life of its recent fit, in rows.", above=0)
    companion_steps: int = setting(25, "Steps of its network at each refit.", at_least=0)
    reservoir_rows: int = setting(
        750, "Old rows that it keeps for its network.", static=True, at_least=1
    )
    features: int = struct.field(default=0, metadata={"derived": True})  # the rest is padding

    def sized(self, features: int, outputs: int) -> Self:
        return self.replace(features=features)

    def columns(self, features: int) -> int:
        return rounded_width(features)

    def warm_up(self, key: Array, rows: Rows) -> AnalyticState:
        # JAX's own generator throughout: a model stored in warm-up is fitted anew when it is
        # opened, and must give the provisional forecasts that it gave before.
        chex.assert_shape(rows.y, (None, 1))
        rows = take(rows, front_first(rows.mask))
        basis_key, companion_key, key = jax.random.split(key, 3)
        x_scale = Standardiser.fit(rows.x, rows.mask)
        y_scale = Standardiser.fit(rows.y, rows.mask)
        z = jnp.where(rows.mask[:, None], _squashed(x_scale(rows.x)), 0)
        y = jnp.where(rows.mask[:, None], y_scale(rows.y), 0)
        examples = Examples(z, y, rows.mask.astype(jnp.float32))

        trending = _trending(x_scale(rows.x), rows.mask)
        basis, relevance = Basis.fit(basis_key, examples, self.basis_size, self.features, trending)
        inputs = Transforms(x_scale, y_scale, basis, emphasis=(relevance / relevance.max()) ** 0.25)
        sums = ridge.sums(basis(z), y, examples.weight)
        strength = jax.lax.fori_loop(
            0,
            2,
            lambda _, strength: _by_evidence(inputs, sums, strength),
            jnp.full(len(sums) - 1, ridge.FIRST_STRENGTH, jnp.float32),
        )
        emphasised = examples._replace(x=z * inputs.emphasis)
        companion = Companion.start(companion_key, z.shape[1], self.features)
        bits = jax.random.bits(companion_key, rows.mask.shape, jnp.uint32)
        reservoir = Reservoir.empty(self.reservoir_rows, z.shape[1], 1)
        fit = AnalyticFit(
            lasting_sums=ridge.KahanSum(sums, jnp.zeros_like(sums)),
            # Decayed by the rows' mean age.
            recent_sums=sums * 0.5 ** (rows.mask.sum() / 2 / self.recent_half_life),
            strength=strength,
            coefficients=jnp.stack([ridge.solve(sums, strength)] * 2, axis=1),
            companion=companion.trained(key, emphasised, emphasised, WARMUP_STEPS),
            reservoir=reservoir.add(emphasised.x, y, rows.mask, bits),
            recent_blend=Blend.even(),
            companion_blend=Blend.even(),
            lowest=y.min(),
            highest=y.max(),
        )
        pending = PendingRows(
            x=jnp.zeros((self.refit_every, z.shape[1]), jnp.float32),
            y=jnp.zeros((self.refit_every, 1), jnp.float32),
        )
        counts = {PREDICTOR: Counts.zero()._replace(steps=fit.companion.steps)}
        return AnalyticState(jax.random.key_data(key), jnp.int32(0), inputs, fit, pending, counts)

    def learn(self, state: AnalyticState, rows: Rows) -> tuple[AnalyticState, Trace]:
        return learn_in_windows(
            state, rows, self.refit_every, self._observe, self._due, self._refit_if_due
        )

    def predict(self, state: AnalyticState, x: Array) -> Outputs:
        inputs, fit = state.inputs, state.fit
        lasting, recent, companion = _experts(inputs, fit, _squashed(inputs.x(x)))
        blended = fit.companion_blend(fit.recent_blend(lasting, recent), companion)
        return {PREDICTOR: inputs.y.undo(blended[:, None])}

    def _observe(self, state: AnalyticState, window: Rows) -> tuple[AnalyticState, Array, Trace]:
        trace = {
            "prediction": self.predict(state, window.ahead)[PREDICTOR],
            f"{PREDICTOR}/updated": jnp.arange(self.refit_every) == self.refit_every - 1,
        }
        pending = select(window.mask, PendingRows(window.x, window.y), state.pending)
        return state._replace(pending=pending), window.mask, trace

    def _due(self, state: AnalyticState) -> Array:
        return state.row // self.refit_every > state.counts[PREDICTOR].updates

    def _refit_if_due(self, state: AnalyticState) -> tuple[AnalyticState, Trace]:
        return when(self._due(state), self._refit, state), {}

    def _refit(self, state: AnalyticState) -> AnalyticState:
        """Learns the pending rows. A fit that is not finite is dropped, and counted."""
        inputs, fit = state.inputs, state.fit
        counts = state.counts[PREDICTOR]
        z = _squashed(inputs.x(state.pending.x))
        y = inputs.y(state.pending.y)[:, 0]

        # These rows are still unseen, so they can judge the blends.
        lasting, recent, companion = _experts(inputs, fit, z)
        analytic = fit.recent_blend(lasting, recent)
        reach = OUTLIER_DEVIATIONS + OUTLIER_MEDIANS * jnp.median(jnp.abs(y - analytic))
        y = jnp.clip(y, analytic - reach, analytic + reach)

        sums = ridge.sums(inputs.basis(z), y[:, None])
        total = fit.lasting_sums.add(sums)
        recent_sums = 0.5 ** (self.refit_every / self.recent_half_life) * fit.recent_sums + sums
        review = (counts.updates + 1) % EVIDENCE_EVERY == 0
        strength = when(review, partial(_by_evidence, inputs, total.value), fit.strength)

        new = Examples(z * inputs.emphasis, y[:, None], jnp.ones_like(y))
        key = jax.random.fold_in(state.key, state.row)
        bits = jax.random.bits(key, y.shape, jnp.uint32)
        refitted = AnalyticFit(
            total,
            recent_sums,
            strength,
            _coefficients(total.value, recent_sums, strength),
            fit.companion.trained(key, new, fit.reservoir.examples(), self.companion_steps),
            fit.reservoir.add(new.x, new.y, new.weight > 0, bits),
            fit.recent_blend.judged(lasting, recent, y, RECENT_BLEND_ROWS),
            fit.companion_blend.judged(analytic, companion, y, COMPANION_BLEND_ROWS),
            jnp.minimum(fit.lowest, y.min()),
            jnp.maximum(fit.highest, y.max()),
        )
        sound = jnp.isfinite(refitted.coefficients.sum() + refitted.companion.averaged.sum())
        counts = Counts(counts.updates + 1, refitted.companion.steps, counts.diverged + ~sound)
        return state._replace(fit=select(sound, refitted, fit), counts={PREDICTOR: counts})


def _squashed(standardised: Array) -> Array:
    """2 asinh(z / 2): near the identity within two deviations, and logarithmic beyond.

    Drift takes inputs that far out.
    """
    return 2 * jnp.arcsinh(standardised / 2)


def _trending(standardised: Array, mask: Array) -> Array:
    """For each input, whether it rose or fell steadily through these rows."""
    place = jnp.arange(len(mask), dtype=jnp.float32)[:, None]
    products = standardised * Standardiser.fit(place, mask)(place)
    correlation = jnp.mean(products, axis=0, where=mask[:, None])
    return (jnp.abs(correlation) > TREND_CORRELATION) & (mask.sum() >= TREND_ROWS)


def _experts(inputs: Transforms, fit: AnalyticFit, z: Array) -> list[Array]:
    """What the lasting fit, the recent fit and the companion predict.

    Without a trend they stay within the range of targets seen.
    """
    lasting, recent = matmul(inputs.basis(z), fit.coefficients).T
    experts = lasting, recent, fit.companion(z * inputs.emphasis)
    beyond = jnp.where(inputs.basis.trending.any(), jnp.inf, 0)
    return [jnp.clip(expert, fit.lowest - beyond, fit.highest + beyond) for expert in experts]


def _by_evidence(inputs: Transforms, sums: Array, strength: Array) -> Array:
    rows = sums[0, 0] / INTERCEPT**2
    groups = 4 + len(inputs.emphasis)  # as `Basis.fit` numbers them
    return ridge.by_evidence(sums, rows, strength, inputs.basis.group, groups)


def _coefficients(lasting_sums: Array, recent_sums: Array, strength: Array) -> Array:
    """The coefficients of the lasting and of the recent fit, (columns, 2)."""
    lasting = ridge.solve(lasting_sums, strength)
    # Drift often scales or shifts the whole response, so those two changes come cheap.
    gain_and_shift = jnp.stack([lasting, (jnp.arange(len(lasting)) == 0) / INTERCEPT], axis=1)
    loose = GAIN_DEVIATION * gain_and_shift
    return jnp.stack([lasting, ridge.solve_near(recent_sums, lasting, RECENT_STRENGTH, loose)], 1)
