"""Control flow that stays cheap under `vmap`, where `lax.cond` would run both branches."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata

State = TypeVar("State")
Function = TypeVar("Function", bound=Callable[..., Any])


def unbatched_on_cpu(work: Function) -> Function:
    """`work`, which under `vmap` on a CPU takes one lane after another.

    It is for LAPACK calls. Batched, each waits for the CPU's thread pool from one of that pool's
    threads, so a few at once deadlock. `work` must take every traced value as an argument.
    """
    in_turn = jax.custom_batching.sequential_vmap(work)
    return cast(Function, partial(jax.lax.platform_dependent, cpu=in_turn, default=work))


def one_kernel_on_cpu(work: Function) -> Function:
    """`work`, compiled on a CPU as a single kernel.

    It is for many small, independent copies. Given more than eight kernels that are ready to run,
    XLA hands some to another core, which takes longer than they do. `work` must hold no matmul.
    """

    def fused(*arguments: Any) -> Any:
        results = jax.jit(work)(*arguments)
        return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")

    return cast(Function, partial(jax.lax.platform_dependent, cpu=fused, default=work))


def when(needed: Array, work: Callable[[State], State], state: State) -> State:
    """`work(state)` if needed, else `state`; at no cost while no seed needs it."""

    def still_needed(carry: tuple[Array, State]) -> Array:
        return carry[0]

    def work_once(carry: tuple[Array, State]) -> tuple[Array, State]:
        return jnp.array(False), work(carry[1])

    _, state = jax.lax.while_loop(still_needed, work_once, (needed, state))
    return state
