"""A tree of arrays as the cells in which it differs from another tree, bit for bit.

An array's base is the array of its shape and type at its place in the other tree, or else zeros.
"""

from typing import Any

import numpy as np

# The keys of the node that stands for an array.
SHAPE, DIFFERS, VALUES = "$shape", "$differs", "$values"
LEAST_SAVING = 8192  # bytes; an array that would shrink by less stays whole


def differences(node: Any, other: Any = None) -> Any:
    if isinstance(node, dict):
        return {name: differences(child, _child(other, name)) for name, child in node.items()}
    if not (isinstance(node, np.ndarray) and node.dtype.kind in "iuf"):
        return node
    # As bits, since NaN differs from itself and -0 equals 0.
    bits = f"u{node.itemsize}"
    differs = node.view(bits) != _base(other, node.shape, node.dtype).view(bits)
    saving = node.nbytes - node.itemsize * np.count_nonzero(differs) - node.size // 8
    if saving < LEAST_SAVING:
        return node
    return {SHAPE: list(node.shape), DIFFERS: np.packbits(differs), VALUES: node[differs]}


def whole(node: Any, other: Any = None) -> Any:
    """The tree that `differences` was given, with the same `other`."""
    if not isinstance(node, dict):
        return node
    if not isinstance(node.get(DIFFERS), np.ndarray) or node.keys() != {SHAPE, DIFFERS, VALUES}:
        return {name: whole(child, _child(other, name)) for name, child in node.items()}
    array = _base(other, tuple(node[SHAPE]), node[VALUES].dtype).copy()
    differs = np.unpackbits(node[DIFFERS], count=array.size).view(bool)
    array[differs.reshape(array.shape)] = node[VALUES]
    return array


def _child(node: Any, name: str) -> Any:
    return node.get(name) if isinstance(node, dict) else None


def _base(other: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if isinstance(other, np.ndarray) and (other.shape, other.dtype) == (shape, dtype):
        return other
    return np.zeros(shape, dtype)
