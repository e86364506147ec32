"""What every method must do. A new entry in METHODS is tested here without a new file."""

import functools

import jax
import numpy as np
import pytest

from clearjax.core.rows import make_rows
from clearjax.evaluation.loop import predict_rows
from clearjax.learners.base import BOUNDS
from clearjax.methods import ALIASES, METHODS
from clearjax.storage import checkpoint, schema
from tests.support import UPDATE, WARMUP, drifting, fed, same_bits, tiny_learner, warmed

X, Y = drifting()
pytestmark = pytest.mark.parametrize("method", [name for name in METHODS if name not in ALIASES])


@functools.cache
def unbroken(method):
    group, warm = warmed([tiny_learner(method)] * 2, [1, 2], X, Y)
    return group, warm, *fed(group, warm, X, Y)


def test_uneven_blocks_and_a_checkpoint_between_them_change_no_bit(method, tmp_path):
    group, warm, final, traces = unbroken(method)
    assert same_bits(fed(group, warm, X, Y, cuts=[1, 2, 39, 125, 126, 277]), (final, traces))

    def learn(state, rows):
        return group.learn(state, [make_rows(X[rows], Y[rows], size=1000)] * 2)[0]

    states = group.unstack(learn(warm, slice(WARMUP, 163)))
    checkpoint.save(tmp_path / "state.npz", schema.named(states, "state"))
    stored = checkpoint.load(tmp_path / "state.npz")
    restored = group.stack(schema.restore(stored, "state", group.unstack(warm)))
    assert same_bits(learn(restored, slice(163, WARMUP + UPDATE)), final)


def test_a_seed_does_not_depend_on_its_lane_or_neighbour(method):
    group, _, final, _ = unbroken(method)
    alone, warm = warmed([tiny_learner(method)], [2], X, Y)
    assert same_bits(alone.unstack(fed(alone, warm, X, Y)[0])[0], group.unstack(final)[1])


def test_non_finite_rows_are_skipped(method):
    group, warm, final, _ = unbroken(method)
    rows = slice(WARMUP, WARMUP + UPDATE)
    x, y = np.insert(X[rows], [5, 90], 1, axis=0), np.insert(Y[rows], [5, 90], 1, axis=0)
    x[5, 2], y[91] = np.nan, np.inf
    assert same_bits(group.learn(warm, [make_rows(x, y, size=1000)] * 2)[0], final)


def test_a_prediction_comes_before_its_label(method):
    group, warm, _, traces = unbroken(method)
    changed = Y.copy()
    changed[WARMUP + 200 :] += 3
    _, other = fed(group, warm, X, changed)
    assert all(
        same_bits(other[0][name][:201], traces[0][name][:201]) for name in ("prediction", *BOUNDS)
    )


def test_predictions_are_finite_and_move_only_if_it_updates(method):
    group, warm, final, _ = unbroken(method)
    extreme = np.vstack([X, np.full((1, 7), 1e6, np.float32)])
    before, after = (predict_rows(group, s, [extreme] * 2)[0]["predictor"] for s in (warm, final))
    assert after.shape == (len(extreme), 1)
    assert np.isfinite(after).all()
    assert same_bits(before, after) != group.learners[0].updates
    assert jax.tree.map(np.shape, warm) == jax.tree.map(np.shape, final)
