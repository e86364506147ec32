import os

import numpy as np
import pytest

from clearjax.core.errors import DamagedFile, InputError
from clearjax.core.files import write_atomically
from clearjax.storage import checkpoint
from tests.support import same_bits

TREE = {"weights": np.arange(6, dtype=np.float32), "inner/count": np.int32(3)}


@pytest.fixture
def path(tmp_path):
    checkpoint.save(tmp_path / "state.npz", TREE, {"note": "é"})
    return tmp_path / "state.npz"


def test_round_trip(path):
    stored = checkpoint.load(path)
    assert same_bits(stored.arrays, TREE)
    assert stored.details == {"note": "é"}


def test_no_flipped_bit_or_cut_goes_unnoticed(path):
    content = path.read_bytes()
    for position in range(0, len(content), 3):
        path.write_bytes(content[:position])
        with pytest.raises(DamagedFile, match=r"state\.npz is damaged"):
            checkpoint.load(path)
        path.write_bytes(
            content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]
        )
        try:
            stored = checkpoint.load(path)
        except DamagedFile:
            continue
        assert same_bits(stored.arrays, TREE)  # the bit was in a field that nobody reads


def test_a_rewritten_array_or_a_pickle_is_refused(path):
    with np.load(path) as file:
        arrays = dict(file)
    for weights in (arrays["weights"] + 1, np.array([print], object)):
        np.savez(path, **arrays | {"weights": weights})
        with pytest.raises(DamagedFile):
            checkpoint.load(path)


def test_a_newer_format_is_refused_and_not_called_damaged(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT", 0)
    with pytest.raises(InputError, match="has format 2; upgrade"):
        checkpoint.load(path)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"state\.npz"):
        write_atomically(path, b"other")
    assert same_bits(checkpoint.load(path).arrays, TREE)
    assert list(path.parent.iterdir()) == [path]
