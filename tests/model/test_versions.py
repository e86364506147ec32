"""What undo makes of a model's file that is damaged, gone or replaced."""

import contextlib
import hashlib
import itertools
import os
from pathlib import Path

import pytest

from clearjax import InputError
from clearjax.model import versions
from clearjax.storage import checkpoint
from experiments import describe, predict, undo
from experiments import learn as learn_command

pytestmark = pytest.mark.usefixtures("in_scratch")

MODEL, FOLDER = Path("model"), Path(".model.undo")
DAYS = [checkpoint.encode({"day": day}, None) for day in range(20)]
HARMS = {
    "cut": lambda path: os.truncate(path, 100),
    "empty": lambda path: os.truncate(path, 0),
    "garbage": lambda path: path.write_text("garbage"),
    "deleted": Path.unlink,
}


def learn(*days):
    for day in days:
        versions.replace(MODEL, DAYS[day])


def undone():
    """The day that undo restores, and whether it tells of a loss."""
    notices = []
    versions.undo(MODEL, notices.append)
    return DAYS.index(MODEL.read_bytes()), any("is lost" in str(each) for each in notices)


def copy_of(day):
    return next(copy for copy in FOLDER.iterdir() if copy.read_bytes() == DAYS[day])


@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_model_loses_no_day(harm, capsys):
    learn(0, 1, 2)
    HARMS[harm](MODEL)
    assert undo.main(["--model=model"]) == 0 and MODEL.read_bytes() == DAYS[2]
    assert capsys.readouterr() == (
        "Restored model from its last whole copy; it can go back 2 more.\n",
        "",
    )
    assert undone() == (1, False)
    HARMS[harm](MODEL)
    assert undone() == (1, False)  # and not what was taken back


def test_damaged_copies_are_skipped_with_a_warning():
    learn(0, 1, 2, 3, 4)
    for path in (MODEL, copy_of(4), copy_of(2)):
        HARMS["cut"](path)
    assert [undone(), undone(), undone()] == [(3, True), (1, True), (0, False)]


def test_a_new_model_keeps_the_versions_of_the_old_one():
    learn(*range(12))
    MODEL.unlink()
    learn(12, 13)
    assert len(list(FOLDER.iterdir())) == versions.KEPT + 1
    assert [undone()[0] for _ in range(versions.KEPT)] == list(range(12, 2, -1))


def test_another_model_put_in_its_place_leads_to_no_wrong_version():
    learn(0, 1)
    MODEL.write_bytes(DAYS[10])
    learn(11)
    assert undone() == (10, False) and copy_of(0) and copy_of(1)
    with pytest.raises(InputError, match="no earlier version"):
        undone()


@pytest.mark.parametrize("harmed", [False, True])
def test_the_folder_of_release_2(harmed):
    FOLDER.mkdir()
    for day in range(3):
        copy = FOLDER / hashlib.sha256(DAYS[day + 1]).hexdigest()[:32]
        copy.write_bytes(DAYS[day])
        os.utime(copy, (day, day))
    MODEL.write_bytes(DAYS[3])
    if harmed:
        HARMS["cut"](MODEL)
    else:
        learn(4)
        assert undone() == (3, False)
    assert [undone(), undone(), undone()] == [(2, harmed), (1, False), (0, False)]


def test_a_learn_reads_no_copy(monkeypatch):
    learn(*range(12))
    read, original = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or original(path))
    learn(12)
    assert read == [MODEL]


@pytest.mark.parametrize("job", ["learn", "undo"])
@pytest.mark.parametrize("allowed", range(7))
def test_a_kill_and_then_a_cut(job, allowed, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(change):
        def changed(*arguments, **options):
            if next(changes) >= allowed:
                raise Killed
            return change(*arguments, **options)

        return changed

    learn(0, 1, 2)
    changes = itertools.count()
    with monkeypatch.context() as patch, contextlib.suppress(Killed):
        for name in ("replace", "unlink"):
            patch.setattr(os, name, dying(getattr(os, name)))
        learn(3) if job == "learn" else undone()
    in_service = DAYS.index(MODEL.read_bytes())
    HARMS["cut"](MODEL)
    day, told = undone()
    assert day == in_service or (told and day == in_service - 1)
    assert undone() == (day - 1, False)


@pytest.mark.parametrize("harm", ["cut", "deleted"])
def test_each_job_points_to_undo(harm, capsys):
    learn(0, 1)
    HARMS[harm](MODEL)
    for job, flags in (
        (learn_command, ["--data=day.csv"]),
        (predict, ["--out=out.csv"]),
        (describe, []),
    ):
        assert job.main(["--model=model", *flags]) != 0
        assert "`clearjax undo` restores" in capsys.readouterr().err
