"""What the hash of a user's code leaves out."""

import optax

import clearjax
from clearjax.core.user_code import fingerprint


def test_our_version_is_no_part_of_a_hash_and_another_librarys_is(monkeypatch):
    ours, theirs = (clearjax, clearjax.Strategy, clearjax.make_rows), optax
    assert fingerprint(*ours) == "f39859e15d9989cd"  # as release 0.2.0 took it
    before = fingerprint(theirs)
    for package in (clearjax, optax):
        monkeypatch.setattr(package, "__version__", "99")
    assert fingerprint(*ours) == "f39859e15d9989cd" and fingerprint(theirs) != before
