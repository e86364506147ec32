"""Streams: where they come from, how they are cut into phases, and how they are scaled."""
