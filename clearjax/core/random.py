"""Random numbers from an integer hash of a key and a counter.

On a CPU each call of `jax.random` is a loop of its own to compile; these fuse with their
neighbours. A key is two uint32, so `jax.random` takes it too, and a state can store it.
"""

import contextlib
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import Array


@contextlib.contextmanager
def threefry() -> Iterator[None]:
    """Makes threefry JAX's default generator, so that a user's `jax.random` takes our keys."""
    with jax.default_prng_impl("threefry2x32"):
        yield


def bits(key: Array, shape: tuple[int, ...]) -> Array:
    """Uniform uint32."""
    return _hash(key, jnp.arange(math.prod(shape), dtype=jnp.uint32)).reshape(shape)


def bits_at(key: Array, places: Array) -> Array:
    """Those of `bits` at these places, without the ones before them."""
    return _hash(key, places.astype(jnp.uint32))


def fold(key: Array, number: int | Array) -> Array:
    """The key's child of that number. Its counters run down from the top, those of `bits` up."""
    child = _hash(key, ~(2 * jnp.uint32(number) + jnp.arange(2, dtype=jnp.uint32)))
    return jax.lax.optimization_barrier(child)  # or it would be hashed again for every draw


def split(key: Array, count: int = 2) -> list[Array]:
    """The key's first `count` children."""
    children = _hash(key, ~jnp.arange(2 * count, dtype=jnp.uint32))
    return list(jax.lax.optimization_barrier(children).reshape(count, 2))


def below(key: Array, shape: tuple[int, ...], limit: Array) -> Array:
    """Whole numbers from 0 up to the limit; 0 if that is 0."""
    return (bits(key, shape) % jnp.maximum(limit, 1).astype(jnp.uint32)).astype(jnp.int32)


def uniform(key: Array, shape: tuple[int, ...]) -> Array:
    """Strictly between 0 and 1."""
    return ((bits(key, shape) >> 9).astype(jnp.float32) + 0.5) / 2**23


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    return 2**0.5 * jax.lax.erf_inv(2 * uniform(key, shape) - 1)


def _hash(key: Array, counter: Array) -> Array:
    words = jax.random.key_data(key) if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key
    return _mix(_mix(_mix(counter + jnp.uint32(0x9E3779B9)) ^ words[-1]) + words[-2])


def _mix(x: Array) -> Array:
    """A hash of each uint32. The constants are those of Wellons's lowbias32."""
    x = (x ^ x >> 16) * jnp.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * jnp.uint32(0x846CA68B)
    return x ^ x >> 16
