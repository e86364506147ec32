import numpy as np
import pytest
from scipy import stats

from clearjax.core import random

KEY = np.array([0, 7], np.uint32)


@pytest.mark.parametrize(("draw", "law"), [(random.uniform, "uniform"), (random.normal, "norm")])
def test_draws_follow_their_law(draw, law):
    assert stats.kstest(np.asarray(draw(KEY, (50_000,))), law).pvalue > 0.001


def test_neighbouring_seeds_children_and_counters_are_uncorrelated():
    keys = [KEY, KEY + np.uint32([0, 1]), *random.split(KEY), random.fold(KEY, 5)]
    draws = [np.asarray(random.uniform(key, (20_001,))) for key in keys]
    correlation = np.corrcoef([*(each[1:] for each in draws), draws[0][:-1]])
    assert np.abs(correlation - np.eye(6)).max() < 4 / 20_000**0.5
