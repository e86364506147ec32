"""How trees get onto a device side by side, and the one place where functions are vmapped."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from clearjax.core import random
from clearjax.runtime import compiling
from clearjax.runtime.devices import Device

Item = TypeVar("Item")
Result = TypeVar("Result")

# From this width on, what lanes share is sent once and copied on the device.
SHARING_FROM = 8


class Lanes(NamedTuple):
    """How many units run side by side under `vmap`, in what way, and on which device."""

    width: int = 1
    lockstep: bool = False  # whether lanes train together, or take turns
    deterministic: bool = False
    device: Device = None

    def stack(self, trees: Sequence[Any], idle: Any = None) -> Any:
        """One tree on the device, with a leading axis of lanes.

        Spare lanes get `idle`, or else the first tree.
        """
        spare = trees[0] if idle is None else idle
        lanes = _filled(trees, self.width, spare)
        distinct = {id(tree): tree for tree in lanes}
        # 2 or a power of four: one of a few sizes, since each has a program of its own.
        size = max(2, 4 ** int(np.ceil(np.log2(len(distinct)) / 2)))
        if self.width < max(SHARING_FROM, 2 * size):
            return self._put(lanes)
        places = {key: place for place, key in enumerate(distinct)}
        index = jax.device_put(
            np.array([places[id(tree)] for tree in lanes], np.int32), self.device
        )
        sent = self._put(_filled(list(distinct.values()), size, lanes[0]))
        return compiling.call(_spread, self.device, sent, index)

    def unstack(self, tree: Any, count: int) -> list[Any]:
        """The first `count` lanes, each as a tree on the host."""
        leaves, structure = jax.tree.flatten(jax.device_get(tree))
        return [
            jax.tree.unflatten(structure, [leaf[lane] for leaf in leaves]) for lane in range(count)
        ]

    def map(self, function: Callable[..., Any], *stacked: Any, trains: bool = False) -> Any:
        """`function` in every lane, compiled. If it `trains`, the lanes may take turns."""
        batched = self.batched(function, trains)
        return compiling.call(batched, self.device, *stacked, deterministic=self.deterministic)

    def batched(self, function: Callable[..., Any], trains: bool) -> Callable[..., Any]:
        return _batched(function, trains and not self.lockstep)

    def _put(self, trees: Sequence[Any]) -> Any:
        return jax.device_put(jax.tree.map(_stack_32_bit, *trees), self.device)


def each_once(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, where lanes that hold one object get one result, and so go on sharing it."""
    distinct = {id(item): item for item in items}
    results = {key: function(item) for key, item in distinct.items()}
    return [results[id(item)] for item in items]


def _filled(items: Sequence[Item], size: int, spare: Item) -> list[Item]:
    return [*items] + [spare] * (size - len(items))


@compiling.rarely_run
def _spread(trees: Any, index: jax.Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], trees)


def _stack_32_bit(*leaves: Any) -> np.ndarray:
    stacked = np.array(leaves)
    narrow = {"float64": np.float32, "int64": np.int32}
    return stacked.astype(narrow.get(stacked.dtype.name, stacked.dtype), copy=False)


@functools.cache
def _batched(function: Callable[..., Any], in_turn: bool) -> Callable[..., Any]:
    @random.threefry()
    def batched(*arguments: Any) -> Any:
        each = jax.custom_batching.sequential_vmap(function) if in_turn else function
        return jax.vmap(each)(*arguments)

    batched.__name__ = f"{function.__name__}_in_turn" if in_turn else function.__name__
    return compiling.rarely_run(batched) if compiling.is_rarely_run(function) else batched
