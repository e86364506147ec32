import inspect

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.storage import checkpoint
from experiments import backtest, report, reproduce, sweep
from tests.support import drifting

X, Y = drifting()
SMALL = {"warmup": 100, "update": 300, "evaluation": 50, "seeds": 2, "report": False}


def test_a_stored_run_opens_with_its_insides(finished_run):
    study = clearjax.load_study(finished_run)
    stored = pd.read_csv(finished_run / "results.csv")
    pd.testing.assert_frame_equal(study.results, stored)
    unit = study.unit("c", seed=1)
    arrays = checkpoint.load(finished_run / "la_haute_borne/c/seed-1/update.npz").arrays
    assert unit.fisher().tolist() == arrays["state/memory/predictor/importance"].tolist()
    updated = 100 + np.flatnonzero(unit.trace["predictor/updated"])
    losses = unit.losses[unit.losses["head"] == "predictor"]
    assert losses["row"].tolist() == updated.tolist() != [] and unit.seconds > 0
    assert (losses[["training_loss", "validation_loss"]] > 0).all(axis=None)
    assert len(study.comparisons.query("metric == 'prediction_error'")) == 10
    assert "C: Online-EWC" in study.latex and study.latex.count(r"\textbf") == 4


def test_a_frame_and_arrays_are_the_same_data_and_reproduce(tmp_path, capsys):
    frame = pd.DataFrame(X).add_prefix("x").assign(power=Y)
    first = clearjax.run_study(data=(X, Y), methods="linear", out=tmp_path / "a", **SMALL)
    second = clearjax.run_study(
        data={"data": frame}, target="power", methods=["linear"], out=tmp_path / "b", **SMALL
    )
    pd.testing.assert_frame_equal(first.results, second.results)
    assert capsys.readouterr() == ("", "")
    assert reproduce.main([str(tmp_path / "b")]) == 0


def test_a_redefined_helper_is_compiled_again(tmp_path):
    cell = {"__name__": "__main__", "clearjax": clearjax}
    source = """class Level(clearjax.Learner):
    def warm_up(self, key, rows): return rows.y[0]
    def predict(self, state, x): return {"predictor": level() + 0 * x[:, :1]}"""
    exec(compile(source, "cell-1", "exec"), cell)

    def predicted(level):
        exec(compile(f"def level(): return {level}", "cell-2", "exec"), cell)
        methods = {"level": cell["Level"]()}
        study = clearjax.run_study(data=(X, Y), methods=methods, out=tmp_path, **SMALL)
        return study.unit("level").predictions["after_update"][0, 0]

    assert predicted(0) == pytest.approx(Y[:100].mean())
    with pytest.warns(UserWarning, match="code of method level has changed"):
        assert predicted(1) == pytest.approx(Y[:100].mean() + Y[:100].std())


def test_recovery_is_counted_from_the_return(tmp_path):
    class Late:
        """Predicts the target of 20 rows ago, and the mean of the warm-up before that."""

        def partial_fit(self, x, y):
            self.seen = [*getattr(self, "seen", []), *y]

        def predict(self, x):
            return np.full(len(x), self.seen[-20])

    flags = SMALL | {"drift": "recurring", "out": tmp_path, "methods": {"late": Late()}}
    clearjax.register_dataset("flat", (X, np.ones(450)))
    study = clearjax.run_study(dataset="flat", **flags)
    target = study.unit("late").predictions["target"][:, 0]
    assert np.flatnonzero(target != 1).tolist() == list(range(250, 325))
    assert study.results["recovery_rows"].tolist() == [20, 20]


def test_tensorboard_gets_each_update(run_copy):
    from tensorboardX.proto.event_pb2 import Event

    stored = clearjax.load_study(run_copy)._report
    report.write_outputs(stored, report.Output(report=False, tensorboard=True))
    (path,) = (run_copy / "report/tensorboard/la_haute_borne/c/seed-0").iterdir()
    content, found = path.read_bytes(), {}
    while content:  # a length, its checksum, an event, and that one's checksum
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        found |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    losses = clearjax.load_study(run_copy).unit("c").losses
    assert len(losses) > 1
    for update in losses.itertuples():
        assert found[f"{update.head}/validation_loss", update.row] == update.validation_loss


@pytest.mark.parametrize(
    ("function", "command", "left_out"),
    [(clearjax.run_study, sweep, set()), (clearjax.backtest, backtest, {"context"})],
)
def test_each_flag_is_a_keyword(function, command, left_out):
    flags = {name for group in command.main.groups for name in group.names()} | {"plugin"}
    keywords = inspect.signature(function).parameters.keys() - {"settings"}
    assert keywords == flags - {*clearjax.Settings.names(), *left_out}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"patience": 3}, "--patience has no effect on linear"),
        ({"grid": "patience=3,4"}, "--patience has no effect on linear"),
        ({"set": {"c:patience": 3}}, "without c among the --methods"),
        ({"drift_size": 0.1}, "--drift_size has no effect without --drift"),
        ({"drift": "step", "drift_feature": "x0"}, "without --drift=offset"),
        ({"dataset": "artificial", "methods": "a", "ablate": True}, "--ablate has no effect"),
    ],
)
def test_an_option_that_cannot_act_gets_a_warning(flags, cause, tmp_path):
    flags = {"methods": "linear", "out": tmp_path, "dry_run": True} | SMALL | flags
    if "dataset" not in flags:
        flags["data"] = X, Y
    with (
        pytest.warns(clearjax.UnusedOptionWarning, match=cause),
        pytest.raises(clearjax.InputError, match="dry run: 2 units"),
    ):
        clearjax.run_study(**flags)
