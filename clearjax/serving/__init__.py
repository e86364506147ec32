"""A model in daily use, and the estimator."""
