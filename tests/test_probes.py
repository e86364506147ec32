"""Probes, and the curves of a study."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from sklearn.linear_model import SGDRegressor

import clearjax
from clearjax import probes
from clearjax.methods import specify
from clearjax.nets.activity import TrainedModel, network_probes
from clearjax.nets.flax_network import FlaxNetwork
from clearjax.nets.networks import Network
from tests.support import EVALUATION, TINY, UPDATE, WARMUP, drifting, tiny_learner, warmed

X, Y = drifting()
SEEN = WARMUP + UPDATE
SCALED = (X - X[:WARMUP].mean(axis=0)) / X[:WARMUP].std(axis=0)


class Counter(clearjax.Learner):
    step: float = 1.0

    def warm_up(self, key, rows):
        return {"count": jnp.float32(0)}

    def learn(self, state, rows):
        after = {"count": state["count"] + self.step * rows.mask.sum()}
        return after, {"prediction": rows.ahead[:, :1]}

    def predict(self, state, x):
        return {"predictor": x[:, :1], "scale": jnp.ones((len(x), 1))}


def studied(folder, methods, **options):
    phases = {"warmup": WARMUP, "update": UPDATE, "evaluation": EVALUATION}
    options = phases | {"seeds": 1, "report": False} | options
    return clearjax.run_study(data=(X, Y), methods=methods, out=folder, **options)


def by_numpy(weights, layers):
    values = np.linalg.svd(layers[-1], compute_uv=False)
    shares = values[values > 0] / values.sum()
    return {
        "weight_norm": np.sqrt(np.square(weights).sum()),
        "dead_units": np.mean(np.hstack(layers).max(axis=0) <= 0),
        "effective_rank": np.exp(-np.sum(shares * np.log(shares))),
    }


def dense_layers(weights, x, widths, slope):
    outputs = []
    for width in widths:
        kernel, bias, weights = np.split(weights, np.cumsum([x.shape[1] * width, width]))
        x = x @ kernel.reshape(-1, width) + bias
        outputs.append(x)
        x = np.maximum(x, slope * x)
    return [np.maximum(each, slope * each) for each in outputs]


@pytest.mark.parametrize("rows", [10, 11, 19, 305, 10_000, 12_345, 10**6])
def test_readings_are_ten_or_more_and_even(rows):
    gaps = np.diff([0, *probes.reading_rows(rows)])
    assert len(gaps) >= 10
    assert gaps.sum() == rows
    assert 0 < gaps[0] <= gaps.min() <= gaps.max() <= gaps[0] + 1


def test_a_probe_gets_the_users_own_learner_its_state_and_the_latest_rows(tmp_path):
    def count(learner, state, rows):
        assert type(learner) is Counter
        assert isinstance(state["count"], jax.core.Tracer)
        return state["count"] / learner.step

    clearjax.register_probe("count", count)
    clearjax.register_probe("latest", lambda learner, state, rows: rows.x[:, 0].mean())
    clearjax.register_probe("ahead", lambda learner, state, rows: rows.ahead[-1, 0])
    options = {"grid": {"mine:step": [1, 2]}, "label_delay": 5, "seeds": 2, "report": True}
    study = studied(tmp_path, {"mine": Counter()}, **options)
    assert list(study.curves)[:3] == ["method", "seed", "stream"]
    assert len(study.curves) == 2 * 2 * 10
    errors = np.square(study.unit("mine").trace["prediction"] - Y[WARMUP:SEEN]).reshape(10, 30)
    for _, curve in study.curves.groupby(["step", "seed"]):
        assert curve["row"].tolist() == list(range(WARMUP + 30, SEEN + 1, 30))
        assert (curve["count"] == curve["row"] - WARMUP).all()
        np.testing.assert_allclose(curve["mse"], np.nanmean(errors, axis=1), rtol=1e-6)
        latest = SCALED[WARMUP:SEEN, 0].reshape(10, 30).mean(axis=1)
        np.testing.assert_allclose(curve["latest"], latest, atol=1e-5)
        # The delay reaches no evaluation row.
        assert curve["ahead"].iloc[-1] == pytest.approx(SCALED[SEEN - 1, 0], abs=1e-5)
    for figure in ("curves", "calibration"):
        assert (tmp_path / "report" / f"{figure}.pdf").exists()


def test_a_new_or_changed_probe_is_read_and_one_that_is_not_is_named(tmp_path):
    methods = {"mine": Counter()}
    studied(tmp_path, methods, seeds=2)
    clearjax.register_probe("p", lambda learner, state, rows: state["count"])
    assert studied(tmp_path, methods, seeds=2).curves["p"].max() == UPDATE

    clearjax.register_probe("p", lambda learner, state, rows: -state["count"])
    with pytest.warns(clearjax.ResultsWarning, match="code of probe p has changed"):
        study = studied(tmp_path, methods, seeds=1)
    with pytest.warns(clearjax.ResultsWarning, match=r"1 unit\(s\) have not read the probe p"):
        first, second = (curve["p"] for _, curve in study.curves.groupby("seed"))
    assert first.min() == -UPDATE
    assert second.isna().all()


def test_a_host_model_is_probed_as_itself_and_keeps_its_results(tmp_path):
    methods = {"sgd": SGDRegressor(), "mine": Counter()}
    options = {"set": {"sgd:rows_per_fit": 7}}
    before = studied(tmp_path / "before", methods, **options).results
    clearjax.register_probe("steps", lambda learner, state, rows: state.t_ + 0 * learner.alpha)
    clearjax.register_probe("nothing", lambda learner, state, rows: None)
    with pytest.warns(clearjax.ResultsWarning, match="steps is left empty for Counter: .*line"):
        study = studied(tmp_path / "after", methods, **options)
    assert study.results.equals(before)
    steps = study.curves.query("method == 'sgd'")["steps"] - WARMUP - 1
    assert steps.tolist() == [*(row // 7 * 7 for row in range(30, UPDATE, 30)), UPDATE]
    assert study.curves["nothing"].isna().all()


def test_the_built_in_probes_of_a_run_agree_with_numpy_and_outlast_a_new_measure(tmp_path):
    settings = {name: TINY[name] for name in specify("b", {}).settings & TINY.keys()}
    study = studied(tmp_path, "b", **settings)
    state = study.unit("b").state()
    encoder = state["weights/autoencoder"]
    code = SCALED[SEEN - 30 : SEEN] @ encoder[:21].reshape(7, 3) + encoder[21:24]
    weights = state["weights/predictor"]
    expected = by_numpy(weights, dense_layers(weights, code, [5], 0.05))
    assert study.curves.iloc[-1][list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    assert study.curves["weight_norm"].nunique() > 1

    clearjax.register_metric("one", lambda target, prediction: 1.0)
    assert studied(tmp_path, "b", **settings).curves.equals(study.curves)
    clearjax.register_probe("weight_norm", lambda learner, state, rows: 7)
    assert (studied(tmp_path, "b", **settings).curves["weight_norm"] == 7).all()


def test_dead_units_and_rank_of_our_network_and_of_a_flax_module_skip_masked_rows():
    rows = clearjax.make_rows(np.abs(X[:4]), Y[:4], size=6)
    network = Network(0.05, (7, 16, 6, 1))
    weights = np.random.default_rng(0).normal(size=network.size).astype(np.float32)
    expected = by_numpy(weights, dense_layers(weights, rows.x[:4], [16, 6], 0.05))
    assert 0 < expected["dead_units"] < 1
    found = jax.jit(network_probes)(TrainedModel(clearjax.Model(network), weights), rows)
    assert found == pytest.approx(expected, rel=1e-4)

    module = FlaxNetwork(nn.Sequential((nn.Dense(16), nn.relu, nn.Dense(1))), 7, 1)
    weights = weights[: 8 * 16 + 17]
    first = module.parameters(weights)["layers_0"]
    expected = by_numpy(weights, [np.maximum(rows.x[:4] @ first["kernel"] + first["bias"], 0)])
    found = jax.jit(network_probes)(TrainedModel(clearjax.Model(module), weights), rows)
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_forecasters_members_are_probed_side_by_side():
    group, state = warmed([tiny_learner("forecaster")], [0], X, Y)
    (found,) = probes.read(group, state, [clearjax.make_rows(X[:30], Y[:30])])
    fit = group.unstack(state)[0].model.fit
    z = fit.x(group.widened(X[:30]))
    z, weights = z / np.sqrt(1 + np.abs(z) / 4), fit.ensemble.averaged

    def silu(values):
        return values / (1 + np.exp(-values))

    early = silu((z @ weights.first)[..., :8] + weights.biases[:, None, :8])
    late = silu(early @ weights.second + weights.biases[:, None, 8:16])
    vector = np.concatenate([part.ravel() for part in weights])
    assert found == pytest.approx(by_numpy(vector, [np.hstack(early), np.hstack(late)]), rel=1e-4)


@pytest.mark.parametrize(("name", "function"), [("mse", len), ("row", len), ("p", 3)])
def test_a_bad_probe_is_refused(name, function):
    with pytest.raises(clearjax.InputError):
        clearjax.register_probe(name, function)
