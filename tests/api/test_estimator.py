import io
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from clearjax import ContinualRegressor, InputError
from clearjax.methods import ALIASES
from clearjax.model import file
from clearjax.runtime import compiling
from clearjax.storage import checkpoint
from tests.support import TINY, WARMUP, drifting, in_new_process

X, Y = drifting()
X, Y = X.astype(float), Y[:, 0].astype(float)
FRAME = pd.DataFrame(X[:, :4], columns=list("abcd")).assign(site=np.where(X[:, 5] > 0, "n", "s"))


def tiny(method="recommended"):
    return ContinualRegressor(method, warmup=WARMUP, settings=TINY)


def saved_bytes(model, folder):
    model.save(folder / "model.npz")
    return (folder / "model.npz").read_bytes()


def test_scikit_learns_own_checks():
    check_estimator(tiny(), on_skip=None)


def test_a_weight_repeats_a_row():
    weights = np.random.default_rng(0).integers(0, 3, 300)
    repeated = tiny().fit(X[:300].repeat(weights, axis=0), Y[:300].repeat(weights))
    assert tiny().fit(X[:300], Y[:300], weights).predict(X).tolist() == repeated.predict(X).tolist()
    assert (
        tiny().fit(X, Y, np.full(len(Y), 1e-3)).predict(X).tolist()
        == tiny().fit(X, Y).predict(X).tolist()
    )


def test_settings_in_a_grid_search_and_after_learning_began():
    search = GridSearchCV(tiny(), {"settings__recent_half_life": [1.0, 500.0]}, cv=2).fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    model = search.best_estimator_.set_params(settings__recent_half_life=7)
    assert model.get_params()["settings__basis_size"] == TINY["basis_size"]
    with pytest.raises(InputError, match=r"recent_half_life was .* call fit"):
        model.partial_fit(X, Y)


def test_score_skips_rows_without_a_target():
    model, gaps = tiny().fit(X, Y), np.arange(len(Y)) % 3 == 0
    expected = r2_score(Y[~gaps], model.predict(X)[~gaps])
    assert model.score(X, np.where(gaps, np.nan, Y)) == expected


def test_it_learns_in_a_pipeline_and_clones():
    pipeline = clone(make_pipeline(StandardScaler(), tiny())).fit(X[:400], Y[:400])
    assert pipeline.score(X[400:], Y[400:]) > 0.6


@pytest.mark.parametrize("method", ["recommended", "c"])
def test_one_block_uneven_blocks_and_single_rows_agree(method, tmp_path):
    frame, y = FRAME[:230].copy(), Y[:230].copy()
    frame.loc[[3, 150], "b"], y[[7, 160]] = [np.nan, np.inf], [np.inf, np.nan]
    whole = tiny(method).fit(frame, y)
    programs = len(compiling.PROGRAMS)
    for cuts in ([1, 60, 101, 102, 199], 230):
        model = tiny(method)
        for rows in np.split(np.arange(230), cuts):
            model.partial_fit(frame.iloc[rows], y[rows])
        assert saved_bytes(model, tmp_path) == saved_bytes(whole, tmp_path)
    assert len(compiling.PROGRAMS) == programs

    clean = tiny(method).fit(frame.drop(index=[7, 160]), np.delete(y, [7, 160]))
    assert (whole.n_rows_learned_, whole.n_rows_skipped_) == (228, 2)
    assert whole.predict(FRAME).tolist() == clean.predict(FRAME).tolist()


def test_it_predicts_from_the_first_row_on_and_fit_resets():
    model = tiny().partial_fit(X[:1], Y[:1])
    assert model.predict(X[:3]) == pytest.approx([Y[0]] * 3, abs=1e-3)
    assert model.partial_fit(X[1:80], Y[1:80]).score(X[80:120], Y[80:120]) > 0.4
    assert model.fit(X, Y).predict(X).tolist() == tiny().fit(X, Y).predict(X).tolist()


def test_intervals_hold_the_prediction_and_most_targets():
    model = tiny().fit(X[:400], Y[:400])
    (lower, upper), prediction = model.predict_interval(X[400:]).T, model.predict(X[400:])
    assert ((lower <= prediction) & (prediction <= upper)).all()
    assert np.mean((lower <= Y[400:]) & (Y[400:] <= upper)) > 0.7


def test_units_do_not_matter():
    scaled = tiny().fit(X * 1000 + 100_000, Y * 2000).predict(X * 1000 + 100_000)
    np.testing.assert_allclose(scaled / 2000, tiny().fit(X, Y).predict(X), atol=0.01)


@pytest.mark.parametrize("method", ["recommended", "c"])
def test_a_feature_that_is_constant_in_warm_up(method):
    x = X.copy()
    x[:, 6] = np.where(np.arange(len(x)) < WARMUP, 14.62, 14.62 + 5 * X[:, 6])
    assert np.abs(tiny(method).fit(x, Y).predict(x) - Y).max() < 3 * Y.std() + 1


@pytest.mark.parametrize("rows", [50, 300])
def test_predicting_an_extreme_row_changes_nothing(rows, tmp_path):
    model = tiny().fit(X[:rows], Y[:rows])
    before = saved_bytes(model, tmp_path)
    assert np.isfinite(model.predict(np.full((1, 7), 1e300))).all()
    assert saved_bytes(model, tmp_path) == before


def test_columns_are_matched_by_name():
    model = tiny().fit(FRAME, Y)
    shuffled = FRAME.iloc[:, ::-1].assign(extra=1)
    with pytest.warns(UserWarning, match="never had column 'extra'"):
        assert model.predict(shuffled).tolist() == model.predict(FRAME).tolist()
    with pytest.raises(InputError, match="no column 'c'"):
        model.predict(FRAME.rename(columns={"c": "cc"}))


def test_a_column_that_is_left_out_is_named():
    with pytest.warns(UserWarning, match="'remark' is left out: text with 100 values"):
        model = tiny().fit(FRAME.assign(remark=[f"note {row}" for row in range(len(Y))]), Y)
    assert model.predict(FRAME).tolist() == tiny().fit(FRAME, Y).predict(FRAME).tolist()


def test_a_marker_in_the_target_gets_a_warning():
    with pytest.warns(UserWarning, match="'y' is -9999 in row 17.*--missing"):
        tiny().fit(X, np.where(np.arange(len(Y)) == 17, -9999, Y))


CONTINUE = """
import sys
from clearjax import ContinualRegressor
from tests.api.test_estimator import FRAME, Y
for path in sys.argv[1:]:
    model = ContinualRegressor.load(path)
    model.partial_fit(FRAME[model.n_rows_learned_ :], Y[model.n_rows_learned_ :]).save(path)
"""


def test_saved_mid_buffer_it_goes_on_identically_in_a_new_process(tmp_path):
    paths = {rows: tmp_path / f"{rows}.npz" for rows in (60, 217)}
    for rows, path in paths.items():
        tiny().fit(FRAME[:rows], Y[:rows]).save(path)
    in_new_process("-c", CONTINUE, *paths.values())
    assert {path.read_bytes() for path in paths.values()} == {
        saved_bytes(tiny().fit(FRAME, Y), tmp_path)
    }


def test_the_state_does_not_grow_with_the_stream(tmp_path):
    x, y = drifting(100_000)
    short, programs = tiny().fit(x[:1100], y[:1100, 0]), len(compiling.PROGRAMS)
    sizes = [
        np.load(io.BytesIO(saved_bytes(model, tmp_path)))
        for model in (short, tiny().fit(x, y[:, 0]))
    ]
    assert len({sum(each[n].nbytes for n in each if n != "__header__") for each in sizes}) == 1
    assert len(compiling.PROGRAMS) == programs


def test_bad_model_files_and_methods_are_refused(tmp_path, monkeypatch):
    path, content = tmp_path / "model.npz", saved_bytes(tiny().fit(X, Y), tmp_path)
    monkeypatch.setattr(file, "FORMAT", 0)
    with pytest.raises(InputError, match="has format 3; upgrade"):
        ContinualRegressor.load(path)
    monkeypatch.undo()
    path.write_bytes(content[:-100])
    with pytest.raises(InputError, match="is damaged"):
        ContinualRegressor.load(path)
    checkpoint.save(path, {"x": X})
    with pytest.raises(InputError, match="not a saved model"):
        ContinualRegressor.load(path)
    with pytest.raises(InputError, match="trees is an offline method"):
        tiny("trees").fit(X, Y)
    with pytest.raises(InputError, match="unknown setting 'patiense'"):
        ContinualRegressor(settings={"patiense": 1}).fit(X, Y)


@pytest.mark.parametrize("rows", [50, 300])
def test_a_pickle_holds_the_saved_model_and_names_only_the_public_class(tmp_path, rows):
    model = tiny().fit(FRAME[:rows], Y[:rows])
    content = pickle.dumps(model)
    assert saved_bytes(model, tmp_path) in content
    texts = [text for _, text, _ in pickletools.genops(content) if isinstance(text, str)]
    assert [text for text in texts if text.startswith(("clearjax", "optax", "jax"))] == ["clearjax"]
    assert pickle.loads(content).predict(FRAME).tolist() == model.predict(FRAME).tolist()


def test_a_model_stays_with_its_learner_when_the_alias_moves(tmp_path, monkeypatch):
    (model := tiny().fit(X, Y)).save(tmp_path / "model")
    monkeypatch.setitem(ALIASES, "recommended", "c")
    loaded = ContinualRegressor.load(tmp_path / "model")
    assert (loaded.method, loaded.learner_) == ("recommended", model.learner_)
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert tiny().fit(X, Y).learner_ == "c"
