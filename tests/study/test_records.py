import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from clearjax import InputError
from clearjax.core.files import write_atomically
from clearjax.model.versions import alone_with
from clearjax.study import record, results
from experiments import sweep
from tests.support import STORED


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "run-2", tmp_path / "run")


def test_no_changed_byte_changes_a_result_unnoticed(folder):
    def loaded():
        remarks = []
        found = results.load_results(folder, remarks.append)
        return remarks, repr(found.rows), found.record["settings"], found.record["learners"]

    random, expected = np.random.default_rng(0), loaded()
    assert expected[0] == []  # or any change would count as noticed
    files = [folder / "run.json", *folder.rglob("metrics.json")]
    for path in random.choice(files, 300):
        content = bytearray(original := path.read_bytes())
        content[random.integers(len(content))] = random.choice([*b'0123456789ae" ,\xff'])
        path.write_bytes(content)
        try:
            assert (now := loaded())[0] or now == expected
        except InputError as error:
            assert path.name in str(error)
        path.write_bytes(original)


def test_a_cut_off_record_names_its_copy(folder):
    record.write_record(folder, whole := record.read_record(folder))
    (folder / "run.json").write_text("{")
    with pytest.raises(InputError, match=r"Copy .*\.run\.json, which is sound, over it"):
        record.read_record(folder)
    shutil.copy(folder / record.COPY, folder / "run.json")
    assert record.read_record(folder) == whole


def test_the_next_job_removes_what_a_kill_left_of_its_model_alone(tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda *_: None)
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        for name in ("ours", "another"):
            write_atomically(tmp_path / name, name)
    with alone_with(tmp_path / "ours", print):
        assert [path.read_text() for path in tmp_path.glob(".*.tmp")] == ["another"]


def test_leftovers_go_and_a_read_only_file_stays(tmp_path):
    old, young = (tmp_path / f".{digit * 16}.tmp" for digit in "0f")
    old.touch(), young.touch(), os.utime(old, (0, 0))
    write_atomically(path := tmp_path / "model", "first")
    assert young.exists() and not old.exists()
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_atomically(path, "second")
    assert path.read_text() == "first"


@pytest.mark.parametrize(
    "flags",
    [
        ["--seeds=1000000000"],
        ["--encoder_widths=1000000"],
        ["--replay_buffer=1000000000"],
        ["--novelty_buffer=1000000000"],
        ["--patience=1000000000000"],
        ["--predictor_widths=8000,8000,8000"],
        ["--dataset=artificial", "--update=1e9"],
        [f"--grid={n}={','.join(map(str, range(1, 1001)))}" for n in ("patience", "max_epochs")],
    ],
)
def test_absurd_sizes_are_refused(flags, capsys):
    assert sweep.main([*flags, "--dry_run"]) == 2
    assert re.search("at most|the limits are", capsys.readouterr().err)
