import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from clearjax import ContinualRegressor
from experiments import predict, run, score
from tests.support import (
    ROOT,
    TINY_FLAGS,
    TINY_SETTINGS,
    drifting,
    in_new_process,
    learned,
    predicted,
    read_results,
)

X, Y = drifting(60 * 12)
TIMES = pd.date_range("2024-01-13", periods=len(X), freq="2h")
PLANT = pd.DataFrame(X[:, :5], columns=list("abcde")).assign(
    day=TIMES.strftime("%d/%m/%Y"),
    hour=TIMES.hour,
    row=range(len(X)),
    site=np.where(X[:, 5] > 0, "north", "south"),
    power=Y[:, 0],
)
NEW_MODEL = [*TINY_SETTINGS, "--warmup=100", "--target=power", "--time=day,hour"]


pytestmark = pytest.mark.usefixtures("in_scratch")


def rows_learned():
    return ContinualRegressor.load("model").n_rows_learned_


def test_sixty_days_equal_one_call():
    """Some days' dates are ambiguous on their own; the model remembers their order."""
    for day in range(60):
        assert learned(PLANT[12 * day : 12 * (day + 1)], *(NEW_MODEL if day == 0 else ())) == 0
    assert learned(PLANT, *NEW_MODEL, model="once.npz") == 0
    pd.testing.assert_frame_equal(predicted(PLANT), predicted(PLANT, "once.npz"), check_exact=True)


def test_rows_are_learned_once_and_a_late_target_still_counts(capsys):
    early = PLANT[:200].assign(power=PLANT["power"].mask(PLANT["row"] == 150))
    assert learned(early, *NEW_MODEL) == learned(early, *NEW_MODEL) == 0
    assert rows_learned() == 199 and "199 row(s) already learned" in capsys.readouterr().err

    fresh = PLANT.iloc[[150, *range(200, 260)]]
    error = np.mean((predicted(fresh)["prediction"] - fresh["power"].to_numpy()) ** 2)
    assert learned(PLANT[:260]) == 0
    assert (
        f"On 61 new rows, as their forecasts were issued: MSE {error:.2f}"[:-1]
        in capsys.readouterr().out
    )
    assert rows_learned() == 260


def test_predictions_keep_the_rows_order_and_times(capsys):
    learned(PLANT[:300], *NEW_MODEL)
    ahead = PLANT[300:320].drop(columns=["power", "row"]).iloc[::-1, ::-1].rename(columns=str.upper)
    ahead.loc[310, "A"] = np.nan
    out = predicted(ahead)
    assert list(out) == ["DAY", "HOUR", "prediction", "lower", "upper"]
    assert out["HOUR"].tolist() == ahead["HOUR"].tolist()
    expected = ContinualRegressor.load("model").predict(ahead.rename(columns=str.lower))
    np.testing.assert_allclose(out["prediction"], expected, atol=1e-5)
    assert out.notna().all(axis=None) and (out["upper"] - out["lower"]).argmax() == 9
    assert "1 row(s) lack an input" in capsys.readouterr().err
    assert predict.main(["--model=model", "--data=ahead.csv", "--out=./model"]) == 2


@pytest.mark.parametrize(
    ("rows", "flag", "cause"),
    [
        (PLANT[[*"bcde", "day", "hour", "site", "power"]], "--target=power", "has no column 'a'"),
        (PLANT.iloc[[300, 300]], "--target=POWER", "--time=dteday,hr"),
        (PLANT, "--target=a", "this model has --target=power"),
        (PLANT, "--method=c", "this model has --method=recommended"),
    ],
)
def test_a_refused_call_leaves_the_model_alone(tmp_path, capsys, rows, flag, cause):
    learned(PLANT[:200], *NEW_MODEL)
    before = (tmp_path / "model").read_bytes()
    assert learned(rows, flag) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "model").read_bytes() == before


def test_two_jobs_at_once_both_count(tmp_path):
    learned(PLANT[:200], *NEW_MODEL)

    def job(start):
        PLANT[start : start + 50].to_csv(f"{start}.csv", index=False)
        files = [f"--model={tmp_path}/model", f"--data={tmp_path}/{start}.csv"]
        in_new_process("-m", "experiments.learn", *files)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, [200, 250]))
    assert rows_learned() == 300


KILLED_AT_LINE = """
import os, sys
from pathlib import Path
from clearjax.core.files import write_atomically
left = int(sys.argv[2])
def trace(frame, event, _):
    global left
    left -= event == "line"
    if left < 0:
        os._exit(9)
    return trace if frame.f_code is write_atomically.__code__ else None
sys.settrace(trace)
write_atomically(Path(sys.argv[1]), b"new" * 100_000)
"""


def test_a_save_killed_at_any_line_leaves_the_old_file_or_the_new(tmp_path):
    path, seen = tmp_path / "model", set()
    for line in range(100):
        path.write_bytes(b"old")
        done = subprocess.run([sys.executable, "-c", KILLED_AT_LINE, path, str(line)], cwd=ROOT)
        if done.returncode != 9:
            break
        seen.add(path.read_bytes())
    assert done.returncode == 0 and seen == {b"old", b"new" * 100_000}


def test_score(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("y;model;naive\n1;1;1\n2;2;6\n3;5;3\n4;NA;4\n")
    flags = ["--data=t.csv", "--target=y", "--prediction=model"]
    assert score.main([*flags, "--reference=naive", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    expected = {
        "rows": 3,
        "skipped_rows": 1,
        "sse": 4,
        "mae": 2 / 3,
        "r2": -1,
        "generalized_r2": 0.75,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    (tmp_path / "t.csv").write_text("y,model\n" + "14.62,1\n" * 1000)
    assert score.main(flags) == 0
    assert capsys.readouterr().out.count("undefined") == 4


def test_odd_names_stay_text_and_inside_the_folder(tmp_path, capsys):
    names = {"a": "=1+1", "b": "<b>x</b>", "c": "[red]\x1b[31m", "d": "../x"}
    (tmp_path / "in").mkdir()
    for file in ("=1+1.csv", "...csv"):
        PLANT.drop(columns="e").rename(columns=names).to_csv(tmp_path / "in" / file, index=False)
    (tmp_path / "in/...csv").rename(tmp_path / "...csv")
    flags = ["--dataset=table", "--data=in,...csv", "--target=power", "--time=day,hour", "--ablate"]
    assert (
        run.main([*TINY_FLAGS, *flags, "--methods=recommended", "--seeds=1", "--out=deep/out"]) == 0
    )
    shown = capsys.readouterr().out
    assert "<b>x</b>" in shown and "[red]\\x1b[31m" in shown and "\x1b" not in shown
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["out"]
    ablation = read_results(tmp_path / "deep/out", "ablation.csv")
    assert {row["stream"] for row in ablation} == {"'=1+1", ".."}
    assert {"'=1+1", "../x"} <= {row["feature"] for row in ablation}


@pytest.mark.parametrize("method", ["recommended", "c"])
def test_run_predicts_as_learn_and_predict_do(tmp_path, method):
    plant = PLANT[:472].drop(columns=["d", "e"])  # seven features, like the other studies
    plant.loc[[5, 60, 99, 130, *range(200, 216)], "b"] = np.nan  # learned, and not counted
    plant.loc[[20, 300], "power"] = plant.loc[[9, 460], "site"] = None
    plant.to_csv("plant.csv", index=False)
    table = ["--dataset=table", "--data=plant.csv", *NEW_MODEL[-2:], f"--methods={method}"]
    assert run.main([*TINY_FLAGS, *table, "--first_seed=3", "--seeds=1", "--out=run"]) == 0
    stored = np.load(tmp_path / "run/plant" / method / "seed-3/predictions.npz")
    assert learned(plant[:-50], *NEW_MODEL, f"--method={method}", "--seed=3") == 0
    served = predicted(plant[-50:])
    for ours, theirs in {"prediction": "after_update", "lower": "lower", "upper": "upper"}.items():
        np.testing.assert_allclose(served[ours], stored[theirs][-50:, 0], atol=2e-3)


def test_learn_deploys_what_run_evaluates_in_context(tmp_path):
    plant = PLANT[:450].assign(heading=np.random.default_rng(0).uniform(0, 360, 450))
    plant.to_csv("plant.csv", index=False)
    context = "--context", "--holidays=DE", "--directions=heading"
    table = ["--dataset=table", "--data=plant.csv", *NEW_MODEL[-2:], "--methods=recommended"]
    assert run.main([*TINY_FLAGS, *table, *context, "--seeds=1", "--out=run"]) == 0
    stored = np.load(tmp_path / "run/plant/recommended/seed-0/predictions.npz")
    assert learned(plant[:-50], *NEW_MODEL, *context) == 0
    served = predicted(plant[-50:])["prediction"]
    np.testing.assert_allclose(served, stored["after_update"][-50:, 0], atol=2e-3)


def test_a_flag_that_cannot_act_gets_a_warning(capsys):
    flags = "--gap=1h", "--holidays=DE", "--observed=a"
    for _ in range(2):  # for a new model, and for one that goes on
        assert learned(PLANT[:200], *NEW_MODEL, *flags) == 0
        shown = capsys.readouterr().err
        for name in ("gap", "holidays", "observed", "patience"):
            assert f"Warning: --{name} has no effect" in shown
