import numpy as np
import pytest

from clearjax.core.errors import InputError
from clearjax.data.stream import IncompleteRows, Phases, Stream
from clearjax.protocols.phases.feed import Feed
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


def test_incomplete_rows_meet_the_same_conditions_and_arrive_in_their_place():
    x = np.arange(20.0).reshape(10, 2)
    gaps = IncompleteRows(
        np.array([[np.nan, 1], [np.nan, 13]]), np.full((2, 1), 10.0), np.array([1, 7])
    )
    stream = Stream(
        x, np.full((10, 1), 10.0), Phases(2, 6, 2), ("a", "b"), arrives_scaled=True, incomplete=gaps
    )
    rows = Feed.of(Scenario(drift="step", drift_size=0.5).apply(stream, 0)).update_rows()
    assert rows.x[:, 1].tolist() == [1, 5, 7, 9, 11, 13, 13, 15]
    assert rows.y[:, 0].tolist() == [10, 10, 10, 10, 5, 5, 5, 5]
    assert rows.x[[0, 6], 0].tolist() == [0, 12] and rows.mask.all()  # from the likest earlier row
