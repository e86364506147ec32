"""Test, then train: every row is predicted and then learned, to the end of the stream."""
