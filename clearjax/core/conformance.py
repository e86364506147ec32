"""Checks, while a user's function is traced, that it gives what was asked of it."""

from typing import Any

import jax
import jax.numpy as jnp

from clearjax.core.rows import Tree
from clearjax.core.user_code import BrokenContract


def like(expected: Any, given: Tree, function: Any, what: str = "what it was given") -> Tree:
    """`given`, if it has the structure, shapes and types of `expected`."""
    old, new = (
        {
            f"{jax.tree_util.keystr(path)} ".lstrip() + _form(leaf)
            for path, leaf in jax.tree.leaves_with_path(tree)
        }
        for tree in (expected, given)
    )
    if old != new or len({jax.tree.structure(expected), jax.tree.structure(given)}) > 1:
        now, then = (", ".join(sorted(side)[:4]) or "nothing" for side in (new - old, old - new))
        change = f"{now} in place of {then}" if old != new else "another kind of container"
        raise BrokenContract(function, f"must keep the structure of {what}; it gave {change}")
    return given


def shaped(shape: tuple[int, ...], given: Any, function: Any, what: str) -> Any:
    found = getattr(given, "shape", () if isinstance(given, int | float) else None)
    if found != shape:
        gave = type(given).__name__ if found is None else f"shape {found}"
        raise BrokenContract(function, f"must give {what} of shape {shape}; it gave {gave}")
    return given


def _form(leaf: Any) -> str:
    if not (hasattr(leaf, "dtype") or isinstance(leaf, int | float)):
        return type(leaf).__name__
    return f"{jnp.result_type(leaf)}{list(jnp.shape(leaf))}"
