"""Linen and NNX modules with dropout and batch statistics, in both kinds of training."""

import jax
import numpy as np
import optax
import pytest
from flax import linen as nn
from flax import nnx

import clearjax
from clearjax.core.user_code import fingerprint
from clearjax.nets.activity import network_probes
from clearjax.nets.flax_network import FlaxNetwork
from clearjax.nets.modules import as_module
from clearjax.nets.training import Training, train
from clearjax.strategies import L2Anchor
from tests.support import drifting

KEY, (X, Y) = jax.random.key(0), drifting(8)


class InLinen(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5, name="norm")(x)
        return nn.Dense(1)(nn.Dropout(0.5)(nn.relu(nn.Dense(4)(x))))


class InNNX(nnx.Module):
    def __init__(self, rngs, rate=0.5):
        self.norm = nnx.BatchNorm(7, momentum=0.5, rngs=rngs)
        self.up, self.down = nnx.Linear(7, 4, rngs=rngs), nnx.Linear(4, 1, rngs=rngs)
        self.dropout = nnx.Dropout(rate, rngs=rngs)

    def __call__(self, x):
        return self.down(self.dropout(nnx.relu(self.up(self.norm(x)))))


both = pytest.mark.parametrize("module", [InLinen(), InNNX], ids=["linen", "nnx"])


@both
def test_only_training_drops_units_and_mixes_rows(module):
    network = FlaxNetwork(as_module(module), 7, 1)

    @jax.jit
    def outputs(key):
        variables = network.first_variables(KEY)
        passes = (X, key), (X, None), (X[:2], None)
        return [network.run(variables, *each).output for each in passes]

    (trained, plain, few), (again, *_) = outputs(KEY), outputs(jax.random.key(1))
    assert not np.allclose(trained, again)
    np.testing.assert_allclose(few, plain[:2], atol=1e-6)


@pytest.mark.parametrize(("module", "optimizer"), [(InLinen(), None), (InNNX, optax.adamw)])
def test_a_training_moves_the_statistics_by_its_real_rows_alone(module, optimizer):
    network = FlaxNetwork(as_module(module), 7, 1)
    weights = jax.jit(network.init)(KEY)
    rows = clearjax.Examples(X, Y, np.float32(np.arange(8) < 4))
    settings = Training(batch_size=8, max_epochs=1, optimizer=optimizer)
    pull = L2Anchor().empty_memory(clearjax.Task(None, weights + 1, None, None, None))
    pull = pull._replace(importance=np.ones_like(weights))
    trained = train(settings, KEY, clearjax.Model(network), weights, rows, rows, L2Anchor(), pull)
    statistics = network.variables(trained.weights).statistics["norm"]
    np.testing.assert_allclose(statistics["mean"], X[:4].mean(axis=0) / 2, atol=1e-6)
    np.testing.assert_allclose(statistics["var"], (1 + X[:4].var(axis=0)) / 2, atol=1e-5)


@both
def test_the_online_learner_moves_them_too_and_is_probed(module):
    strategy, rows = clearjax.strategies.ContinualBackprop(), clearjax.make_rows(X, Y)
    learner = clearjax.online_learner(strategy, network=module, online_batch=6).sized(7, 1)
    state = jax.jit(learner.warm_up)(KEY, rows)
    parameters, statistics = state.stepping.variables
    np.testing.assert_allclose(statistics["norm"]["mean"], X[:6].mean(axis=0) / 2, atol=1e-6)
    probes = jax.jit(network_probes)(learner.probed_network(state), rows)
    assert probes["weight_norm"] == pytest.approx(optax.tree.norm(parameters))
    assert 1 <= probes["effective_rank"] <= 4
    with pytest.raises(clearjax.InputError, match="raise online_batch"):
        jax.eval_shape(learner.replace(online_batch=1).warm_up, KEY, rows)


def test_an_nnx_instance_keeps_its_weights_and_is_hashed_by_them_and_its_layers():
    module = InNNX(nnx.Rngs(0))
    network = FlaxNetwork(as_module(module), 7, 1)
    module.eval()
    np.testing.assert_allclose(jax.jit(lambda: network(network.init(KEY), X))(), module(X), 1e-5)
    modules = [InNNX(nnx.Rngs(seed), rate) for seed, rate in [(0, 0), (0, 0), (1, 0), (0, 0.1)]]
    hashes = [fingerprint(clearjax.periodic_learner(network=each)) for each in modules]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3
