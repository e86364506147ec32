"""A learner's own distribution, and the further arrays that it returns."""

import json
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, stats

import clearjax
from clearjax.core import quantiles as stored
from clearjax.methods import specify
from clearjax.metrics.distributions import quantile_nll
from clearjax.runtime.deployed import Deployed
from clearjax.study.record import read_record, write_record
from experiments import reproduce
from tests.support import EVALUATION, UPDATE, WARMUP, drifting, hourly

X, Y = drifting()
Y = 1000 + 20 * Y.astype(float)  # so that a score in the learner's units would be far off
SEEN = WARMUP + UPDATE
CENTRE, SPREAD = Y[:WARMUP].mean(), Y[:WARMUP].std()
TARGET = Y[SEEN:, 0]
MEAN = CENTRE + SPREAD * 0.5 * ((X[:, 1] - X[:WARMUP, 1].mean()) / X[:WARMUP, 1].std())[SEEN:]
SCALE = 0.8 * SPREAD
LEVELS = (0.1, 0.3, 0.5, 0.8)


class Plain(clearjax.Learner):
    def warm_up(self, key, rows):
        return jnp.float32(0.5)

    def predict(self, state, x):
        mean = state * x[:, 1:2]
        return {"predictor": mean} | self.around(mean, x)

    def around(self, mean, x):
        return {}


class Gaussian(Plain):
    def around(self, mean, x):
        return {"scale": jnp.full_like(mean, 0.8)}


class Quantiles(Plain):
    quantile_levels = LEVELS

    def around(self, mean, x):
        return {"quantiles": mean + 0.8 * stats.norm.ppf(LEVELS)}


class Interval(Plain):
    reach: float = 0.8 * float(stats.norm.ppf(0.95))

    def around(self, mean, x):
        return {"lower": mean - self.reach, "upper": mean + self.reach}


class Further(Plain):
    def around(self, mean, x):
        return {"twice": 2 * mean, "sign": x[:, 1] > 0, "cube": jnp.ones((len(x), 2, 3))}

    def learn(self, state, rows):
        outputs = self.predict(state, rows.ahead)
        return state, {"prediction": outputs.pop("predictor")} | outputs


def studied(folder, methods, y=Y, **options):
    phases = {"warmup": WARMUP, "update": UPDATE, "evaluation": EVALUATION}
    options = {"seeds": 1, "report": False} | options
    return clearjax.run_study(data=(X, y), methods=methods, out=folder, **phases, **options)


def integrated_crps(target, mean, scale):
    cdf = stats.norm(mean, scale).cdf
    below = integrate.fixed_quad(lambda v: cdf(v) ** 2, mean - 9 * scale, target, n=60)
    above = integrate.fixed_quad(lambda v: (1 - cdf(v)) ** 2, target, mean + 9 * scale, n=60)
    return below[0] + above[0]


def test_each_form_of_one_gaussian_gets_scipys_scores_in_the_targets_units(tmp_path):
    methods = {"gaussian": Gaussian(), "quantiles": Quantiles(), "interval": Interval()}
    study = studied(tmp_path, methods | {"plain": Plain()})
    results = study.results.set_index("method")
    nll = -stats.norm.logpdf(TARGET, MEAN, SCALE).mean()
    crps = np.mean([integrated_crps(*pair, SCALE) for pair in zip(TARGET, MEAN, strict=True)])
    lower, upper = stats.norm.interval(0.9, MEAN, SCALE)
    covered = np.mean((lower <= TARGET) & (upper >= TARGET))
    for method in methods:
        row, unit = results.loc[method], study.unit(method)
        assert row["nll"] == pytest.approx(nll, rel=1e-5)
        assert row["crps"] == pytest.approx(crps, rel=2e-3 if method == "quantiles" else 1e-5)
        assert row[["evaluation_coverage", "own_coverage"]].tolist() == pytest.approx([covered] * 2)
        assert row["interval_width"] == pytest.approx((upper - lower).mean(), rel=1e-5)
        np.testing.assert_allclose(unit.predictions["upper"][SEEN:, 0], upper, rtol=1e-6)
        calibration = json.loads((unit.folder / "metrics.json").read_text())["calibration"]
        assert len(calibration) >= 2
        for point in calibration:
            share = np.mean(stats.norm.ppf(point["level"], MEAN, SCALE) >= TARGET)
            assert point["observed"] == pytest.approx(share)
    np.testing.assert_allclose(study.unit("gaussian").trace["scale"], SCALE, rtol=1e-6)
    assert results.loc["plain", ["nll", "crps"]].isna().all()
    assert results.loc["plain", "interval_coverage"] > 0.7


def test_the_density_of_skewed_quantiles_is_the_slope_of_their_distribution_function():
    levels = np.array([0.05, 0.3, 0.5, 0.9])
    quantiles = stats.gamma(2).ppf(levels)
    probits = stats.norm.ppf(levels)
    line = interpolate.make_interp_spline(quantiles, probits, k=1)
    for target in (-1.0, 0.5, 1.3, 2.5, 7.0):
        density = np.diff(stats.norm.cdf(line([target - 1e-5, target + 1e-5])))[0] / 2e-5
        found = quantile_nll(jnp.array([target]), jnp.array([quantiles]), jnp.array(levels))
        assert float(found) == pytest.approx(-np.log(density), rel=1e-4)


def test_an_interval_of_no_width_covers_nothing_until_ours_is_added(tmp_path):
    methods = {"sure": Interval(0.0)}
    own = studied(tmp_path / "own", methods).results.iloc[0]
    assert own["interval_coverage"] == own["evaluation_coverage"] == 0
    assert own["crps"] == pytest.approx(np.abs(TARGET - MEAN).mean(), rel=1e-5)
    assert np.isnan(own["nll"])

    ours = studied(tmp_path / "ours", methods, calibrate=True).results.iloc[0]
    assert ours["interval_coverage"] > 0.7
    assert (ours["own_coverage"], ours["crps"]) == (0, own["crps"])
    with pytest.raises(clearjax.InputError, match="calibrate"):
        studied(tmp_path / "own", methods, calibrate=True)
    with pytest.raises(clearjax.InputError, match="calibrate"):
        studied(tmp_path / "ours", methods)


def test_a_folder_from_before_the_option_goes_on_with_our_intervals(tmp_path, capsys):
    methods, folder = {"sure": Interval(0.0)}, tmp_path / "old"
    pd.DataFrame(np.hstack([X, Y])).add_prefix("c").to_csv(tmp_path / "t.csv", index=False)
    options = {"data": tmp_path / "t.csv", "target": "c7", "out": folder, "report": False}
    options |= {"dataset": "table"}
    options |= {"warmup": WARMUP, "update": UPDATE, "evaluation": EVALUATION, "methods": methods}
    clearjax.run_study(**options, seeds=1, calibrate=True)
    record = read_record(folder)
    del record["settings"]["calibrate"], record["probes"]
    write_record(folder, record)

    with pytest.warns(clearjax.ResultsWarning, match="goes on with our intervals"):
        results = clearjax.run_study(**options, seeds=2).results
    assert results["interval_coverage"].nunique() == 1
    assert "calibrate" not in read_record(folder)["settings"]
    clearjax.register_method("sure", methods["sure"])
    assert reproduce.main([str(folder)]) == 0
    assert "identical" in capsys.readouterr().out


def test_further_arrays_are_stored_and_aligned_but_not_scored(tmp_path):
    study = studied(tmp_path, {"further": Further()}, label_delay=7)
    assert study.results["head"].tolist() == ["predictor"]
    trace, predictions = study.unit("further").trace, study.unit("further").predictions
    assert predictions["cube"].shape == (len(X), 2, 3)
    np.testing.assert_allclose(predictions["twice"][SEEN:, 0], 2 * (MEAN - CENTRE) / SPREAD, 1e-4)
    for name in ("twice", "sign", "cube"):
        assert np.isnan(trace[name][:7]).all()
        np.testing.assert_array_equal(trace[name][7:], predictions[name][WARMUP + 7 : SEEN])


def test_a_scale_for_several_targets_is_in_the_units_of_each(tmp_path):
    class Two(Gaussian):
        def predict(self, state, x):
            return {n: jnp.tile(a, 2) for n, a in super().predict(state, x).items()}

    row = studied(tmp_path, {"two": Two()}, y=np.hstack([Y, 10 * Y])).results.iloc[0]
    nll = -stats.norm.logpdf(TARGET, MEAN, SCALE).mean() + np.log(10) / 2
    assert row["nll"] == pytest.approx(nll, rel=1e-5)
    assert 0.5 < row["interval_coverage"] < 1


def test_a_distribution_that_cannot_be_read_is_named(tmp_path):
    class Unnamed(Plain):
        around = Quantiles.around

    class Half(Plain):
        def around(self, mean, x):
            return {"lower": mean}

    class Falling(Quantiles):
        quantile_levels = LEVELS[::-1]

    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        results = studied(tmp_path, {"unnamed": Unnamed(), "half": Half()}).results
    assert results["method"].tolist() == ["unnamed"]
    assert "crps" not in results
    said = "\n".join(str(each.message) for each in heard)
    assert "quantiles of Unnamed are not scored" in said
    assert "both 'lower' and 'upper'" in said
    with pytest.raises(clearjax.InputError, match="rising"):
        studied(tmp_path, {"falling": Falling()})


def test_a_users_measure_keeps_the_name_nll(tmp_path):
    clearjax.register_metric("nll", lambda target, prediction: 7.0)
    assert studied(tmp_path, {"gaussian": Gaussian()}).results["nll"].tolist() == [7]


def test_outside_a_study_the_intervals_are_ours():
    clearjax.register_method("sure", Interval(0.0))
    learner = clearjax.make_learner("sure", features=7)
    state = learner.warm_up(None, clearjax.make_rows(X[:WARMUP], X[:WARMUP, :1]))
    outputs = learner.predict(state, X[:5])
    assert outputs.keys() == {"predictor", "lower", "upper"}
    assert (outputs["upper"] > outputs["lower"]).all()


def test_a_model_in_service_reads_quantiles_at_the_learners_own_levels():
    clearjax.register_method("mine", Quantiles())
    rows = clearjax.make_rows(X[:WARMUP], X[:WARMUP, :1])
    outputs = Deployed.start(specify("mine", {}).build(7, 1), 0, rows).predict(X[:5])
    expected = stats.norm.ppf(stored.LEVELS, 0.5 * X[:5, 1:2], 0.8)
    np.testing.assert_allclose(outputs["quantiles"], expected, atol=1e-5)

    table, model = hourly(), clearjax.Forecaster("load", "time", "24h", method="mine")
    model.learn(table[:-24])
    forecast = model.predict(table[-24:].drop(columns="load"))
    assert (forecast["upper"] > forecast["lower"]).all()
