"""Slowly changing regression, against plain NumPy."""

import jax
import numpy as np

from clearjax.data.slowly_changing import SlowlyChanging, slowly_changing_stream
from clearjax.data.stream import Phases


def plain_target(problem, x):
    """The authors' network, a unit at a time."""
    y = np.full(len(x), float(problem.output_bias[0]))
    for unit in range(100):
        weights, bias = problem.weights[:, unit].astype(int), int(problem.biases[unit])
        threshold = 0.7 * 21 - (20 - weights.sum() + bias) / 2
        y += problem.output_weights[unit] * (x @ weights + bias > threshold)
    return y


def test_the_target_is_that_of_a_plain_network_of_threshold_units():
    problem, stream = SlowlyChanging.of(3), slowly_changing_stream(Phases(1, 1, 29_998), 3)
    assert all(set(np.unique(part)) <= {-1, 1} for part in problem[:4])
    assert problem.weights.shape == (20, 100)
    np.testing.assert_array_equal(stream.y[:, 0], plain_target(problem, stream.x))
    assert stream.y.std() > 0.5


def test_fifteen_bits_hold_for_ten_thousand_rows_and_five_are_random_in_each():
    x = slowly_changing_stream(Phases(1, 1, 399_998), 0).x
    slow, fast = x[:, :15].reshape(40, 10_000, 15), x[:, 15:]
    assert (slow == slow[:, :1]).all()
    assert 0.42 < np.mean(slow[1:, 0] != slow[:-1, 0]) < 0.58
    patterns = (fast @ 2 ** np.arange(5)).astype(int)
    pairs = np.bincount(32 * patterns[:-1] + patterns[1:], minlength=1024)
    assert abs(pairs / pairs.mean() - 1).max() < 0.25  # five deviations


def test_a_row_depends_on_its_seed_and_number_alone():
    rows, numbers = jax.jit(SlowlyChanging.rows), np.arange(5000, 15_000)
    whole = slowly_changing_stream(Phases(1, 1, 29_998), 3)
    np.testing.assert_array_equal(rows(SlowlyChanging.of(3), numbers)[0], whole.x[numbers])
    assert (rows(SlowlyChanging.of(4), numbers)[0] != whole.x[numbers]).mean() > 0.2
