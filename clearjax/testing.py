"""The contract that every method must keep, ours or a user's."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from clearjax.core.rows import concatenate_on_host, make_rows, take
from clearjax.core.user_code import describe, fingerprint
from clearjax.core.window import Window
from clearjax.learners.base import PREDICTOR, Learner
from clearjax.learners.composed import Wrapper
from clearjax.learners.host import HostModel
from clearjax.methods import METHODS, specify
from clearjax.plugins import register_method
from clearjax.runtime import compiling
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import Lanes
from clearjax.runtime.loop import follow, predict_rows
from clearjax.storage import checkpoint, schema

__all__ = ["check_method"]

WARMUP, UPDATE, FEATURES = 100, 300, 7
# What those features are to a learner of windows.
WINDOW = Window(lookback=3, horizon=1, channels=2, targets=(0,), calendar=1, cycle=4)
# So that updates happen within these few rows, and quickly.
SMALL = {
    "max_epochs": 6,
    "patience": 2,
    "batch_size": 16,
    "gate_period": 40,
    "refit_every": 50,
    "novelty_buffer": 40,
    "familiarity_buffer": 40,
    "page_hinkley_rows": 40,
}


def check_method(thing: object, **settings: object) -> None:
    """Takes a method along a short drifting stream, and says which parts of the contract it breaks.

    Args:
        thing: a method's name, or anything that `register_method` takes.
        **settings: its settings for the check. Buffers, periods and epochs are small by default.

    Raises:
        AssertionError: with a line for each broken part.

    >>> clearjax.testing.check_method("mean")
    """
    name = thing if isinstance(thing, str) else f"checked {fingerprint(thing)}"
    if not isinstance(thing, str):
        register_method(name, thing)
    try:
        spec = specify(name, SMALL).changed(settings)
        compiling.forget_edited({type(thing).__qualname__: spec.code})
        broken = _Trial(spec.build(FEATURES, 1, window=WINDOW)).broken()
    finally:
        if not isinstance(thing, str):
            del METHODS[name]
    if broken:
        raise AssertionError("\n- ".join(["This method breaks the contract:", *broken]))


class _TrialRun(NamedTuple):
    """What a run gave, with an entry for each lane."""

    final: list[Arrays]  # the last predictions, for the stream's rows and one far from them
    traces: list[Arrays]


class _Trial:
    """A learner in two lanes on a drifting stream, with a check for each part of the contract."""

    def __init__(self, learner: Learner) -> None:
        random = np.random.default_rng(0)
        rows = WARMUP + UPDATE
        self.x = random.normal(size=(rows, FEATURES)) + np.linspace(0, 1.5, rows)[:, None]
        self.y = np.sin(self.x[:, :1]) + 0.5 * self.x[:, 1:2] + 0.1 * random.normal(size=(rows, 1))
        self.learner = learner
        self.group = Group.of([learner] * 2, Lanes(2))

    def broken(self) -> list[str]:
        checks: dict[str, Callable[[], bool]] = {
            "the same seed gives other results the second time": self.repeats,
            "a prediction is not finite": self.is_finite,
            "cutting the stream into other blocks changes the result": self.ignores_blocks,
            "a masked row changes the result": self.skips_masked_rows,
            "a prediction in the trace depends on its own label, or a later one": self.is_causal,
            "a seed's result depends on its lane or its neighbour": self.ignores_neighbours,
            "a stored state does not go on as the original does": self.survives_storing,
            "`learn` never changes the predictions": self.learns,
        }
        found = []
        for fault, holds in checks.items():
            try:
                if not holds():
                    found.append(fault)
            except Exception as error:
                return [*found, describe(error)]
            if found and holds == self.repeats:
                break  # every other check compares two runs
        return found

    def repeats(self) -> bool:
        return _same(self.run(), self.plain)

    def is_finite(self) -> bool:
        final, traces = self.plain
        outputs = [final[0][PREDICTOR], traces[0]["prediction"]]
        return all(np.isfinite(output).all() for output in outputs)

    def ignores_blocks(self) -> bool:
        if _fits_in_batches(self.learner):
            return True
        return _same(self.run(cuts=[1, 2, 39, 125, 126, 277]), self.plain)

    def skips_masked_rows(self) -> bool:
        if _fits_in_batches(self.learner):
            return True
        x = np.insert(self.x, [WARMUP + 5, WARMUP + 90], 1, axis=0)
        y = np.insert(self.y, [WARMUP + 5, WARMUP + 90], 1, axis=0)
        x[WARMUP + 5, 2] = np.nan
        y[WARMUP + 91] = np.inf  # the second new row, which the first has moved on by one
        return _same(self.run(x=x, y=y).final, self.plain.final)

    def is_causal(self) -> bool:
        changed = self.y.copy()
        changed[WARMUP + 200 :] += 3
        first = self.run(y=changed).traces[0]
        second = self.plain.traces[0]
        names = "prediction", "lower", "upper"
        return all(_same(first[name][:201], second[name][:201]) for name in names)

    def ignores_neighbours(self) -> bool:
        return _same(self.run(seeds=[2, 3]).final[0], self.plain.final[1])

    def survives_storing(self) -> bool:
        return not self.learner.storable or _same(self.run(cuts=[63], store=True), self.plain)

    def learns(self) -> bool:
        before = predict_rows(self.group, self._warm([1, 2]), [self.x.astype(np.float32)] * 2)
        after = self.plain.final[0][PREDICTOR][:-1]  # without the far row
        changed = not _same(before[0][PREDICTOR], after)
        return changed == self.learner.updates

    @cached_property
    def plain(self) -> _TrialRun:
        return self.run()

    def run(
        self,
        seeds: Sequence[int] = (1, 2),
        x: np.ndarray | None = None,
        y: np.ndarray | None = None,
        cuts: Sequence[int] = (),
        store: bool = False,
    ) -> _TrialRun:
        """Follows the stream in blocks. With `store` the state goes through a file after each."""
        x = self.x if x is None else x
        y = self.y if y is None else y
        state = self._warm(seeds)
        traces = []
        for block in np.split(np.arange(WARMUP, len(x)), cuts):
            ((state, trace),) = follow(self.group, state, [make_rows(x[block], y[block])] * 2)
            if store:
                state = self._stored(state)
            traces.append(take(trace, slice(len(block))))
        far = np.vstack([self.x, np.full((1, FEATURES), 1e3)]).astype(np.float32)
        return _TrialRun(predict_rows(self.group, state, [far] * 2), concatenate_on_host(traces))

    def _warm(self, seeds: Sequence[int]) -> Any:
        return self.group.warm_up(seeds, [make_rows(self.x[:WARMUP], self.y[:WARMUP])] * 2)

    def _stored(self, state: Any) -> Any:
        states = self.group.unstack(state)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "state.npz")
            checkpoint.save(path, schema.named(states, "state"))
            return self.group.stack(schema.restore(checkpoint.load(path), "state", states))


def _fits_in_batches(learner: Learner) -> bool:
    """Whether it is a host model whose batches, and so its results, depend on the blocks."""
    while isinstance(learner, Wrapper):
        learner = learner.learner
    return isinstance(learner, HostModel) and learner.rows_per_fit > 1


def _same(first: Any, second: Any) -> bool:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in pairs)
