"""Loops whose length differs from seed to seed, without making every seed wait for the longest.

Under `vmap` a `while_loop` runs all lanes until the last one ends. Here the lanes that have work
left form a queue, and each turn runs a pool of them. The pool has one width, so a lane's bits do
not depend on who else is in it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import select, take

Context = TypeVar("Context")
Carry = TypeVar("Carry")

LANES_A_SLOT = 8  # the queue's length, at most, for each place in the pool
# A narrower turn would take an accelerator as long, since it waits for the launch of each kernel.
NARROWEST_CPU_POOL = 2
NARROWEST_ACCELERATOR_POOL = 128

# For the benchmark: called with the pool's width and the steps of each turn that is executed.
watcher: Callable[[int, int], None] | None = None


def pool_width(lanes: int) -> int:
    """How many of these lanes run in one turn."""
    narrowest = NARROWEST_CPU_POOL if jax.default_backend() == "cpu" else NARROWEST_ACCELERATOR_POOL
    return min(lanes, max(narrowest, lanes // LANES_A_SLOT))


def take_turns(
    left: Callable[[Context, Carry], Array],
    turn: Callable[[Context, Carry, bool], Carry],
    context: Context,
    carry: Carry,
    steps: int,
) -> Carry:
    """Repeats `turn` while `left`, the fewest turns that remain, is positive.

    Both must take every traced value from their arguments. `turn` is told whether it is batched,
    and then has loops of a fixed length only, `steps` in all.
    """

    @jax.custom_batching.custom_vmap
    def loop(context: Context, carry: Carry) -> Carry:
        return jax.lax.while_loop(
            lambda carry: left(context, carry) > 0, lambda carry: turn(context, carry, False), carry
        )

    @loop.def_vmap
    def pooled(lanes: int, batched: list[Any], context: Context, carry: Carry) -> tuple[Carry, Any]:
        def spread(is_batched: bool, leaf: Array) -> Array:
            return leaf if is_batched else jnp.broadcast_to(leaf, (lanes, *leaf.shape))

        context, carry = jax.tree.map(spread, tuple(batched), (context, carry))
        width = pool_width(lanes)
        remaining = jax.vmap(left)
        run = jax.vmap(lambda context, carry: turn(context, carry, True))

        def next_turn(carry: Carry) -> Carry:
            if watcher:
                jax.debug.callback(watcher, width, steps)
            wanted = remaining(context, carry)
            if width == lanes:
                return select(wanted > 0, run(context, carry), carry)
            # Those with the most left go first, so that few are left alone at the end.
            _, chosen = jax.lax.top_k(wanted, width)
            place = chosen == jnp.arange(lanes)[:, None]  # (lanes, width): who is where in the pool
            pool = run(*take((context, carry), chosen))
            after = take(pool, place.argmax(axis=1))
            return select(place.any(axis=1) & (wanted > 0), after, carry)

        end = jax.lax.while_loop(lambda now: (remaining(context, now) > 0).any(), next_turn, carry)
        return end, jax.tree.map(lambda _: True, end)

    return loop(context, carry)


def counted(
    count: Array, most: int, step: Callable[[Array, Carry], Carry], carry: Carry, fixed: bool
) -> Carry:
    """`count` steps, of which there are at most `most`.

    A `fixed` loop takes `most` and drops the extra results, so that a GPU reads no flag back.
    """
    if not fixed:
        return jax.lax.fori_loop(0, count, step, carry)
    return jax.lax.fori_loop(0, most, lambda i, now: select(i < count, step(i, now), now), carry)
