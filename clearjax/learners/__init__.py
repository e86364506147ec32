"""Learners: pure functions over a pytree state, written for one seed."""
