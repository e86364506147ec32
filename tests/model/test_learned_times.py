import numpy as np
import pytest

from clearjax.model import learned_times
from clearjax.model.learned_times import LearnedTimes


@pytest.mark.parametrize("keys", [2, 3])
@pytest.mark.parametrize("seed", range(10))
def test_it_equals_a_set(seed, keys):
    random, times, plain = np.random.default_rng(seed), LearnedTimes.empty(), set()
    asked = np.stack(np.meshgrid(*[[0, 1]] * (keys - 1), np.arange(-4, 90, 0.5)), -1).reshape(
        -1, keys
    )
    for _ in range(12):
        stretch = random.integers(60) + random.choice([0.5, 1, 2, 4]) * np.arange(
            random.integers(1, 8)
        )
        new = np.column_stack(
            [np.tile(random.integers(2, size=keys - 1), (len(stretch), 1)), stretch]
        )
        times, plain = times.with_keys(new), plain | set(map(tuple, new))
        assert times.holds(asked).tolist() == [tuple(key) in plain for key in asked]
    assert sorted(map(tuple, times.expanded())) == sorted(plain)


def test_a_regular_series_takes_two_points_a_stretch():
    times = LearnedTimes.empty()
    for day in (0, 1, 2, 5, 6):
        times = times.with_keys(np.column_stack([np.zeros(24), 3600 * (24 * day + np.arange(24))]))
    assert len(times.points) == 4


def test_an_irregular_series_is_bounded_and_says_what_it_forgot(monkeypatch):
    monkeypatch.setattr(learned_times, "MOST_POINTS", 200)
    keys = np.column_stack([np.zeros(500), np.arange(500) ** 2])
    times = LearnedTimes.empty().with_keys(keys)
    assert len(times.points) == 201 and times.holds(keys[300:]).all()
    assert times.has_forgotten(keys[:, 1:]).tolist() == [True] * 300 + [False] * 200
