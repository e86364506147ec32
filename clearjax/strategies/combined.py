"""Where release 2 kept the sum of two strategies. Its pickles name this module."""

from clearjax.strategies.base import Both, Combined

__all__ = ["Both", "Combined"]
