"""The ways in which a study evaluates a method on a stream."""
