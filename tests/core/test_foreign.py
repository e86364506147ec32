"""Every model within a model of another library gets a seed."""

import numpy as np
import pytest
from river import compat, ensemble, feature_extraction, forest, linear_model, preprocessing
from sklearn.linear_model import SGDRegressor

from clearjax.core import foreign
from clearjax.core.user_code import fingerprint
from clearjax.learners.host import HostModel
from tests.support import drifting


def trees():
    return forest.ARFRegressor(n_models=2)


def scaled(model):
    return preprocessing.StandardScaler() | model


MODELS = {
    "pipeline": lambda: scaled(trees()),
    "union": lambda: (
        (feature_extraction.RBFSampler(n_components=3) + preprocessing.StandardScaler())
        | linear_model.LinearRegression()
    ),
    "bagging": lambda: ensemble.BaggingRegressor(scaled(trees()), n_models=2),
    "members": lambda: ensemble.EWARegressor([trees(), scaled(trees())]),
    "members in a pipeline": lambda: scaled(ensemble.EWARegressor([trees(), trees()])),
    "members of members": lambda: ensemble.EWARegressor(
        [ensemble.EWARegressor([trees(), trees()]), linear_model.LinearRegression()]
    ),
    "bagged members": lambda: ensemble.BaggingRegressor(
        ensemble.EWARegressor([trees(), trees()]), n_models=2
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_seed_decides_the_predictions(name):
    x, y = drifting(30)

    def predictions(seed):
        model = foreign.online(foreign.copied(MODELS[name](), {}, seed))
        model.partial_fit(x[:25], y[:25, 0])
        return model.predict(x[25:])

    assert predictions(0) == predictions(0) != predictions(1)


def test_members_are_no_twins_and_the_users_own_are_left_alone():
    given = ensemble.EWARegressor([trees(), trees(), compat.SKL2RiverRegressor(SGDRegressor())])
    first, second, wrapped = foreign.copied(given, {"learning_rate": 0.1}, 0).models
    seeds = {first.seed, second.seed, wrapped.estimator.random_state}
    assert len(seeds) == 3 and all(np.isscalar(seed) for seed in seeds)
    assert given.models[0].seed is None


def test_units_with_unseeded_members_do_not_count_as_todays(monkeypatch):
    learners = [HostModel(MODELS[name]()) for name in ("members", "pipeline")]
    now = list(map(fingerprint, learners))
    monkeypatch.setattr(HostModel, "_corrections", lambda self: ())
    assert fingerprint(learners[0]) != now[0] and fingerprint(learners[1]) == now[1]
