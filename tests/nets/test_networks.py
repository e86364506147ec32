import jax
import numpy as np

from clearjax.methods import make_learner
from clearjax.nets.activity import effective_rank
from clearjax.nets.networks import Network


def test_output_code_and_gradient_by_hand():
    network = Network(0.05, (1, 1, 1, 1), code_layer=1)
    weights, x = np.float32([2, 0, 10, -1, 3, 4]), np.float32([[-1]])
    np.testing.assert_allclose(network.encode(weights, x), [[-2]])  # 10 × leaky(-2) - 1, linear
    np.testing.assert_allclose(network(weights, x), [[-2]])
    gradient = jax.grad(lambda w: network(w, x).sum())(weights)
    np.testing.assert_allclose(gradient, [-1.5, 1.5, -0.3, 3, -2, 1], rtol=1e-6)


def test_default_architecture():
    architecture, weights = (
        make_learner("a", 7, lockstep=True).learner.architecture,
        {"autoencoder": None},
    )
    widths = [architecture.model(head, weights).network.widths for head in architecture.heads]
    assert widths == [(7, 32, 16, 8, 4, 8, 16, 32, 7), (4, 96, 64, 32, 16, 8, 1)]


def test_the_effective_rank_takes_lanes_in_turn_on_a_cpu():
    """Batched LAPACK calls from several threads can deadlock."""
    lowered = jax.jit(jax.vmap(effective_rank)).trace(np.ones((4, 9, 3), np.float32))
    assert "stablehlo.while" in lowered.lower(lowering_platforms=("cpu",)).as_text()
