"""Each release's flags and runnable pages. A program written against them must work for ever."""

import importlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, STORED, run_page

MANUALS = [STORED / "manual-1", STORED / "manual-2"]
FLAGS = {
    (manual.name, command): flags.split()
    for manual in MANUALS
    for command, flags in json.loads((manual / "flags.json").read_text()).items()
}


def blocks(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def examples(folder):
    return {path.name: path.read_bytes() for path in folder.glob("examples/*.*")}


def is_run_by_todays_manual(page):
    """Whether `test_docs` runs the very same blocks in their order, perhaps with new ones too."""
    today = ROOT / "docs" / page.name
    if not today.exists():
        return False
    same_files = page.stem != "extending" or examples(page.parent).items() <= examples(ROOT).items()
    return same_files and [each for each in blocks(today) if each in blocks(page)] == blocks(page)


def run_here(page):
    """In this process, whose libraries are loaded and whose programs are compiled."""
    names = {"__name__": "__main__"}
    assert blocks(page)
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            _, command, *flags = shlex.split(line)
            assert importlib.import_module(f"experiments.{command}").main(flags) == 0, line


@pytest.mark.parametrize(
    "page",
    [page for manual in MANUALS for page in sorted(manual.glob("*.md"))],
    ids=lambda page: f"{page.parent.name}-{page.stem}",
)
def test_a_page_runs_unchanged(page, in_scratch):
    if is_run_by_todays_manual(page):
        pytest.skip("today's page has all its code")
    if page.stem == "extending":  # it loads plug-ins, so it gets a process of its own
        shutil.copytree(page.parent, ".", dirs_exist_ok=True)
        run_page(page, Path.cwd())
    else:
        run_here(page)


@pytest.mark.parametrize(("manual", "command"), FLAGS)
def test_every_flag_is_still_there(manual, command, capsys):
    assert importlib.import_module(f"experiments.{command}").main(["--help"]) == 0
    shown = set(re.findall(r"^  --(\w+)", capsys.readouterr().out, re.MULTILINE))
    assert [flag for flag in FLAGS[manual, command] if not {flag, f"no{flag}"} & shown] == []
