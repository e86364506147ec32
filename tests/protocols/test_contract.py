"""A protocol is one file and a line of the registry. This file is one, and gets all the rest."""

from dataclasses import dataclass

import numpy as np
import pytest

import clearjax
from clearjax.api.studies import compute_quietly
from clearjax.core.options import Options, option
from clearjax.protocols.base import Measures, Protocol, UnitResult
from clearjax.protocols.registry import PROTOCOLS
from experiments import reproduce


@dataclass(frozen=True, kw_only=True)
class Weather(Options):
    wind: float = option(0.0, "Adds to every miss.")


class Darts(Protocol):
    """A method misses by its patience's distance from 7, and by a little more with each seed."""

    measures = Measures(("miss", "practice_miss"), ("miss",), ("miss",), tuning="practice_miss")
    Conditions = Weather

    def __init__(self, options, notify):
        self.streams = {"board": {"sha256": "none", "file": ""}}

    def options(self):
        return {"data": ()}

    def run(self, batch, workspace):
        (unit,) = batch.units
        miss = abs(unit.spec.settings.get("patience", 20) - 7) + unit.conditions.wind
        row = {"head": "predictor", "miss": miss + unit.seed / 100, "practice_miss": miss}
        return [UnitResult([row])]


def test_a_new_protocol_gets_grids_tests_resuming_a_report_and_reproduce(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(PROTOCOLS, "darts", f"{__name__}:Darts")
    options = {"protocol": "darts", "methods": ["b", "mean"], "seeds": 6, "out": str(tmp_path)}
    options["grid"] = ["patience=2,8"]
    study = compute_quietly(options, "darts")
    np.testing.assert_allclose(study.results.groupby("method")["miss"].min(), [1, 13])
    assert study.table["best setting"].tolist() == ["patience=8", ""]
    assert "the 6 seeds support that lead" in study.verdict
    assert study.verdict.replace("'", "&#39;") in (tmp_path / "report.html").read_text("utf-8")

    windy = options | {"grid": ["patience=2,8", "wind=0,3"], "report": False}
    assert compute_quietly(windy, "darts").verdict.count("With wind=") == 2
    assert reproduce.main([str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith("identical\n")

    monkeypatch.setattr(Darts, "run", None)
    assert len(compute_quietly(windy, "darts").results) == 2 * 2 * 2 * 6
    with pytest.raises(clearjax.InputError, match="another protocol, darts"):
        clearjax.run_study(methods="mean", out=tmp_path)
