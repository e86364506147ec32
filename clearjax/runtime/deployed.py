"""One learner in service: its state stays on the device from call to call."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from clearjax.core.component import configured
from clearjax.core.quantiles import LEVELS, at_levels
from clearjax.core.rows import Rows, concatenate_on_host
from clearjax.learners.base import QUANTILES, Learner
from clearjax.learners.composed import innermost
from clearjax.runtime import devices
from clearjax.runtime.group import Arrays, Group
from clearjax.runtime.loop import BLOCK, follow, predict_rows


class Deployed(NamedTuple):
    """A group of one lane, and its state."""

    group: Group
    stacked: Any

    @classmethod
    def start(cls, learner: Learner, seed: int, rows: Rows) -> Self:
        group = Group.of([learner])
        return cls(group, group.warm_up([seed], [rows]))

    @classmethod
    def resume(cls, learner: Learner, state: Any) -> Self:
        group = Group.of([learner])
        return cls(group, group.stack([state]))

    @property
    def state(self) -> Any:
        return self.group.unstack(self.stacked)[0]

    def with_settings(self, values: Mapping[str, object]) -> Self:
        old = self.group.learners[0]
        learner = configured(old, values)
        if learner == old:  # the group has sent its settings to the device already
            return self
        return self._replace(group=Group.of([learner], self.group.lanes))

    def learn(self, rows: Rows, block: int = BLOCK) -> tuple[Self, Arrays]:
        """The learner after these rows, and their trace."""
        here, traces = self._here(), []
        for state, trace in follow(here.group, here.stacked, [rows], block):
            here = here._replace(stacked=state)
            traces += trace
        return here, concatenate_on_host(traces)

    def predict(self, x: np.ndarray) -> Arrays:
        """Its outputs. Any quantiles are at `LEVELS`, whichever the learner's own are."""
        outputs = predict_rows(*self._here(), [x])[0]
        if QUANTILES in outputs:
            levels = tuple(innermost(self.group.learners[0]).quantile_levels)
            given = outputs.pop(QUANTILES)
            if levels == LEVELS and given.shape[1:] == (len(LEVELS),):
                outputs[QUANTILES] = given
            elif len(levels) > 1 and given.shape[1:] == (len(levels),):
                outputs[QUANTILES] = at_levels(np.sort(given), LEVELS, levels)
        return outputs

    def _here(self) -> Self:
        """`jax.default_device` may have changed since the last call."""
        if self.group.lanes.device == devices.available()[0]:
            return self
        return self.resume(self.group.learners[0], self.state)
