"""Runs the code and commands of the manual as they are written."""

import json
import re

import pytest

from tests.support import ROOT, in_new_process

# In a process of its own, because an example may add to the registries.
RUN_BLOCKS = """
import json, os, shlex, sys
from experiments._cli import commands
folder, blocks = sys.argv[1:]
os.chdir(folder)
names = {"__name__": "__main__"}
for language, code in json.loads(blocks):
    if language == "python":
        exec(code, names)
        continue
    for line in code.replace("\\\\\\n", " ").splitlines():
        sys.argv = shlex.split(line)
        assert commands.main() == 0, line
"""


@pytest.mark.parametrize("page", ["own-data", "api", "extending"])
def test_the_page_runs(page, tmp_path):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)
    assert blocks
    in_new_process("-c", RUN_BLOCKS, tmp_path, json.dumps(blocks))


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
