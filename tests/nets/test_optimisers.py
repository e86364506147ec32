"""A user's optimiser: its schedules go on, and it may ask for the loss."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import clearjax
from clearjax.methods import specify
from clearjax.nets import schedules
from clearjax.nets.networks import Network
from clearjax.nets.training import Training, train
from clearjax.storage import checkpoint, schema
from tests.support import drifting

KEY, LINE, START = jax.random.key(0), clearjax.Model(Network(0.05, (1, 1))), jnp.zeros(2)
X = np.float32([[-1], [0], [1], [2]])
ROWS, DESIGN = clearjax.Examples(X, 2 * X + 1, np.ones(4, np.float32)), np.hstack([X, X**0])
FALLING = optax.linear_schedule(0.1, 0, 5)


def trained(optimizer, epochs, weights=START, earlier=(), strategy=None):
    settings = Training(batch_size=4, max_epochs=epochs, optimizer=optimizer)
    strategy = strategy or clearjax.Strategy()
    return train(settings, KEY, LINE, weights, ROWS, ROWS, strategy, None, earlier)


def loss_and_gradient(weights):
    errors = DESIGN @ weights - ROWS.y[:, 0]
    return np.mean(errors**2), 2 * DESIGN.T @ errors / 4


def test_two_trainings_take_the_steps_of_one_schedule():
    optimizer, expected = optax.inject_hyperparams(optax.sgd)(FALLING), np.zeros(2)
    first = trained(optimizer, 2)
    second = trained(optimizer, 2, first.weights, first.schedules)
    for rate in (0.1, 0.08, 0.06, 0.04):
        expected -= rate * loss_and_gradient(expected)[1]
    np.testing.assert_allclose(second.weights, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "count"),
    [
        (optax.adam(0.1), 0),
        (optax.inject_hyperparams(optax.sgd)(0.1), 0),
        (optax.adamw(FALLING), 1),
        (optax.MultiSteps(optax.sgd(FALLING), 2), 1),
        (optax.chain(optax.adam(FALLING), optax.contrib.reduce_on_plateau()), 2),
    ],
)
def test_schedules_are_told_from_moments(optimizer, count):
    assert len(schedules.within(jax.eval_shape(optimizer.init, {"w": START}))) == count


def test_a_schedule_runs_through_warm_up_and_updates_and_an_old_state_opens():
    def method(rate):
        small = {"gate_period": 40, "predictor_widths": 2, "max_epochs": 2, "batch_size": 16}
        learner = clearjax.periodic_learner(optimizer=optax.sgd(rate), **small)
        clearjax.register_method("own", learner)
        return specify("own", {})

    spec = method(lambda step: jnp.where(step < 8, 0.1, 0.0))
    learner, (x, y) = spec.build(7, 1), drifting(120)
    warm = jax.jit(learner.warm_up)(KEY, clearjax.make_rows(x[:40], y[:40]))  # four steps
    learn, states = jax.jit(learner.learn), [warm]
    for rows in (slice(40, 80), slice(80, 120)):
        states.append(learn(states[-1], clearjax.make_rows(x[rows], y[rows]))[0])
    arrays = [schema.named(state, "state") for state in states]
    assert [int(each["state/schedules/predictor/0/count"]) for each in arrays] == [4, 8, 12]
    first, second, third = (each["state/weights/predictor"].tolist() for each in arrays)
    assert first != second == third

    old = {name: np.asarray(array) for name, array in arrays[2].items() if "schedules" not in name}
    stored = checkpoint.Checkpoint(Path(), checkpoint.FORMAT, old, None)
    assert schema.restore_state(stored, spec, warm).model.schedules["predictor"][0].count == 12


def test_only_an_optimiser_with_a_schedule_has_another_hash_than_in_release_2():
    assert Training(optimizer=optax.adam(FALLING))._corrections()
    assert not Training(optimizer=optax.adam)._corrections()


class Ridge(clearjax.Strategy):
    def penalty(self, memory, weights):
        return 0.5 + jnp.sum(weights**2)


def test_polyaks_step_gets_the_loss_with_the_penalty():
    loss, gradient = loss_and_gradient(np.zeros(2))
    expected = -(loss + 0.5) / (gradient @ gradient) * gradient
    found = trained(optax.polyak_sgd(), 1, strategy=Ridge()).weights
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_line_search_finds_the_least_squares_line():
    np.testing.assert_allclose(trained(optax.lbfgs(), 6).weights, [2, 1], atol=1e-3)
