import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from clearjax.methods import ALIASES, BUILT_IN, METHODS
from clearjax.runtime import compiling
from clearjax.runtime.group import Group
from clearjax.storage import checkpoint
from experiments import run
from experiments._cli import command
from tests.support import ROOT, TINY_FLAGS, read_results, same_bits, write_farm


def tiny_run(folder, *flags):
    return run.main([*TINY_FLAGS, f"--out={folder}", *flags])


def arrays(unit, name):
    return checkpoint.load(unit / f"{name}.npz").arrays


def test_results_follow_from_the_stored_predictions(finished_run):
    rows = [row for row in read_results(finished_run) if row["head"] == "predictor"]
    assert {row["method"] for row in rows} >= {"baseline", "a", "b", "c", "recommended"}
    for row in rows:
        stored = arrays(
            finished_run / row["stream"] / row["method"] / f"seed-{row['seed']}", "predictions"
        )
        early, late = (
            (stored[n] - stored["target"]) ** 2 for n in ("after_warmup", "after_update")
        )
        before, after = early[:100].mean(), late[:100].mean()
        expected = {
            "prediction_error": late[400:].mean(),
            "fitting_error": late[:400].mean(),
            "warmup_before": before,
            "warmup_after": after,
        }
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-4)
        if row["method"] in ("baseline", "a"):
            assert row["forgetting_ratio"] == ""
        else:
            ratio = max(0, after - before) / before
            assert float(row["forgetting_ratio"]) == pytest.approx(ratio, abs=1e-4)


def test_a_b_and_c_share_their_warm_up_and_seeds_do_not(finished_run):
    def weights(unit):
        return arrays(finished_run / "la_haute_borne" / unit, "warmup")["state/weights/predictor"]

    assert same_bits([weights("a/seed-1")] * 2, [weights("b/seed-1"), weights("c/seed-1")])
    assert not same_bits(weights("a/seed-1"), weights("a/seed-2"))


def test_a_finished_run_is_only_shown(run_copy, capsys, monkeypatch):
    monkeypatch.setattr(Group, "apply", None)
    assert tiny_run(run_copy) == 0
    shown = capsys.readouterr().out
    assert shown.index("prediction error") < shown.index("fitting error")
    assert "n/a" in shown and "±" in shown and str(run_copy) in shown
    assert "(paired difference -" in shown.splitlines()[-1] and "needs 9 seeds" in shown


def test_it_resumes_after_warm_up(run_copy, finished_run, monkeypatch):
    for name in ("metrics.json", "update.npz", "trace.npz", "predictions.npz"):
        (run_copy / "la_haute_borne/c/seed-1" / name).unlink()
    monkeypatch.setattr(Group, "warm_up", None)
    assert tiny_run(run_copy) == 0
    assert read_results(run_copy) == read_results(finished_run)


@pytest.mark.parametrize("name", ["warmup.npz", "update.npz", "metrics.json"])
def test_a_damaged_file_is_named_and_recomputed(run_copy, capsys, name):
    path = run_copy / "la_haute_borne/b/seed-2" / name
    content = path.read_bytes()
    path.write_bytes(content[:-30])
    assert tiny_run(run_copy) == 0
    assert f"{path} is damaged" in capsys.readouterr().err
    assert re.sub(timed := rb'"(seconds|sha256)": .*', b"", path.read_bytes()) == re.sub(
        timed, b"", content
    )


def test_more_seeds_and_methods_extend_a_run(finished_run, tmp_path):
    assert tiny_run(tmp_path, "--methods=baseline,a", "--seeds=1", "--first_seed=1") == 0
    assert tiny_run(tmp_path) == 0
    assert read_results(tmp_path) == read_results(finished_run)
    assert json.loads((tmp_path / "run.json").read_text())["seeds"] == [0, 1, 2]


def test_other_settings_are_refused_by_name(run_copy, capsys):
    before = (run_copy / "run.json").read_bytes()
    assert tiny_run(run_copy, "--patience=9", "--lanes=4") == 2
    message = capsys.readouterr().err
    assert "patience: 2 there, 9 here" in message and "lanes: 2 there, 4 here" in message
    assert (run_copy / "run.json").read_bytes() == before


def test_data_is_told_by_content_not_by_path(tmp_path, capsys):
    write_farm(tmp_path / "farm.csv")
    flags = ["--methods=a", "--seeds=1"]
    assert tiny_run(tmp_path / "out", f"--data={tmp_path}/farm.csv", *flags) == 0
    (tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "farm.csv", tmp_path / "moved")
    assert tiny_run(tmp_path / "out", f"--data={tmp_path}/moved", *flags) == 0
    write_farm(tmp_path / "moved/farm.csv", seed=1)
    assert tiny_run(tmp_path / "out", f"--data={tmp_path}/moved", *flags) == 2
    assert "stream farm: other data" in capsys.readouterr().err


def test_each_configuration_gets_its_own_default_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for flag in ("--seeds=1", "--seeds=2", "--patience=1"):
        assert run.main([*TINY_FLAGS, "--methods=a", flag]) == 0
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_evaluation_rows_change_no_state(tmp_path):
    write_farm(tmp_path / "first.csv")
    lines = (tmp_path / "first.csv").read_text().splitlines()
    changed = [line.rsplit(",", 8)[0] + ",0.9" * 8 for line in lines[401:]]
    (tmp_path / "second.csv").write_text("\n".join(lines[:401] + changed))
    out = tmp_path / "out"
    assert tiny_run(out, f"--data={tmp_path}", "--seeds=1") == 0
    units = list((out / "first").glob("*/seed-0"))
    assert len(units) == 5
    for unit in units:
        twin = out / "second" / unit.parent.name / "seed-0"
        assert same_bits(arrays(unit, "update"), arrays(twin, "update"))
        assert not same_bits(arrays(unit, "predictions"), arrays(twin, "predictions"))


def test_a_gate_that_never_fires_forgets_exactly_nothing(tmp_path):
    assert tiny_run(tmp_path, "--methods=c", "--threshold_factor=1e9") == 0
    assert {(r["updates"], r["forgetting_ratio"]) for r in read_results(tmp_path)} == {("0", "0.0")}


def test_divergence_is_reported(tmp_path, capsys):
    assert tiny_run(tmp_path, "--methods=b", "--learning_rate=1e20", "--seeds=1") == 1
    assert "Diverged: la_haute_borne, b, seed 0" in capsys.readouterr().err
    errors = [float(row["prediction_error"]) for row in read_results(tmp_path)]
    assert len(errors) == 2 and np.isfinite(errors).all()


def test_a_longer_artificial_stream_needs_no_more_state_or_compilations(tmp_path):
    flags = ["--dataset=artificial", "--methods=c", "--seeds=1"]
    assert tiny_run(tmp_path / "short", *flags, "--update=1000") == 0
    programs = set(compiling.PROGRAMS)
    assert tiny_run(tmp_path / "long", *flags, "--update=100000") == 0
    (short,), (long,) = read_results(tmp_path / "short"), read_results(tmp_path / "long")
    assert (short["head"], short["state_bytes"]) == ("autoencoder", long["state_bytes"])
    new = {key[0].__name__ for key in compiling.PROGRAMS.keys() - programs}
    of_whole_streams = {"_outputs", "_block_errors", "_score", "_score_prequential"}
    assert new == of_whole_streams | {"network_probes_in_turn"}  # which reads more rows here


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--dataset=solar", "unknown dataset 'solar'"),
        ("--methods=d", "unknown method 'd'"),
        ("--reference=d", "unknown method 'd'"),
        ("--label_delay=300", "label_delay must be below the 300 update rows"),
        ("--seeds=0", "seeds must be at least 1"),
        ("--seeds=1.5", "seeds must be a whole number"),
        ("--learning_rate=nan", "learning_rate must be a finite number"),
        ("--fisher=full", "fisher must be one of exact, empirical"),
        ("--sedes=2", "Did you mean: seeds"),
        ("--data=absent.csv", "absent.csv does not exist"),
        ("--update=20000", "has 17,262 usable rows"),
        ("wind", "unexpected argument 'wind'"),
    ],
)
def test_bad_flags_get_a_short_message_and_write_nothing(tmp_path, capsys, flag, cause):
    assert tiny_run(tmp_path / "out", flag) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_help_shows_our_flags_only(capsys):
    assert run.main(["--help"]) == 0
    shown = capsys.readouterr().out
    assert "--novelty_buffer=1000" in shown and "pdb" not in shown and "chex" not in shown


@pytest.mark.parametrize("method", ["recommended", "mean", "linear", "trees"])
def test_methods_that_need_a_target_say_so(tmp_path, capsys, method):
    assert tiny_run(tmp_path, "--dataset=artificial", f"--methods={method}") == 2
    assert f"{method} needs a target" in capsys.readouterr().err


def test_generalized_r2_against_a_method_and_by_ablation(run_copy):
    assert tiny_run(run_copy, "--methods=recommended", "--reference=a", "--ablate") == 0
    rows = {(r["method"], r["seed"]): r for r in read_results(run_copy) if r["head"] == "predictor"}
    errors = [float(rows[method, "1"]["prediction_error"]) for method in ("recommended", "a")]
    assert float(rows["recommended", "1"]["generalized_r2"]) == 1 - errors[0] / errors[1]
    ablation = [r for r in read_results(run_copy, "ablation.csv") if r["method"] == "recommended"]
    assert len(ablation) == 7 * 3
    worst_loss = max(ablation, key=lambda row: float(row["generalized_r2"]))
    assert worst_loss["feature"].startswith("wind_")
    for row in ablation:
        assert row["error_with"] == rows["recommended", row["seed"]]["prediction_error"]


def test_no_prediction_depends_on_a_label_that_has_not_arrived(tmp_path):
    values = write_farm(tmp_path / "first.csv")
    lines = (tmp_path / "first.csv").read_text().splitlines()
    changed = [line.rsplit(",", 1)[0] + ",0.01" for line in lines[1 + 249 :]]
    (tmp_path / "second.csv").write_text("\n".join(lines[: 1 + 249] + changed))
    out = tmp_path / "out"
    flags = ["--methods=recommended", "--seeds=1", "--label_delay=24"]
    assert tiny_run(out, f"--data={tmp_path}", *flags) == 0
    first, second = (arrays(out / s / "recommended/seed-0", "trace") for s in ("first", "second"))
    # Row 249 ends a refit, so it moves the prediction of row 249 + 24 + 1 and none before it.
    for name in ("prediction", "lower", "upper"):
        assert np.isnan(first[name][:24]).all()
        assert 100 + 24 + np.flatnonzero(first[name][24:] != second[name][24:])[0] == 274
    expected = np.mean((first["prediction"][24:, 0] - values[124:400, -1]) ** 2)
    assert float(read_results(out)[0]["prequential_error"]) == pytest.approx(expected, rel=1e-4)


def test_the_error_matrix_runs_from_warm_up_to_the_final_model(finished_run):
    row = next(row for row in read_results(finished_run) if row["method"] == "c")
    matrix = arrays(finished_run / "la_haute_borne/c/seed-0", "trace")["predictor/block_errors"]
    before, after, unseen, transfer = (
        float(row[name])
        for name in ("warmup_before", "warmup_after", "prediction_error", "backward_transfer")
    )
    assert [matrix[0, 0], matrix[1, 0], matrix[1, 2]] == pytest.approx(
        [before, after, unseen], 1e-4
    )
    assert transfer == pytest.approx(before - after, abs=1e-6)


def test_a_setting_that_a_method_ignores_is_no_part_of_its_units(run_copy, capsys, monkeypatch):
    monkeypatch.setattr(Group, "apply", None)
    assert tiny_run(run_copy, "--methods=a,b", "--ewc_gamma=0.5", "--basis_size=99") == 0
    assert tiny_run(run_copy, "--methods=c", "--ewc_gamma=0.5") == 2
    assert "ewc_gamma: 0.9 there, 0.5 here" in capsys.readouterr().err


def test_two_revisions_are_never_mixed(run_copy, finished_run, capsys, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "c", replace(METHODS["c"], revision=99))
    monkeypatch.setitem(METHODS, "c", BUILT_IN["c"])
    before = (run_copy / "run.json").read_bytes()
    assert tiny_run(run_copy, "--methods=c", "--seeds=4") == 2
    assert "this is revision 99. Their results are never mixed" in capsys.readouterr().err
    assert (run_copy / "run.json").read_bytes() == before
    assert tiny_run(run_copy) == 0 and read_results(run_copy) == read_results(finished_run)

    # As when the shards of two releases are copied over each other.
    other = run_copy.with_name("other")
    assert tiny_run(other, "--methods=c", "--first_seed=3", "--seeds=1") == 0
    shutil.copytree(other / "la_haute_borne", run_copy / "la_haute_borne", dirs_exist_ok=True)
    assert tiny_run(run_copy) == 0 and read_results(run_copy) == read_results(finished_run)
    assert "1 unit(s) of c are from other code or another revision" in capsys.readouterr().err


def test_a_folder_stays_with_its_learner_when_the_alias_moves(run_copy, monkeypatch):
    learner = ALIASES["recommended"]
    monkeypatch.setitem(ALIASES, "recommended", "b")
    assert tiny_run(run_copy, "--methods=recommended", "--seeds=4") == 0
    record = json.loads((run_copy / "run.json").read_text())
    assert record["learners"]["recommended"]["learner"] == learner
    assert len({r["updates"] for r in read_results(run_copy) if r["method"] == "recommended"}) == 1


def test_ctrl_c_reaches_a_python_caller_and_ends_only_a_program(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Group, "warm_up_foundations", interrupted)
    monkeypatch.setattr(os, "_exit", sys.exit)
    monkeypatch.setattr(command, "take_over_process", lambda: None)
    with pytest.raises(KeyboardInterrupt):
        tiny_run(tmp_path)
    with pytest.raises(SystemExit, match="130"):
        run.main.as_program([*TINY_FLAGS, f"--out={tmp_path}"])


def test_a_closed_pipe_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    program = [sys.executable, "-m", "experiments.run", "--help"]
    done = subprocess.run(program, cwd=ROOT, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")
