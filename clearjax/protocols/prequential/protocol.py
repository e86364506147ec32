"""Test, then train, behind the protocols' contract."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from clearjax.core import random
from clearjax.core.errors import InputError
from clearjax.core.notices import Notify, ResultsWarning, UnusedOptionWarning
from clearjax.core.unused import unused_option
from clearjax.data.options import DataOptions
from clearjax.learners.base import scored_head
from clearjax.learners.distribution import unscaled
from clearjax.methods import WINDOW_ALIASES
from clearjax.metrics.regression import users_measures
from clearjax.metrics.scoring import users_scores
from clearjax.protocols.base import Measures, Protocol, Row, Unit, UnitBatch, UnitResult, Workspace
from clearjax.protocols.distributions import DistributionOptions
from clearjax.protocols.options import PrequentialOptions, TaskOptions, TaskOrder, WindowOptions
from clearjax.protocols.phases.checkpoints import TRACE, UPDATE
from clearjax.protocols.phases.scenario import Scenario
from clearjax.protocols.phases.work import work_done
from clearjax.protocols.prequential.feed import (
    FeedSource,
    PrequentialFeed,
    is_generated,
    load_feeds,
)
from clearjax.protocols.prequential.loop import PrequentialLoop, StepSpan, rows_of, widened_for
from clearjax.runtime import compiling, devices
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.loop import BLOCK
from clearjax.settings import DATASET_DEFAULTS
from clearjax.storage import checkpoint, schema

OF_PHASES = ("warmup", "update", "evaluation")


class Prequential(Protocol):
    """Each method warms up, and then predicts and learns every further row."""

    measures = Measures(
        columns=(
            *("mse", "mae", "validation_mse", "validation_mae", "rows"),
            *("nll", "crps", "interval_coverage", "interval_width"),
            *("updates", "steps", "diverged", "state_bytes"),
        ),
        main=("mse", "mae"),
        tested=("mse", "mae"),
        tuning="validation_mse",
        headings={
            "mse": "MSE",
            "mae": "MAE",
            "validation_mse": "validation MSE",
            "validation_mae": "validation MAE",
        },
    )
    arrays = (UPDATE, TRACE)

    def __init__(self, options: Mapping[str, Any], notify: Notify) -> None:
        self.data, self.own = DataOptions.pick(options), PrequentialOptions.pick(options)
        self.calibrate = DistributionOptions.pick(options).calibrate
        self.windows = WindowOptions.pick(options)
        self.sources = {each.name: each for each in self._load(notify)}
        self.streams = {name: source.about for name, source in self.sources.items()}
        for name, source in self.sources.items():
            if options.get("grid") and not source.feed(0).steps.validation:
                raise InputError(f"--split leaves {name} no validation rows to choose a setting on")

    def _load(self, notify: Notify) -> list[FeedSource]:
        if not self.windows.lookback:
            return load_feeds(self.data, self.own, notify)
        from clearjax.protocols.prequential.windows import load_window_feeds  # with pandas

        return load_window_feeds(self.data, self.own, self.windows, notify)

    def meant_by(self, method: str) -> str:
        return WINDOW_ALIASES.get(method, method) if self.windows.lookback else method

    def options(self) -> dict[str, Any]:
        read = asdict(self.data) | asdict(self.own) | {"calibrate": self.calibrate}
        read |= asdict(self.windows)
        return {name: value for name, value in read.items() if name not in (*OF_PHASES, "trace")}

    def default_settings(self) -> Mapping[str, Any]:
        return DATASET_DEFAULTS.get(self.data.dataset, {})

    def prepare(self, unit: Unit) -> Unit:
        feed = self.feed(unit)
        learner = unit.spec.build(
            feed.features,
            feed.outputs,
            feed.label_delay,
            unit.method,
            calibrate=self.calibrate,
            intervals=self.calibrate,
            window=feed.window,
        )
        if not feed.steps.warmup and (self.calibrate or not learner.updates):
            needy = "--calibrate" if self.calibrate else f"method {unit.method}"
            raise InputError(f"{needy} needs training rows, and --split gives none")
        return unit._replace(learner=learner)

    def unused(self, given: Collection[str], kinds: Sequence[Unit]) -> list[UnusedOptionWarning]:
        reasons = self.data.idle()
        if not any(map(is_generated, self.data.datasets)):
            reasons["length"] = "without --dataset=slowly_changing"
        if all(self.feed(kind).outputs != 1 for kind in kinds):
            reasons["calibrate"] = "without exactly one target"
        if self.windows.lookback:
            reasons |= dict.fromkeys(("context", "holidays", "directions"), "with --lookback")
        else:
            reasons["horizon"] = "without --lookback"
        others = (*OF_PHASES, *Scenario.names(), *TaskOptions.names(), *TaskOrder.names())
        reasons |= dict.fromkeys(others, "with --protocol=prequential")
        return [unused_option(name, why) for name, why in reasons.items() if name in given]

    def seed_hash(self, stream: str, seed: int) -> str:
        origin = self.sources[stream].origin
        return origin.seed_hash(seed) if origin else ""

    def arrays_of(self, unit: Unit) -> tuple[str, ...]:
        kept = {UPDATE: unit.learner.storable, TRACE: self.own.trace}
        return tuple(name for name in self.arrays if kept[name])

    def feed(self, unit: Unit) -> PrequentialFeed:
        return self.sources[unit.stream].feed(unit.seed)

    def batches(self, units: list[Unit], width: int) -> Iterator[UnitBatch]:
        alike = defaultdict(list)
        for unit in units:
            feed = self.feed(unit)
            leaves, structure = jax.tree.flatten((unit.learner, feed.source))
            alike[structure, *map(np.shape, leaves), feed.steps].append(unit)
        for same in alike.values():
            size = 1 if same[0].learner.on_host else width
            for start in range(0, len(same), size):
                yield UnitBatch(same[start : start + size])

    def run(self, batch: UnitBatch, workspace: Workspace) -> list[UnitResult]:
        units = batch.units
        group = Group.of([unit.learner for unit in units], workspace.lanes)
        feeds = [self.feed(unit) for unit in units]
        traced = self.own.trace or bool(users_measures())  # a user's measure needs all rows
        loop = PrequentialLoop(group, feeds, workspace, traced)
        start = compiling.clock()
        state = loop.follow(loop.warm_up([unit.seed for unit in units]))
        seconds = (compiling.clock() - start - loop.probing) / len(units)
        if loop.learner.storable:
            workspace.keep(_store_states, workspace.folder, units, group, state)

        head, results = scored_head(feeds[0].outputs), []
        works, traces = work_done(group, state), loop.traces() if traced else []
        for lane, (unit, feed) in enumerate(zip(units, feeds, strict=True)):
            row: Row = {"head": head} | _scores(loop, lane) | works[lane].of(head)
            if not math.isfinite(row["mse"]):
                text = f"{unit.method} has predictions that are not finite on {unit.stream}."
                workspace.notify(ResultsWarning(text))
            if traced:
                trace = _in_own_units(traces[lane], feed)
                row |= _users_scores(trace, feed)
                if self.own.trace:
                    workspace.keep(checkpoint.save, workspace.folder / unit.path / TRACE, trace)
            results.append(UnitResult([row], seconds, curves=loop.curves[lane]))
        return results

    def cpu_lanes(self, kinds: Sequence[Unit], units: int) -> int:
        if not any(kind.learner.updates and not kind.learner.on_host for kind in kinds):
            return 0
        states, wholes = zip(*map(self._sizes, _one_of_each_shape(kinds)), strict=True)
        return devices.lanes_for_small_steps(units, max(states), max(wholes))

    def lane_bytes(self, kinds: Sequence[Unit], lockstep: bool) -> int:
        return max((self._sizes(kind)[1] for kind in _one_of_each_shape(kinds)), default=0)

    def _sizes(self, kind: Unit) -> tuple[int, int]:
        """The bytes of a lane's state, and roughly of all that the lane holds."""
        feed, learner = self.feed(kind), kind.learner
        span = StepSpan(0, 0, max(1, feed.steps.warmup))
        first = jax.eval_shape(rows_of, feed.source, span)
        state = 0
        with contextlib.suppress(Exception), random.threefry():  # a faulty plug-in fails later
            rows = jax.eval_shape(partial(widened_for, learner), first)
            state = _bytes(jax.eval_shape(learner.warm_up, np.zeros(2, np.uint32), rows))
        rows_bytes = _bytes(first) // span.size * max(span.size, BLOCK)
        return state, _bytes(feed.source) + 4 * (state + rows_bytes)


def _one_of_each_shape(kinds: Sequence[Unit]) -> list[Unit]:
    """Among those that run on the device."""
    shapes = {(jax.tree.structure(k.learner), k.stream): k for k in kinds if not k.learner.on_host}
    return list(shapes.values())


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _scores(loop: PrequentialLoop, lane: int) -> Row:
    spread = loop.feeds[lane].spread
    validation = loop.totals["validation"].means(lane, spread)
    tuning = {f"validation_{name}": validation[name] for name in ("mse", "mae") if validation}
    unscored = {"mse": math.nan, "mae": math.nan}  # if every test row lacks its target
    return unscored | loop.totals["test"].means(lane, spread) | tuning


def _in_own_units(trace: Arrays, feed: PrequentialFeed) -> Arrays:
    target = trace["target"] * feed.spread + feed.centre
    return unscaled(trace, feed.spread, feed.centre) | {"target": target}


def _users_scores(trace: Arrays, feed: PrequentialFeed) -> Row:
    tested = slice(feed.steps.test.start - feed.steps.warmup, None)
    target, prediction = (trace[name][tested].astype(float) for name in ("target", "prediction"))
    known = ~np.isnan(target).any(axis=1)
    return users_scores(target[known], prediction[known])


def _store_states(folder: Path, units: list[Unit], group: Group, state: Any) -> None:
    for unit, own in zip(units, group.unstack(state), strict=True):
        arrays = schema.named(own, "state")
        checkpoint.save(folder / unit.path / UPDATE, arrays, unit.spec._asdict())
