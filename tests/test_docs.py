"""Runs the code and commands of the manual as they are written."""

import re

import pytest

from tests.support import ROOT, run_page


@pytest.mark.parametrize("page", ["own-data", "api", "extending"])
def test_the_page_runs(page, tmp_path):
    run_page(ROOT / "docs" / f"{page}.md", tmp_path)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
