"""The base of learners that read a row as the steps and channels of a window."""

from typing import ClassVar

from clearjax.core.component import static
from clearjax.core.window import Window
from clearjax.learners.base import Learner, State


class WindowLearner(Learner[State]):
    """A learner for studies with `--lookback`, whose `window` gives its rows their shape.

    A prediction is flat, as `y` is.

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

    window: Window = static(Window())
