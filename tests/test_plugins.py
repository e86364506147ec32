"""A researcher's own file, through the commands."""

import json
import re
import shutil

import jax
import numpy as np
import pytest

import clearjax
from clearjax.core.user_code import fingerprint
from clearjax.methods import METHODS
from clearjax.plugins import load_plugins
from clearjax.study.record import write_record
from clearjax.study.results import rebuild
from clearjax.study.unit_files import read_metrics, write_metrics
from experiments import learn, predict, report, reproduce, run, sweep
from tests.support import FARM, ROOT, TINY_FLAGS, read_results, write_farm

# Cheap to compile, so that each edit can afford it.
LEVEL = """import jax.numpy as jnp
import clearjax

def shift():
    return 0.0

class Level(clearjax.Learner):
    gain: float = 1
    def warm_up(self, key, rows):
        return rows.y.mean(axis=0) + shift()
    def predict(self, state, x):
        return {"predictor": self.gain * state + 0 * x[:, :1]}

clearjax.register_method("level", Level())
clearjax.register_metric("bias", lambda target, prediction: (prediction - target).mean())
"""


@pytest.fixture
def plugin(tmp_path):
    (path := tmp_path / "mine.py").write_text(LEVEL)
    return path


def swept(plugin, *flags):
    out = plugin.parent / "out"
    return sweep.main([*TINY_FLAGS, f"--plugin={plugin}", f"--out={out}", *flags]), out


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def column(folder, name, method="level"):
    return [row[name] for row in read_results(folder) if row["method"] == method]


def test_a_strategy_and_rivals_on_two_farms_and_two_workers(tmp_path, capsys):
    for seed, name in enumerate(("north", "south")):
        write_farm(tmp_path / f"{name}.csv", seed=seed)
    files = f"--plugin={ROOT}/examples/l1_anchor.py,{ROOT}/examples/rivals.py"
    flags = [*TINY_FLAGS, files, f"--data={tmp_path}", f"--out={tmp_path / 'out'}", "--seeds=1"]
    axes = (
        "--grid=l1:strength=0,0.1",
        "--set=sgd:learning_rate=constant",
        "--set=amf:n_estimators=2",
    )
    assert sweep.main([*flags, "--methods=b,l1,sgd,amf", *axes, "--workers=2"]) == 0
    rows = {
        (row["method"], row["strength"]): row
        for row in read_results(tmp_path / "out")
        if (row["stream"], row["head"]) == ("south", "predictor")
    }
    error = {key: float(row["prediction_error"]) for key, row in rows.items()}
    assert error["l1", "0.0"] == pytest.approx(error["b", ""], rel=1e-3) != error["l1", "0.1"]
    assert (rows["sgd", ""]["learning_rate"], rows["b", ""]["learning_rate"]) == (
        "constant",
        "0.02",
    )
    for name in ("forgetting_ratio", "prequential_error", "interval_coverage", "state_bytes"):
        assert float(rows["sgd", ""][name]) >= 0 and float(rows["amf", ""][name]) >= 0
    assert reproduce.main([str(tmp_path / "out"), files]) == 0
    assert capsys.readouterr().out.endswith("identical\n")


def test_after_an_edit_no_old_number_is_shown(plugin, capsys):
    _, out = swept(plugin, "--methods=level,mean", "--grid=level:gain=1,2", "--keep_arrays")
    old, means = column(out, "bias"), column(out, "bias", "mean")
    edit(plugin, "def shift", "# A comment.\ndef shift")
    swept(plugin, "--methods=level,mean", "--grid=level:gain=1,2")
    assert "9 units, 0 to compute" in capsys.readouterr().out

    edit(plugin, "return 0.0", "return 1.0")
    assert reproduce.main([str(out), f"--plugin={plugin}"]) == 1
    assert "The code of method level has changed" in capsys.readouterr().out
    assert report.main([str(out), f"--plugin={plugin}"]) == 2
    swept(plugin, "--methods=level,mean", "--seeds=2", "--keep_arrays")
    shown = capsys.readouterr()
    assert "its units are computed again" in shown.err and "4 units, 2 to compute" in shown.out
    assert len(new := column(out, "bias")) == 2 and not set(new) & set(old)
    assert column(out, "bias", "mean") == means

    edit(plugin, "(prediction - target)", "(target - prediction)")
    swept(plugin, "--methods=level", "--seeds=2")
    assert [-float(value) for value in column(out, "bias")] == list(map(float, new))
    assert set(column(out, "bias", "mean")) == {""}


def test_no_file_makes_us_import_code(plugin, capsys, tmp_path):
    edit(plugin, "clearjax.register_metric", "# ")
    _, out = swept(plugin, "--methods=level")
    model = [f"--model={tmp_path / 'model'}", f"--data={FARM}"]
    flags = "--target=power", "--method=level", "--set=level:gain=0", f"--plugin={plugin}"
    assert learn.main([*model, *flags]) == 0
    del METHODS["level"]
    capsys.readouterr()
    assert reproduce.main([str(out)]) == predict.main([*model, f"--out={tmp_path}/p.csv"]) == 2
    assert capsys.readouterr().err.count("comes from mine.py; load that with --plugin") == 2
    assert clearjax.load_study(out).unit("level").seconds > 0
    assert predict.main([*model, f"--out={tmp_path}/p.csv", f"--plugin={plugin}"]) == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return 0.0", "return 1 / 0", "line 5: ZeroDivisionError"),
        ("return 0.0", "return open('absent')", "line 5: FileNotFoundError"),
        ("x[:, :1]", "x[:, 0]", r"line 11: Level.predict must give .* it gave shape \(100,\)"),
    ],
)
def test_a_fault_names_its_line_and_the_others_finish(plugin, capsys, old, new, message):
    edit(plugin, old, new)
    status, out = swept(plugin, "--methods=level,mean")
    assert status == 1 and re.search(f"mine.py, {message}", capsys.readouterr().err)
    assert [row["method"] for row in read_results(out)] == ["mean"] * 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".sum()", "", "line 17: L1Anchor.penalty must give a number"),
        (
            "task):\n        return task.weights\n\n    def pen",
            "task):\n        return ()\n\n    def pen",
            "line 14: L1Anchor.remember must keep",
        ),
        ("(clearjax.Strategy):", "(clearjax.Strategy)", "line 8: SyntaxError"),
    ],
)
def test_a_fault_of_a_strategy(tmp_path, capsys, old, new, message):
    edit(plugin := shutil.copy(ROOT / "examples/l1_anchor.py", tmp_path / "mine.py"), old, new)
    assert swept(plugin, "--methods=l1", "--seeds=1")[0]
    assert f"mine.py, {message}" in capsys.readouterr().err


def test_the_hash_follows_what_the_code_names(tmp_path):
    def hashed(helper, body="helpers.scale(2)"):
        names = {"__name__": "cells", "helpers": type(np)("helpers")}
        exec(compile(helper, "cell-1", "exec"), vars(names["helpers"]))
        exec(compile(f"def method(): return {body}", "cell-2", "exec"), names)
        return fingerprint(names["method"])

    same = (
        hashed("K = 2\ndef scale(x): return K * x"),
        hashed("K = 2\nL = 1\n\ndef scale(x):\n return K * x"),
    )
    others = (
        hashed("K = 3\ndef scale(x): return K * x"),
        hashed("K = 2\ndef scale(x): return K + x"),
    )
    assert len({*same}) == 1 and len({*same, *others}) == 3


def test_the_hash_sees_an_optimisers_rate_and_a_models_parameters():
    import optax
    from sklearn.linear_model import SGDRegressor

    for make in (optax.sgd, lambda rate: SGDRegressor(eta0=rate)):
        assert fingerprint(make(0.1)) == fingerprint(make(0.1)) != fingerprint(make(0.2))


def test_a_plugins_own_defaults_stand():
    load_plugins([f"{ROOT}/examples/own_network.py"])
    settings = clearjax.methods.specify(
        "residual", clearjax.Settings(patience=3).changed()
    ).settings
    assert (settings["ewc_lambda_predictor"], settings["patience"], settings["width"]) == (1, 3, 32)
    assert not {"learning_rate", "predictor_widths", "novelty_buffer"} & settings.keys()


class Clashing(clearjax.Strategy):
    patience: int = 1


@pytest.mark.parametrize(
    ("name", "thing", "message"),
    [
        ("c", Clashing(), "built-in"),
        ("x", Clashing, "an instance"),
        ("x", Clashing(), "two parts of this method have a setting 'patience'"),
        ("x", len, "no Strategy or Learner"),
    ],
)
def test_what_cannot_be_registered(name, thing, message):
    with pytest.raises(clearjax.InputError, match=message):
        clearjax.register_method(name, thing)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--set=level:gian=2", "no setting 'gian'; it has gain, coverage"),
        ("--set=gain=2", "METHOD:NAME=VALUE"),
        ("--grid=cc:patience=2", "not among the --methods"),
        ("--set=level:gain=high", "gain must be a finite number"),
    ],
)
def test_a_wrong_setting_is_named(plugin, capsys, flag, message):
    assert swept(plugin, "--methods=level", flag)[0] == 2
    assert message in capsys.readouterr().err


def test_streams_join_and_settings_are_chosen_on_some(plugin, tmp_path, capsys):
    """On `low` the larger gain would be best by far; the choice must not see it."""
    edit(plugin, "return 0.0", "return 0.25")
    for name, level in (("high", 0.5), ("low", 0.9), ("lower", 0.8)):
        write_farm(path := tmp_path / f"{name}.csv")
        path.write_text(re.sub(r"[\d.]+\n", lambda m, v=level: f"{v}\n", path.read_text()))
    edit(plugin, "rows.y.mean(axis=0) + shift()", "jnp.full(1, 0.5)")
    flags = "--methods=level", "--grid=level:gain=1,1.7", "--seeds=1"
    swept(plugin, *flags, f"--data={tmp_path}/high.csv")
    _, out = swept(plugin, *flags, f"--data={tmp_path}/low.csv,{tmp_path}/lower.csv")
    assert clearjax.load_study(out).table["best setting"].tolist() == ["gain=1.7"]
    swept(plugin, *flags, f"--data={tmp_path}/low.csv", "--tune_on=high")
    (line,) = clearjax.load_study(out).table.to_numpy()
    assert line[-1] == "gain=1.0" and line[1].startswith("0.125 ")  # (0.4² + 0.3²) / 2
    assert reproduce.main([str(out), f"--plugin={plugin}"]) == 0
    assert "Computed 6 units again" in capsys.readouterr().out


def test_several_targets_work_or_are_refused_by_name(tmp_path):
    x = np.random.default_rng(0).normal(size=(450, 7))
    clearjax.register_dataset("two", (x, x[:, :2] * [1, -1]))
    flags = [*TINY_FLAGS, "--dataset=two", "--seeds=1", f"--out={tmp_path}"]
    assert run.main([*flags, "--methods=linear"]) == 0
    assert float(read_results(tmp_path)[0]["r2"]) > 0.999
    rows = clearjax.make_rows(x, x[:, :2])
    for method in METHODS:
        if method in ("persistence", "dlinear", "window_ridge"):
            with pytest.raises(clearjax.InputError, match=f"{method} needs windows"):
                clearjax.make_learner(method, 7, 2)
            continue
        if method in ("trees", "analytic", "recommended", "forecaster", "networks"):
            with pytest.raises(clearjax.InputError, match=f"{method} takes one target"):
                clearjax.make_learner(method, 7, 2)
            continue
        small = clearjax.Settings(encoder_widths=3, predictor_widths=5)
        learner = clearjax.make_learner(method, 7, 2, small, lockstep=True)

        def outputs(key, learner=learner):
            return learner.predict(learner.learn(learner.warm_up(key, rows), rows)[0], rows.x)

        assert jax.eval_shape(outputs, jax.random.key(0))["predictor"].shape == (450, 2)


def test_in_another_environment_the_seeds_are_compared_as_a_sample(run_copy, capsys):
    def disturb(factor):
        for path in run_copy.glob("*/c/*/metrics.json"):
            metrics = read_metrics(path.parent)
            metrics.rows[0]["prediction_error"] *= factor
            write_metrics(path.parent, metrics)
        rebuild(run_copy, print)
        return reproduce.main([str(run_copy)]), capsys.readouterr().out

    assert disturb(1.02)[1].endswith("different\n")
    record = json.loads((run_copy / "run.json").read_text())
    record["environment"]["device"] = "another processor"
    write_record(run_copy, record)
    status, shown = disturb(1)
    assert status == 0 and "agree as a sample" in shown and shown.endswith("consistent\n")
    status, shown = disturb(50)
    assert status == 1 and "do not agree as a sample" in shown
