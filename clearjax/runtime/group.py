"""Learners side by side in lanes."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from clearjax.core import random
from clearjax.core.rows import Rows, widened
from clearjax.learners.base import Learner, Outputs, Trace
from clearjax.learners.composed import build_on, foundation
from clearjax.runtime import compiling, devices
from clearjax.runtime.lanes import Lanes, each_once

Arrays = dict[str, np.ndarray]


class Group:
    """Learners of one shape, vmapped at a fixed width on one device.

    Arguments and results are lists with an entry a learner, except states, which stay stacked on
    the device. A seed's numbers depend on the width but not on its neighbours, so a short group is
    padded with lanes whose rows are all masked.
    """

    def __init__(self, learners: Sequence[Learner], lanes: Lanes) -> None:
        self.learners = learners
        self.lanes = lanes._replace(device=lanes.device or devices.available()[0])

    @staticmethod
    def of(learners: Sequence[Learner], lanes: Lanes | None = None) -> "Group":
        """The kind of group that these learners need."""
        kind = HostGroup if learners[0].on_host else Group
        return kind(learners, lanes or Lanes())

    def warm_up(self, seeds: Sequence[int], rows: Sequence[Rows], bases: Sequence[Any] = ()) -> Any:
        """The first state. `bases` are what `warm_up_foundations` gives, if already known."""
        bases = self.stack(bases or self.warm_up_foundations(seeds, rows))
        return self.apply(_build_on, bases, self._keys(seeds), self.stack_rows(rows))

    def warm_up_foundations(self, seeds: Sequence[int], rows: Sequence[Rows]) -> list[Any]:
        """The state of each learner's foundation, which other groups may share."""
        group = Group.of(each_once(foundation, self.learners), self.lanes)
        states = group.apply(_warm_up, group._keys(seeds), group.stack_rows(rows), trains=True)
        return group.unstack(states)

    def learn(self, state: Any, rows: Sequence[Rows]) -> tuple[Any, list[Arrays]]:
        state, trace = self.apply(_learn, state, self.stack_rows(rows), trains=True)
        return state, self.unstack(trace)

    def predict(self, state: Any, x: Sequence[np.ndarray]) -> list[Arrays]:
        return self.unstack(self.apply(_predict, state, self.stack(each_once(self.widened, x))))

    def apply(self, function: Callable[..., Any], *stacked: Any, trains: bool = False) -> Any:
        """`function(learner, *arguments)` in every lane."""
        return self.lanes.map(function, self.stacked_learners, *stacked, trains=trains)

    def stack(self, trees: Sequence[Any]) -> Any:
        return self.lanes.stack(trees)

    def unstack(self, tree: Any) -> list[Any]:
        return self.lanes.unstack(tree, len(self.learners))

    def widened(self, x: np.ndarray) -> np.ndarray:
        return widened(x, self.learners[0].columns(x.shape[-1]))

    def bytes_needed(self, first: Rows, block: Rows) -> int:
        """What the larger of its two programs holds at once, by the compiler's account."""
        learners = self.stacked_learners
        arguments = learners, self._keys([0]), self.stack_rows([first])
        warm_up = self.lanes.batched(_warm_up, trains=True)
        learn = self.lanes.batched(_learn, trains=True)
        state = jax.eval_shape(warm_up, *arguments)
        return max(
            compiling.bytes_needed(warm_up, *arguments),
            compiling.bytes_needed(learn, learners, state, self.stack_rows([block])),
        )

    @functools.cached_property
    def stacked_learners(self) -> Any:
        return self.stack(self.learners)

    def _keys(self, seeds: Sequence[int]) -> Any:
        return self.stack([np.array([0, seed], np.uint32) for seed in seeds])

    def stack_rows(self, rows: Sequence[Rows]) -> Any:
        rows = each_once(self._widened_rows, rows)
        return self.lanes.stack(rows, idle=jax.tree.map(np.zeros_like, rows[0]))

    def _widened_rows(self, rows: Any) -> Rows:
        return rows._replace(x=self.widened(rows.x), ahead=self.widened(rows.ahead))


class HostGroup(Group):
    """Learners that run on the host, one after another. What is stacked is a list."""

    def warm_up(self, seeds: Sequence[int], rows: Sequence[Rows], bases: Sequence[Any] = ()) -> Any:
        # Units may share a foundation, and learning may change it in place.
        return super().warm_up(seeds, rows, [copy.deepcopy(base) for base in bases])

    def learn(self, state: Any, rows: Sequence[Rows]) -> tuple[Any, list[Arrays]]:
        states, traces = zip(*self.apply(_learn, state, self.stack_rows(rows)), strict=True)
        return list(states), self.unstack(traces)

    @random.threefry()
    def apply(self, function: Callable[..., Any], *stacked: Any, trains: bool = False) -> Any:
        return [function(*lane) for lane in zip(self.learners, *stacked, strict=True)]

    def stack(self, trees: Sequence[Any]) -> Any:
        return list(trees)

    def unstack(self, tree: Any) -> list[Any]:
        return jax.device_get(list(tree))

    def bytes_needed(self, first: Rows, block: Rows) -> int:
        return 0

    def stack_rows(self, rows: Sequence[Rows]) -> Any:
        return each_once(self._widened_rows, rows)


def _warm_up(learner: Learner, key: jax.Array, rows: Rows) -> Any:
    return learner.warm_up(key, rows)


@compiling.rarely_run
def _build_on(learner: Learner, base: Any, key: jax.Array, rows: Rows) -> Any:
    return build_on(learner, base, key, rows)


def _learn(learner: Learner, state: Any, rows: Rows) -> tuple[Any, Trace]:
    return learner.learn(state, rows)


def _predict(learner: Learner, state: Any, x: jax.Array) -> Outputs:
    return learner.predict(state, x)
