"""Takes a group of learners through their tasks, on the one stream loop."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clearjax.core.rows import Rows, concatenate_on_host, padded, take
from clearjax.features.scaling import Scaling
from clearjax.learners.base import Learner, scored_head
from clearjax.protocols.tasks.feed import Stage, TaskFeed
from clearjax.protocols.tasks.scores import errors_by_task
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.lanes import each_once
from clearjax.runtime.loop import BLOCK, follow, predict_rows


class Trained(NamedTuple):
    """All lanes' states, stacked, and the scaling of each."""

    state: Any
    scalings: list[Scaling]


class Followed(NamedTuple):
    """What one lane leaves. Outputs are in the target's units."""

    matrix: np.ndarray  # (tasks, tasks)
    test: Arrays  # the final outputs on the test rows
    training: Arrays  # and on the training rows
    trace: Arrays  # of the rows that were learned after warm-up


class TaskLoop:
    """Learners of one shape, each lane on its own feed."""

    def __init__(
        self,
        group: Group,
        feeds: Sequence[TaskFeed],
        seeds: Sequence[int],
        advance: Callable[[float], None],
    ) -> None:
        self.group, self.feeds, self.seeds, self.advance = group, feeds, seeds, advance
        self.learner, self.count = group.learners[0], len(feeds[0].tasks)
        self.head = scored_head(feeds[0].test.y.shape[1])

    def in_turn(self) -> tuple[list[Trained], list[Followed]]:
        """One model for all tasks, which it learns one after the other.

        Gives the states after the first task and the last.
        """
        first = now = self._warm_up([feed.in_turn[0] for feed in self.feeds])
        if self.learner.on_host and self.learner.storable:  # it may change its state in place
            first = copy.deepcopy(first)
        traces: list[list[Arrays]] = []
        errors = []
        for place in range(self.count):
            stages = [feed.in_turn[place] for feed in self.feeds]
            if place:
                now, trace = self._learn(now, stages)
                traces.append(trace)
            if self.learner.wants_boundaries:
                now = now._replace(state=self._end_task(now.state, stages))
            tests = self._outputs(now, [feed.test.x for feed in self.feeds])
            errors.append(self._errors(tests))
            self.advance(1 / self.count)
        trainings = self._outputs(now, [feed.training.x for feed in self.feeds])
        lanes = zip(np.stack(errors, 1), tests, trainings, concatenate_on_host(traces), strict=True)
        return [first, now], [Followed(*lane) for lane in lanes]

    def together(self) -> tuple[list[Trained], list[Followed]]:
        """One model, trained once on all tasks. Every row of its matrix is the same."""
        model = self._warm_up([feed.together for feed in self.feeds])
        tests = self._outputs(model, [feed.test.x for feed in self.feeds])
        trainings = self._outputs(model, [feed.training.x for feed in self.feeds])
        self.advance(1)
        matrices = [np.tile(errors, (self.count, 1)) for errors in self._errors(tests)]
        lanes = zip(matrices, tests, trainings, strict=True)
        return [model], [Followed(*lane, trace={}) for lane in lanes]

    def apart(self) -> tuple[list[Trained], list[Followed]]:
        """A model for each task. Until its task comes, that model is untrained."""
        models, tests, trainings = [], [], []
        for place in range(self.count):
            model = self._warm_up(self._alone(place))
            tasks = [feed.tasks[place] for feed in self.feeds]
            tests.append(self._outputs(model, [task.test.x for task in tasks]))
            trainings.append(self._outputs(model, [task.training.x for task in tasks]))
            models.append(model)
            self.advance(1 / self.count)
        test, training = concatenate_on_host(tests), concatenate_on_host(trainings)
        has_come = np.tri(self.count, dtype=bool)
        matrices = [
            np.where(has_come, errors, errors_by_task(feed, feed.untrained))
            for feed, errors in zip(self.feeds, self._errors(test), strict=True)
        ]
        lanes = zip(matrices, test, training, strict=True)
        return models, [Followed(*lane, trace={}) for lane in lanes]

    def _alone(self, place: int) -> list[Stage]:
        return each_once(lambda feed: feed.alone(place), self.feeds)

    def _warm_up(self, stages: list[Stage]) -> Trained:
        state = self.group.warm_up(self.seeds, [stage.rows for stage in stages])
        return Trained(state, [stage.scaling for stage in stages])

    def _learn(self, before: Trained, stages: list[Stage]) -> tuple[Trained, list[Arrays]]:
        rows, state, blocks = [stage.rows for stage in stages], before.state, []
        size = len(rows[0].x) if self.learner.on_host else BLOCK  # its batches may be longer
        for after, block in follow(self.group, state, rows, size):
            state = after
            blocks.append(block)
            self.advance(0)  # so that Ctrl-C is heard
        traces = []
        for stage, trace in zip(stages, concatenate_on_host(blocks), strict=True):
            real = take(trace, slice(int(stage.rows.mask.sum())))
            traces.append(self._in_own_units(stage.scaling, real))
        return Trained(state, [stage.scaling for stage in stages]), traces

    def _end_task(self, state: Any, stages: list[Stage]) -> Any:
        rows = self.group.stack_rows([stage.rows for stage in stages])
        return self.group.apply(_end_task, state, rows, trains=True)

    def _outputs(self, model: Trained, inputs: Sequence[np.ndarray]) -> list[Arrays]:
        """Each lane's outputs on its own rows, with the scored head's as "prediction"."""
        most = max(map(len, inputs))
        pairs = list(zip(model.scalings, inputs, strict=True))
        scaled = [padded(scaling.x.apply(x), most) for scaling, x in pairs]
        found = []
        for (scaling, x), own in zip(
            pairs, predict_rows(self.group, model.state, scaled), strict=True
        ):
            own = take(own | {"prediction": own[self.head]}, slice(len(x)))
            found.append(self._in_own_units(scaling, own))
        return found

    def _in_own_units(self, scaling: Scaling, arrays: Arrays) -> Arrays:
        scale = scaling.y if scaling.y.centre.size else scaling.x
        return arrays | {"prediction": scale.undo(arrays["prediction"])}

    def _errors(self, tests: list[Arrays]) -> np.ndarray:
        """(lanes, tasks)."""
        pairs = zip(self.feeds, tests, strict=True)
        return np.array([errors_by_task(feed, test["prediction"]) for feed, test in pairs])


def _end_task(learner: Learner, state: Any, rows: Rows) -> Any:
    return learner.end_task(state, rows)
