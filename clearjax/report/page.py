"""Puts `report.html` together, and saves its figures and main table beside it."""

import base64
import shlex
import warnings
from pathlib import Path

import jinja2

from clearjax.core.files import write_atomically
from clearjax.core.text import Best
from clearjax.report import style
from clearjax.report.markup import latex_table, markdown_table
from clearjax.report.study_report import StudyReport
from clearjax.study.plugin_copies import copies_in


def write_page(report: StudyReport) -> Path:
    folder, record = report.folder, report.record
    figures, table = _saved_figures(report), report.main_table()
    write_atomically(folder / "report" / "table.md", markdown_table(table))
    write_atomically(folder / "report" / "table.tex", latex_table(table))

    named = sorted({about.get("plugin", "") for about in record["learners"].values()} - {""})
    plugins = copies_in(folder, record["plugins"]) or named
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = templates.get_template("report.html.jinja").render(
        report=report,
        record=record,
        comparison=report.compared[0],
        main_table=table,
        figures=figures,
        diverged=sum(row.get("diverged", 0) > 0 for row in report.results.rows),
        folder=shlex.quote(str(folder)),
        plugins=shlex.quote(",".join(plugins)) if plugins else "",
        is_best=lambda cell: isinstance(cell, Best),
    )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _saved_figures(report: StudyReport) -> list[dict[str, str]]:
    """Each chart is drawn in here, where the style holds, saved, and encoded for the page."""
    figures = []
    with style.applied(report.methods), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the captions still have the name
        for name, title, caption, figure in report.charts():
            files = style.rendered(figure)
            for extension, content in files.items():
                write_atomically(report.folder / "report" / f"{name}.{extension}", content)
            png = base64.b64encode(files["png"]).decode()
            figures.append({"name": name, "title": title, "caption": caption, "png": png})
    return figures
