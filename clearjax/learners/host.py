"""A model that runs on the host, behind the learners' contract."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self, cast

import numpy as np
from jax import Array

from clearjax.core import foreign
from clearjax.core.component import Setting, derived, setting
from clearjax.core.foreign import OnlineModel
from clearjax.core.rows import Rows, take
from clearjax.core.user_code import BrokenContract
from clearjax.learners.base import PREDICTOR, Learner, Outputs, Trace

# Keeps a model's parameters apart from our settings, some of which have the same names.
PARAMETER = "model__"


class HostModel(Learner[OnlineModel]):
    """A model of scikit-learn, River or their kind, as a learner.

    The state is a seeded copy of the model, which `learn` changes in place.
    """

    on_host: ClassVar[bool] = True
    storable: ClassVar[bool] = False

    model: object = derived(None)
    rows_per_fit: int = setting(1, "Rows in one call of partial_fit.", static=True, at_least=1)
    parameters: tuple[tuple[str, object], ...] = derived(())  # those to change in the copy
    in_place: bool = derived(False)  # trains the model itself
    target_shape: tuple[int, ...] = derived(())  # of one row, as the model takes it

    def _corrections(self) -> tuple[str, ...]:
        return ("members are seeded",) if foreign.members_with_seeds(self.model) else ()

    def _settings(self) -> Iterator[Setting]:
        yield from super()._settings()
        for name, value in foreign.parameters(self.model).items():
            yield PARAMETER + name, value, {"untyped": True}

    def _configured(self, values: Mapping[str, object]) -> Self:
        changed = []
        for name, old in foreign.parameters(self.model).items():
            new = values.get(PARAMETER + name, old)
            if new != old:
                changed.append((name, new))
        return super()._configured(values).replace(parameters=tuple(changed))

    def sized(self, features: int, outputs: int) -> Self:
        return self.replace(target_shape=(outputs,) if outputs > 1 else ())

    def warm_up(self, key: Array, rows: Rows) -> OnlineModel:
        model = self.model
        if not self.in_place:
            model = foreign.copied(model, dict(self.parameters), seed=int(key[-1]))
        online = foreign.online(model)
        self._fit(online, rows)
        return online

    def learn(self, state: OnlineModel, rows: Rows) -> tuple[OnlineModel, Trace]:
        prediction = np.full(rows.y.shape, np.nan)
        for start in range(0, len(prediction), self.rows_per_fit):
            batch = slice(start, start + self.rows_per_fit)
            prediction[batch] = self.predict(state, rows.ahead[batch])[PREDICTOR]
            self._fit(state, take(rows, batch))
        return state, {"prediction": cast(Array, prediction)}

    def predict(self, state: OnlineModel, x: Array) -> Outputs:
        output = np.asarray(state.predict(np.array(x)), float)
        if output.size != len(x) * np.prod(self.target_shape):
            raise BrokenContract(state.predict, f"gave shape {output.shape} for {len(x)} rows")
        return {PREDICTOR: cast(Array, output.reshape(len(x), -1))}

    def _fit(self, model: OnlineModel, rows: Rows) -> None:
        if rows.mask.any():
            x = np.asarray(rows.x)[rows.mask]
            y = np.asarray(rows.y)[rows.mask]
            model.partial_fit(x, y.reshape(-1, *self.target_shape))
