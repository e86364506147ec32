import json

import numpy as np
import pytest

from clearjax.storage.differences import DIFFERS, VALUES, differences, whole

ODD = [np.nan, -0.0, 0.0, np.inf]


def size(tree):
    if isinstance(tree, dict):
        return sum(map(size, tree.values()))
    return tree.nbytes if isinstance(tree, np.ndarray) else 0


def test_only_the_changed_cells_are_kept_with_a_bit_for_each_cell():
    fit = np.full((100, 80), np.nan)
    anchor = fit.copy()
    anchor[3, 2], anchor[99, 79] = 5, 7
    stored = differences({"x": anchor}, {"x": fit})["x"]
    assert stored[VALUES].tolist() == [5, 7]
    assert np.flatnonzero(np.unpackbits(stored[DIFFERS])).tolist() == [242, 7999]


def test_without_a_like_array_the_zeros_are_left_out():
    padded = np.hstack([np.ones((1000, 6)), np.zeros((1000, 2))])
    for other in (None, {"x": padded[1:]}, {"x": padded.astype(np.float32)}, {"x": {"x": padded}}):
        stored = differences({"x": padded}, other)
        assert size(stored) == 6000 * 8 + 1000
        assert np.array_equal(whole(stored, other)["x"], padded)


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int32, np.int64, bool])
@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_every_bit_comes_back_and_nothing_grows(kind, share):
    random = np.random.default_rng(0)
    values = [*ODD, 1.5] if np.dtype(kind).kind == "f" else [0, 1, -1]
    old, new = random.choice(values, (2, 3, 1001, 3)).astype(kind)
    new = np.where(random.random(old.shape) < share, new, old).T
    other, before = {"part": {"x": old.T}, "few": old[0, 0]}, old.tobytes()
    plain = {"text": {DIFFERS: "a user's column"}, "none": None, "list": [1, 2]}
    tree = {"part": {"x": new}, "few": new[0, 0], "one": np.array(2.5), "plain": plain}
    stored = differences(tree, other)
    back = whole(stored, other)
    assert size(stored) <= size(tree) and old.tobytes() == before
    assert (back["part"]["x"].dtype, back["part"]["x"].shape) == (new.dtype, new.shape)
    assert back["part"]["x"].tobytes() == new.tobytes()
    assert back["few"] is tree["few"] and back["one"] == 2.5
    assert json.dumps(back["plain"]) == json.dumps(plain)
