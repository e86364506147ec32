"""River's strongest regressors, with its defaults, behind `partial_fit` and `predict`."""

from typing import Any

import numpy as np
from river import forest, tree


class RiverModel:
    def __init__(self, model: Any) -> None:
        self.model = model

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        for row, target in zip(x.tolist(), y.tolist(), strict=True):
            self.model.learn_one(dict(enumerate(row)), target)

    def prequential(self, x: np.ndarray, y: np.ndarray) -> None:
        for row, target in zip(x.tolist(), y.tolist(), strict=True):
            features = dict(enumerate(row))
            self.model.predict_one(features)
            self.model.learn_one(features, target)

    def predict(self, x: np.ndarray) -> list[float]:
        return [self.model.predict_one(dict(enumerate(row))) for row in x.tolist()]


MODELS = {
    "AMFRegressor": lambda: RiverModel(forest.AMFRegressor(seed=0)),
    "ARFRegressor": lambda: RiverModel(forest.ARFRegressor(seed=0)),
    "HoeffdingAdaptiveTreeRegressor": lambda: RiverModel(
        tree.HoeffdingAdaptiveTreeRegressor(seed=0)
    ),
}
