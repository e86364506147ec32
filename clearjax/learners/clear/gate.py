"""CLeaR's gate for one head: a threshold that sorts rows into two buffers."""

from typing import Generic, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from clearjax.core.component import LARGEST_SIZE, Component, derived, setting
from clearjax.core.conformance import like, shaped
from clearjax.core.rows import Examples, concatenate, select, take
from clearjax.nets.buffers import Reservoir

Evidence = TypeVar("Evidence")


class Detector(Component, Generic[Evidence]):
    """Opens a head's gate, in place of the full novelty buffer. Its fields are its settings.

    >>> class Spike(clearjax.Detector):
    ...     def start(self, error):
    ...         return error
    ...     def observe(self, usual, error):
    ...         return usual, error > 50 * usual
    >>> Spike().observe(Spike().start(0.1), 9.0)
    (0.1, True)
    """

    def start(self, error: Array) -> Evidence:
        """Any pytree, from the head's MSE after its warm-up or an update."""
        raise NotImplementedError

    def observe(self, evidence: Evidence, error: Array) -> tuple[Evidence, Array]:
        """The evidence after one row's squared error, and whether to update now."""
        raise NotImplementedError


class DetectorState(NamedTuple):
    evidence: object
    alarm: Array


class GateState(NamedTuple):
    threshold: Array
    novel: Reservoir
    familiar: Reservoir
    watch: DetectorState | None = None

    def examples(self) -> Examples:
        return concatenate(self.novel.examples(), self.familiar.examples())


class Gate(Component):
    """Opens on a full novelty buffer, after so many rows of any kind, or when a detector says."""

    novelty_buffer: int = setting(
        1000, "Novel rows that trigger an update.", at_least=1, at_most=LARGEST_SIZE
    )
    familiarity_buffer: int = setting(
        1000, "Familiar rows kept, as a uniform sample.", static=True, at_least=1
    )
    threshold_factor: float = setting(0.95, "The threshold over the last MSE.", at_least=0)
    gate: str = setting(
        "novelty",
        "Update on a full novelty buffer, or every gate_period rows.",
        choices=("novelty", "periodic"),
    )
    gate_period: int = setting(
        1000, "Rows between updates of the periodic gate.", at_least=1, at_most=LARGEST_SIZE
    )
    detector: Detector[object] | None = None
    novel_capacity: int = derived(0)

    def _unread(self) -> tuple[str, ...]:
        return ("gate", "gate_period") if self.detector else ()

    @property
    def level(self) -> int:
        return self.gate_period if self.gate == "periodic" else self.novelty_buffer

    def sized(self) -> Self:
        # Rounded up, so that many levels share a shape and so a compilation.
        return self.replace(novel_capacity=self.level + -self.level % self.familiarity_buffer)

    def start(self, error: Array, features: int, outputs: int) -> GateState:
        return GateState(
            jnp.float32(self.threshold_factor * error),
            Reservoir.empty(self.novel_capacity, features, outputs),
            Reservoir.empty(self.familiarity_buffer, features, outputs),
            self._watch(error),
        )

    def restart(self, state: GateState, error: Array) -> GateState:
        threshold = jnp.where(jnp.isfinite(error), self.threshold_factor * error, state.threshold)
        buffers = state.novel.emptied(), state.familiar.emptied()
        return GateState(jnp.float32(threshold), *buffers, self._watch(jnp.nan_to_num(error)))

    def is_open(self, state: GateState) -> Array:
        return state.watch.alarm if state.watch else self._fill(state) >= self.level

    def open_after(
        self, state: GateState, errors: Array, mask: Array
    ) -> tuple[Array, DetectorState | None]:
        """For each row of a window: would the gate be open once the rows up to it are in?

        With a detector, also its watch after each of them.
        """
        if not (detector := self.detector):
            counted = mask if self.gate == "periodic" else mask & (errors > state.threshold)
            return self._fill(state) + jnp.cumsum(counted) >= self.level, None

        def observe(
            old: DetectorState, row: tuple[Array, Array]
        ) -> tuple[DetectorState, DetectorState]:
            evidence, alarm = detector.observe(old.evidence, row[0])
            like(old.evidence, evidence, detector.observe)
            alarm = old.alarm | shaped((), alarm, detector.observe, "a truth value")
            return (select(row[1], DetectorState(evidence, alarm), old),) * 2

        assert state.watch
        watches = jax.lax.scan(observe, state.watch, (errors, mask))[1]
        return watches.alarm, watches

    def sorted_in(
        self,
        state: GateState,
        taken: Examples,
        errors: Array,
        watches: DetectorState | None,
        random_bits: Array,
    ) -> GateState:
        """With the rows of a window that have a weight in its buffers."""
        mask, novel = taken.weight > 0, errors > state.threshold
        return state._replace(
            novel=state.novel.add(taken.x, taken.y, mask & novel, random_bits),
            familiar=state.familiar.add(taken.x, taken.y, mask & ~novel, random_bits),
            watch=take(watches, jnp.max(mask * jnp.arange(len(mask)))),
        )

    def _watch(self, error: Array) -> DetectorState | None:
        if not self.detector:
            return None
        return DetectorState(jax.tree.map(jnp.asarray, self.detector.start(error)), jnp.bool(False))

    def _fill(self, state: GateState) -> Array:
        return state.novel.seen + (state.familiar.seen if self.gate == "periodic" else 0)
