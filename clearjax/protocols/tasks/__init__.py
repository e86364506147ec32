"""A sequence of tasks: after each one, every task is scored on its test rows."""
