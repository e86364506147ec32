"""Dask's workers load this, and then share the other processes' traced programs."""

from experiments._cli import trace_cache

trace_cache.switch_on()
