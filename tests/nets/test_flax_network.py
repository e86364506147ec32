"""A user's module, optimiser and loss, against plain references."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from jax.flatten_util import ravel_pytree

import clearjax
from clearjax.nets.flax_network import FlaxNetwork
from clearjax.nets.training import Training, train
from clearjax.strategies import AGEM, L2Anchor, OnlineEWC, Replay
from clearjax.strategies.online_ewc import empirical_fisher, exact_fisher
from tests.support import drifting


class Gated(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.LayerNorm()(nn.Dense(3)(x))
        return nn.Dense(2)(hidden * nn.sigmoid(hidden))


KEY, X = jax.random.key(0), drifting(60)[0]
ROWS = clearjax.Examples(X, X[:, :2], np.float32(np.arange(60) % 3))
MODEL = clearjax.Model(FlaxNetwork(Gated(), 7, 2), loss=optax.huber_loss)
WEIGHTS, UNRAVEL = ravel_pytree(Gated().init(KEY, X))
TASK = clearjax.Task(MODEL, WEIGHTS, ROWS, None, KEY)


def plain(weights, x):
    return Gated().apply(UNRAVEL(weights), x)


@jax.jit
def row_gradients(weights, x, y):
    return jax.jacobian(lambda w: optax.huber_loss(plain(w, x), y).mean(axis=1))(weights)


def test_the_fisher_of_a_module():
    jacobian = jax.jit(jax.jacobian(plain))(WEIGHTS, X)
    exact = 2 * np.average(np.square(jacobian).mean(axis=1), 0, ROWS.weight)
    np.testing.assert_allclose(jax.jit(exact_fisher)(TASK), exact, rtol=1e-4, atol=1e-7)
    empirical = np.average(np.square(row_gradients(WEIGHTS, *ROWS[:2])), 0, ROWS.weight)
    np.testing.assert_allclose(jax.jit(empirical_fisher)(TASK), empirical, rtol=1e-4, atol=1e-7)


def test_agem_projects_only_a_gradient_that_conflicts():
    one = clearjax.Reservoir(X[:1], X[:1, :2], np.int32(1))
    reference = np.float64(row_gradients(WEIGHTS, one.x, one.y)[0])
    adjust = jax.jit(lambda g: AGEM().adjust_gradient(one, g, clearjax.Step(MODEL, WEIGHTS, KEY)))
    along = np.random.default_rng(0).normal(size=len(WEIGHTS))
    along *= np.sign(along @ reference)
    np.testing.assert_array_equal(adjust(np.float32(along)), np.float32(along))
    nearest = -along - np.linalg.lstsq(reference[:, None], -along)[0] * reference
    np.testing.assert_allclose(adjust(np.float32(-along)), nearest, atol=1e-5)


def test_a_step_is_the_optimisers_on_the_modules_own_tree():
    only_kernels = optax.selective_transform(
        optax.sgd(0.1), freeze_mask={"Dense_0": False, "Dense_1": False, "LayerNorm_0": True}
    )
    settings = Training(batch_size=60, max_epochs=1, optimizer=only_kernels)
    trained = train(settings, KEY, MODEL, WEIGHTS, ROWS, ROWS, clearjax.Strategy(), None)
    gradient = UNRAVEL(np.average(row_gradients(WEIGHTS, *ROWS[:2]), 0, ROWS.weight))
    gradient["params"]["LayerNorm_0"] = jax.tree.map(
        jnp.zeros_like, gradient["params"]["LayerNorm_0"]
    )
    np.testing.assert_allclose(
        trained.weights, WEIGHTS - 0.1 * ravel_pytree(gradient)[0], atol=1e-6
    )
    loss = optax.huber_loss(plain(trained.weights, X), ROWS.y).mean(axis=1)
    assert trained.validation_loss == pytest.approx(np.average(loss, 0, ROWS.weight), rel=1e-5)


def test_combined_strategies_add_up():
    parts = OnlineEWC(), L2Anchor(), Replay()

    @jax.jit
    def effect(strategy):
        memory = strategy.remember(strategy.empty_memory(TASK), TASK)
        pools = strategy.rehearsals(memory, MODEL, WEIGHTS, ROWS)
        return strategy.penalty(memory, WEIGHTS + 0.1), len(pools)

    together = effect(parts[0] + parts[1] + parts[2])
    np.testing.assert_allclose(together, np.sum([effect(part) for part in parts], 0), rtol=1e-6)


def test_own_modules_for_both_heads_are_vmapped_across_seeds():
    class Coder(nn.Module):
        def setup(self):
            self.down, self.up = nn.Dense(2), nn.Dense(7)

        def encode(self, x):
            return self.down(x)

        def __call__(self, x):
            return self.up(self.encode(x))

    parts = {"predictor": nn.Dense(1), "autoencoder": Coder(), "optimizer": optax.sgd}
    learner = clearjax.gated_learner(
        OnlineEWC(), **parts, ewc_lambda_predictor=1, learning_rate=0.01
    )
    clearjax.testing.check_method(learner)
