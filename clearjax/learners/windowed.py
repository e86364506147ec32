"""The base of learners that read a row as the steps and channels of a window."""

from typing import ClassVar, Self

from clearjax.core.component import derived
from clearjax.core.window import Window
from clearjax.learners.base import Learner, State


class WindowLearner(Learner[State]):
    """A learner for studies with `--lookback`, whose `window` gives its rows their shape.

    `window.past(x)` is (rows, lookback, channels), `window.calendar_of(x)` is (rows, columns), and
    `window.future(y)` is (rows, horizon, targets). `window.targets` are the targets' places among
    the channels. A prediction is flat again, as `y` is.

    >>> class Level(clearjax.WindowLearner):
    ...     def warm_up(self, key, rows):
    ...         return ()
    ...     def predict(self, state, x):
    ...         level = self.window.past_targets(x).mean(axis=1)
    ...         return {"predictor": jax.numpy.tile(level, self.window.horizon)}
    >>> Level().predict((), np.array([[3.0]]))["predictor"].tolist()
    [[3.0]]
    """

    needs_windows: ClassVar[bool] = True

    window: Window = derived(Window(1, 1, 1, (0,)))

    def for_windows(self, window: Window) -> Self:
        return self.replace(window=window)
