"""River's strongest regressors, with its defaults."""

from functools import partial
from typing import Any

import numpy as np
from river import forest, tree

MODELS = {
    kind.__name__: partial(kind, seed=0)
    for kind in (forest.AMFRegressor, forest.ARFRegressor, tree.HoeffdingAdaptiveTreeRegressor)
}


def learn(model: Any, x: np.ndarray, y: np.ndarray, *, predicting: bool) -> None:
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        features = dict(enumerate(row))
        if predicting:
            model.predict_one(features)
        model.learn_one(features, target)
