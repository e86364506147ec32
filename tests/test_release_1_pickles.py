"""Estimators that release 1 pickled, or dumped with joblib. They must open for ever."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from clearjax import ContinualRegressor
from scripts.write_release_1_pickles import METHODS, plant
from tests.support import STORED, in_new_process

PICKLES = STORED / "pickles-1"
THEN = pd.read_csv(PICKLES / "predictions.csv", index_col="model")
X, Y = plant().drop(columns="power"), plant()["power"]
WARMING_UP = ["warming-up.pickle", "warming-up.joblib", "warming-up-after-predicting.pickle"]

pytestmark = pytest.mark.filterwarnings("ignore:.*lack an input")
holds_a_frame = pytest.mark.skipif(
    int(pd.__version__.split(".")[0]) < 3, reason="pandas 3 pickled the sample's data frame"
)


def opened(name):
    path = PICKLES / name
    return joblib.load(path) if path.suffix == ".joblib" else pickle.loads(path.read_bytes())


def outputs(model):
    return np.column_stack([model.predict(X[300:]), model.predict_interval(X[300:])])


@pytest.mark.parametrize("method", METHODS)
def test_each_method_predicts_what_it_did_and_goes_on_as_its_saved_file_does(method):
    model = opened(f"{method}.joblib")
    twin = ContinualRegressor.load(STORED / "models-1" / f"{method}.npz")
    assert type(model) is ContinualRegressor and model.get_params()["method"] == method
    np.testing.assert_allclose(outputs(model), THEN.loc[method], atol=1e-4)
    for each in (model, twin):
        each.partial_fit(X[200:300], Y[200:300])
    np.testing.assert_array_equal(outputs(model), outputs(twin))
    assert model.n_rows_learned_ == twin.n_rows_learned_
    assert not np.allclose(outputs(model), THEN.loc[method], atol=1e-4)


def test_one_with_a_settings_object_is_pickled_and_saved_again(tmp_path):
    model = opened("fitted.pickle")
    assert (model.n_rows_learned_, model.n_rows_skipped_) == (198, 2)
    assert list(model.feature_names_in_) == list(X)
    assert clone(model).get_params()["settings__encoder_widths"] == (3,)
    model.save(tmp_path / "model")
    again = pickle.dumps(model)
    assert b"clearjax.live" not in again
    for each in (model, pickle.loads(again), ContinualRegressor.load(tmp_path / "model")):
        np.testing.assert_allclose(outputs(each), THEN.loc["fitted"], atol=1e-4)
        assert each.partial_fit(X[200:300], Y[200:300]).n_rows_learned_ == 298


@holds_a_frame
@pytest.mark.parametrize("name", WARMING_UP)
def test_one_that_is_warming_up_keeps_its_rows_and_finishes(name):
    model = opened(name)
    assert (model.n_rows_learned_, model.n_rows_skipped_) == (59, 1)
    np.testing.assert_allclose(outputs(model), THEN.loc["warming-up"], atol=1e-4)
    assert model.describe()["provisional"]
    assert model.partial_fit(X[60:300], Y[60:300]).n_rows_learned_ == 299
    assert not model.describe()["provisional"]


@holds_a_frame
def test_one_with_the_default_settings_goes_on():
    """A default that changes later must not look like a change that the user made."""
    model = opened("warming-up-with-defaults.pickle")
    assert model.partial_fit(X[60:70], Y[60:70]).n_rows_learned_ == 69


@pytest.mark.parametrize("name", ["unfitted-with-dict.pickle", "unfitted-with-settings.pickle"])
def test_an_unfitted_one_learns_as_a_new_one_does(name):
    settings = ContinualRegressor.load(STORED / "models-1/recommended.npz").settings
    new = ContinualRegressor(random_state=3, warmup=100, settings=settings)
    model = opened(name).fit(X[:200], Y[:200])
    np.testing.assert_array_equal(outputs(model), outputs(new.fit(X[:200], Y[:200])))


def test_a_pipeline_predicts_what_it_did_and_goes_on():
    pipeline, numbers = opened("pipeline.joblib"), X.drop(columns="side").to_numpy()
    expected = THEN.loc["pipeline", "prediction"]
    np.testing.assert_allclose(pipeline.predict(numbers[300:]), expected, atol=1e-4)
    scaled = pipeline[0].transform(numbers[200:300])
    assert pipeline[-1].partial_fit(scaled, Y[200:300]).n_rows_learned_ == 298


IN_A_NEW_PROGRAM = """
import sys
import joblib
from clearjax import ContinualRegressor
assert not [name for name in sys.modules if name.endswith((".release_1", "clearjax.live"))]
modules = {name: module for name, module in sys.modules.items() if name.startswith("clearjax")}
before = {name: dict(vars(module)) for name, module in modules.items()}
print(joblib.load(sys.argv[1]).n_rows_learned_)
for name, module in modules.items():
    assert sys.modules[name] is module
    assert all(vars(module)[key] is value for key, value in before[name].items())
"""


def test_the_old_names_load_only_with_a_pickle_and_replace_nothing():
    assert in_new_process("-c", IN_A_NEW_PROGRAM, PICKLES / "fitted.pickle").stdout == "198\n"
