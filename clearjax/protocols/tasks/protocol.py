"""A sequence of tasks behind the protocols' contract."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from clearjax.core.notices import Notify, ResultsWarning, UnusedOptionWarning
from clearjax.core.rows import padded, take
from clearjax.core.unused import unused_option
from clearjax.data.options import DataOptions
from clearjax.learners.base import scored_head
from clearjax.methods import Spec, specify
from clearjax.protocols.base import Measures, Protocol, Row, Unit, UnitBatch, UnitResult, Workspace
from clearjax.protocols.distributions import DistributionOptions
from clearjax.protocols.options import PrequentialOptions, TaskOptions, TaskOrder, WindowOptions
from clearjax.protocols.phases.checkpoints import PREDICTIONS, TRACE, UPDATE, WARMUP
from clearjax.protocols.phases.scenario import Scenario
from clearjax.protocols.phases.work import WorkDone, losses_of_updates, work_done
from clearjax.protocols.tasks import scores
from clearjax.protocols.tasks.bounds import INDEPENDENT, JOINT, bound_of
from clearjax.protocols.tasks.feed import TaskFeed
from clearjax.protocols.tasks.files import MATRIX, TaskMatrix
from clearjax.protocols.tasks.loop import Followed, ScaledState, TaskLoop
from clearjax.protocols.tasks.sequence import TaskSequence
from clearjax.protocols.tasks.sources import TaskSource, load_tasks
from clearjax.runtime import compiling
from clearjax.runtime.group import Group
from clearjax.runtime.lanes import Lanes
from clearjax.runtime.loop import BLOCK
from clearjax.settings import DATASET_DEFAULTS
from clearjax.storage import checkpoint, schema

DEFAULT_METHODS = (JOINT, INDEPENDENT, "b", "c", "replay")
OF_SEQUENCE = ("task_backward_transfer", "forward_transfer", "task_forgetting")
OF_PHASES = ("warmup", "update", "evaluation", "context", "holidays", "directions")


class Tasks(Protocol):
    """Each method learns the tasks in turn, and after each one is scored on all of them."""

    measures = Measures(
        columns=(
            *("average_error", *OF_SEQUENCE, *scores.ON_TEST_ROWS, "evaluation_coverage"),
            *("fitting_error", "prequential_error", "tuning_error"),
            *("updates", "steps", "diverged", "state_bytes"),
        ),
        main=("average_error", *OF_SEQUENCE),
        tested=("average_error", "task_forgetting"),
        tuning="tuning_error",
        bounds=(JOINT, INDEPENDENT),
        headings={
            "task_backward_transfer": "backward transfer",
            "task_forgetting": "forgetting",
            "rmse": "RMSE",
            "mae": "MAE",
            "r2": "R²",
        },
    )
    Conditions = TaskOrder
    arrays = (MATRIX, PREDICTIONS, TRACE, WARMUP, UPDATE)
    batches_a_task = 4

    def __init__(self, options: Mapping[str, Any], notify: Notify) -> None:
        self.data, self.parting = DataOptions.pick(options), TaskOptions.pick(options)
        self.calibrate = DistributionOptions.pick(options).calibrate
        self.sources = {each.name: each for each in load_tasks(self.data, self.parting, notify)}
        self.streams = {name: _describe(source) for name, source in self.sources.items()}

    def options(self) -> dict[str, Any]:
        read = {name: v for name, v in asdict(self.data).items() if name not in OF_PHASES}
        return read | asdict(self.parting) | {"calibrate": self.calibrate}

    def methods(self, named: tuple[str, ...]) -> tuple[str, ...]:
        return named or DEFAULT_METHODS

    @classmethod
    def specify(cls, method: str, settings: Mapping[str, Any], plugin: str = "") -> Spec:
        return specify(bound_of(method).method, settings, plugin)

    def default_settings(self) -> Mapping[str, Any]:
        return DATASET_DEFAULTS.get(self.data.dataset, {})

    def prepare(self, unit: Unit) -> Unit:
        sequence = self.sources[unit.stream].sequence(0)
        shape = len(sequence.features), sequence.outputs
        learner = unit.spec.build(*shape, name=unit.method, calibrate=self.calibrate)
        return unit._replace(learner=learner)

    def unused(self, given: Collection[str], kinds: Sequence[Unit]) -> list[UnusedOptionWarning]:
        reasons = self.data.idle()
        if not any(kind.spec.code for kind in kinds):
            reasons["calibrate"] = "on our methods, whose intervals are always calibrated"
        reasons |= dict.fromkeys((*OF_PHASES, *Scenario.names()), "with --protocol=tasks")
        of_prequential = (*PrequentialOptions.names(), *WindowOptions.names())
        reasons |= dict.fromkeys(of_prequential, "without --protocol=prequential")
        return [unused_option(name, why) for name, why in reasons.items() if name in given]

    def seed_hash(self, stream: str, seed: int) -> str:
        origin = self.sources[stream].origin
        return origin.seed_hash(seed) if origin else ""

    def features(self, stream: str) -> list[str]:
        return self.streams[stream]["features"] if self.sources[stream].sequence(0).outputs else []

    def arrays_of(self, unit: Unit) -> tuple[str, ...]:
        if _training(unit):
            return MATRIX, PREDICTIONS
        return self.arrays if unit.learner.storable else (MATRIX, PREDICTIONS, TRACE)

    def feed(self, unit: Unit) -> TaskFeed:
        """The same object for all seeds that meet the same rows, so that their lanes share it."""
        order = unit.seed if unit.conditions.task_order == "shuffled" else None
        return _feed(self.sources[unit.stream].sequence(unit.seed), order, unit.without)

    def batches(self, units: list[Unit], width: int) -> Iterator[UnitBatch]:
        alike = defaultdict(list)
        for unit in units:
            leaves, structure = jax.tree.flatten(unit.learner)
            lengths = self.sources[unit.stream].sequence(unit.seed).lengths
            shapes = structure, *map(np.shape, leaves), unit.stream, lengths, unit.conditions
            alike[_training(unit), shapes].append(unit)
        for same in alike.values():
            # On the host, lanes save nothing, and a learner alone gets no padding from others.
            size = 1 if same[0].learner.on_host else width
            for start in range(0, len(same), size):
                yield UnitBatch(same[start : start + size])

    def run(self, batch: UnitBatch, workspace: Workspace) -> list[UnitResult]:
        units, training = batch.units, _training(batch.units[0])
        group = Group.of([unit.learner for unit in units], workspace.lanes)
        feeds = [self.feed(unit) for unit in units]
        loop = TaskLoop(group, feeds, [unit.seed for unit in units], workspace)
        start = compiling.clock()
        models, lanes = {JOINT: loop.together, INDEPENDENT: loop.apart, "": loop.in_turn}[
            training
        ]()
        seconds = (compiling.clock() - start - loop.probing) / len(units)
        if not training and loop.learner.storable:
            for name, model in zip((WARMUP, UPDATE), models, strict=True):
                workspace.keep(_store_states, workspace.folder, units, name, group, model)

        final = models if training == INDEPENDENT else models[-1:]
        works = zip(*(work_done(group, model.state) for model in final), strict=True)
        results = []
        for unit, feed, lane, work in zip(units, feeds, lanes, works, strict=True):
            result = _scored(unit, feed, lane, _summed(work, loop.head), workspace)
            results.append(result._replace(seconds=seconds))
        return results

    def lane_bytes(self, kinds: Sequence[Unit], lockstep: bool) -> int:
        """From each method's programs on each stream, compiled for two lanes."""
        shapes = {(jax.tree.structure(k.learner), k.stream, _training(k)): k for k in kinds}
        needs = [0]
        for kind in shapes.values():
            feed, group = self.feed(kind), Group.of([kind.learner], Lanes(2, lockstep))
            first = feed.together if _training(kind) == JOINT else feed.alone(0)
            block = padded(take(first.rows, slice(BLOCK)), BLOCK)
            with contextlib.suppress(Exception):  # a faulty plug-in fails later, by itself
                needs.append(group.bytes_needed(first.rows, block) // 2)
        return max(needs)


def _training(unit: Unit) -> str:
    """The kind of bound that it is, if any. An offline method is trained as `joint` is."""
    return bound_of(unit.method).kind or (JOINT if unit.learner.offline else "")


@functools.lru_cache(maxsize=16)
def _feed(sequence: TaskSequence, order: int | None, without: str) -> TaskFeed:
    return TaskFeed.of(sequence.without(without) if without else sequence, order)


def _scored(
    unit: Unit, feed: TaskFeed, lane: Followed, work: Row, workspace: Workspace
) -> UnitResult:
    """Stores what one lane leaves, and gives its result."""
    untrained, folder = scores.errors_by_task(feed, feed.untrained), workspace.folder / unit.path
    TaskMatrix([task.name for task in feed.tasks], lane.matrix, untrained).save(folder)
    workspace.keep(_store_outputs, folder, feed, lane)
    if lane.trace and unit.learner.updates and work.get("updates") == 0:
        workspace.notify(_never_updated(unit))

    row: Row = {"head": scored_head(feed.test.y.shape[1])}
    row |= scores.matrix_scores(lane.matrix, untrained)
    if _training(unit) == JOINT:  # it has no before and after
        row = {name: value for name, value in row.items() if name not in OF_SEQUENCE}
    distribution = scores.distribution_scores(unit, feed, lane.test, workspace.notify)
    row |= scores.final_scores(feed, lane.test) | distribution.measures
    row |= scores.training_scores(feed, lane.training, lane.trace) | work
    return UnitResult(
        [row | scores.plugin_scores(feed, lane.test)],
        losses=losses_of_updates(lane.trace, len(feed.tasks[0].training.x)),
        curves=scores.curves(feed, lane.trace, lane.readings),
        calibration=distribution.calibration,
    )


def _summed(works: Sequence[WorkDone], head: str) -> Row:
    """The work of all of a unit's models."""
    rows = [work.of(head) for work in works]
    return {name: sum(row[name] for row in rows) for name in rows[0]}


def _never_updated(unit: Unit) -> ResultsWarning:
    return ResultsWarning(
        f"{unit.method} made no update after the first task of {unit.stream} in some seed, so it "
        "had nothing to forget. Short tasks need a smaller --novelty_buffer or --gate_period."
    )


def _store_states(
    folder: Path, units: list[Unit], name: str, group: Group, model: ScaledState
) -> None:
    for unit, state, scaling in zip(units, group.unstack(model.state), model.scalings, strict=True):
        arrays = schema.named(state, "state") | schema.named(scaling, "scaling")
        checkpoint.save(folder / unit.path / name, arrays, unit.spec._asdict())


def _store_outputs(unit_folder: Path, feed: TaskFeed, lane: Followed) -> None:
    tested = {"target": feed.test.target, "task": feed.test_places}
    checkpoint.save(unit_folder / PREDICTIONS, tested | lane.test)
    if lane.trace:
        checkpoint.save(unit_folder / TRACE, lane.trace)


def _describe(source: TaskSource) -> dict[str, Any]:
    sequence, files = source.sequence(0), [str(file.absolute()) for file in source.files]
    about: dict[str, Any] = {
        "sha256": source.sha256,
        "tasks": [[t.name, len(t.training.x), len(t.test.x)] for t in sequence.tasks],
        "features": list(dict.fromkeys(sequence.features)),
        "target": sequence.target,
        "file": files[0] if len(files) == 1 else "",
    }
    if len(files) > 1:
        about["files"] = files
    if source.dataset:
        about["dataset"] = source.dataset
    return about
