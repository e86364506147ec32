import jax
import numpy as np
import pytest

from clearjax.core.rows import Examples
from clearjax.nets.networks import Model, Network
from clearjax.nets.training import Training, split, train
from clearjax.strategies.base import Strategy

KEY = jax.random.key(0)


def constant_rows(target, count):
    """With x = 0, a line can only learn its bias."""
    weight = np.float32(np.arange(10) < count)
    return Examples(np.zeros((10, 1), np.float32), np.full((10, 1), target, np.float32), weight)


def fit(training, validation, max_epochs=50):
    settings, line = Training(0.1, 4, max_epochs, 3), Model(Network(0.05, (1, 1)))
    return train(
        settings, KEY, line, np.zeros(2, np.float32), training, validation, Strategy(), None
    )


def adam_toward(target, steps):
    bias = first = second = 0
    for step in range(1, steps + 1):
        gradient = 2 * (bias - target)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        bias -= 0.1 * first / (1 - 0.9**step) / ((second / (1 - 0.999**step)) ** 0.5 + 1e-8)
    return bias


def test_it_is_adam_and_validates_on_the_training_rows_when_there_are_no_others():
    trained = fit(constant_rows(5, 9), constant_rows(-5, 0), max_epochs=4)
    assert trained.steps == 12
    assert trained.weights[1] == pytest.approx(adam_toward(5, 12), rel=1e-4)


def test_it_keeps_the_best_epoch_and_never_the_start():
    trained = fit(constant_rows(5, 8), constant_rows(0, 10))
    assert trained.steps == (1 + 3) * 2
    assert trained.weights[1] == pytest.approx(adam_toward(5, 2), rel=1e-4)
    assert not trained.diverged


def test_no_rows_means_no_steps():
    trained = fit(constant_rows(5, 0), constant_rows(0, 10))
    assert (trained.steps, trained.weights.tolist(), trained.diverged) == (0, [0, 0], False)


@pytest.mark.parametrize("rows", [128, 70_000])
def test_split_deals_every_real_row_once(rows):
    numbers = np.arange(rows, dtype=np.float32)[:, None]
    examples = Examples(numbers, numbers, np.float32(np.arange(rows) >= rows - 100))
    training, validation = (p.x[p.weight > 0, 0].tolist() for p in split(KEY, examples, 0.2))
    assert (len(training), len(validation)) == (80, 20)
    assert sorted(training + validation) == list(range(rows - 100, rows))
    assert training != sorted(training)
