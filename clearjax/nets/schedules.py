"""The parts of an optimiser's state that go on from one training to the next.

Optax keeps a schedule's state apart, as a named tuple of single numbers with a count among them.
A count that stands beside moments, as Adam's does, belongs to those and starts afresh with them.
"""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax

Schedules: TypeAlias = tuple[Any, ...]  # the state of each, in the optimiser's order


def within(state: optax.OptState) -> Schedules:
    return tuple(filter(_is_schedule, jax.tree.leaves(state, is_leaf=_is_schedule)))


def resumed(fresh: optax.OptState, earlier: Schedules) -> optax.OptState:
    """The fresh state with the earlier schedules, if there are any."""
    if not earlier:
        return fresh
    remaining = iter(earlier)
    return jax.tree.map(
        lambda part: next(remaining) if _is_schedule(part) else part, fresh, is_leaf=_is_schedule
    )


def _is_schedule(part: Any) -> bool:
    if not (isinstance(part, tuple) and hasattr(part, "_fields")):
        return False
    if not all(getattr(field, "shape", None) == () for field in part):
        return False
    numbers = all(jnp.issubdtype(field.dtype, jnp.number) for field in part)
    return numbers and any(jnp.issubdtype(field.dtype, jnp.integer) for field in part)
