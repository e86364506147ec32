"""The forecast that nothing changes."""

import jax.numpy as jnp
from jax import Array

from clearjax.core.rows import Rows
from clearjax.learners.base import PREDICTOR, Outputs
from clearjax.learners.windowed import WindowLearner


class Persistence(WindowLearner[tuple[()]]):
    """Repeats each target's last value over the horizon."""

    def warm_up(self, key: Array, rows: Rows) -> tuple[()]:
        return ()

    def predict(self, state: tuple[()], x: Array) -> Outputs:
        return {PREDICTOR: jnp.tile(self.window.past_targets(x)[:, -1], self.window.horizon)}
