"""Each strategy's rule on f = wx + b, against values worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from clearjax.core.rows import Examples
from clearjax.nets.networks import Model, Network
from clearjax.nets.training import Training, train
from clearjax.strategies.anchor import L2Anchor
from clearjax.strategies.base import Task
from clearjax.strategies.der import DarkReplay
from clearjax.strategies.lwf import LearningWithoutForgetting
from clearjax.strategies.mas import MemoryAwareSynapses
from clearjax.strategies.replay import Replay
from clearjax.strategies.synaptic import SynapticIntelligence

LINE, KEY = Model(Network(0.05, (1, 1))), jax.random.key(0)


def rows(x, y, weight=None):
    return Examples(
        jnp.float32(x)[:, None], jnp.float32(y)[:, None], jnp.float32(weight or [1] * len(x))
    )


def remembered(strategy, weights, examples, tracked=None, key=KEY):
    task = Task(LINE, jnp.float32(weights), examples, tracked, key)
    return strategy.remember(strategy.empty_memory(task), task)


def test_l2_penalty():
    memory = remembered(L2Anchor(3.0), [1, 1], rows([0], [0]))
    assert L2Anchor(3.0).penalty(memory, jnp.float32([2, 3])) == 3 / 2 * (1 + 4)


def test_mas_averages_absolute_gradients_of_the_squared_output():
    # f = 3 and -3; the gradients of f² are (6, 6) and (12, -6).
    memory = remembered(MemoryAwareSynapses(1.0), [2, 1], rows([1, -2], [0, 0]))
    assert memory.importance.tolist() == [9, 6]


def test_si_divides_the_gain_along_the_path_by_the_distance():
    strategy = SynapticIntelligence(si_damping=1.0)
    path = strategy.start_tracking(jnp.zeros(2))
    for gradient, change in [([-4, 1], [1, 1]), ([-3, 1], [2, 0])]:
        path = strategy.track(path, jnp.float32(gradient), jnp.float32(change))
    memory = remembered(strategy, [3, 1], rows([0], [0]), path)
    assert memory.importance.tolist() == [(4 + 6) / (9 + 1), 0]


def test_replay_keeps_rows_in_proportion_to_what_they_stand_for():
    examples = rows([0, 1, 2], [0, 0, 0], weight=[1, 3, 0])
    keep_one = jax.vmap(
        lambda key: remembered(Replay(replay_buffer=1), [0, 0], examples, key=key).x
    )
    kept = np.int32(keep_one(jax.random.split(KEY, 4000))).ravel()
    np.testing.assert_allclose(np.bincount(kept, minlength=3) / 4000, [0.25, 0.75, 0], atol=0.02)


@pytest.mark.parametrize(
    ("strategy", "bias"),
    [
        (Replay(4, 3.0), (10 + 3 * 2) / 4),
        (DarkReplay(4, der_alpha=2.0, der_beta=3.0), (10 + 3 * 2 + 2 * 1) / 6),
        (LearningWithoutForgetting(2.0), (10 + 2 * 1) / 3),
        (L2Anchor(4.0), (10 + 2 * 1) / 3),
    ],
)
def test_training_ends_at_the_minimum_of_the_whole_loss(strategy, bias):
    """The old target is 2, the old output 1, and the new target 10."""
    memory, start = remembered(strategy, [0, 1], rows([0], [2])), jnp.float32([0, 1])
    settings, judge = Training(0.02, 1, 1500, 1500), rows([0], [100])
    trained = train(settings, KEY, LINE, start, rows([0], [10]), judge, strategy, memory)
    assert trained.weights[1] == pytest.approx(bias, rel=0.01)


def test_generated_rows_stand_for_all_tasks_by_their_sizes():
    from clearjax import Examples, Model, Task
    from clearjax.strategies import GenerativeReplay

    random, strategy = np.random.default_rng(0), GenerativeReplay()
    model, memory = Model(Network(0.05, (2, 1))), None
    for centre, weight, key in ((-3, 1, 0), (3, 3, 1)):
        x = np.float32(random.normal(centre, 0.5, (400, 2)))
        examples = Examples(x, x[:, :1], np.full(400, weight, np.float32))
        task = Task(model, np.float32([1, 1, 0]), examples, None, jax.random.PRNGKey(key))
        memory = jax.jit(strategy.remember)(memory or strategy.empty_memory(task), task)
    ((rows, _),) = strategy.rehearsals(memory, model, np.zeros(3), examples)
    late = rows.x[rows.x[:, 0] > 0]
    assert len(late) == pytest.approx(750, abs=50)
    assert (late.mean(), late.std()) == pytest.approx((3, 0.5), abs=0.1)
    np.testing.assert_allclose(rows.y[:, 0], rows.x.sum(axis=1), atol=1e-5)
