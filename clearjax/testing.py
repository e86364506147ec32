"""The contract that every method must keep, ours or a user's."""

import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from clearjax.core.rows import concatenate_on_host, make_rows, take
from clearjax.core.user_code import describe, fingerprint
from clearjax.learners.base import PREDICTOR, Learner
from clearjax.methods import METHODS, specify
from clearjax.plugins import register_method
from clearjax.runtime import compiling
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import Lanes
from clearjax.runtime.loop import follow, predict_rows
from clearjax.storage import checkpoint, schema

__all__ = ["check_method"]

WARMUP, UPDATE, FEATURES = 100, 300, 7
# So that updates happen within these few rows, and quickly.
SMALL = {"max_epochs": 6, "patience": 2, "batch_size": 16, "gate_period": 40, "refit_every": 50}
SMALL |= {"novelty_buffer": 40, "familiarity_buffer": 40, "page_hinkley_rows": 40}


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
        broken = _Trial(spec.build(FEATURES, 1)).broken()
    finally:
        if not isinstance(thing, str):
            del METHODS[name]
    if broken:
        raise AssertionError("\n- ".join(["This method breaks the contract:", *broken]))


class _Trial:
    def __init__(self, learner: Learner) -> None:
        random = np.random.default_rng(0)
        rows = WARMUP + UPDATE
        self.x = random.normal(size=(rows, FEATURES)) + np.linspace(0, 1.5, rows)[:, None]
        self.y = np.sin(self.x[:, :1]) + 0.5 * self.x[:, 1:2] + 0.1 * random.normal(size=(rows, 1))
        self.learner, self.group = learner, Group.of([learner] * 2, Lanes(2))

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
                found += [] if holds() else [fault]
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
        batched = getattr(_innermost(self.learner), "rows_per_fit", 1) > 1
        return batched or _same(self.run(cuts=[1, 2, 39, 125, 126, 277]), self.plain)

    def skips_masked_rows(self) -> bool:
        x, y = (np.insert(part, [WARMUP + 5, WARMUP + 90], 1, axis=0) for part in (self.x, self.y))
        x[WARMUP + 5, 2], y[WARMUP + 91] = np.nan, np.inf
        batched = getattr(_innermost(self.learner), "rows_per_fit", 1) > 1
        return batched or _same(self.run(x=x, y=y)[0], self.plain[0])

    def is_causal(self) -> bool:
        changed = self.y + 3 * (np.arange(len(self.y)) >= WARMUP + 200)[:, None]
        first, second = (
            {name: traces[0][name][:201] for name in ("prediction", "lower", "upper")}
            for _, traces in (self.run(y=changed), self.plain)
        )
        return _same(first, second)

    def ignores_neighbours(self) -> bool:
        return _same(self.run(seeds=[2, 3])[0][0], self.plain[0][1])

    def survives_storing(self) -> bool:
        return not self.learner.storable or _same(self.run(cuts=[63], store=True), self.plain)

    def learns(self) -> bool:
        before = predict_rows(self.group, self._warm([1, 2]), [self.x.astype(np.float32)] * 2)
        return _same(before[0][PREDICTOR], self.plain[0][0][PREDICTOR][:-1]) != self.learner.updates

    @cached_property
    def plain(self) -> tuple[list[Arrays], list[Arrays]]:
        return self.run()

    def run(
        self,
        seeds: Sequence[int] = (1, 2),
        x: np.ndarray | None = None,
        y: np.ndarray | None = None,
        cuts: Sequence[int] = (),
        store: bool = False,
    ) -> tuple[list[Arrays], list[Arrays]]:
        """Each lane's final predictions, and its trace."""
        x, y = self.x if x is None else x, self.y if y is None else y
        state, traces = self._warm(seeds), []
        for block in np.split(np.arange(WARMUP, len(x)), cuts):
            ((state, trace),) = follow(self.group, state, [make_rows(x[block], y[block])] * 2)
            state = self._stored(state) if store else state
            traces.append(take(trace, slice(len(block))))
        far = np.vstack([self.x, np.full((1, FEATURES), 1e3)]).astype(np.float32)
        return predict_rows(self.group, state, [far] * 2), concatenate_on_host(traces)

    def _warm(self, seeds: Sequence[int]) -> Any:
        return self.group.warm_up(seeds, [make_rows(self.x[:WARMUP], self.y[:WARMUP])] * 2)

    def _stored(self, state: Any) -> Any:
        states = self.group.unstack(state)
        with tempfile.TemporaryDirectory() as folder:
            checkpoint.save(path := Path(folder, "state.npz"), schema.named(states, "state"))
            return self.group.stack(schema.restore(checkpoint.load(path), "state", states))


def _innermost(learner: Any) -> Any:
    return _innermost(learner.learner) if hasattr(learner, "learner") else learner


def _same(first: Any, second: Any) -> bool:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in pairs)
