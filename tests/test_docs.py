"""Runs the code and commands of the manual as they are written."""

import re
import shutil

import pytest

from tests.support import ROOT, run_page


@pytest.mark.parametrize(
    "page",
    [
        "own-data",
        "forecasting",
        "totals",
        "weather-runs",
        "explanations",
        "operation",
        "api",
        "extending",
        "paper",
    ],
)
def test_the_page_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    run_page(ROOT / "docs" / f"{page}.md", tmp_path, **({"XLA_FLAGS": ""} if page == "api" else {}))


def test_the_tutorial_shows_each_example_as_it_is():
    shown = re.findall(
        r"```py\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.DOTALL
    )
    files = [path.read_text("utf-8").split('"""\n\n', 1)[1] for path in ROOT.glob("examples/*.py")]
    assert files and sorted(shown) == sorted(files)


def test_links_lead_somewhere():
    links = [
        (page, path, anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert any(anchor for _, _, anchor in links)
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [h.lower().replace(" ", "-") for h in headings], (page.name, anchor)
