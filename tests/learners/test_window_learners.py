"""The learners of windows, against plain NumPy."""

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from clearjax import InputError, make_learner, make_rows
from clearjax.core.window import Window
from clearjax.learners.dlinear import DLinear
from clearjax.learners.persistence import Persistence
from clearjax.learners.window_ridge.learner import BATCH, WindowRidge
from clearjax.learners.window_ridge.views import Profile, views

WINDOW = Window(lookback=6, horizon=2, channels=3, targets=(2, 0))


def windows(count):
    """The steps, (windows, lookback, channels), their future, and both as rows."""
    series = 0.3 * np.random.default_rng(0).normal(size=(count + 7, 3)).cumsum(axis=0)
    steps = sliding_window_view(series, 8, axis=0).transpose(0, 2, 1)
    past, future = steps[:, :6], steps[:, 6:, [2, 0]]
    return past, future, make_rows(past.reshape(count, -1), future.reshape(count, -1))


def warm(learner, rows):
    return jax.jit(learner.for_windows(WINDOW).warm_up)(None, rows)


def test_persistence_repeats_the_last_step_of_each_target():
    x = np.arange(18.0)[None]
    forecast = Persistence().for_windows(WINDOW).predict((), x)["predictor"]
    assert forecast.tolist() == [[17, 15, 17, 15]]


def test_dlinear_is_adam_on_a_trend_and_a_remainder():
    past, future, rows = windows(30)
    past = past[..., [2, 0]]
    ends = np.pad(past, [(0, 0), (1, 1), (0, 0)], "edge")
    trend = (ends[:, :-2] + ends[:, 1:-1] + ends[:, 2:]) / 3
    inputs = np.concatenate([trend, past - trend, np.ones((30, 1, 2))], axis=1)
    weights, first, second = np.hstack([np.full((2, 12), 1 / 6), np.zeros((2, 1))]), 0, 0
    for step, (x, y) in enumerate(zip(inputs, future, strict=True), 1):
        gradient = 2 * (weights @ x - y) @ x.T / y.size
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        weights -= 0.01 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)

    learner = DLinear(dlinear_rate=0.01, dlinear_kernel=3)
    forecast = learner.for_windows(WINDOW).predict(warm(learner, rows), rows.x)["predictor"]
    np.testing.assert_allclose(forecast, (weights @ inputs).reshape(30, -1), atol=1e-4)


def test_the_ridges_are_those_of_numpy():
    past, future, rows = windows(3 * BATCH)
    state = warm(WindowRidge(shared_ridge=2, own_ridge=5, ridge_half_life=100), rows)
    view = jax.jit(lambda x: views(WINDOW, x, Profile.empty(WINDOW))["plain"])(rows.x)
    own = view.own.shape[2]
    past = past[..., [2, 0]].transpose(2, 0, 1)
    np.testing.assert_allclose(view.own[..., :5], past[..., :-1] - past[..., -1:], atol=1e-5)
    change = future.transpose(2, 0, 1) - past[..., -1:]
    size = np.maximum(past.std(axis=2) + 0.05, np.sqrt(np.mean(change**2, axis=2)) / 1.5)

    def ridge(x, y, strength):
        return np.linalg.solve(x.T @ x + strength * np.eye(x.shape[1]), x.T @ y)

    fit = state.regressions["plain"]
    for memory, half_life in enumerate([2000, 100]):
        root = np.sqrt(0.5 ** (np.repeat([2, 1, 0], BATCH) * BATCH / half_life) / size)[..., None]
        x, y = root * np.asarray(view.columns), root * change
        shared = ridge(np.vstack(x[..., :own]), np.vstack(y), 2)
        np.testing.assert_allclose(fit.shared[memory], shared, atol=1e-3)
        for target in range(2):
            expected = ridge(x[target], y[target] - x[target, :, :own] @ shared, 5)
            np.testing.assert_allclose(fit.own[memory, target], expected, atol=1e-3)


def test_a_learner_of_windows_is_refused_without_them():
    with pytest.raises(InputError, match=r"method dlinear needs windows.*--lookback"):
        make_learner("dlinear", 7)
