"""A stream as a learner gets it, and as its scores need it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from flax import struct

from clearjax.core.rows import Rows, masked_rows
from clearjax.data.stream import Phases, Stream
from clearjax.data.suspects import wild_rows
from clearjax.features.scaling import Scaling
from clearjax.learners.base import AUTOENCODER, Learner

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
        return {
            head: values if head == AUTOENCODER else values * self.spread + self.shift
            for head, values in outputs.items()
        }


@dataclass(frozen=True, eq=False)
class Feed:
    """A stream scaled by its warm-up rows, its labels perhaps late. Lanes may share one."""

    stream: Stream
    scaling: Scaling
    x: np.ndarray
    y: np.ndarray
    sound: np.ndarray  # the warm-up rows to learn; one wild value would spoil scales and gates
    label_delay: int
    interlude: range | None = None  # the rows of another concept, after which the first returns

    @classmethod
    def of(cls, stream: Stream, label_delay: int = 0, interlude: range | None = None) -> Self:
        x, y, warmup = stream.x, stream.y, stream.phases.warmup
        wild = wild_rows(np.hstack([x[:warmup], y[:warmup]]))
        sound = np.ones_like(wild) if wild.mean() > MOST_WILD else ~wild
        if stream.arrives_scaled:
            scaling = Scaling.identity(x.shape[1], y.shape[1])
        else:
            scaling = Scaling.fit(x[:warmup][sound], y[:warmup][sound])
        scale, seen = scaling.x.learning(x[: stream.phases.seen])
        x, scaling = np.vstack([seen, scale.apply(x[len(seen) :])]), scaling._replace(x=scale)
        return cls(stream, scaling, x, scaling.y.apply(y), sound, label_delay, interlude)

    def first_rows(self, learner: Learner) -> Rows:
        stop = self.stream.phases.seen if learner.offline else self.stream.phases.warmup
        rows = masked_rows(self.x[:stop], self.y[:stop], self.x[:stop])
        return rows._replace(
            mask=np.pad(self.sound, (0, stop - len(self.sound)), constant_values=1) & rows.mask
        )

    def update_rows(self) -> Rows:
        # Row t is predicted just before row t - delay is learned. No evaluation row gets through.
        rows = np.arange(self.stream.phases.warmup, self.stream.phases.seen)
        ahead = np.minimum(rows + self.label_delay, rows[-1])
        return masked_rows(self.x[rows], self.y[rows], self.x[ahead])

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
