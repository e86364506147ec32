import doctest
import functools
import inspect
import shutil

import jax
import numpy as np
import pytest

import clearjax
from clearjax.methods import METHODS, specify
from clearjax.runtime.loop import predict_rows
from tests.support import ROOT, WARMUP, drifting, fed, in_new_process, tiny_learner, warmed

STRATEGIES = [
    name
    for name, method in METHODS.items()
    if name not in ("b", "periodic", "page_hinkley") and hasattr(method.learner, "strategies")
]


def test_each_method_reads_only_its_own_settings():
    own = {name: set(specify(name, {}).settings) for name in METHODS}
    assert own["mean"] == {"coverage"}
    assert own["si"] - own["b"] == {"si_lambda", "si_damping"}
    assert "patience" in own["a"] and "novelty_buffer" not in own["a"]
    assert set().union(*own.values()) == set(clearjax.Settings.names())


NEW_STRATEGY = """
from clearjax.core.component import setting
from clearjax.strategies.base import Strategy

class Decay(Strategy):
    weight_decay: float = setting(0.5, "Pull toward zero.", at_least=0)

    def penalty(self, memory, weights):
        return self.weight_decay * (weights**2).sum()
"""


def test_a_new_strategy_takes_one_file_and_one_entry(tmp_path):
    package = shutil.copytree(ROOT / "clearjax", tmp_path / "clearjax")
    (package / "strategies/decay.py").write_text(NEW_STRATEGY)
    methods = (package / "methods.py").read_text("utf-8")
    methods = methods.replace('    "mean":', '    "decay": _gated(Decay()),\n    "mean":')
    methods = methods.replace("\n\n\n", "\nfrom clearjax.strategies.decay import Decay\n", 1)
    (package / "methods.py").write_text(methods, "utf-8")
    program = f"""import sys; sys.path.insert(0, {str(tmp_path)!r})
from experiments import sweep
sweep.main(["--help"])
sweep.main(["--methods=b,decay", "--grid=weight_decay=1,2,3", "--seeds=1", "--dry_run"])"""
    shown = in_new_process("-c", program).stdout
    assert "--weight_decay=0.5\n      Pull toward zero." in shown and "4 units" in shown


def two_concepts(seed):
    """Seven noisy readings of one cause. After warm-up its effect on the target is reversed."""
    random = np.random.default_rng(seed)
    cause, later = random.normal(size=(450, 1)), np.arange(450)[:, None] >= WARMUP
    x = cause + 0.1 * random.normal(size=(450, 7))
    return np.float32(x), np.float32(np.where(later, -cause, cause))


@functools.cache
def error_on_the_first_concept(method):
    errors = []
    for seed in range(4):
        x, y = two_concepts(seed)
        group, warm = warmed(
            [tiny_learner(method, max_epochs=30, l2_lambda=3)] * 2,
            [seed, seed + 4],
            x,
            y,
        )
        for lane in predict_rows(group, fed(group, warm, x, y)[0], [x[:WARMUP]] * 2):
            errors.append(np.mean((lane["predictor"] - y[:WARMUP]) ** 2))
    return np.mean(errors)


@pytest.mark.parametrize("method", STRATEGIES)
def test_a_strategy_forgets_less_than_fine_tuning(method):
    # A-GEM only forbids a rise to first order, and Adam blows up what its projection leaves.
    share = 0.95 if method == "agem" else 0.9
    assert error_on_the_first_concept(method) < share * error_on_the_first_concept("b")


def test_recommended_is_near_the_trees():
    from sklearn.ensemble import HistGradientBoostingRegressor

    x, y = drifting(3000)
    models = clearjax.ContinualRegressor(), HistGradientBoostingRegressor(early_stopping=False)
    ours, trees = (
        np.mean((model.fit(x[:2700], y[:2700, 0]).predict(x[2700:]) - y[2700:, 0]) ** 2)
        for model in models
    )
    assert ours < 1.1 * trees


PUBLIC = {
    name: thing
    for module in (clearjax, clearjax.metrics, clearjax.statistics, clearjax.testing)
    for name in module.__all__
    if not inspect.ismodule(thing := getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_holds(name):
    names = {"clearjax": clearjax, "np": np, "jax": jax} | PUBLIC
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert tried and not failed
