"""`--search` and `--metrics` through whole studies, on a protocol that computes nothing."""

import math

import numpy as np
import pytest
from scipy import stats

import clearjax
from clearjax.api.studies import compute_quietly, plan_study
from clearjax.core.notices import UnusedOptionWarning, ignore
from clearjax.protocols.base import Measures, Protocol, UnitResult
from clearjax.protocols.phases.scenario import Scenario
from clearjax.protocols.registry import PROTOCOLS
from clearjax.study.search import draw, parse_range
from experiments import report, reproduce

RATE = "learning_rate=log:1e-4:1e-1"


class Valley(Protocol):
    """The error is lowest at a learning rate of 0.01."""

    measures = Measures(("mse", "tuning_mae", "r2", "steps"), ("mse",), ("mse",), "tuning_mae")
    Conditions = Scenario

    def __init__(self, options, notify):
        self.streams = {"valley": {"sha256": "none", "file": ""}}

    def options(self):
        return {"data": ()}

    def run(self, batch, workspace):
        (unit,) = batch.units
        error = 1 + abs(math.log10(unit.spec.settings.get("learning_rate", 1)) + 2)
        row = {"head": "predictor", "mse": error, "tuning_mae": error, "r2": error / 10}
        return [UnitResult([row | {"steps": 100, "state_bytes": 64}], seconds=0.5)]


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "valley", f"{__name__}:Valley")
    study = {"protocol": "valley", "methods": ["b", "c", "mean"], "seeds": 2, "report": False}
    return study | {"out": str(tmp_path), "grid": [RATE], "search": 4}


def drawn(text, count, kind=float):
    return [cell[0][1] for cell in draw({"x": [parse_range(text, kind)]}, count, 0)]


def test_draws_are_even_on_their_scale():
    assert stats.kstest(np.log10(drawn("log:1e-4:1e-1", 200)), "uniform", (-4, 3)).pvalue > 0.05
    assert stats.kstest(drawn("lin:0.99:0.999", 100), "uniform", (0.99, 0.009)).pvalue > 0.05
    assert sorted(drawn("int:2:5", 9)) == [2, 3, 4, 5]
    assert sorted(drawn("log:1:4", 9, lambda text: int(float(text)))) == [1, 2, 3, 4]


def test_all_methods_get_one_budget_that_resumes_grows_and_reproduces(options, capsys):
    options["grid"] += ["c:ewc_gamma=lin:0.5:1", "patience=3,9", "label_delay=0,2"]
    options["reference"] = "mean"
    few = compute_quietly(options, "").results
    assert few.groupby("method").size().to_dict() == {"b": 16, "c": 16, "mean": 4}
    rates = few.groupby("method")["learning_rate"].agg(set)
    assert rates["b"] == rates["c"]
    assert few["generalized_r2"].tolist() == pytest.approx(1 - few["mse"] / 3)
    assert not plan_study(options, ignore).unfinished
    assert len(plan_study(options | {"search": 6}, ignore).unfinished) == 2 * 2 * 4
    assert len(plan_study(options | {"search_seed": 1}, ignore).unfinished) == 32

    with pytest.warns(UnusedOptionWarning, match="without c among"):
        study = compute_quietly(options | {"search": 6, "methods": ["b"]}, "")
    best = min(
        study.results.query("method == 'b'")["learning_rate"], key=lambda r: abs(math.log(r / 0.01))
    )
    assert (
        f"learning_rate={best}"
        in study.table.set_index("method")["best setting"]["B: fine-tuning"].iloc[0]
    )
    assert "unequal numbers of settings: B: fine-tuning 6, C: Online-EWC 4" in study.verdict
    assert reproduce.main([options["out"]]) == 0
    assert capsys.readouterr().out.endswith("identical\n")


def test_a_default_folder_depends_on_the_ranges_and_not_on_the_budget(options):
    changes = [{}, {"search": 1}, {"grid": ["learning_rate=log:1e-3:1e-1"]}]
    first, smaller, other = (plan_study(options | {"out": ""} | c, ignore).folder for c in changes)
    assert first == smaller != other


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"search": 0}, "needs --search=N"),
        ({"grid": []}, "needs a --grid"),
        ({"grid": ["learning_rate=log:0:1"]}, "0 < LOW < HIGH"),
        ({"grid": ["learning_rate=lin:-1:1"]}, "learning_rate must be"),
        ({"grid": ["learning_rate=log:1"]}, "log:LOW:HIGH"),
        ({"grid": ["learning_rate=0.1:1"]}, "a range starts with"),
        ({"grid": ["patience=int:1.5:3"]}, "whole numbers"),
        ({"grid": ["label_delay=int:0:9"]}, "never tuned"),
        ({"metrics": ["mea"]}, "there is no 'mea'; choose from mse"),
    ],
)
def test_bad_choices_are_refused_before_anything_is_computed(options, change, message):
    with pytest.raises(clearjax.InputError, match=message):
        plan_study(options | change, ignore)


def test_a_stored_study_is_ranked_again_without_computing(options, tmp_path, monkeypatch):
    assert compute_quietly(options | {"metrics": ["r2"]}, "").verdict.startswith("Mean: offline")
    monkeypatch.setattr(Valley, "run", None)
    assert "highest r2" in clearjax.load_study(tmp_path).verdict
    again = clearjax.load_study(tmp_path, metrics="mse,seconds")
    assert list(again.table)[:3] == ["method", "mse", "seconds"]
    assert set(again.comparisons["metric"]) == {"mse", "seconds"}
    with pytest.raises(clearjax.InputError, match="no method here has 'nll'"):
        clearjax.load_study(tmp_path, metrics="nll")

    assert report.main([str(tmp_path), "--metrics=mse,seconds"]) == 0
    assert (tmp_path / "report" / "table.tex").read_text("utf-8") == again.latex
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("figure-search", "figure-cost", "settings tried"))


def test_a_plug_in_s_setting_keeps_its_own_limits_beside_one_of_ours_of_that_name(tmp_path):
    class Level(clearjax.Learner):
        shrink_rate: float = 1.0

        def warm_up(self, key, rows):
            return rows.y[0]

        def predict(self, state, x):
            return {"predictor": self.shrink_rate * state + 0 * x[:, :1]}

    clearjax.register_method("level", Level())
    phases = {"warmup": 100, "update": 300, "evaluation": 50, "seeds": 1, "report": False}
    grid = {"shrink_rate": [-2.0, 5.0]}
    study = clearjax.run_study(methods=["level"], grid=grid, out=tmp_path, **phases)
    assert sorted(study.results["shrink_rate"]) == [-2, 5]
