import jax
import jax.numpy as jnp
import numpy as np
import pytest

from clearjax.core import loops


def count_down(turns, start):
    def turn(_, carry, batched):
        return carry[0] - 1, jnp.sin(carry[1]) + 1

    return loops.take_turns(lambda _, carry: carry[0], turn, (), (turns, start), steps=1)[1]


@pytest.mark.parametrize("lanes", [2, 32])
def test_a_lane_gets_its_own_turns_whoever_shares_the_pool(lanes, monkeypatch):
    turns, executed = np.random.default_rng(0).integers(0, 20, lanes), []
    monkeypatch.setattr(loops, "watcher", lambda width, steps: executed.append(int(width)))
    start = np.linspace(0, 1, lanes, dtype=np.float32)
    pooled = jax.block_until_ready(jax.vmap(count_down)(turns, start))
    jax.effects_barrier()

    expected = start.copy()
    for turn in range(20):
        expected = np.where(turn < turns, np.sin(expected) + 1, expected)
    np.testing.assert_allclose(pooled, expected, rtol=1e-6)
    # The fewest turns that any schedule could take with this pool.
    assert len(executed) == max(turns.max(), -(-turns.sum() // executed[0]))
    assert jax.vmap(count_down)(turns[::-1], start[::-1])[::-1].tolist() == pooled.tolist()


@pytest.mark.parametrize("fixed", [False, True])
def test_a_counted_loop_drops_the_steps_past_its_count(fixed):
    assert loops.counted(jnp.int32(3), 7, lambda i, total: total + i, jnp.int32(10), fixed) == 13
