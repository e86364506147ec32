"""A folder that is moved or shared, and data that changes under the same code."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import clearjax
from clearjax import plugins
from clearjax.core import user_code
from clearjax.core.imports import BESIDE
from clearjax.methods import METHODS
from clearjax.metrics.regression import MEASURES
from experiments import reproduce, run
from tests.support import (
    EVALUATION,
    TINY_FLAGS,
    UPDATE,
    WARMUP,
    drifting,
    read_results,
    write_farm,
)

PLUGIN = """from pathlib import Path
import clearjax
import shifts

HERE = Path(__file__).parent

class Level(clearjax.Learner):
    on_host = True  # so that nothing is compiled for it
    def warm_up(self, key, rows):
        from parts.scales import scale
        assert HERE.is_dir() and __name__
        return scale() * rows.y.mean(axis=0) + shifts.shift()
    def predict(self, state, x):
        return {"predictor": state + 0 * x[:, :1]}

clearjax.register_method("level", Level())
clearjax.register_metric("bias", lambda y, mean: (mean - y).mean() + 0 * len(__file__))
"""
FILES = {
    "mine.py": PLUGIN,
    "shifts.py": "import os\nHERE = os.path.dirname(__file__)\ndef shift(): return bool(HERE)",
    "parts/__init__.py": "",
    "parts/scales.py": "from .numbers import TWO\ndef scale(): return TWO\n",
    "parts/numbers.py": "TWO = 2\n",
}
FLAGS = [*TINY_FLAGS, "--methods=level", "--plugin=mine.py", "--data=data/north.csv", "--out=out"]


def forget():
    """As a new process has it."""
    for registry, name in ((METHODS, "level"), (MEASURES, "bias")):
        registry.pop(name, None)
    for name in ("shifts", "parts", "parts.scales", "parts.numbers"):
        sys.modules.pop(name, None)
    for remembered in (plugins.LOADED, BESIDE.imported, user_code._REPLACED):
        remembered.clear()


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for name, text in (FILES | {"unrelated.py": "", "data/notes.txt": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    write_farm(folder / "data/north.csv")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)  # as `python -m` has the working folder
    yield folder
    forget()


def test_a_moved_project_reproduces_and_resumes(project, tmp_path, monkeypatch, capsys):
    assert run.main(FLAGS) == 0
    monkeypatch.chdir(tmp_path)
    moved = project.rename(tmp_path / "elsewhere")
    assert reproduce.main([str(moved / "out"), f"--plugin={moved / 'mine.py'}"]) == 0
    shown = capsys.readouterr().out
    assert shown.endswith("identical\n") and "has changed" not in shown
    monkeypatch.chdir(moved)
    assert run.main(FLAGS) == 0
    assert "3 of 3 units are already finished" in capsys.readouterr().err


def test_a_shared_folder_has_its_plugin_and_runs_it_only_if_asked(project, tmp_path, capsys):
    assert run.main(FLAGS) == 0
    shared = shutil.move(project / "out", tmp_path / "shared folder")
    (copy,) = shared.glob("plugins/*")
    assert {str(file.relative_to(copy)): file.read_text() for file in copy.rglob("*.py")} == FILES
    (project / "shifts.py").write_text("def shift(): return 9.0\n")
    data = shutil.move(project / "data/north.csv", tmp_path / "lost.csv")
    forget()

    assert len(clearjax.load_study(shared).results) == 3
    assert reproduce.main([str(shared)]) == 2
    assert "level" not in METHODS and "shifts" not in sys.modules
    _, _, *arguments = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert reproduce.main(arguments) == 2
    assert str(project / "data/north.csv") in capsys.readouterr().err
    data.rename(shared / "north.csv")
    assert reproduce.main(arguments) == 0
    shown = capsys.readouterr().out
    assert shown.endswith("identical\n") and "has changed" not in shown


def test_an_edited_import_is_seen_and_copied_in_the_same_process(project, capsys):
    assert run.main(FLAGS) == 0
    before = read_results(project / "out")
    (project / "shifts.py").write_text("def shift(): return 9.0\n")
    assert reproduce.main(["out", "--plugin=mine.py"]) == 1
    assert "The folder has a copy" in capsys.readouterr().out
    assert run.main(FLAGS) == 0
    assert read_results(project / "out") != before
    (entry,) = json.loads(Path("out/run.json").read_text())["plugins"]
    assert "9.0" in Path("out", entry["copy"]).with_name("shifts.py").read_text()


def test_a_plugin_that_the_study_does_not_use_is_not_shared(project):
    Path("private.py").write_text(PLUGIN.replace('"level"', '"other"').rpartition("clearjax.")[0])
    plugins.load_plugins(["private.py", "mine.py"])
    assert run.main([flag for flag in FLAGS if "plugin" not in flag]) == 0
    copies = {file.name for file in project.glob("out/plugins/*/*.py")}
    assert copies == {"mine.py", "shifts.py"}


def test_a_folder_with_the_hashes_of_release_2_resumes_and_then_travels(project, tmp_path, capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(user_code, "_places", lambda things: None)
        assert run.main(FLAGS) == 0
    forget()
    assert reproduce.main(["out", "--plugin=mine.py"]) == 0
    assert run.main([*FLAGS, "--seeds=4"]) == 0
    assert len(json.loads(Path("out/run.json").read_text())["rehashed"]) == 2
    forget()
    moved = shutil.copytree(project, tmp_path / "elsewhere")
    assert reproduce.main([str(moved / "out"), f"--plugin={moved / 'mine.py'}"]) == 0
    shown = capsys.readouterr()
    assert "3 of 4 units are already finished" in shown.err
    assert "Computed 4 units" in shown.out and "has changed" not in shown.out + shown.err


@pytest.mark.parametrize("protocol", [{}, {"protocol": "tasks", "tasks": 2}])
def test_other_numbers_from_the_same_code_are_refused(protocol, tmp_path, capsys):
    def from_files(seed):
        table = np.load(tmp_path / f"{seed}.npy")
        return table[:, :-1], table[:, -1]

    tables = [np.hstack(drifting(seed=seed)) for seed in range(3)]
    for seed, table in enumerate(tables):
        np.save(tmp_path / f"{seed}.npy", table)
    clearjax.register_dataset("mine", from_files)
    sizes = {"warmup": WARMUP, "update": UPDATE, "evaluation": EVALUATION}
    options = {"dataset": "mine", "methods": "mean", "out": tmp_path / "out", "report": False}
    options |= protocol or sizes
    clearjax.run_study(seeds=2, **options)

    tables[1][-1, -1] += 1e-4  # one target of one seed, which the next command does not run
    np.save(tmp_path / "1.npy", tables[1])
    with pytest.raises(clearjax.InputError, match=r"mine: other data, by its hash for seed\(s\) 1"):
        clearjax.run_study(first_seed=2, seeds=1, **options)
    assert reproduce.main([str(tmp_path / "out")]) == 1
    assert "mine: other data" in capsys.readouterr().out

    np.save(tmp_path / "1.npy", np.hstack(drifting(seed=1)))
    assert len(clearjax.run_study(first_seed=2, seeds=1, **options).results) == 3
