import numpy as np
import pytest

from clearjax.core.errors import InputError
from clearjax.data.stream import Phases, Stream
from clearjax.protocols.phases.scenario import Scenario

X = np.array([[0.0, 0], [4, 2], *[[1, 1]] * 6])
STREAM = Stream(X, np.full((8, 1), 10.0), Phases(2, 4, 2), ("u", "v"))


@pytest.mark.parametrize(
    ("drift", "expected"), [("step", [7, 7, 7, 7]), ("gradual", [8.5, 7, 7, 7])]
)
def test_derating(drift, expected):
    np.testing.assert_allclose(Scenario(drift=drift).apply(STREAM, 0).y[:, 0], [10] * 4 + expected)


def test_an_offset_is_in_warm_up_deviations_of_the_chosen_feature():
    shifted = Scenario(drift="offset", drift_feature="U", drift_size=1.5).apply(STREAM, 0)
    assert (shifted.x - X).tolist() == [[0, 0]] * 4 + [[3, 0]] * 4
    with pytest.raises(InputError, match="'w' is not one of u, v"):
        Scenario(drift="offset", drift_feature="w").apply(STREAM, 0)


def test_shuffling_keeps_rows_whole_and_follows_the_seed():
    numbers = np.arange(8.0)[:, None]
    stream = Stream(numbers, -numbers, Phases(2, 4, 2), ("u",))
    first, again, other = (Scenario(shuffle=True).apply(stream, seed) for seed in (1, 1, 2))
    assert (first.x == -first.y).all() and sorted(first.x[:, 0]) == list(range(8))
    assert first.x.tolist() == again.x.tolist() != other.x.tolist()
