"""The backtest as a study: seeds, grids, tuning, and its folder."""

import gc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.model.replay import Backtest
from experiments import backtest, report, reproduce
from tests.support import TINY, TINY_SETTINGS, hourly

PAST = hourly(26)
FLAGS = ["--data=past.csv", "--target=load", "--time=time", "--horizon=24h", "--out=out"]
FLAGS += ["--start=2024-01-21", "--noreport", *TINY_SETTINGS]

pytestmark = [
    pytest.mark.usefixtures("in_scratch"),
    pytest.mark.filterwarnings(
        "ignore:.* no effect on forecaster"
    ),  # the tiny settings of other methods
]


def replayed(data=PAST, horizon="24h", **options):
    return clearjax.backtest(data, "load", "time", horizon, start="2024-01-21", **TINY | options)


def ours(frame):
    return frame[frame["method"] == "forecaster"].reset_index(drop=True)


def test_it_needs_no_folder_and_gives_the_forecasts_of_the_command():
    study = replayed(PAST.set_index("time"), pd.Timedelta(days=1))
    assert not list(Path().iterdir())
    PAST.to_csv("past.csv", index=False)
    assert backtest.main(FLAGS) == 0
    stored = pd.read_csv("out/forecasts.csv")
    assert list(study.forecasts) == list(stored)
    np.testing.assert_allclose(study.forecasts["prediction"], stored["prediction"], rtol=1e-9)
    pd.testing.assert_frame_equal(clearjax.load_study("out").scores, study.scores)

    own = ours(stored)
    assert ours(study.results)["mae"][0] == pytest.approx(
        (own["q0.5"] - own["target"]).abs().mean()
    )
    pair = study.comparisons.iloc[0]
    errors = study.results.set_index("method")["mae"]
    assert pair["difference"] == pytest.approx(errors[pair["first"]] - errors[pair["second"]])
    assert pair["units"] == 6

    folder = study.folder
    del study
    gc.collect()
    assert not folder.exists()


def test_earlier_issues_pick_the_setting_and_later_ones_are_reported(capsys):
    options = {"grid": {"update_steps": [1, 4]}, "tune_until": "2024-01-24", "every": "12h"}
    study = replayed(seed=3, seeds=2, out="out", report=False, **options)
    results = ours(study.results)
    assert results["seed"].tolist() == [3, 4, 3, 4] and results["mae"].nunique() == 4
    best = results.groupby("update_steps")["tuning_mae"].mean().idxmin()

    alone = ours(replayed(seed=3, update_steps=best, every="12h").forecasts)
    later = alone["issued"] >= "2024-01-24"
    pd.testing.assert_frame_equal(ours(study.forecasts), alone[later].reset_index(drop=True))
    early = alone[pd.to_datetime(alone["time"]) < "2024-01-24"]
    assert results.set_index(["update_steps", "seed"])["tuning_mae"][best, 3] == pytest.approx(
        (early["q0.5"] - early["target"]).abs().mean()
    )
    assert reproduce.main(["out"]) == 0
    assert capsys.readouterr().out.endswith("identical\n")
    assert report.main(["out"]) == 0 and Path("out/report/sweep.png").exists()


def test_without_tune_until_no_reported_issue_picks_the_setting():
    for values in ([1, 4], [4, 1]):
        with pytest.warns(clearjax.UnusedOptionWarning, match="without --tune_until"):
            table = replayed(grid={"update_steps": values}).table
        assert ours(table)["setting"][0] == f"update_steps={values[0]}"


def test_set_without_a_method_is_for_ours_and_a_misspelt_one_is_named():
    by_set, by_flag = replayed(set="update_steps=1"), replayed(update_steps=1)
    pd.testing.assert_frame_equal(by_set.forecasts, by_flag.forecasts)
    assert not by_set.forecasts.equals(replayed().forecasts)
    with pytest.raises(clearjax.InputError, match="'forcaster' is not among"):
        replayed(set="forcaster:update_steps=1")


def test_the_same_command_resumes_and_any_other_starts_afresh(monkeypatch):
    PAST.to_csv("past.csv", index=False)
    replays, forecasts = [], Backtest.forecasts

    def counted(self, method, spec, seed, *more, **named):
        replays.append((method, seed))
        return forecasts(self, method, spec, seed, *more, **named)

    def seeds_replayed(*flags):
        replays.clear()
        assert backtest.main([*FLAGS, *flags]) == 0
        return sorted(seed for method, seed in replays if method == "forecaster")

    monkeypatch.setattr(Backtest, "forecasts", counted)
    Path("out").mkdir()
    for name in ("forecasts.csv", "scores.csv", "notes.txt"):  # as release 2 left it
        Path("out", name).write_text("earlier")
    assert seeds_replayed("--seeds=2") == [0, 1]
    first = Path("out/forecasts.csv").read_bytes()
    Path("out/past/forecaster/seed-1/metrics.json").unlink()
    assert seeds_replayed("--seeds=2") == [1]
    assert seeds_replayed() == [] and Path("out/forecasts.csv").read_bytes() == first
    assert len(pd.read_csv("out/results.csv")) == 5  # ours, and four simple rules

    for steps in (1, 2):
        assert seeds_replayed(f"--set=update_steps={steps}") == [0]
        assert ours(pd.read_csv("out/results.csv"))["update_steps"].tolist() == [steps]
    assert seeds_replayed() == [0] and Path("out/forecasts.csv").read_bytes() == first
    PAST.assign(load=PAST["load"] + 1).to_csv("past.csv", index=False)
    assert seeds_replayed() == [0] and Path("out/forecasts.csv").read_bytes() != first
    assert Path("out/notes.txt").read_text() == "earlier"


def test_another_study_and_the_data_are_never_overwritten(run_copy, capsys):
    PAST.to_csv("past.csv", index=False)
    assert backtest.main([*FLAGS, f"--out={run_copy}"]) == 2
    assert "holds a study" in capsys.readouterr().err
    PAST.to_csv("scores.csv", index=False)
    assert backtest.main([*FLAGS, "--data=scores.csv", "--out=."]) == 2
    assert "would overwrite the data" in capsys.readouterr().err


def test_the_crps_does_not_depend_on_the_levels_that_are_written():
    few, many = replayed(), replayed(quantiles=999)
    np.testing.assert_allclose(few.results["crps"], many.results["crps"], rtol=1e-9)
    # The mean over so many levels is all but the integral.
    np.testing.assert_allclose(few.results["crps"], 2 * many.results["pinball_loss"], rtol=0.005)
