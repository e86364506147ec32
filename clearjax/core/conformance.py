"""Checks, while a user's function is traced, that it gives what was asked of it."""

from typing import Any

import jax
import jax.numpy as jnp

from clearjax.core.rows import Tree
from clearjax.core.user_code import BrokenContract


def like(expected: Any, given: Tree, function: Any, what: str = "what it was given") -> Tree:
    """`given`, if it has the structure, shapes and types of `expected`."""
    old, new = _leaves(expected), _leaves(given)
    if old != new:
        change = f"{_first_few(new - old)} in place of {_first_few(old - new)}"
    elif jax.tree.structure(expected) != jax.tree.structure(given):  # type: ignore[operator]
        change = "another kind of container"
    else:
        return given
    raise BrokenContract(function, f"must keep the structure of {what}; it gave {change}")


def shaped(shape: tuple[int, ...], given: Any, function: Any, what: str) -> Any:
    """`given`, if it is an array of this shape. A Python number counts as a scalar."""
    if hasattr(given, "shape"):
        found = given.shape
    elif isinstance(given, int | float):
        found = ()
    else:
        found = None
    if found != shape:
        gave = type(given).__name__ if found is None else f"shape {found}"
        raise BrokenContract(function, f"must give {what} of shape {shape}; it gave {gave}")
    return given


def _leaves(tree: Any) -> set[str]:
    """Each leaf's path, type and shape, as in ".weights float32[8]"."""
    leaves = jax.tree.leaves_with_path(tree)
    return {f"{jax.tree_util.keystr(path)} {_form(leaf)}".lstrip() for path, leaf in leaves}


def _first_few(leaves: set[str]) -> str:
    return ", ".join(sorted(leaves)[:4]) or "nothing"


def _form(leaf: Any) -> str:
    if not (hasattr(leaf, "dtype") or isinstance(leaf, int | float)):
        return type(leaf).__name__
    return f"{jnp.result_type(leaf)}{list(jnp.shape(leaf))}"
