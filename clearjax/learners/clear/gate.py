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
    """A detector's evidence, and whether it has raised the alarm since the last update."""

    evidence: object
    alarm: Array


class GateState(NamedTuple):
    """A head's threshold, and its rows since the last update: above it, and not."""

    threshold: Array
    novel: Reservoir
    familiar: Reservoir
    watch: DetectorState | None = None

    def examples(self) -> Examples:
        return concatenate(self.novel.examples(), self.familiar.examples())


class Gate(Component):
    """Decides when a head is updated.

    It opens on a full novelty buffer, after so many rows of any kind, or when a detector says.
    """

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
        """The number of rows at which it opens."""
        return self.gate_period if self.gate == "periodic" else self.novelty_buffer

    def sized(self) -> Self:
        # Rounded up, so that many levels share a shape and so a compilation.
        return self.replace(novel_capacity=self.level + -self.level % self.familiarity_buffer)

    def start(self, error: Array, features: int, outputs: int) -> GateState:
        """An empty gate for a head with this MSE after warm-up."""
        return GateState(
            jnp.float32(self.threshold_factor * error),
            Reservoir.empty(self.novel_capacity, features, outputs),
            Reservoir.empty(self.familiarity_buffer, features, outputs),
            self._watch(error),
        )

    def restart(self, state: GateState, error: Array) -> GateState:
        """The gate emptied after an update. An MSE that is not finite leaves the threshold."""
        threshold = jnp.where(jnp.isfinite(error), self.threshold_factor * error, state.threshold)
        buffers = state.novel.emptied(), state.familiar.emptied()
        return GateState(jnp.float32(threshold), *buffers, self._watch(jnp.nan_to_num(error)))

    def is_open(self, state: GateState) -> Array:
        return state.watch.alarm if state.watch else self._fill(state) >= self.level

    def open_after(
        self, state: GateState, errors: Array, mask: Array
    ) -> tuple[Array, DetectorState | None]:
        """For each row of a window: would the gate be open once the rows up to it are in?

        With a detector, also its state after each of them.
        """
        detector = self.detector
        if not detector:
            counted = mask if self.gate == "periodic" else mask & (errors > state.threshold)
            return self._fill(state) + jnp.cumsum(counted) >= self.level, None

        def observe(
            old: DetectorState, row: tuple[Array, Array]
        ) -> tuple[DetectorState, DetectorState]:
            error, real = row
            evidence, alarm = detector.observe(old.evidence, error)
            like(old.evidence, evidence, detector.observe)
            alarm = old.alarm | shaped((), alarm, detector.observe, "a truth value")
            new = select(real, DetectorState(evidence, alarm), old)
            return new, new

        assert state.watch
        _, watches = jax.lax.scan(observe, state.watch, (errors, mask))
        return watches.alarm, watches

    def sorted_in(
        self,
        state: GateState,
        taken: Examples,
        errors: Array,
        watches: DetectorState | None,
        random_bits: Array,
    ) -> GateState:
        """The state with a window's rows in its buffers, except those without a weight."""
        mask = taken.weight > 0
        novel = errors > state.threshold
        return state._replace(
            novel=state.novel.add(taken.x, taken.y, mask & novel, random_bits),
            familiar=state.familiar.add(taken.x, taken.y, mask & ~novel, random_bits),
            watch=take(watches, jnp.max(mask * jnp.arange(len(mask)))),  # after the last row taken
        )

    def _watch(self, error: Array) -> DetectorState | None:
        if not self.detector:
            return None
        return DetectorState(jax.tree.map(jnp.asarray, self.detector.start(error)), jnp.bool(False))

    def _fill(self, state: GateState) -> Array:
        """The rows that count toward the level."""
        return state.novel.seen + (state.familiar.seen if self.gate == "periodic" else 0)
