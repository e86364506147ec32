import jax
import numpy as np
import pytest

from clearjax import metrics
from clearjax.core.rows import make_rows
from clearjax.methods import make_learner
from clearjax.settings import Settings


@pytest.mark.parametrize(("coverage", "delay", "bias"), [(0.9, 0, 0), (0.9, 24, 1), (0.6, 24, 0)])
def test_intervals_follow_the_level_and_a_change_in_noise(coverage, delay, bias):
    random = np.random.default_rng(0)
    x = random.uniform(size=(11_000, 1))
    later = np.arange(11_000)[:, None] > 4000
    y = 5 * x + bias * later + (0.05 + x) * (1 + later) * random.normal(size=x.shape)
    learner = make_learner("linear", 1, settings=Settings(coverage=coverage), label_delay=delay)
    state = jax.jit(learner.warm_up)(None, make_rows(x[:1000], y[:1000]))
    arriving, ahead = slice(1000, 11_000 - delay), slice(1000 + delay, None)
    _, trace = jax.jit(learner.learn)(state, make_rows(x[arriving], y[arriving], ahead=x[ahead]))

    inside = (trace["lower"] <= y[ahead]) & (y[ahead] <= trace["upper"])
    quarter = np.int32(4 * x[ahead])
    assert np.mean(inside) == pytest.approx(coverage, abs=0.015)
    assert [np.mean(inside[quarter == q]) for q in range(4)] == pytest.approx(
        [coverage] * 4, abs=0.04
    )
    assert (trace["lower"] <= trace["prediction"]).all() and (
        trace["prediction"] <= trace["upper"]
    ).all()


def test_interval_measures():
    target, lower, upper = [0, 2, 5, np.nan], [0, 3, 1, 0], [2, 4, 3, 0]
    mask = [True, True, True, False]
    assert metrics.coverage(target, lower, upper, mask) == pytest.approx(1 / 3)
    assert metrics.interval_width(lower, upper, mask) == pytest.approx(5 / 3)
    assert metrics.interval_score(target, lower, upper, 0.9, mask) == pytest.approx(
        (5 + 20 * 3) / 3
    )
