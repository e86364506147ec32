"""Learners side by side in lanes: the one place where they are vmapped and compiled."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from clearjax.core.rows import Rows
from clearjax.learners.base import Learner, Outputs, Trace
from clearjax.learners.clear.frozen import Frozen
from clearjax.learners.composed import build_on, foundation
from clearjax.runtime import compiling
from clearjax.runtime.devices import Device

Arrays = dict[str, np.ndarray]


class Lanes(NamedTuple):
    width: int = 1
    lockstep: bool = False  # whether lanes train together, or take turns
    device: Device = None


class Group:
    """Learners of one shape, vmapped at a fixed width on one device.

    Arguments and results are lists with an entry a learner, except states, which stay stacked on
    the device. A seed's numbers depend on the width but not on its neighbours, so a short group is
    padded with lanes whose rows are all masked.
    """

    def __init__(self, learners: Sequence[Learner], lanes: Lanes) -> None:
        self.learners = learners
        self.lanes = lanes._replace(device=lanes.device or jax.local_devices()[0])

    @staticmethod
    def of(learners: Sequence[Learner], lanes: Lanes | None = None) -> "Group":
        return (HostGroup if learners[0].on_host else Group)(learners, lanes or Lanes())

    def warm_up(self, seeds: Sequence[int], rows: Sequence[Rows], bases: Sequence[Any] = ()) -> Any:
        """`bases` are what `warm_up_foundations` gives, if that is already known."""
        bases = self.stack(bases or self.warm_up_foundations(seeds, rows))
        return self._call(_build_on, bases, self._keys(seeds), self._rows(rows))

    def warm_up_foundations(self, seeds: Sequence[int], rows: Sequence[Rows]) -> list[Any]:
        group = Group.of([foundation(learner) for learner in self.learners], self.lanes)
        return group.unstack(group._call(_warm_up, group._keys(seeds), group._rows(rows)))

    def learn(self, state: Any, rows: Sequence[Rows]) -> tuple[Any, list[Arrays]]:
        state, trace = self._call(_learn, state, self._rows(rows))
        return state, self.unstack(trace)

    def predict(self, state: Any, x: Sequence[np.ndarray]) -> list[Arrays]:
        return self.unstack(self._call(_predict, state, self.stack(x)))

    def stack(self, trees: Sequence[Any]) -> Any:
        padded = [*trees, *[trees[0]] * (self.lanes.width - len(trees))]
        return jax.device_put(jax.tree.map(_stack_32_bit, *padded), self.lanes.device)

    def unstack(self, tree: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(jax.device_get(tree))
        lanes = range(len(self.learners))
        return [jax.tree.unflatten(structure, [leaf[lane] for leaf in leaves]) for lane in lanes]

    @functools.cached_property
    def _stacked_learners(self) -> Any:
        return self.stack(self.learners)

    def _keys(self, seeds: Sequence[int]) -> Any:
        return self.stack([np.array([0, seed], np.uint32) for seed in seeds])

    def _rows(self, rows: Sequence[Rows]) -> Any:
        idle = jax.tree.map(np.zeros_like, rows[0])
        return self.stack([*rows, *[idle] * (self.lanes.width - len(rows))])

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        stops_early = function is _warm_up and isinstance(self.learners[0], Frozen)
        batched = _batched(
            function, (stops_early or function is _learn) and not self.lanes.lockstep
        )
        return compiling.call(batched, self.lanes.device, self._stacked_learners, *arguments)


class HostGroup(Group):
    """Learners that run on the host, one after another. A stacked state is a list."""

    def warm_up(self, seeds: Sequence[int], rows: Sequence[Rows], bases: Sequence[Any] = ()) -> Any:
        # Units may share a foundation, and learning may change it in place.
        return super().warm_up(seeds, rows, [copy.deepcopy(base) for base in bases])

    def learn(self, state: Any, rows: Sequence[Rows]) -> tuple[Any, list[Arrays]]:
        states, traces = zip(*self._call(_learn, state, rows), strict=True)
        return list(states), self.unstack(traces)

    def stack(self, trees: Sequence[Any]) -> Any:
        return list(trees)

    def unstack(self, tree: Any) -> list[Any]:
        return jax.device_get(list(tree))

    def _rows(self, rows: Sequence[Rows]) -> Any:
        return rows

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return [function(*lane) for lane in zip(self.learners, *arguments, strict=True)]


def _stack_32_bit(*leaves: Any) -> np.ndarray:
    stacked = np.stack(leaves)
    narrow = {"float64": np.float32, "int64": np.int32}
    return stacked.astype(narrow.get(stacked.dtype.name, stacked.dtype), copy=False)


@functools.cache
def _batched(function: Callable[..., Any], in_turn: bool) -> Callable[..., Any]:
    batched = jax.vmap(jax.custom_batching.sequential_vmap(function) if in_turn else function)
    batched.__name__ = function.__name__ + "_in_turn" * in_turn
    return batched


def _warm_up(learner: Learner, key: jax.Array, rows: Rows) -> Any:
    return learner.warm_up(key, rows)


def _build_on(learner: Learner, base: Any, key: jax.Array, rows: Rows) -> Any:
    return build_on(learner, base, key, rows)


def _learn(learner: Learner, state: Any, rows: Rows) -> tuple[Any, Trace]:
    return learner.learn(state, rows)


def _predict(learner: Learner, state: Any, x: jax.Array) -> Outputs:
    return learner.predict(state, x)
