"""Puts `report.html` together, and saves its figures and main table beside it."""

import base64
import itertools
import shlex
import warnings
from pathlib import Path

import jinja2
import matplotlib

from clearjax.core.errors import InputError, Notify
from clearjax.core.files import write_atomically
from clearjax.core.text import number
from clearjax.report import stream_charts, style, summary_charts
from clearjax.report.markup import latex_table, markdown_table
from clearjax.study.comparison import Comparison, main_table, pairs_table
from clearjax.study.results import Results

REGRESSION = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "median_absolute_error": "median AE",
    "r2": "R²",
    "generalized_r2": "generalised R²",
}
STREAMING = {
    "prequential_error": "prequential error",
    "backward_transfer": "backward transfer",
    "updates": "updates",
    "interval_coverage": "interval coverage",
    "interval_width": "interval width",
    "interval_score": "interval score",
}


def write_report(folder: Path, results: Results, notify: Notify) -> Path:
    if not results.rows:
        raise InputError(f"{folder} holds no finished unit")
    record, comparison = results.record, Comparison(results)
    examples = stream_charts.load_examples(folder, results, comparison, notify)
    charts = itertools.chain(
        summary_charts.metric_intervals(comparison),
        summary_charts.per_stream(comparison),
        summary_charts.sweep_maps(comparison),
        *(draw(examples) for draw in stream_charts.CHARTS),
        summary_charts.ablation(comparison, results.ablation),
    )
    with matplotlib.rc_context(style.RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the captions still have the name
        figures = [_saved(chart, folder / "report") for chart in charts]
    table = main_table(comparison)
    write_atomically(folder / "report" / "table.md", markdown_table(table))
    write_atomically(folder / "report" / "table.tex", latex_table(table))

    source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        record=record,
        comparison=comparison,
        main_table=table,
        pairs_table=pairs_table(comparison.main_pairs),
        regression_table=_means(comparison, REGRESSION),
        streaming_table=_means(comparison, STREAMING),
        figures=figures,
        coverages={row["settings"]["coverage"] for row in record["learners"].values()},
        has_arrays=bool(examples),
        diverged=sum(row.get("diverged", 0) > 0 for row in results.rows),
        folder=shlex.quote(str(folder)),
    )
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _saved(chart: style.Chart, folder: Path) -> dict[str, str]:
    files = style.rendered(chart.figure)
    for extension, content in files.items():
        write_atomically(folder / f"{chart.name}.{extension}", content)
    png = base64.b64encode(files["png"]).decode()
    return {"name": chart.name, "title": chart.title, "caption": chart.caption, "png": png}


def _means(comparison: Comparison, headings: dict[str, str]) -> list[list[str]]:
    def cell(method: str, metric: str) -> str:
        rows = comparison.rows[method]
        return number(comparison.mean(rows, metric)) if metric in rows[0] else "n/a"

    headings = {
        n: h for n, h in headings.items() if any(n in r[0] for r in comparison.rows.values())
    }
    lines = [
        [method, *(cell(method, name) for name in headings)] for method in comparison.ranking()
    ]
    return [["method", *headings.values()], *lines]
