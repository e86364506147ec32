import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from clearjax.methods import specify
from clearjax.runtime import compiling
from clearjax.runtime.group import Group
from clearjax.study import cluster, runner
from experiments import reproduce, run, sweep
from tests.support import ROOT, TINY, TINY_FLAGS, read_results, write_farm

UNREAD = tuple(f"--{name}=" for name in TINY.keys() - specify("c", {}).settings.keys())
SWEEP = [
    *(flag for flag in TINY_FLAGS if not flag.startswith(UNREAD)),
    *("--methods=b,c", "--seeds=8"),
    *("--grid=threshold_factor=0.5,0.95", "--grid=novelty_buffer=20,40"),
]
UNITS = 2 * 8 * 4


def swept(folder, *flags):
    return sweep.main([*SWEEP, f"--out={folder}", *flags])


def finished(folder):
    return len(list(folder.rglob("metrics.json")))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    assert swept(folder) == 0
    assert finished(folder) == UNITS and not list(folder.rglob("*.npz"))
    return folder


def test_a_cell_equals_a_run(expected, finished_run):
    rows = read_results(expected)
    cell = [
        r for r in rows if (r.pop("threshold_factor"), r.pop("novelty_buffer")) == ("0.95", "40")
    ]
    alone = [row for row in read_results(finished_run) if row["method"] in ("b", "c")]
    assert [row for row in cell if int(row["seed"]) < 3] == alone


def test_two_shards(expected, tmp_path):
    assert swept(tmp_path, "--shard=1/2") == 0
    assert finished(tmp_path) == UNITS / 2
    assert swept(tmp_path, "--shard=0/2") == 0
    assert read_results(tmp_path) == read_results(expected)


def test_two_dask_workers(expected, tmp_path):
    assert swept(tmp_path, "--workers=2", "--keep_arrays") == 0
    assert read_results(tmp_path) == read_results(expected)
    assert len(list(tmp_path.rglob("update.npz"))) == UNITS
    assert len(json.loads((tmp_path / "run.json").read_text())["workers"]) == 1


def test_dask_workers_killed_at_the_start_and_midway(expected, tmp_path):
    def die(moment):
        (tmp_path / moment).touch()
        os.kill(os.getpid(), signal.SIGKILL)

    def die_when_asked(dask_worker):
        dask_worker.handlers["run"] = lambda **_: die("asked")

    def die_with_results_unsent():
        from clearjax.study.runner import Runner

        compute = Runner._compute
        Runner._compute = lambda *arguments: (compute(*arguments), die("midway"))

    with cluster.connect("", 2) as client:
        first, second = client.nthreads()
        client.run(die_when_asked, workers=[first])
        client.run(die_with_results_unsent, workers=[second])
        assert swept(tmp_path / "out", f"--scheduler={client.scheduler.address}") == 0
    assert (tmp_path / "asked").exists() and (tmp_path / "midway").exists()
    assert read_results(tmp_path / "out") == read_results(expected)


KILLED_AFTER_A_UNIT = """
import os, signal
from experiments import sweep
replace = os.replace
def replace_and_die(source, target):
    replace(source, target)
    if os.path.basename(target) == "metrics.json":
        os.kill(os.getpid(), signal.SIGKILL)
os.replace = replace_and_die
sweep.main.as_program()
"""


def test_killed_and_resumed(expected, tmp_path):
    command = [sys.executable, "-c", KILLED_AFTER_A_UNIT, *SWEEP, f"--out={tmp_path}"]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL
    assert 0 < finished(tmp_path) < UNITS
    assert swept(tmp_path) == 0
    assert read_results(tmp_path) == read_results(expected)


def test_new_grid_values_cost_no_compilation_and_share_a_warm_up(
    expected, tmp_path, monkeypatch, capsys
):
    folder, more = shutil.copytree(expected, tmp_path / "more"), "--grid=threshold_factor=2,5e-1"
    assert swept(folder, more, "--dry_run") == 0
    assert "96 units, 32 to compute" in capsys.readouterr().out and finished(folder) == UNITS

    programs, warmed, warm_up = len(compiling.PROGRAMS), [], Group.warm_up_foundations
    monkeypatch.setattr(
        Group, "warm_up_foundations", lambda g, s, r: warmed.extend(s) or warm_up(g, s, r)
    )
    assert swept(folder, more) == 0
    assert (finished(folder), sorted(warmed), len(compiling.PROGRAMS)) == (
        96,
        [*range(8)],
        programs,
    )


def test_a_failure_is_recorded_and_tried_again(expected, tmp_path, monkeypatch):
    compute = runner.Runner._compute

    def fail_on_b(self, batch, lanes, later):
        if batch.units[0].method == "b":
            raise MemoryError("no room")
        return compute(self, batch, lanes, later)

    with monkeypatch.context() as patch:
        patch.setattr(runner.Runner, "_compute", fail_on_b)
        assert swept(tmp_path) == 1
    causes = [
        json.loads(path.read_text())["cause"][-20:] for path in tmp_path.rglob("failure.json")
    ]
    assert causes == ["MemoryError: no room"] * (UNITS // 2) and finished(tmp_path) == UNITS / 2
    assert swept(tmp_path) == 0 and not list(tmp_path.rglob("failure.json"))
    assert read_results(tmp_path) == read_results(expected)


def test_out_of_memory_the_folder_goes_on_narrower_and_can_be_reproduced(
    tmp_path, monkeypatch, capsys
):
    compute = runner.Runner._compute

    def fail_when_wide(self, batch, lanes, later):
        if lanes.width > 2:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return compute(self, batch, lanes, later)

    flags = [*TINY_FLAGS, "--methods=a", f"--out={tmp_path}"]
    with monkeypatch.context() as patch:
        patch.setattr(runner.Runner, "_compute", fail_when_wide)
        assert sweep.main([*flags, "--lanes=4"]) == 0
    assert "Memory ran out at 4 lanes" in capsys.readouterr().err and finished(tmp_path) == 3
    assert sweep.main([*flags, "--lanes=2", "--seeds=4"]) == 0 and finished(tmp_path) == 4
    assert reproduce.main([str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith("identical\n")


def test_a_diverged_cell_shows_in_the_results_and_the_exit_status(tmp_path):
    flags = [*TINY_FLAGS, "--methods=b", "--grid=learning_rate=0.02,1e20", f"--out={tmp_path}"]
    assert sweep.main(flags) == 1
    diverged = {(row["learning_rate"], row["diverged"] != "0") for row in read_results(tmp_path)}
    assert diverged == {("0.02", False), ("1e+20", True)}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--grid=seeds=1,2", "not 'seeds'"),
        ("--grid=patience", "looks like FLAG=V1"),
        ("--grid=patience=1,x", "patience must be a whole number"),
        ("--shard=2/2", "I from 0 to N-1"),
    ],
)
def test_bad_flags(tmp_path, capsys, flag, cause):
    assert swept(tmp_path, flag) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("name", ["gate_study", "wind_study"])
def test_the_ready_studies_parse(name, tmp_path, capsys):
    flags = [f"--flagfile={ROOT}/experiments/{name}.flags", "--dry_run", f"--out={tmp_path}/out"]
    assert sweep.main(flags) == 0
    shown = capsys.readouterr()
    assert "to compute" in shown.out and not (tmp_path / "out").exists()
    assert "has no effect" not in shown.err


def test_reproduce_passes_an_untouched_sweep(expected, capsys):
    assert reproduce.main([str(expected)]) == 0
    shown = capsys.readouterr()
    assert shown.out.endswith("identical\n") and "has no effect" not in shown.err


def test_reproduce_catches_a_changed_result_and_changed_data(tmp_path, capsys):
    farm, out = tmp_path / "farm.csv", tmp_path / "out"
    value = write_farm(farm)[7, 2]
    assert run.main([*TINY_FLAGS, "--methods=c", f"--data={farm}", f"--out={out}"]) == 0
    original, error = (out / "results.csv").read_text(), read_results(out)[2]["fitting_error"]

    for factor, status, verdict in [
        (1, 0, "identical"),
        (1 + 1e-7, 0, "within tolerance"),
        (1.001, 1, "different"),
    ]:
        (out / "results.csv").write_text(original.replace(error, str(float(error) * factor)))
        assert reproduce.main([str(out)]) == status
        assert (shown := capsys.readouterr().out).endswith(f"\n{verdict}\n")
    assert f"farm, c, 1, predictor, fitting_error: {float(error) * 1.001} then" in shown

    (out / "results.csv").write_text(original)
    farm.write_text(farm.read_text().replace(str(value), "0.5"))
    assert reproduce.main([str(out)]) == 1
    assert "stream farm: other data" in capsys.readouterr().out


def test_a_method_that_ignores_an_axis_is_computed_once_and_keeps_its_rows(tmp_path, capsys):
    flags = [*TINY_FLAGS, "--methods=a,c", "--seeds=1", "--grid=ewc_gamma=0,0.5,1"]
    assert sweep.main([*flags, f"--out={tmp_path}"]) == 0
    assert "4 units, 4 to compute" in capsys.readouterr().out and finished(tmp_path) == 4
    rows = [r for r in read_results(tmp_path) if (r["method"], r["head"]) == ("a", "predictor")]
    assert [row.pop("ewc_gamma") for row in rows] == ["0.0", "0.5", "1.0"]
    assert rows[0] == rows[1] == rows[2]
