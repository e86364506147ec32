"""A network that takes a gradient step on each row, or each small batch."""
