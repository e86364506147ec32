"""A table as Markdown and LaTeX, with every cell as plain text."""

import re
from collections.abc import Callable, Sequence

from clearjax.core.text import Best

Lines = Sequence[Sequence[str]]

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break or a rule, a bare bracket would start an argument.
    "[": "{[}",
    "]": "{]}",
    "−": "$-$",
    "±": r"$\pm$",
}


def markdown_table(lines: Lines) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\`*_<>|&~$]|\](?=[(\[])", r"\\\g<0>", " ".join(cell.split()))

    header, *body = ("| " + " | ".join(_marked(line, escaped, "**{}**")) + " |" for line in lines)
    return "\n".join([header, "|" + "---|" * len(lines[0]), *body]) + "\n"


def latex_table(lines: Lines) -> str:
    def escaped(cell: str) -> str:
        return "".join(LATEX.get(character, character) for character in " ".join(cell.split()))

    header, *body = (
        " & ".join(_marked(line, escaped, r"\textbf{{{}}}")) + r" \\" for line in lines
    )
    start = ["% Needs the booktabs package.", rf"\begin{{tabular}}{{{'l' * len(lines[0])}}}"]
    end = [r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*start, r"\toprule", header, r"\midrule", *body, *end]) + "\n"


def _marked(line: Sequence[str], escaped: Callable[[str], str], bold: str) -> list[str]:
    return [(bold if isinstance(cell, Best) else "{}").format(escaped(cell)) for cell in line]
