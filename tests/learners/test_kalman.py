import jax
import numpy as np

from clearjax.core.rows import make_rows
from clearjax.methods import specify
from tests.support import TINY, WARMUP, drifting


def test_it_agrees_with_a_textbook_filter():
    x, y = drifting()
    y = np.hstack([y, 3 * x[:, :1] * x[:, 1:2]])
    learner = specify("kalman", TINY | {"kalman_drift": 0.01, "kalman_memory": 50}).build(7, 2)
    state = jax.jit(learner.warm_up)(jax.random.key(0), make_rows(x[:WARMUP], y[:WARMUP]))
    _, trace = jax.jit(learner.learn)(state, make_rows(x[WARMUP:], y[WARMUP:]))

    features = np.float64(jax.jit(learner.features)(state.weights, x))
    identity = np.eye(features.shape[1])
    for column, targets in enumerate(y.T):
        mean, covariance, noise, expected = 0 * identity[0], 10 * identity, 1, []
        for row, (h, target) in enumerate(zip(features, targets, strict=True)):
            variance, error = h @ covariance @ h + 1, target - h @ mean
            expected.append((h @ mean, np.sqrt(noise * variance)))
            gain = covariance @ h / variance
            mean = mean + gain * error
            covariance = (identity - np.outer(gain, h)) @ covariance + 0.01 * identity
            noise += (error**2 / variance - noise) / min(row + 1, 50)
        ours = np.column_stack([trace["prediction"][:, column], trace["scale"][:, column]])
        np.testing.assert_allclose(ours, expected[WARMUP:], rtol=1e-3, atol=1e-3)
