"""The contract: all that the commands and the estimator know of a learner."""

from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component, handed
from clearjax.core.quantiles import LEVELS
from clearjax.core.rows import Rows
from clearjax.core.window import Window
from clearjax.nets.activity import ProbedNetwork

AUTOENCODER, PREDICTOR = "autoencoder", "predictor"
BOUNDS = ("lower", "upper")  # of the predictor, where a learner gives intervals
OWN_BOUNDS = ("own_lower", "own_upper")  # in a study, the interval of a learner's own distribution
QUANTILES = "quantiles"  # of the predictor at a learner's `quantile_levels`, where it gives them
SCALE = "scale"  # the standard deviation of a Gaussian around the predictor
LOSSES = ("training_loss", "validation_loss")  # in a trace, at the row of a head's update

State = TypeVar("State")
Outputs = dict[
    str, Array
]  # by head, each (rows, outputs); and any further arrays, each (rows, ...)
Trace = dict[str, Array]  # each with an entry for every row


class Counts(NamedTuple):
    """What one head has done. A state that has `counts`, a dict of these, gets them reported."""

    updates: Array
    steps: Array
    diverged: Array

    @classmethod
    def zero(cls) -> Self:
        return cls(jnp.int32(0), jnp.int32(0), jnp.int32(0))


def scored_head(outputs: int) -> str:
    return PREDICTOR if outputs else AUTOENCODER


class Learner(Component, Generic[State]):
    """Three pure functions for one seed. The fields are its settings; a state is any pytree.

    >>> class Last(clearjax.Learner):
    ...     def warm_up(self, key, rows):
    ...         return rows.y[rows.mask.sum() - 1]
    ...     def predict(self, state, x):
    ...         return {"predictor": state + 0 * x[:, :1]}
    >>> Last().warm_up(None, clearjax.make_rows([[0], [1]], [[2], [4]])).tolist()
    [4.0]
    """

    needs_target: ClassVar[bool] = True
    several_targets: ClassVar[bool] = True
    # True if its rows must be windows of a series.
    needs_windows: ClassVar[bool] = False
    # False if the state is an object that only a pickle could store.
    storable: ClassVar[bool] = True
    # If true, the functions get NumPy arrays outside any compiled program, one seed at a time.
    on_host: ClassVar[bool] = False
    # The level of each column of "quantiles", if it gives those.
    quantile_levels: ClassVar[tuple[float, ...]] = LEVELS

    def warm_up(self, key: Array, rows: Rows) -> State:
        """The first state, from a random key and the warm-up rows."""
        raise NotImplementedError

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        """The next state and a trace. How the stream is cut into blocks must not change one bit.

        The trace's "prediction" is the output for each of `rows.ahead`, from just before that row
        of `rows.x` was learned. Left as it is, this learns nothing.
        """
        outputs = self.predict(state, rows.ahead)
        distribution = {n: outputs[n] for n in (*BOUNDS, QUANTILES, SCALE) if n in outputs}
        return state, {"prediction": outputs[scored_head(rows.y.shape[1])]} | distribution

    def predict(self, state: State, x: Array) -> Outputs:
        """`{"predictor": array}` for `x` of (rows, features).

        This and the trace may also hold "lower" and "upper", "quantiles" or a Gaussian "scale",
        which a study scores, and further arrays, which it only stores.
        """
        raise NotImplementedError

    def probed_network(self, state: State) -> ProbedNetwork:
        """Its network, if it has one for the built-in probes. It picks, and computes nothing."""
        raise NotImplementedError

    def sized(self, features: int, outputs: int) -> Self:
        """The learner for rows of this shape, if it must know that before it sees any."""
        return self

    def for_windows(self, window: Window) -> Self:
        """The learner for rows that are windows of this shape. They stay flat.

        Any field that holds a `Window` gets this one, in its Flax modules too.
        """
        return handed(self, window)

    def columns(self, features: int) -> int:
        """It gets its inputs padded with zeros to this many, so that models share programs."""
        return features

    @property
    def updates(self) -> bool:
        """Whether `learn` may change the predictions."""
        return type(self).learn is not Learner.learn

    def end_task(self, state: State, rows: Rows) -> State:
        """The state once a task has ended, for a learner that wants to know the boundaries.

        `rows` are the task's training rows, which it has learned already. Only a study of tasks
        calls this: after each task, the first one too, and before any scoring.
        """
        return state

    @property
    def wants_boundaries(self) -> bool:
        """Whether `end_task` does anything."""
        return type(self).end_task is not Learner.end_task

    @property
    def offline(self) -> bool:
        """Whether `warm_up` is given all rows before the evaluation phase."""
        return False
