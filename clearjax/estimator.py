"""Where the pickles of release 1 look for the estimator."""

from clearjax.api.estimator import ContinualRegressor

__all__ = ["ContinualRegressor"]
