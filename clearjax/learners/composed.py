"""Learners that stand on another one. The runtime computes equal foundations only once."""

from typing import Generic, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import derived
from clearjax.core.conformance import like, shaped
from clearjax.core.rows import Rows
from clearjax.core.user_code import BrokenContract
from clearjax.learners.base import Learner, Outputs, State, Trace, scored_head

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

    @property
    def storable(self) -> bool:  # type: ignore[override]
        return self.learner.storable

    def columns(self, features: int) -> int:
        return self.learner.columns(features)

    def foundation(self) -> Learner[object]:
        return foundation(self.learner)


class Checked(Wrapper[State, State]):
    """Names the function of a user's learner that breaks the contract, before JAX stumbles."""

    outputs: int = derived(1)

    def build_on(self, base: object, key: Array, rows: Rows) -> State:
        return build_on(self.learner, base, key, rows)

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        learn, shapes = self.learner.learn, jax.tree.map(lambda leaf: leaf, state)
        result = learn(state, rows)
        if not (type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)):
            raise BrokenContract(learn, 'must give a state and a dict with "prediction"')
        expected = rows.y.shape if self.outputs else rows.x.shape
        shaped(expected, result[1].get("prediction"), learn, 'a "prediction"')
        for name, values in result[1].items():
            shaped((len(rows.x), *jnp.shape(values)[1:]), values, learn, f"a trace {name!r}")
        if self.storable:
            like(shapes, result[0], learn, "the state")
        return result

    def predict(self, state: State, x: Array) -> Outputs:
        outputs, head = self.learner.predict(state, x), scored_head(self.outputs)
        given = outputs.get(head) if isinstance(outputs, dict) else None
        expected = (len(x), self.outputs or x.shape[1])
        shaped(expected, given, self.learner.predict, f"a dict with a {head!r}")
        return outputs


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
