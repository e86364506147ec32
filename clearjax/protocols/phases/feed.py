"""A stream as a learner gets it, and as its scores need it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from flax import struct

from clearjax.core.rows import Rows, masked_rows
from clearjax.data.stream import Phases, Stream
from clearjax.data.suspects import wild_rows
from clearjax.features.imputation import Donors
from clearjax.features.scaling import Scaling
from clearjax.learners.base import AUTOENCODER, Learner
from clearjax.learners.distribution import unscaled

MOST_WILD = 0.05  # of the warm-up rows; more are no accident


class Targets(struct.PyTreeNode):
    """What outputs are measured against, on the device.

    Values are taken from the warm-up's mean, as float32 would blur a large offset. Our measures
    ignore a common shift.
    """

    x: Any  # scaled
    y: Any
    label_delay: Any
    phases: Phases = struct.field(pytree_node=False)

    def target(self, head: str) -> Any:
        return self.x if head == AUTOENCODER else self.y


class Unscaling(NamedTuple):
    """From a learner's scaled outputs to those of `Targets`."""

    spread: Any
    shift: Any

    def __call__(self, outputs: dict[str, Any]) -> dict[str, Any]:
        has_target = self.spread.size > 0
        return unscaled(outputs, self.spread, self.shift) if has_target else outputs


class Arrivals(NamedTuple):
    """All rows that are learned after warm-up: the update phase's, and the incomplete ones."""

    x: np.ndarray
    y: np.ndarray
    scored: np.ndarray  # the places of the update phase's rows

    @classmethod
    def of(cls, stream: Stream) -> Self:
        phases, incomplete = stream.phases, stream.incomplete
        x, y = stream.x[phases.warmup : phases.seen], stream.y[phases.warmup : phases.seen]
        is_scored = np.ones(phases.update, bool)
        if incomplete:
            places = np.maximum(incomplete.before - phases.warmup, 0)  # warm-up's come after it
            x, y = np.insert(x, places, incomplete.x, 0), np.insert(y, places, incomplete.y, 0)
            is_scored = np.insert(is_scored, places, False)
        return cls(x, y, np.flatnonzero(is_scored))


@dataclass(frozen=True, eq=False)
class Feed:
    """A stream scaled by its warm-up rows, its labels perhaps late. Lanes may share one."""

    stream: Stream
    scaling: Scaling
    x: np.ndarray
    y: np.ndarray
    sound: np.ndarray  # the warm-up rows to learn; one wild value would spoil scales and gates
    arrivals: Arrivals
    label_delay: int
    interlude: range | None = None  # the rows of another concept, after which the first returns

    @classmethod
    def of(cls, stream: Stream, label_delay: int = 0, interlude: range | None = None) -> Self:
        x, y, warmup = stream.x, stream.y, stream.phases.warmup
        sound = sound_rows(x[:warmup], y[:warmup])
        if stream.arrives_scaled:
            scaling = Scaling.identity(x.shape[1], y.shape[1])
        else:
            scaling = Scaling.fit(x[:warmup][sound], y[:warmup][sound])
        arrivals, y = Arrivals.of(stream), scaling.y.apply(y)
        scale, first = scaling.x.learning(x[:warmup])
        scale, later = scale.learning(arrivals.x)
        arrivals = arrivals._replace(x=later, y=scaling.y.apply(arrivals.y))
        if stream.incomplete:
            donors = Donors.of(first[sound], y[:warmup][sound, 0])
            arrivals = arrivals._replace(x=donors.completing(later, arrivals.y[:, 0])[1])
        x = np.vstack([first, later[arrivals.scored], scale.apply(x[stream.phases.seen :])])
        return cls(stream, scaling._replace(x=scale), x, y, sound, arrivals, label_delay, interlude)

    def first_rows(self, learner: Learner) -> Rows:
        """Those of warm-up or, for an offline learner, all before the evaluation."""
        warmup = self.stream.phases.warmup
        x, y, sound = self.x[:warmup], self.y[:warmup], self.sound
        if learner.offline:
            x, y = np.vstack([x, self.arrivals.x]), np.vstack([y, self.arrivals.y])
            sound = np.append(sound, np.ones(len(self.arrivals.y), bool))
        rows = masked_rows(x, y, x)
        return rows._replace(mask=sound & rows.mask)

    def update_rows(self) -> Rows:
        # Row t is predicted just before row t - delay is learned. No evaluation row gets through.
        x, y, _ = self.arrivals
        ahead = np.minimum(np.arange(len(x)) + self.label_delay, len(x) - 1)
        return masked_rows(x, y, x[ahead])

    @cached_property
    def centre(self) -> np.ndarray:
        return self.stream.y[: self.stream.phases.warmup][self.sound].mean(axis=0)

    def targets(self) -> Targets:
        return Targets(self.x, self.stream.y - self.centre, self.label_delay, self.stream.phases)

    def unscaling(self) -> Unscaling:
        return Unscaling(self.scaling.y.spread, self.scaling.y.centre - self.centre)

    def target(self, head: str) -> np.ndarray:
        """What a head's errors are measured from: the target as given, or the scaled inputs."""
        return self.x.astype(float) if head == AUTOENCODER else self.stream.y

    def uncentred(self, head: str, output: np.ndarray) -> np.ndarray:
        """From the units of `targets` to those of `target`."""
        return output.astype(float) if head == AUTOENCODER else output + self.centre


def sound_rows(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which of a warm-up's rows to learn."""
    wild = wild_rows(np.hstack([x, y]))
    return np.ones_like(wild) if wild.mean() > MOST_WILD else ~wild
