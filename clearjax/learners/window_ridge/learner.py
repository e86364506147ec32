"""The learner: persistence and up to eight ridge regressions, blended by their recent errors.

The regressions differ in their view of a window, in how long they remember, and in whether all
targets share their weights. A target's own weights are pulled toward the shared ones.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from clearjax.core.branching import unbatched_on_cpu, when
from clearjax.core.component import setting
from clearjax.core.rows import Rows, select
from clearjax.learners.base import PREDICTOR, Outputs, Trace
from clearjax.learners.window_ridge.regressions import MEMBERS, Algebra, Regressions, shares
from clearjax.learners.window_ridge.views import WILD, Profile, View, views
from clearjax.learners.windowed import WindowLearner
from clearjax.learners.windows import learn_in_windows
from clearjax.nets.networks import column_products, matmul

BATCH = 64  # windows that are learned together
REFIT_EVERY = 4  # batches, after the first few
OUTLYING = 1.5  # errors of persistence, in a window's spreads, from which it counts less


class WindowRidgeState(NamedTuple):
    row: Array
    learned: Array  # the rows before this one; the others are in `x` and `y`
    x: Array
    y: Array
    profile: Profile
    regressions: dict[str, Regressions]  # by view
    errors: Array  # (members, targets), fading


class WindowRidge(WindowLearner[WindowRidgeState]):
    """Forecasts all steps of a window's targets, in scaled units."""

    shared_ridge: float = setting(100.0, "Ridge on the weights that all targets share.", above=0)
    own_ridge: float = setting(300.0, "Pull of a target's own weights toward those.", above=0)
    ridge_half_life: float = setting(3000.0, "Windows that the short memory holds.", above=0)
    profile_half_life: float = setting(7.0, "Cycles that the usual cycle is a mean of.", above=0)
    blend_half_life: float = setting(200.0, "Windows by which the members are judged.", above=0)

    def warm_up(self, key: Array, rows: Rows) -> WindowRidgeState:
        window, profile = self.window, Profile.empty(self.window)
        x, y = (
            jnp.zeros((BATCH, width), jnp.float32) for width in (window.features, window.outputs)
        )
        regressions = {name: _untrained(view) for name, view in views(window, x, profile).items()}
        errors = jnp.zeros((1 + MEMBERS * len(regressions), len(window.targets)), jnp.float32)
        first = WindowRidgeState(jnp.int32(0), jnp.int32(0), x, y, profile, regressions, errors)
        return self.learn(first, rows)[0]

    def learn(self, state: WindowRidgeState, rows: Rows) -> tuple[WindowRidgeState, Trace]:
        return learn_in_windows(state, rows, BATCH, self._observe, self._due, self._update_if_due)

    def predict(self, state: WindowRidgeState, x: Array) -> Outputs:
        weights = shares(state.errors)
        # The members are linear, so their weights are blended, and each view is applied once.
        forecast = weights[0][:, None, None] * self._persistence(x)
        of_views = weights[1:].reshape(-1, MEMBERS, weights.shape[1])
        seen = views(self.window, x, state.profile)
        for (name, view), own in zip(seen.items(), of_views, strict=True):
            blended = (own[..., None, None] * state.regressions[name].weights).sum(axis=0)
            forecast += own.sum(axis=0)[:, None, None] * view.base
            forecast += matmul(view.columns, blended)
        return {PREDICTOR: forecast.transpose(1, 2, 0).reshape(len(x), -1)}

    def _persistence(self, x: Array) -> Array:
        """(targets, rows, 1)."""
        return self.window.past_targets(x)[:, -1].T[..., None]

    def _observe(
        self, state: WindowRidgeState, rows: Rows
    ) -> tuple[WindowRidgeState, Array, Trace]:
        trace = {"prediction": self.predict(state, rows.ahead)[PREDICTOR]}
        x, y = select(rows.mask, (rows.x, rows.y), (state.x, state.y))
        return state._replace(x=x, y=y), rows.mask, trace

    def _due(self, state: WindowRidgeState) -> Array:
        return state.row - state.learned >= BATCH

    def _update_if_due(self, state: WindowRidgeState) -> tuple[WindowRidgeState, Trace]:
        return when(self._due(state), self._updated, state), {}

    def _updated(self, state: WindowRidgeState) -> WindowRidgeState:
        y = self.window.future(state.y).transpose(2, 0, 1)
        errors = [jnp.square(y - self._persistence(state.x))[None]]
        after = {}
        for name, view in views(self.window, state.x, state.profile).items():
            regressions = state.regressions[name]
            errors.append(jnp.square(y - view.base - matmul(view.columns, regressions.weights)))
            after[name] = regressions.adding(_sums(view, y), self.ridge_half_life / BATCH)
        # Errors are capped, lest one marker decide the blend for weeks.
        recent = jnp.minimum(jnp.concatenate(errors), WILD**2).mean(axis=(2, 3))
        batches = state.row // BATCH
        refits = (batches % REFIT_EVERY == 0) | (batches < 2 * REFIT_EVERY)
        return state._replace(
            learned=state.row,
            profile=state.profile.after(self.window, state.x, self.profile_half_life),
            regressions=when(refits, self._all_solved, after),
            errors=0.5 ** (BATCH / self.blend_half_life) * state.errors + recent,
        )

    def _all_solved(self, regressions: dict[str, Regressions]) -> dict[str, Regressions]:
        return {
            name: each.solved(Algebra(matmul, _solve), self.shared_ridge, self.own_ridge)
            for name, each in regressions.items()
        }


def _untrained(view: View) -> Regressions:
    targets, _, columns = view.columns.shape
    untrained = Regressions.untrained(targets, columns, view.own.shape[2], view.base.shape[2])
    return jax.tree.map(jnp.asarray, untrained)


def _sums(view: View, y: Array) -> Array:
    change, columns = y - view.base, view.columns
    size = jnp.sqrt(jnp.square(change).mean(axis=2, keepdims=True))
    weight = 1 / jnp.maximum(view.spread, size / OUTLYING)
    return jax.vmap(column_products)(weight * columns, jnp.concatenate([columns, change], 2))


@partial(jnp.vectorize, signature="(c,c),(c,h)->(c,h)")
@unbatched_on_cpu
def _solve(gram: Array, moments: Array) -> Array:
    return cho_solve((jnp.linalg.cholesky(gram, symmetrize_input=False), True), moments)
