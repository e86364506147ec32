"""Feeds a block of rows to a learner whose weights change only now and then.

Between updates a whole window of rows is scored at once. Windows have one size and start at
multiples of it, counted from the first row ever taken. A row therefore meets the same arithmetic
and the same random numbers however the stream is cut into blocks.
"""

from collections.abc import Callable, Iterable
from typing import Protocol, Self, TypeVar

import chex
import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import Rows, Tree, front_first, pad, select, take
from clearjax.learners.base import Trace


class Counting(Protocol):
    @property
    def row(self) -> Array:
        """The rows taken so far."""

    def _replace(self, *, row: Array) -> Self: ...


State = TypeVar("State", bound=Counting)


def learn_in_windows(
    state: State,
    rows: Rows,
    size: int,
    observe: Callable[[State, Rows], tuple[State, Array, Trace]],
    due: Callable[[State], Array],
    update: Callable[[State], tuple[State, Trace]],
    noted: Iterable[str] = (),
) -> tuple[State, Trace]:
    """Runs `observe` until an update is `due`, then `update`, and so on to the end of the rows.

    `observe(state, window)` takes the window's unmasked rows up to the one that makes an update
    due; it returns the state, which rows it took, and the window's trace. `update` must do nothing
    when none is due; it returns the numbers named in `noted`, for the last row's trace.
    """
    chex.assert_rank(rows, [2, 2, 1, 2])
    chex.assert_equal_shape_prefix(rows, 1)
    order = front_first(rows.mask)
    packed = pad(take(_blanked(rows), order), size, size)
    first, end = state.row, state.row + rows.mask.sum()

    def cut(tree: Tree, start: Array) -> Tree:
        return jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, size), tree)

    def next_window(carry: tuple[State, Trace]) -> tuple[State, Trace]:
        state, trace = carry
        done = state.row % size
        start = size + state.row - first - done
        window = cut(packed, start)
        window = window._replace(mask=window.mask & (jnp.arange(size) >= done))
        state, taken, seen = observe(state, window)
        own = {name: trace[name] for name in seen}
        trace = trace | jax.tree.map(
            lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, start, 0),
            own,
            select(taken, seen, cut(own, start)),
        )
        return state._replace(row=state.row + taken.sum(dtype=jnp.int32)), trace

    def next_round(carry: tuple[State, Trace]) -> tuple[State, Trace]:
        state, trace = jax.lax.while_loop(
            lambda carry: (carry[0].row < end) & ~due(carry[0]), next_window, carry
        )
        last = jnp.arange(len(packed.mask)) == size + state.row - first - 1
        state, notes = update(state)
        return state, trace | {name: jnp.where(last, notes[name], trace[name]) for name in notes}

    shapes = jax.eval_shape(observe, state, take(packed, slice(size)))[2]
    blank = {name: _blank(len(packed.mask), like) for name, like in shapes.items()}
    blank |= {name: jnp.full(len(packed.mask), jnp.nan, jnp.float32) for name in noted}
    state, trace = jax.lax.while_loop(lambda carry: carry[0].row < end, next_round, (state, blank))
    return state, take(trace, size + jnp.where(rows.mask, jnp.cumsum(rows.mask) - 1, -1))


def _blanked(rows: Rows) -> Rows:
    return select(rows.mask, rows, jax.tree.map(jnp.zeros_like, rows))


def _blank(length: int, like: jax.ShapeDtypeStruct) -> Array:
    fill = jnp.nan if jnp.issubdtype(like.dtype, jnp.floating) else 0
    return jnp.full((length, *like.shape[1:]), fill, like.dtype)
