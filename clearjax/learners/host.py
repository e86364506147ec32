"""A model that runs on the host, behind the learners' contract."""

from typing import ClassVar, Protocol, cast

import numpy as np
from jax import Array

from clearjax.core.component import derived, setting
from clearjax.core.errors import InputError
from clearjax.core.rows import Rows, take
from clearjax.learners.base import PREDICTOR, Learner, Outputs, Trace


class OnlineModel(Protocol):
    def partial_fit(self, x: np.ndarray, y: np.ndarray, /) -> object: ...

    def predict(self, x: np.ndarray, /) -> object: ...


class HostModel(Learner[OnlineModel]):
    """The state is the model itself, which `learn` changes in place."""

    on_host: ClassVar[bool] = True

    model: OnlineModel = derived(cast(OnlineModel, None))
    target_shape: tuple[int, ...] = derived(())  # of one row, as the model takes it
    batch_size: int = setting(1, "Rows in one call of partial_fit.", static=True, at_least=1)

    def warm_up(self, key: Array, rows: Rows) -> OnlineModel:
        self._fit(self.model, rows)
        return self.model

    def learn(self, state: OnlineModel, rows: Rows) -> tuple[OnlineModel, Trace]:
        prediction = np.full(rows.y.shape, np.nan)
        for start in range(0, len(prediction), self.batch_size):
            batch = slice(start, start + self.batch_size)
            prediction[batch] = self.predict(state, rows.ahead[batch])[PREDICTOR]
            self._fit(state, take(rows, batch))
        return state, {"prediction": cast(Array, prediction)}

    def predict(self, state: OnlineModel, x: Array) -> Outputs:
        output = np.asarray(state.predict(np.array(x)), float)
        if output.size != len(x) * np.prod(self.target_shape):
            raise InputError(f"predict gave shape {output.shape} for {len(x)} rows")
        return {PREDICTOR: cast(Array, output.reshape(len(x), -1))}

    def _fit(self, model: OnlineModel, rows: Rows) -> None:
        if rows.mask.any():
            x, y = (np.asarray(part)[rows.mask] for part in (rows.x, rows.y))
            model.partial_fit(x, y.reshape(-1, *self.target_shape))
