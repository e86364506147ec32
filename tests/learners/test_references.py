import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from clearjax.core.rows import make_rows
from clearjax.methods import make_learner
from tests.support import drifting

TREES = HistGradientBoostingRegressor(
    max_iter=200, max_depth=4, learning_rate=0.03, min_samples_leaf=80, early_stopping=False
)


@pytest.mark.parametrize(
    ("method", "twin", "tolerance"),
    [
        ("mean", DummyRegressor(), 1e-5),
        ("linear", LinearRegression(), 1e-3),
        ("trees", TREES, 1e-5),
    ],
)
def test_it_predicts_what_scikit_learn_does(method, twin, tolerance):
    (x, y), learner = drifting(1500), make_learner(method, 7, lockstep=True).learner
    state = learner.warm_up(None, make_rows(x[:1000], y[:1000], size=1100))
    expected = twin.fit(x[:1000], y[:1000, 0]).predict(x)
    np.testing.assert_allclose(
        learner.predict(state, x)["predictor"][:, 0], expected, atol=tolerance
    )
