import jax
import numpy as np

from clearjax.nets.buffers import Reservoir


def test_a_full_buffer_is_a_uniform_sample_that_stands_for_all_rows():
    rows = jax.numpy.arange(40.0)[:, None]
    bits = np.random.default_rng(0).integers(0, 2**32, (4000, 40), np.uint32)
    offered = np.arange(40) % 2 == 0
    held = jax.vmap(
        lambda bits: Reservoir.empty(5, 1, 1).add(rows, rows, offered, bits).examples()
    )(bits)
    share = np.bincount(np.int32(held.x).ravel(), minlength=40) / 4000
    np.testing.assert_allclose(share, 0.25 * offered, atol=0.025)
    assert (held.weight == 4).all()
