import jax
import numpy as np
import pytest
from sklearn import metrics as sk

from clearjax import metrics
from clearjax.metrics.regression import MEASURES

SCIKIT_LEARN = {
    "sse": lambda t, p: sk.mean_squared_error(t, p) * t.size,
    "mse": sk.mean_squared_error,
    "rmse": lambda t, p: np.sqrt(sk.mean_squared_error(t, p)),
    "mae": sk.mean_absolute_error,
    "median_absolute_error": sk.median_absolute_error,
    "r2": lambda t, p: sk.r2_score(t, p, multioutput="variance_weighted"),
}


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("shape", [(40,), (41, 3)])
def test_jitted_vmapped_and_masked_it_agrees_with_scikit_learn(name, shape):
    random = np.random.default_rng(0)
    target, prediction = random.normal(3, 2, (2, 20, *shape))
    mask = random.random((20, shape[0])) < 0.7
    expected = [
        SCIKIT_LEARN[name](t[m], p[m]) for t, p, m in zip(target, prediction, mask, strict=True)
    ]
    actual = jax.jit(jax.vmap(MEASURES[name]))(target, prediction, mask)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("name", MEASURES)
def test_a_column_is_never_broadcast_against_a_row(name):
    with pytest.raises(AssertionError):
        MEASURES[name]([1, 2, 3], [[1], [2], [3]])


@pytest.mark.parametrize("name", MEASURES)
def test_a_masked_nan_reaches_neither_value_nor_gradient(name):
    measure = jax.jit(jax.value_and_grad(MEASURES[name], argnums=1))
    mask = np.array([True, False, True, True])
    dirty = measure(np.array([1, np.nan, 2, 5]), np.array([2, np.nan, 4, 1]), mask)
    clean = measure(np.array([1.0, 7, 2, 5]), np.array([2.0, 9, 4, 1]), mask)
    assert dirty[0] == clean[0]
    assert dirty[1].tolist() == clean[1].tolist()
    assert dirty[1][1] == 0


@pytest.mark.parametrize("name", MEASURES)
def test_an_unmasked_nan_is_not_hidden(name):
    assert np.isnan(MEASURES[name]([1.0, 2, 3], [1, np.nan, 3]))


@pytest.mark.parametrize("name", sorted(set(MEASURES) - {"sse"}))
def test_no_rows_is_undefined(name):
    assert np.isnan(MEASURES[name]([1.0, 2, 3], [1.0, 2, 4], [False] * 3))


@pytest.mark.parametrize(
    ("target", "prediction", "expected"),
    [
        ([10000, 10001, 10002], [10000, 10001, 10003], 0.5),
        ([0.001, 0.002, 0.003], [0.003, 0.002, 0.001], -3),
        ([1, 2, 3], [1, 2, 5], -1),
    ],
)
def test_r2(target, prediction, expected):
    assert metrics.r2(np.float32(target), np.float32(prediction)) == pytest.approx(expected, 1e-5)


def test_r2_of_a_constant_target_is_undefined():
    target = np.full(1000, 14.62, np.float32)
    assert np.isnan(metrics.r2(target, target + 1))
    assert np.isnan(metrics.r2(target, target))


def test_generalized_r2_takes_any_measure_and_a_mask():
    assert metrics.generalized_r2([0, 0], [1, 1], [2, 2]) == 0.75
    assert metrics.generalized_r2([0, 0], [1, 9], [2, 2], metrics.mae, mask=[True, False]) == 0.5
    assert np.isnan(metrics.generalized_r2([0, 0], [1, 1], [0, 0]))


def test_rmse_pools_blocks():
    assert metrics.rmse([0, 0, 0, 0], [0, 0, 2, 2]) == pytest.approx(2**0.5)


def test_small_integers_do_not_wrap():
    assert metrics.mse(np.uint8([0]), np.uint8([200])) == 40_000
