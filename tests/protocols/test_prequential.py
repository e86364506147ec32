"""The prequential protocol, against plain loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import clearjax
from clearjax.core.errors import InputError
from clearjax.data.slowly_changing import slowly_changing_stream
from clearjax.data.stream import Phases
from clearjax.protocols.options import PrequentialOptions
from clearjax.protocols.prequential.scores import Totals, block_sums
from clearjax.runtime.devices import lanes_for_small_steps
from experiments import reproduce, sweep
from tests.support import ROOT

TRAIN, VALIDATION, TEST = 40, 57, 206


class Smoother(clearjax.Learner):
    """Predicts a running mean of the targets."""

    rate: float = clearjax.setting(0.5, "The weight of a new target.")

    def warm_up(self, key, rows):
        return jnp.where(rows.mask[-1], rows.y[-1], 0)

    def learn(self, state, rows):
        def step(level, row):
            y, real = row
            return jnp.where(real, level + self.rate * (y - level), level), level

        state, prediction = jax.lax.scan(step, state, (rows.y, rows.mask))
        return state, {"prediction": prediction, "scale": jnp.ones_like(prediction)}

    def predict(self, state, x):
        return {"predictor": state + 0 * x[:, :1]}


class BatchMean:
    """A model on the host, which predicts the mean of its latest batch."""

    def partial_fit(self, x, y):
        self.mean = y.mean()

    def predict(self, x):
        return np.full(len(x), self.mean)


def smoothed(y, level, rate=0.5):
    predictions = []
    for value in y:
        predictions.append(level)
        level += rate * (value - level)
    return np.array(predictions)


def walk():
    random = np.random.default_rng(0)
    rows = TRAIN + VALIDATION + TEST
    return random.normal(size=(rows, 2)), 50 + 3 * random.normal(size=rows).cumsum()


def study(out, **options):
    defaults = {"methods": {"smoother": Smoother()}, "seeds": 2, "report": False}
    if "dataset" not in options:
        defaults |= {"data": walk(), "split": (TRAIN, VALIDATION, TEST)}
    return clearjax.run_study(protocol="prequential", out=out, **defaults | options)


@pytest.mark.parametrize("scaling", ["standard", "none"])
def test_scores_curves_and_trace_are_those_of_a_plain_loop(tmp_path, scaling):
    clearjax.register_metric("worst", lambda target, mean: abs(target - mean).max())
    found, (_, y) = study(tmp_path, scaling=scaling, trace=True), walk()
    prediction = smoothed(y[TRAIN:], y[TRAIN - 1])
    errors, row = y[TRAIN:] - prediction, found.results.iloc[1]
    scale = y[:TRAIN].std() if scaling == "standard" else 1
    tested = errors[VALIDATION:]
    expected = {
        "mse": np.mean(tested**2),
        "mae": np.mean(abs(tested)),
        "validation_mse": np.mean(errors[:VALIDATION] ** 2),
        "nll": -stats.norm.logpdf(tested, scale=scale).mean(),
        "interval_coverage": np.mean(abs(tested) <= stats.norm.ppf(0.95) * scale),
        "worst": abs(tested).max(),
        "rows": TEST,
    }
    assert dict(row[list(expected)]) == pytest.approx(expected, rel=1e-4)
    trace = found.unit("smoother").trace
    np.testing.assert_allclose(trace["prediction"][:, 0], prediction, atol=1e-4)
    np.testing.assert_allclose(trace["target"][:, 0], y[TRAIN:], atol=1e-4)
    curve = found.curves.query("seed == 0")
    pieces = np.split(errors**2, curve["row"].to_numpy()[:-1] - TRAIN)
    np.testing.assert_allclose(curve["mse"], [piece.mean() for piece in pieces], rtol=1e-4)


def test_test_rows_have_no_say_in_the_choice_of_a_setting(tmp_path):
    x, y = walk()
    noisy = y.copy()
    noisy[-TEST:] = y[-TEST] + 100 * np.random.default_rng(1).normal(size=TEST)
    grid = {"smoother:rate": [0.05, 0.9]}
    first, second = (
        study(tmp_path / str(i), data=(x, t), grid=grid) for i, t in enumerate([y, noisy])
    )
    assert list(first.results["validation_mse"]) == list(second.results["validation_mse"])
    by_rate = second.results.groupby("rate")["mse"].mean()
    assert by_rate[0.05] < by_rate[0.9]
    assert "0.9" in second.table.to_string() and "0.05" not in second.table.to_string()


def test_generated_lanes_learn_their_own_seeds_and_reproduce(tmp_path, capsys):
    options = {"dataset": "slowly_changing", "length": 25_003, "split": "0,0,1", "seeds": 5}
    clearjax.register_probe("level", lambda learner, state, rows: state[0])
    found = study(tmp_path, **options)
    for seed in (0, 4):
        y = slowly_changing_stream(Phases(1, 1, 25_001), seed).y[:, 0]
        prediction = smoothed(np.append(y, 0), 0)
        assert found.results["mse"][seed] == pytest.approx(np.mean((y - prediction[:-1]) ** 2))
        curve = found.curves.query(f"seed == {seed}")
        np.testing.assert_allclose(curve["level"], prediction[curve["row"]], atol=1e-5)
    assert not list(tmp_path.rglob("trace.npz"))
    assert clearjax.load_study(tmp_path).results.equals(found.results)
    assert reproduce.main([str(tmp_path)]) == 0
    assert "identical" in capsys.readouterr().out


def test_readings_cut_no_batch_of_a_host_model(tmp_path):
    found = study(tmp_path, methods={"batch": BatchMean()}, set={"batch:rows_per_fit": 7}, seeds=1)
    _, y = walk()
    means = [y[:TRAIN].mean(), *(y[start : start + 7].mean() for start in range(TRAIN, len(y), 7))]
    errors = y[TRAIN:] - np.repeat(means, 7)[: VALIDATION + TEST]
    assert found.results["mse"][0] == pytest.approx(np.mean(errors[VALIDATION:] ** 2), rel=1e-4)


def test_an_offline_method_sees_only_training_rows_and_gets_intervals_on_request(tmp_path):
    _, y = walk()
    plain = study(tmp_path / "plain", methods="mean").results
    errors = (y[TRAIN:] - y[:TRAIN].mean())[:VALIDATION]
    assert plain["validation_mse"][0] == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert "interval_coverage" not in plain.dropna(axis=1)
    calibrated = study(tmp_path / "calibrated", methods="mean", calibrate=True).results
    assert 0.5 < calibrated["interval_coverage"][0] <= 1


def test_sums_keep_their_digits_over_ten_million_rows():
    prediction, totals = np.full((1000, 1), 1.1, np.float32), Totals()
    sums = block_sums({"prediction": prediction}, 0 * prediction, {"all": np.ones(1000, bool)})
    block = jax.tree.map(lambda leaf: np.asarray(leaf)[None], sums["all"])
    for _ in range(20_000):
        totals.add(block)
    expected = {"mse": 1.21, "mae": 1.1, "rows": 20_000_000}
    assert totals.means(0, 1.0) == pytest.approx(expected, rel=1e-6)


def test_small_steps_get_wide_lanes_of_which_few_idle():
    assert lanes_for_small_steps(100, state_bytes=500, lane_bytes=10**5) == 50
    assert lanes_for_small_steps(100, state_bytes=500, lane_bytes=10**9) == 2
    assert lanes_for_small_steps(100, state_bytes=10**7, lane_bytes=10**8) == 0


def test_the_plasticity_study_plans_every_method_with_no_idle_flag(tmp_path, capsys):
    flags = ROOT / "experiments/plasticity_study.flags"
    assert sweep.main([f"--flagfile={flags}", "--dry_run", f"--out={tmp_path}"]) == 0
    printed = capsys.readouterr()
    assert "400 units" in printed.out
    assert "Warning" not in printed.err


def test_a_split_is_rows_or_fractions():
    assert PrequentialOptions(split=(0.2, 0.05, 0.75)).rows_of(1001, "s") == [200, 50, 751]
    assert PrequentialOptions(split=(10, 0, 0.5)).rows_of(100, "s") == [10, 0, 50]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "1,2"}, "TRAIN,VALIDATION,TEST"),
        ({"split": "1,nan,2"}, "TRAIN,VALIDATION,TEST"),
        ({"split": "10,2.5,10"}, "TRAIN,VALIDATION,TEST"),
        ({"split": "0.5,0.5,0.5"}, "more than 1"),
        ({"split": "100,100,200"}, "303 usable rows: too few for --split=100,100,200"),
        ({"split": "0,100,100"}, "needs training"),
        ({"dataset": "slowly_changing", "split": "0,1,9", "methods": "mean"}, "needs training"),
        ({"dataset": "slowly_changing", "split": "5,5,5", "length": 9}, "too few"),
        ({"dataset": "slowly_changing", "split": "5,0,5", "grid": "coverage=0.5,0.9"}, "no valid"),
    ],
)
def test_a_split_that_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        study(tmp_path, **options)
