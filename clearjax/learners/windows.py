"""Feeds a block of rows to a learner whose weights change only now and then.

Between updates a whole window of rows is scored at once. Windows have one size and start at
multiples of it, counted from the first row ever taken. A row therefore meets the same arithmetic
and the same random numbers however the stream is cut into blocks.
"""

import math
from collections.abc import Callable, Iterable
from typing import Protocol, Self, TypeVar

import chex
import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import Rows, front_first, select, take
from clearjax.learners.base import Trace


class Counting(Protocol):
    """A state that counts its rows."""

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
    # Rows are numbered from the first ever taken. This block's are `first` up to `end`.
    first = state.row
    end = state.row + rows.mask.sum()
    start = first - first % size  # of the first window
    count = math.ceil(len(rows.mask) / size) + 1  # windows
    # The unmasked rows go to their places in the windows, (count, size).
    place = start + jnp.arange(count * size).reshape(count, size)
    real = (first <= place) & (place < end)
    packed = take(rows, front_first(rows.mask)[jnp.where(real, place - first, 0)])
    packed = select(real, packed, jax.tree.map(jnp.zeros_like, packed))

    def next_window(carry: tuple[State, Trace]) -> tuple[State, Trace]:
        state, trace = carry
        index = (state.row - start) // size
        window = take(packed, index)
        window = window._replace(mask=window.mask & (jnp.arange(size) >= state.row % size))
        state, taken, seen = observe(state, window)
        # A select, since under `vmap` an update of a slice is a scatter, which a TPU does serially.
        here = (jnp.arange(count) == index)[:, None] & taken
        new = {name: jnp.broadcast_to(part, trace[name].shape) for name, part in seen.items()}
        trace = trace | select(here, new, {name: trace[name] for name in seen})
        return state._replace(row=state.row + taken.sum(dtype=jnp.int32)), trace

    def rows_left(carry: tuple[State, Trace]) -> Array:
        state, _ = carry
        return state.row < end

    def can_observe(carry: tuple[State, Trace]) -> Array:
        state, _ = carry
        return rows_left(carry) & ~due(state)

    def next_round(carry: tuple[State, Trace]) -> tuple[State, Trace]:
        state, trace = jax.lax.while_loop(can_observe, next_window, carry)
        state, notes = update(state)
        last = place == state.row - 1
        return state, trace | {name: jnp.where(last, notes[name], trace[name]) for name in notes}

    _, _, shapes = jax.eval_shape(observe, state, take(packed, jnp.int32(0)))
    shapes |= dict.fromkeys(noted, jax.ShapeDtypeStruct((size,), jnp.float32))
    blank = {name: _blank(count, like) for name, like in shapes.items()}
    state, trace = jax.lax.while_loop(rows_left, next_round, (state, blank))
    # The very last place is never filled, and gives a masked row its blank.
    places = jnp.where(rows.mask, first - start + jnp.cumsum(rows.mask) - 1, count * size - 1)
    return state, {name: a.reshape(count * size, *a.shape[2:])[places] for name, a in trace.items()}


def _blank(windows: int, like: jax.ShapeDtypeStruct) -> Array:
    fill = jnp.nan if jnp.issubdtype(like.dtype, jnp.floating) else 0
    return jnp.full((windows, *like.shape), fill, like.dtype)
