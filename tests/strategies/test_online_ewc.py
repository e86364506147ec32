import jax
import jax.numpy as jnp
import numpy as np
import pytest

from clearjax.core.rows import Examples
from clearjax.nets.networks import Model, Network
from clearjax.strategies.anchor import Anchor
from clearjax.strategies.base import Task
from clearjax.strategies.online_ewc import OnlineEWC, empirical_fisher, exact_fisher


def line_task(x, y, weights=(0.0, 0.0)):
    """f = wx + b."""
    examples = Examples(jnp.float32(x)[:, None], jnp.float32(y)[:, None], jnp.ones(len(x)))
    return Task(Model(Network(0.05, (1, 1))), jnp.float32(weights), examples, None, None)


@pytest.mark.parametrize("copies", [1, 16])
def test_fishers_of_a_line(copies):
    task = line_task([1, 1] * copies, [1, -1] * copies)
    assert empirical_fisher(task)[0] == 4
    assert exact_fisher(task)[0] == 2


def test_fishers_equal_those_from_whole_jacobians():
    random, network = np.random.default_rng(0), Network(0.05, (3, 5, 2, 3), code_layer=1)
    weights = random.normal(size=network.size).astype(np.float32)
    x, y = random.normal(size=(2, 6, 3)).astype(np.float32)
    share = np.float32([1, 1, 2.5, 2.5, 0, 1])
    task = Task(Model(network), weights, Examples(x, y, share), None, None)

    jacobian = np.asarray(jax.jit(jax.jacrev(lambda w: network(w, x)))(weights))
    gradients = np.mean(2 * np.asarray(network(weights, x) - y)[..., None] * jacobian, axis=1)
    exact = 2 * np.average(np.mean(jacobian**2, axis=1), axis=0, weights=share)
    np.testing.assert_allclose(jax.jit(exact_fisher)(task), exact, rtol=1e-4)
    empirical = np.average(gradients**2, axis=0, weights=share)
    np.testing.assert_allclose(jax.jit(empirical_fisher)(task), empirical, rtol=1e-4)


def test_penalty_and_its_gradient():
    memory = Anchor(weights=jnp.zeros(2), importance=jnp.array([1.0, 2]))
    penalty = jax.value_and_grad(OnlineEWC(ewc_lambda_predictor=2.0).penalty, argnums=1)
    value, gradient = penalty(memory, jnp.array([1.0, 3]))
    assert (value, gradient.tolist()) == (19, [2, 12])


def test_running_fisher_decays():
    strategy, running = OnlineEWC(ewc_gamma=0.5), []
    memory = strategy.empty_memory(line_task([0], [0]))
    for x in ([2, 0], [1, 1], [1, 0]):  # 2 mean(x²) = 4, 2, 1
        memory = strategy.remember(memory, line_task(x, [0, 0], weights=(x[0], 0)))
        running.append(float(memory.importance[0]))
        assert memory.weights[0] == x[0]
    assert running == [4, 4, 3]
