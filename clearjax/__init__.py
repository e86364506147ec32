"""Continual learning for regression on drifting streams, in JAX."""
