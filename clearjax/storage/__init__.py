"""Checkpoints: the archive, the names of a state's arrays, and migrations."""
