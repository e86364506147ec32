"""Learners that stand on another one. The runtime computes equal foundations only once."""

from typing import Generic, TypeVar, cast

import jax
from jax import Array

from clearjax.core.rows import Rows
from clearjax.learners.base import Learner, Outputs, State, Trace

Base = TypeVar("Base")
Inner = TypeVar("Inner")


class Staged(Learner[State], Generic[State, Base]):
    """Its warm-up goes on from that of a simpler learner, as B's and C's do from A's."""

    def foundation(self) -> Learner[Base]:
        raise NotImplementedError

    def build_on(self, base: Base, key: Array, rows: Rows) -> State:
        raise NotImplementedError

    def warm_up(self, key: Array, rows: Rows) -> State:
        return self.build_on(self.foundation().warm_up(key, rows), key, rows)


def foundation(learner: Learner[State]) -> Learner[object]:
    return learner.foundation() if isinstance(learner, Staged) else cast(Learner[object], learner)


def build_on(learner: Learner[State], base: object, key: Array, rows: Rows) -> State:
    """Finishes `learner.warm_up` from the state of `foundation(learner)`."""
    return learner.build_on(base, key, rows) if isinstance(learner, Staged) else cast(State, base)


class Wrapper(Staged[State, object], Generic[State, Inner]):
    """Adds something to a learner, and is of the same kind."""

    learner: Learner[Inner]

    @property
    def updates(self) -> bool:
        return self.learner.updates

    @property
    def offline(self) -> bool:
        return self.learner.offline

    @property
    def on_host(self) -> bool:  # type: ignore[override]
        return self.learner.on_host

    def foundation(self) -> Learner[object]:
        return foundation(self.learner)


class InTurn(Wrapper[State, State]):
    """Under `vmap` the seeds take turns. On a CPU that beats waiting for the slowest."""

    def warm_up(self, key: Array, rows: Rows) -> State:
        in_turn = jax.custom_batching.sequential_vmap(type(self.learner).warm_up)
        return in_turn(self.learner, key, rows)

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        in_turn = jax.custom_batching.sequential_vmap(type(self.learner).learn)
        return in_turn(self.learner, state, rows)

    def predict(self, state: State, x: Array) -> Outputs:
        return self.learner.predict(state, x)
