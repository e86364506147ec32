"""Rules for the package's source that the linters do not check."""

import ast
from collections import Counter

import pytest

import clearjax
from tests.support import ROOT

pytestmark = pytest.mark.quick

SOURCES = {path: ast.parse(path.read_bytes()) for path in sorted((ROOT / "clearjax").rglob("*.py"))}


def nodes(kind):
    for path, tree in SOURCES.items():
        for node in ast.walk(tree):
            if isinstance(node, kind):
                yield path, node


def test_each_class_has_a_name_of_its_own():
    counts = Counter(node.name.lstrip("_") for _, node in nodes(ast.ClassDef))
    assert counts["Learner"] == 1
    assert {name for name, count in counts.items() if count > 1} == set()


def test_the_library_imports_a_name_from_where_it_is_defined():
    """The top level loads its names on first use, so import-linter sees no circle through it."""
    through_the_top = [
        f"{path.relative_to(ROOT)}: {alias.name}"
        for path, node in nodes(ast.ImportFrom)
        if node.module == "clearjax"
        for alias in node.names
        if alias.name in clearjax._HOMES
    ]
    assert through_the_top == []
