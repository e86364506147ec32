"""Takes a group of learners through their tasks, on the one stream loop."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clearjax import probes
from clearjax.core.rows import Rows, concatenate_on_host, padded, take
from clearjax.features.scaling import Scaling
from clearjax.learners.base import PREDICTOR, Learner, scored_head
from clearjax.learners.distribution import unscaled
from clearjax.probes import Readings
from clearjax.protocols.base import Workspace
from clearjax.protocols.tasks.feed import Stage, TaskFeed
from clearjax.protocols.tasks.scores import errors_by_task
from clearjax.runtime import compiling
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import each_once
from clearjax.runtime.loop import BLOCK, follow, predict_rows


class ScaledState(NamedTuple):
    """All lanes' states, stacked, and the scaling of each."""

    state: Any
    scalings: list[Scaling]


class Followed(NamedTuple):
    """What one lane leaves. Outputs are in the target's units."""

    matrix: np.ndarray  # (tasks, tasks)
    test: Arrays  # the final outputs on the test rows
    training: Arrays  # and on the training rows
    readings: Sequence[Readings]  # of the probes, at each point of its curves
    trace: Arrays  # of the rows that were learned after warm-up; a bound has none


class TaskLoop:
    """Learners of one shape, each lane on its own feed."""

    def __init__(
        self,
        group: Group,
        feeds: Sequence[TaskFeed],
        seeds: Sequence[int],
        workspace: Workspace,
    ) -> None:
        self.group, self.feeds, self.seeds, self.workspace = group, feeds, seeds, workspace
        self.learner, self.count = group.learners[0], len(feeds[0].tasks)
        self.head = scored_head(feeds[0].test.y.shape[1])
        lengths = (len(task.training.x) for task in feeds[0].tasks)
        self.probed = min(probes.MOST_PROBED, *lengths)  # rows
        self.probing = 0.0  # seconds, which are not the method's

    def in_turn(self) -> tuple[list[ScaledState], list[Followed]]:
        """One model for all tasks, which it learns one after the other.

        Gives the states after the first task and the last.
        """
        now = self._warm_up([feed.in_turn[0] for feed in self.feeds])
        errors, traces, readings = [], [], []
        for place in range(self.count):
            stages = [feed.in_turn[place] for feed in self.feeds]
            state = now.state
            if place:
                state, trace, read = self._learn(state, place)
                traces.append(trace)
                readings += read
            if self.learner.wants_boundaries:
                rows = self.group.stack_rows([stage.rows for stage in stages])
                state = self.group.apply(_end_task, state, rows, trains=True)
            now = ScaledState(state, [stage.scaling for stage in stages])
            if place == 0:
                changes_in_place = self.learner.on_host and self.learner.storable
                first = copy.deepcopy(now) if changes_in_place else now
            tests = self._outputs(now, [feed.test.x for feed in self.feeds])
            errors.append(self._errors(tests))
            self.workspace.advance(1 / self.count)
        trainings = self._outputs(now, [feed.training.x for feed in self.feeds])
        matrices, by_lane = np.stack(errors, axis=1), zip(*readings, strict=True)
        lanes = zip(matrices, tests, trainings, by_lane, concatenate_on_host(traces), strict=True)
        return [first, now], [Followed(*lane) for lane in lanes]

    def together(self) -> tuple[list[ScaledState], list[Followed]]:
        """One model, trained once on all tasks. Every row of its matrix is the same."""
        stages = [feed.together for feed in self.feeds]
        model = self._warm_up(stages)
        points = (self.count - 1) * len(self.feeds[0].readings(1))
        readings = [[read] * points for read in self._read_bound(model.state, stages)]
        tests = self._outputs(model, [feed.test.x for feed in self.feeds])
        trainings = self._outputs(model, [feed.training.x for feed in self.feeds])
        self.workspace.advance(1)
        matrices = [np.tile(errors, (self.count, 1)) for errors in self._errors(tests)]
        lanes = zip(matrices, tests, trainings, readings, strict=True)
        return [model], [Followed(*lane, {}) for lane in lanes]

    def apart(self) -> tuple[list[ScaledState], list[Followed]]:
        """A model for each task. Until its task comes, that model is untrained."""
        models, tests, trainings, readings = [], [], [], []
        for place in range(self.count):
            stages = self._alone(place)
            model = self._warm_up(stages)
            if place:
                points = len(self.feeds[0].readings(place))
                readings += [self._read_bound(model.state, stages)] * points
            tasks = [feed.tasks[place] for feed in self.feeds]
            tests.append(self._outputs(model, [task.test.x for task in tasks]))
            trainings.append(self._outputs(model, [task.training.x for task in tasks]))
            models.append(model)
            self.workspace.advance(1 / self.count)
        test, training = concatenate_on_host(tests), concatenate_on_host(trainings)
        has_come = np.tri(self.count, dtype=bool)
        matrices = [
            np.where(has_come, errors, errors_by_task(feed, feed.untrained))
            for feed, errors in zip(self.feeds, self._errors(test), strict=True)
        ]
        lanes = zip(matrices, test, training, zip(*readings, strict=True), strict=True)
        return models, [Followed(*lane, {}) for lane in lanes]

    def _alone(self, place: int) -> list[Stage]:
        return each_once(lambda feed: feed.alone(place), self.feeds)

    def _warm_up(self, stages: list[Stage]) -> ScaledState:
        state = self.group.warm_up(self.seeds, [stage.rows for stage in stages])
        return ScaledState(state, [stage.scaling for stage in stages])

    def _learn(self, state: Any, place: int) -> tuple[Any, list[Arrays], list[list[Readings]]]:
        """The state after one more task, each lane's trace, and the probes at each reading."""
        pieces, readings = [], []
        for spans in zip(*(self._spans(feed, place) for feed in self.feeds), strict=True):
            if any(spans):
                state, traces = self._learn_spans(state, spans)
                pieces.append(traces)
            latest = [range(span.stop - self.probed, span.stop) for span in spans]
            readings.append(self._read(state, self._rows(latest, self.probed)))
        pairs = zip(self.feeds, concatenate_on_host(pieces), strict=True)
        return state, [_in_own_units(feed.in_turn[place].scaling, t) for feed, t in pairs], readings

    def _spans(self, feed: TaskFeed, place: int) -> list[range]:
        """The rows to learn before each reading. No batch of a host's model is cut in two."""
        batch = probes.rows_per_batch(self.learner)
        *stops, end = (reading.stop for reading in feed.readings(place))
        start = end - len(feed.tasks[place].training.x)
        edges = [start, *(stop - (stop - start) % batch for stop in stops), end]
        return [range(*pair) for pair in itertools.pairwise(edges)]

    def _learn_spans(self, state: Any, spans: Sequence[range]) -> tuple[Any, list[Arrays]]:
        most, blocks = max(map(len, spans)), []
        size = most if self.learner.on_host else BLOCK  # its batches may be longer
        for after, block in follow(self.group, state, self._rows(spans, most), size):
            state = after
            blocks.append(block)
            self.workspace.advance(0)  # so that Ctrl-C is heard
        pairs = zip(concatenate_on_host(blocks), spans, strict=True)
        return state, [take(trace, slice(len(span))) for trace, span in pairs]

    def _read_bound(self, state: Any, stages: list[Stage]) -> list[Readings]:
        return self._read(state, [take(stage.rows, slice(self.probed)) for stage in stages])

    def _read(self, state: Any, rows: Sequence[Rows]) -> list[Readings]:
        if not probes.apply_to(self.learner):
            return [{} for _ in rows]
        start = compiling.clock()
        readings = probes.read(self.group, state, rows, self.workspace.notify)
        self.probing += compiling.clock() - start
        return readings

    def _rows(self, spans: Sequence[range], size: int) -> list[Rows]:
        """Each lane's span of its stream, padded. Lanes with one feed have the same span."""
        span_of = dict(zip(self.feeds, spans, strict=True))

        def cut(feed: TaskFeed) -> Rows:
            return padded(take(feed.stream, slice(span_of[feed].start, span_of[feed].stop)), size)

        return each_once(cut, self.feeds)

    def _outputs(self, model: ScaledState, inputs: Sequence[np.ndarray]) -> list[Arrays]:
        """Each lane's outputs on its own rows, with the scored head's as "prediction"."""
        most = max(map(len, inputs))
        pairs = zip(model.scalings, inputs, strict=True)
        scaled = [padded(scaling.x.apply(x), most) for scaling, x in pairs]
        outputs, found = predict_rows(self.group, model.state, scaled), []
        for scaling, x, own in zip(model.scalings, inputs, outputs, strict=True):
            named = own | {"prediction": own[self.head]}
            found.append(_in_own_units(scaling, take(named, slice(len(x)))))
        return found

    def _errors(self, tests: list[Arrays]) -> np.ndarray:
        """(lanes, tasks)."""
        pairs = zip(self.feeds, tests, strict=True)
        return np.array([errors_by_task(feed, test["prediction"]) for feed, test in pairs])


def _end_task(learner: Learner, state: Any, rows: Rows) -> Any:
    return learner.end_task(state, rows)


def _in_own_units(scaling: Scaling, arrays: Arrays) -> Arrays:
    """Outputs or a trace. Without a target, the prediction is that of the inputs."""
    if not scaling.y.centre.size:
        return arrays | {"prediction": scaling.x.undo(arrays["prediction"])}
    moved = unscaled(arrays, scaling.y.spread, scaling.y.centre)
    for name in moved.keys() & {f"{PREDICTOR}/error", f"{PREDICTOR}/threshold"}:
        moved[name] = moved[name] * np.square(scaling.y.spread).mean()
    return moved
