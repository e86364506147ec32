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
    """A learner whose warm-up goes on from a simpler one's, as B's and C's do from A's."""

    def foundation(self) -> Learner[Base]:
        """The simpler learner."""
        raise NotImplementedError

    def build_on(self, base: Base, key: Array, rows: Rows) -> State:
        """The first state, from that of the foundation after its warm-up."""
        raise NotImplementedError

    def warm_up(self, key: Array, rows: Rows) -> State:
        return self.build_on(self.foundation().warm_up(key, rows), key, rows)


def foundation(learner: Learner[State]) -> Learner[object]:
    """The learner's foundation, or the learner itself if it has none."""
    return learner.foundation() if isinstance(learner, Staged) else cast(Learner[object], learner)


def build_on(learner: Learner[State], base: object, key: Array, rows: Rows) -> State:
    """Finishes `learner.warm_up` from the state of `foundation(learner)`."""
    return learner.build_on(base, key, rows) if isinstance(learner, Staged) else cast(State, base)


class Wrapper(Staged[State, object], Generic[State, Inner]):
    """A learner that adds something to another one, and shares its traits and its foundation."""

    learner: Learner[Inner]

    @property
    def updates(self) -> bool:
        return self.learner.updates

    def end_task(self, state: State, rows: Rows) -> State:
        return cast(State, self.learner.end_task(cast(Inner, state), rows))

    @property
    def wants_boundaries(self) -> bool:
        return self.learner.wants_boundaries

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

    def inner_state(self, state: State) -> Inner:
        """The part of its state that is the other learner's."""
        return cast(Inner, state)


def innermost(learner: Learner[State]) -> Learner[object]:
    """The learner without its wrappers."""
    if isinstance(learner, Wrapper):
        return innermost(learner.learner)
    return cast(Learner[object], learner)


def innermost_state(learner: Learner[State], state: State) -> object:
    """The part of a state that is `innermost(learner)`'s."""
    if isinstance(learner, Wrapper):
        return innermost_state(learner.learner, learner.inner_state(state))
    return state


class Checked(Wrapper[State, State]):
    """A user's learner, with an error that names any function of it that breaks the contract."""

    outputs: int = derived(1)

    def build_on(self, base: object, key: Array, rows: Rows) -> State:
        return build_on(self.learner, base, key, rows)

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        learn = self.learner.learn
        before = jax.tree.map(lambda leaf: leaf, state)  # `learn` may change a container in place
        result = learn(state, rows)
        if not (type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)):
            raise BrokenContract(learn, 'must give a state and a dict with "prediction"')
        after, trace = result
        expected = rows.y.shape if self.outputs else rows.x.shape
        shaped(expected, trace.get("prediction"), learn, 'a "prediction"')
        for name, values in trace.items():
            shaped((len(rows.x), *jnp.shape(values)[1:]), values, learn, f"a trace {name!r}")
        if self.storable:
            like(before, after, learn, "the state")
        return result

    def end_task(self, state: State, rows: Rows) -> State:
        before = jax.tree.map(lambda leaf: leaf, state)
        after = self.learner.end_task(state, rows)
        if self.storable or after is None:
            like(before, after, self.learner.end_task, "the state")
        return after

    def predict(self, state: State, x: Array) -> Outputs:
        outputs = self.learner.predict(state, x)
        head = scored_head(self.outputs)
        given = outputs.get(head) if isinstance(outputs, dict) else None
        expected = (len(x), self.outputs or x.shape[1])
        shaped(expected, given, self.learner.predict, f"a dict with a {head!r}")
        return outputs


class InTurn(Wrapper[State, State]):
    """A learner whose seeds take turns under `vmap`, so that none waits for the slowest."""

    def warm_up(self, key: Array, rows: Rows) -> State:
        in_turn = jax.custom_batching.sequential_vmap(type(self.learner).warm_up)
        return in_turn(self.learner, key, rows)

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        in_turn = jax.custom_batching.sequential_vmap(type(self.learner).learn)
        return in_turn(self.learner, state, rows)

    def predict(self, state: State, x: Array) -> Outputs:
        return self.learner.predict(state, x)
