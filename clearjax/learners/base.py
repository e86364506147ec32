"""What the protocol, the sweep and the estimator know about a learner."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from flax import struct
from jax import Array

from clearjax.core.rows import Rows

AUTOENCODER, PREDICTOR = "autoencoder", "predictor"
BOUNDS = ("lower", "upper")  # of the predictor, where a learner gives intervals

# Arrays with an entry for each row. "prediction" is always there: the scored head's output for
# `rows.ahead`, just before the row was learned.
Trace = dict[str, Array]


class Counts(NamedTuple):
    """What one head has done. Every state has `counts`, a dict of these by head."""

    updates: Array
    steps: Array
    diverged: Array

    @classmethod
    def zero(cls) -> Self:
        return cls(jnp.int32(0), jnp.int32(0), jnp.int32(0))


def scored_head(outputs: int) -> str:
    return PREDICTOR if outputs else AUTOENCODER


class Learner(struct.PyTreeNode):
    """Settings as pytree leaves, shapes as static fields, and three pure functions."""

    needs_target: ClassVar[bool] = True
    warms_up_on_host: ClassVar[bool] = False  # with NumPy rows, outside any compiled program

    @property
    def updates(self) -> bool:
        """Whether `learn` may change the predictions."""
        return False

    @property
    def offline(self) -> bool:
        """Whether `warm_up` is given all rows before the evaluation phase."""
        return False

    def warm_up(self, key: Array, rows: Rows) -> Any:
        """The first state."""
        raise NotImplementedError

    def learn(self, state: Any, rows: Rows) -> tuple[Any, Trace]:
        """Takes the next rows. How the stream is cut into blocks must not change one bit."""
        head = scored_head(rows.y.shape[1])
        return state, {"prediction": self.predict(state, rows.ahead)[head]}

    def predict(self, state: Any, x: Array) -> dict[str, Array]:
        """Each head's output, as (rows, outputs)."""
        raise NotImplementedError

    def foundation(self) -> "Learner":
        """The learner whose warm-up this one starts from. Equal foundations are computed once."""
        return self

    def build_on(self, foundation_state: Any, key: Array, rows: Rows) -> Any:
        """Finishes `warm_up` from the foundation's state."""
        return foundation_state
