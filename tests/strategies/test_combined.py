"""`Combined` has moved, and release 2's pickles and hashes name the module that it was in."""

import pickle

from clearjax.core.user_code import fingerprint
from clearjax.strategies import L2Anchor, Replay, combined

OLD_HOME = combined.__name__


def test_a_pickle_of_release_2_finds_it():
    name = b"cclearjax.strategies.combined\nCombined\n."
    assert pickle.loads(name) is type(L2Anchor() + Replay())


def test_its_hash_is_that_of_release_2():
    as_it_was = type("Combined", (), {"__module__": OLD_HOME})
    assert fingerprint(type(L2Anchor() + Replay())) == fingerprint(as_it_was)
