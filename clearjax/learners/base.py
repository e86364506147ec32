"""The contract: all that the commands and the estimator know of a learner."""

from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import Component
from clearjax.core.rows import Rows

AUTOENCODER, PREDICTOR = "autoencoder", "predictor"
BOUNDS = ("lower", "upper")  # of the predictor, where a learner gives intervals
QUANTILES = "quantiles"  # of the predictor at `core.quantiles.LEVELS`, where a learner gives them
LOSSES = ("training_loss", "validation_loss")  # in a trace, at the row of a head's update

State = TypeVar("State")
Outputs = dict[str, Array]  # by head, each (rows, outputs)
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
    # False if the state is an object that only a pickle could store.
    storable: ClassVar[bool] = True
    # If true, the functions get NumPy arrays outside any compiled program, one seed at a time.
    on_host: ClassVar[bool] = False

    def warm_up(self, key: Array, rows: Rows) -> State:
        """The first state, from a random key and the warm-up rows."""
        raise NotImplementedError

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        """The next state and a trace. How the stream is cut into blocks must not change one bit.

        The trace's "prediction" is the output for each of `rows.ahead`, from just before that row
        of `rows.x` was learned. Left as it is, this learns nothing.
        """
        head = scored_head(rows.y.shape[1])
        return state, {"prediction": self.predict(state, rows.ahead)[head]}

    def predict(self, state: State, x: Array) -> Outputs:
        """`{"predictor": array}` for `x` of (rows, features)."""
        raise NotImplementedError

    def sized(self, features: int, outputs: int) -> Self:
        """The learner for rows of this shape, if it must know that before it sees any."""
        return self

    def columns(self, features: int) -> int:
        """It gets its inputs padded with zeros to this many, so that models share programs."""
        return features

    @property
    def updates(self) -> bool:
        """Whether `learn` may change the predictions."""
        return type(self).learn is not Learner.learn

    @property
    def offline(self) -> bool:
        """Whether `warm_up` is given all rows before the evaluation phase."""
        return False
