"""The online learner and the hook after its steps, against plain references."""

import jax
import numpy as np
import optax
import pytest
from flax import linen as nn

import clearjax
from clearjax.nets.layers import Layer
from clearjax.strategies import (
    ContinualBackprop,
    L2Anchor,
    L2Init,
    LearningWithoutForgetting,
    ShrinkPerturb,
)
from tests.support import drifting

X, Y = drifting(40)
KEY = jax.random.key(0)
SGD = {"online_widths": 5, "online_optimizer": "sgd", "learning_rate": 0.01}


def started(learner):
    """The learner for these rows, and its state before any of them."""
    learner = learner.sized(7, 1)
    return learner, jax.jit(learner.warm_up)(KEY, clearjax.make_rows(X[:1] * np.nan, Y[:1]))


def weights_of(state):
    layers = state.stepping.variables.parameters.values()
    return [np.float64(layer[name]) for layer in layers for name in ("kernel", "bias")]


@pytest.mark.parametrize(("batch", "pull"), [(1, 0), (3, 0.1)])
def test_it_agrees_step_by_step_with_a_numpy_network(batch, pull):
    strategy = L2Init(pull) if pull else None
    learner, state = started(clearjax.online_learner(strategy, online_batch=batch, **SGD))
    first = weights = weights_of(state)
    learn = jax.jit(learner.learn)
    for row in range(len(X)):
        state, trace = learn(state, clearjax.make_rows(X[[row]], Y[[row]], ahead=X[[-row]]))
        w1, b1, w2, b2 = weights
        expected = np.maximum(X[[-row]] @ w1 + b1, 0) @ w2 + b2
        np.testing.assert_allclose(trace["prediction"], expected, atol=1e-5)
        if (row + 1) % batch == 0:
            x, y = X[row + 1 - batch : row + 1], Y[row + 1 - batch : row + 1]
            hidden = np.maximum(x @ w1 + b1, 0)
            outer = 2 * (hidden @ w2 + b2 - y) / batch
            inner = outer @ w2.T * (hidden > 0)
            gradients = x.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0)
            weights = [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)]
            weights = [w - pull * (w - w0) for w, w0 in zip(weights, first, strict=True)]
        for ours, plain in zip(weights_of(state), weights, strict=True):
            np.testing.assert_allclose(ours, plain, atol=1e-5)
    assert state.counts["predictor"].steps == len(X) // batch


def test_each_period_is_a_task_to_a_strategy_and_replay_adds_stored_rows():
    strategy = L2Anchor(2.0) + LearningWithoutForgetting(0.5)
    parts = {"network": nn.Dense(1, use_bias=False), "optimizer": optax.sgd(0.01)}
    replay = {"online_replay": 2, "online_buffer": 1}
    learner, state = started(clearjax.online_learner(strategy, **parts, **replay, online_period=4))
    w = old = np.float64(state.stepping.variables.parameters["kernel"])
    learn = jax.jit(learner.learn)
    for row in range(10):
        x, y = X[[row]], Y[[row]]
        state, _ = learn(state, clearjax.make_rows(x, y))
        held = state.stepping.replay
        assert held.seen == row + 1 and (held.x == X[: row + 1]).all(axis=1).any()
        gradient = 2 * (x.T @ (x @ w - y) + 2 * held.x.T @ (held.x @ w - held.y)) / 3
        if row >= 4:
            gradient += 2.0 * (w - old) + 0.5 * 2 * x.T @ x @ (w - old)
        w = w - 0.01 * gradient
        old = w if row % 4 == 3 else old
        np.testing.assert_allclose(state.stepping.variables.parameters["kernel"], w, atol=1e-5)


def test_continual_backprop_replaces_the_least_useful_mature_unit():
    def layer(kernel, bias, inputs):
        weights = {"kernel": np.float32(kernel), "bias": np.float32(bias)}
        moments = {name: [np.ones_like(weight)] for name, weight in weights.items()}
        return Layer(weights, moments, np.float32(inputs))

    def layers():
        hidden = layer(np.full((2, 3), 9), [7, 7, 7], [[0, 0]])
        return {"z": hidden, "a": layer([[1, -2], [-1, 0], [1, 1]], [5, 5], [[2, 4, 0]])}

    strategy = ContinualBackprop(replacement_rate=0.3, utility_decay=0.5, maturity_steps=10)
    units = strategy.before_steps(layers())["z"]._replace(age=np.int32([10, 10, 0]))
    # The contributions are 2 × 3, 4 × 1 and 0. Two units are mature, so 0.6 falls due in a step.
    kept, after = strategy.stepped({"z": units}, layers(), KEY)
    assert kept["z"].utility.tolist() == [3, 2, 0]
    assert (after["z"].weights["kernel"] == 9).all()
    kept, after = strategy.stepped(kept, layers(), KEY)
    assert kept["z"].utility.tolist() == [4.5, 0, 0]
    assert kept["z"].age.tolist() == [12, 0, 2]
    assert kept["z"].due == pytest.approx(0.2)
    kernel = after["z"].weights["kernel"]
    assert (kernel[:, ::2] == 9).all() and (abs(kernel[:, 1]) < 3**0.5).all() and kernel.all()
    assert after["z"].weights["bias"].tolist() == [7, 0, 7]
    assert after["a"].weights["kernel"].tolist() == [[1, -2], [0, 0], [1, 1]]
    assert after["z"].moments["kernel"][0].tolist() == [[1, 0, 1]] * 2
    assert after["a"].moments["kernel"][0].tolist() == [[1, 1], [0, 0], [1, 1]]


def test_shrink_and_perturb_has_its_mean_and_deviation():
    layers = {"only": Layer({"kernel": np.full((100, 100), 2, np.float32)}, {"kernel": []}, None)}
    _, after = ShrinkPerturb(0.25, 0.1).stepped(None, layers, KEY)
    kernel = after["only"].weights["kernel"]
    np.testing.assert_allclose([kernel.mean(), kernel.std()], [1.5, 0.1], atol=3e-3)


class Forgetful(clearjax.Strategy):
    def after_step(self, kept, layers, key):
        layers["Dense_1"].moments["bias"] = [0 * each for each in layers["Dense_1"].moments["bias"]]
        return kept, layers


def test_the_hook_reaches_the_optimisers_state_by_layer():
    learner = clearjax.online_learner(Forgetful(), optimizer=optax.adam(0.01), online_widths=1)
    learner, state = started(learner)
    state, _ = jax.jit(learner.learn)(state, clearjax.make_rows(X, Y))
    zero = [name for name, array in state.stepping.optimiser.items() if not array.any()]
    assert zero == ["part_0.mu.Dense_1.bias", "part_0.nu.Dense_1.bias"]


def test_the_hook_is_refused_where_it_would_never_run():
    for recipe in (clearjax.periodic_learner, clearjax.gated_learner):
        with pytest.raises(clearjax.InputError, match="online_learner"):
            recipe(clearjax.Strategy() + Forgetful())
