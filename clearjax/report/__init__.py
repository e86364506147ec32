"""A report on a run or sweep, made from its stored files alone."""
