import jax
import numpy as np
import pytest

from clearjax.core.rows import make_rows
from clearjax.learners.analytic import ridge
from clearjax.learners.blend import Blend
from clearjax.methods import make_learner
from clearjax.runtime.loop import predict_rows
from tests.support import WARMUP, drifting, fed, tiny_learner, warmed

RANDOM = np.random.default_rng(0)
COLUMNS, TARGET = RANDOM.normal(size=(50, 4)), RANDOM.normal(size=(50, 1))
GRAM, MOMENTS = COLUMNS.T @ COLUMNS, COLUMNS.T @ TARGET[:, 0]


def test_sums_of_blocks_give_offline_ridge():
    sums = sum(ridge.sums(COLUMNS[rows], TARGET[rows]) for rows in (slice(20), slice(20, 50)))
    expected = np.linalg.solve(GRAM + np.diag([1, 2, 3, 4]), MOMENTS)
    np.testing.assert_allclose(ridge.solve(sums, np.float32([1, 2, 3, 4])), expected, atol=1e-5)


def test_solve_near_is_the_posterior_mean_under_its_prior():
    centre, loose = np.arange(4.0), np.random.default_rng(1).normal(size=(4, 2))
    precision = np.linalg.inv(np.eye(4) / 30 + loose @ loose.T)
    expected = np.linalg.solve(GRAM + precision, MOMENTS + precision @ centre)
    actual = ridge.solve_near(ridge.sums(COLUMNS, TARGET), centre, 30.0, loose)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_evidence_tightens_the_group_that_does_not_matter():
    sums = ridge.sums(COLUMNS, 5 * COLUMNS[:, :1] + TARGET)
    strength = ridge.by_evidence(sums, 50.0, np.full(4, 3.0), np.array([0, 1, 1, 1]), 2)
    assert strength[0] < 1 and (strength[1:] > 10).all()


def test_the_total_loses_nothing_over_a_million_additions():
    start = ridge.KahanSum(np.float32(0), np.float32(0))
    total = jax.lax.fori_loop(0, 10**6, lambda _, total: total.add(np.float32(0.1)), start)
    assert total.value == pytest.approx(1e5, rel=1e-6)


def test_a_blend_moves_to_the_mix_that_was_right():
    first, second = np.zeros(5000, np.float32), np.ones(5000, np.float32)
    assert Blend.even()(0.0, 1.0) == 0.5
    assert Blend.even().judged(first, second, first + 0.2, 1e3)(0.0, 1.0) == pytest.approx(
        0.2, 0.01
    )
    assert Blend.even().judged(first, second, first + 3, 1e3)(0.0, 1.0) == 1


def test_the_default_state_is_small():
    learner = make_learner("recommended", 7)
    state = jax.eval_shape(learner.warm_up, jax.random.key(0), make_rows(*drifting()))
    assert sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)) < 4e6
    assert len(state.model.pending[0]) + len(state.model.fit.reservoir.x) <= 1000


def error_after(x, y, clean):
    group, warm = warmed([tiny_learner("recommended")], [0], x, y)
    prediction = predict_rows(group, fed(group, warm, x, y)[0], [x[-50:]])[0]["predictor"]
    return np.mean((prediction - clean[-50:]) ** 2)


def test_one_wild_target_does_little_harm():
    x, y = drifting()
    spoiled = y.copy()
    spoiled[WARMUP + 120] = -9999
    assert error_after(x, spoiled, y) < 1.5 * error_after(x, y, y) < 0.5 * y[-50:].var()


def test_a_million_nearly_collinear_rows_stay_sound():
    random = np.random.default_rng(0)
    x = np.float32(random.normal(size=(1000, 1)) + 1e-4 * random.normal(size=(1000, 7)))
    y = np.tanh(x[:, :1])
    learner = tiny_learner("recommended", companion_steps=0)
    group, state = warmed([learner], [0], x, y)
    for _ in range(1000):
        state, _ = group.learn(state, [make_rows(x, y)])
    counts = group.unstack(state)[0].counts["predictor"]
    assert (counts.updates, counts.diverged) == (20_000, 0)
    assert np.mean((predict_rows(group, state, [x])[0]["predictor"] - y) ** 2) < 1e-3
