import jax
import numpy as np
import pytest

from clearjax.core import random
from clearjax.learners.forecaster.memory import ReplayMemory
from clearjax.nets.buffers import Reservoir

ROWS = np.arange(1, 61, dtype=np.float32).reshape(3, 20, 1)


def empty(old=7, latest=5):
    return ReplayMemory(Reservoir.empty(old, 1, 1), Reservoir.empty(latest, 1, 1))


def test_it_holds_the_latest_rows_and_the_one_reservoirs_sample():
    memory, reservoir, ring, count = empty(), empty().reservoir, np.zeros(5), 0
    for block, x in enumerate(ROWS):
        key, taken = np.array([0, block], np.uint32), np.arange(20) % (3 - block) == 0
        memory = jax.jit(ReplayMemory.add)(memory, key, x, -x, taken)
        reservoir = jax.jit(Reservoir.add)(reservoir, x, -x, taken, random.bits(key, (20,)))
        for value in x[taken, 0]:
            ring[count % 5] = value
            count += 1
        assert memory.latest.seen == count
        assert np.array_equal(np.hstack([memory.latest.x, memory.latest.y]).T, [ring, -ring])
        jax.tree.map(np.testing.assert_array_equal, memory.reservoir, reservoir)


@pytest.mark.parametrize(("platform", "in_place"), [("cpu", True), ("tpu", False)])
def test_a_cpu_writes_only_the_new_rows_and_a_tpu_scatters_none(platform, in_place):
    arguments = empty(999), np.zeros(2, np.uint32), ROWS[0], ROWS[0], np.ones(20, bool)
    text = jax.jit(ReplayMemory.add).trace(*arguments).lower(lowering_platforms=(platform,))
    lines = text.as_text().splitlines()
    assert any("scatter" in line for line in lines) == in_place
    assert any("select" in line and "999x1xf32" in line for line in lines) != in_place
