"""The conditions of an evaluation: late labels, injected drift, and the shuffled control."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from clearjax.core.errors import InputError
from clearjax.core.options import Options, option
from clearjax.data.stream import Phases, Stream


@dataclass(frozen=True, kw_only=True)
class Scenario(Options):
    """Conditions"""

    label_delay: int = option(0, "Rows by which each label arrives late.", at_least=0)
    drift: str = option(
        "none",
        "A change to inject: a step or gradual derating of the target, one that ends halfway to "
        "the last update, or a sensor offset.",
        choices=("none", "step", "gradual", "recurring", "offset"),
    )
    drift_size: float = option(
        0.3, "The share derated, or the offset in the feature's warm-up deviations."
    )
    drift_start: float = option(
        0.5, "Where the change begins, as a share of the update phase.", at_least=0, below=1
    )
    drift_feature: str = option("", "The feature that gets the offset; by default all of them.")
    shuffle: bool = option(False, "Put all rows in random order, as a control without drift.")

    def apply(self, stream: Stream, seed: int) -> Stream:
        """The stream under these conditions. `seed` is that of the shuffled order."""
        if self.label_delay >= stream.phases.update:
            raise InputError(f"label_delay must be below the {stream.phases.update:,} update rows")
        if stream.from_target and (self.label_delay or self.shuffle or self.drift != "none"):
            # They would tell of labels that have not come, or that never were.
            hidden = np.isin(np.arange(stream.x.shape[1]), stream.from_target)
            stream = stream.with_zeros(hidden)
        if self.drift != "none":
            stream = stream.mapped(partial(self._drifted, stream))
        if self.shuffle:
            random = np.random.default_rng([seed, 1])

            def shuffled(
                x: np.ndarray, y: np.ndarray, rows: np.ndarray
            ) -> tuple[np.ndarray, np.ndarray]:
                order = random.permutation(len(rows))
                return x[order], y[order]

            stream = stream.mapped(shuffled)
        return stream

    def interlude(self, phases: Phases) -> range | None:
        """With recurring concepts A, B, A, the rows of B."""
        start = self._start(phases)
        return range(start, (start + phases.seen) // 2) if self.drift == "recurring" else None

    def _start(self, phases: Phases) -> int:
        return phases.warmup + int(self.drift_start * phases.update)

    def _drifted(
        self, stream: Stream, x: np.ndarray, y: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        phases, rows = stream.phases, rows[:, None]
        start = self._start(phases)
        ramp = phases.seen - start if self.drift == "gradual" else 1
        size = self.drift_size * np.clip((rows - start + 1) / ramp, 0, 1)
        interlude = self.interlude(phases)
        if interlude is not None:
            size[interlude.stop :] = 0
        if self.drift == "offset":
            chosen = [self.drift_feature.casefold() in ("", f.casefold()) for f in stream.features]
            if not any(chosen):
                names = ", ".join(dict.fromkeys(stream.features))
                raise InputError(f"drift_feature {self.drift_feature!r} is not one of {names}")
            deviation = stream.x[: phases.warmup].std(axis=0)
            return x + size * deviation * chosen, y
        if stream.y.size:
            return x, y * (1 - size)
        return x * (1 - size), y
