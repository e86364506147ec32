"""Faults, corrections and second thoughts, for plain and forecast models alike."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clearjax import ContinualRegressor
from clearjax.model import versions
from experiments import describe, run, undo
from tests.support import TINY_FLAGS, TINY_SETTINGS, hourly, learned, predicted, read_results

LOAD = hourly(45)
DAYS = [LOAD[24 * day : 24 * (day + 1)] for day in range(45)]
NEW = ["--target=load", "--time=time", *TINY_SETTINGS]


pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture(params=["--warmup=100", "--horizon=24h"])
def kind(request, in_scratch):
    assert learned(LOAD[: 24 * 30], *NEW, request.param) == 0
    Path("twin").write_bytes(Path("model").read_bytes())
    return request.param


def test_a_day_in_another_unit_is_held_back_unless_it_is_accepted(kind, capsys):
    wrong = DAYS[30].assign(load=1000 * DAYS[30]["load"])
    capsys.readouterr()
    assert learned(wrong, "--json") == 3
    shown = capsys.readouterr()
    assert "24 row(s) were held back: 'load'" in shown.err and "lines 2 to 25" in shown.err
    assert {"rows": 0, "held_back": 24, "rows_learned": 720}.items() <= json.loads(
        shown.out
    ).items()
    learned(DAYS[30].assign(load=np.nan), model="twin")
    assert learned(DAYS[31]) == learned(DAYS[31], model="twin") == 0
    assert predicted(DAYS[32]).equals(predicted(DAYS[32], "twin"))
    assert learned(wrong, "--accept") == 0 and "Learned 24 rows" in capsys.readouterr().out


def test_undo_goes_back_ten(kind, capsys):
    contents = []
    for day in DAYS[30:42]:
        contents.append(Path("model").read_bytes())
        learned(day)
    assert learned(DAYS[41]) == 0  # which changes nothing, and so is no step
    for content in contents[::-1][:10]:
        assert undo.main(["--model=model"]) == 0 and Path("model").read_bytes() == content
    assert undo.main(["--model=model"]) == 2 and "no earlier version" in capsys.readouterr().err


@pytest.mark.parametrize("job", ["learn", "undo"])
def test_a_kill_between_any_two_changes_leaves_a_model_that_can_go_back(job, monkeypatch):
    class Killed(BaseException):
        pass

    outcomes = set()
    for allowed in range(4):
        for name in (b"1", b"2"):
            versions.replace(path := Path(f"model{allowed}"), name)
        left = iter(range(allowed))

        def dying(change, left=left):
            def changed(*arguments, **options):
                if next(left, None) is None:
                    raise Killed
                return change(*arguments, **options)

            return changed

        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(versions.checkpoint, "decode", lambda *_: None)
            for name in ("replace", "unlink"):
                patch.setattr(os, name, dying(getattr(os, name)))
            versions.replace(path, b"3") if job == "learn" else versions.undo(path, print)
        history = [each.read_bytes() for each in (path, *versions.chain(path))]
        assert history in ([b"2", b"1"], [b"3", b"2", b"1"] if job == "learn" else [b"1"])
        outcomes.add(tuple(history))
    assert len(outcomes) == 2  # so some jobs were killed in time, and some were not


def test_a_correction_is_applied(kind, capsys):
    wrong = DAYS[30].assign(load=DAYS[30]["load"] + 6)
    for model, first in (("model", wrong), ("twin", DAYS[30])):
        learned(first, model=model)
        learned(DAYS[31], model=model)
    right = predicted(DAYS[32], "twin")["prediction"]
    before = (predicted(DAYS[32])["prediction"] - right).abs().mean()
    assert (
        learned(DAYS[30]) == 0 and "Learned 0 rows and corrected 24; 768" in capsys.readouterr().out
    )
    after = (predicted(DAYS[32])["prediction"] - right).abs().mean()
    assert after < 1e-4 * before


def test_a_row_beyond_the_window_is_said_to_be(kind, capsys):
    assert learned(hourly(100)[24 * 30 :]) == learned(DAYS[10].assign(load=21.0)[:3]) == 0
    assert "too old to correct" in capsys.readouterr().err


def test_the_times_kept_are_bounded():
    sizes, rows = [], hourly(500)
    for part in (rows[:6000], rows):
        learned(part, *NEW, "--warmup=100")
        sizes.append(Path("model").stat().st_size)
    assert sizes[1] == pytest.approx(sizes[0], abs=64)
    assert learned(rows) == 0 and ContinualRegressor.load("model").n_rows_learned_ == len(rows)


@pytest.mark.parametrize(("rule", "shift"), [("last", 1), ("mean", 0.5)])
def test_repeated_times(kind, rule, shift):
    twice = pd.concat([DAYS[30], DAYS[30].assign(load=DAYS[30]["load"] + 1)])
    assert learned(twice) == 2 and learned(twice, f"--duplicates={rule}") == 0
    learned(DAYS[30].assign(load=DAYS[30]["load"] + shift), model="twin")
    pd.testing.assert_frame_equal(predicted(DAYS[31]), predicted(DAYS[31], "twin"))


def test_an_empty_column_and_a_new_one(kind, capsys):
    whole, lacking = predicted(DAYS[30]), predicted(DAYS[30].assign(weather=np.nan, rain=1))
    shown = capsys.readouterr().err
    assert "24 row(s) lack an input" in shown and "never had 'rain'" in shown
    assert lacking["prediction"].between(10, 30).all()
    assert (lacking["upper"] - lacking["lower"] > whole["upper"] - whole["lower"]).mean() > 0.9
    assert learned(DAYS[30].assign(weather=np.nan)) == 0
    assert "Learned 24 rows" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--warmup=100", "--horizon=24h"])
def test_describe(flag, capsys):
    rows = LOAD.assign(
        noise=hourly(45, 1)["weather"], load=LOAD["load"].mask(LOAD.index == 900, 9999)
    )
    assert learned(rows, *NEW, flag) == 3
    assert describe.main(["--model=model"]) == 0
    assert "Held back: 1 rows" in capsys.readouterr().out
    assert describe.main(["--model=model", "--json"]) == 0
    about = json.loads(capsys.readouterr().out)
    assert (about["rows_learned"], about["last_time"]) == (1079, "2024-02-14 23:00:00")
    columns = {column["name"]: column for column in about["columns"]}
    assert columns["weather"]["importance"] > 3 * columns["noise"]["importance"]
    assert columns["weather"]["low"] == LOAD["weather"].drop(index=900).min()
    assert about["recent"]["mae"] < about["recent"]["naive_mae"] and not about["drift"]["drifting"]


def test_a_wild_warm_up_target_does_not_shut_the_gate(tmp_path):
    rows = hourly(19).assign(
        **{name: hourly(19, seed)["weather"] for seed, name in enumerate("abcdef", 1)}
    )
    rows.assign(load=rows["load"].mask(rows.index == 10, 1e5)).to_csv("plant.csv", index=False)
    flags = "--dataset=table", "--data=plant.csv", "--target=load", "--methods=c", "--out=run"
    assert run.main([*TINY_FLAGS, *flags]) == 0
    scored = [row for row in read_results(tmp_path / "run") if row["head"] == "predictor"]
    assert len(scored) == 3
    assert all(int(row["updates"]) > 0 and float(row["prediction_error"]) < 20 for row in scored)
