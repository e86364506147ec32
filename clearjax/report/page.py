"""Puts `report.html` together, and saves its figures and main table beside it."""

import itertools
import shlex
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.files import write_atomically
from clearjax.core.notices import Notify
from clearjax.core.text import number
from clearjax.report import (
    pages,
    stream_charts,
    style,
    summary_charts,
    sweep_charts,
    training_charts,
)
from clearjax.report.markup import latex_table, markdown_table
from clearjax.study.comparison import (
    Comparison,
    by_condition,
    comparisons,
    main_table,
    pairs_table,
    scored_rows,
)
from clearjax.study.results import Results, with_seconds
from clearjax.study.unit_files import folder_name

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
    "recovery_rows": "rows to recover",
    "updates": "updates",
    "seconds": "seconds",
    "interval_coverage": "interval coverage",
    "interval_width": "interval width",
    "interval_score": "interval score",
}


def write_report(folder: Path, results: Results, notify: Notify) -> Path:
    if not results.rows:
        raise InputError(f"{folder} holds no finished unit")
    results = with_seconds(results)
    record, compared = results.record, comparisons(results)
    examples = stream_charts.load_examples(folder, results, compared[0], notify)
    along_stream = (chart for draw in stream_charts.CHARTS for chart in draw(examples))
    charts = itertools.chain(
        *(_under(c, summary_charts.metric_intervals(c)) for c in compared),
        *(_under(c, summary_charts.per_stream(c)) for c in compared),
        sweep_charts.sweep(Comparison(record, scored_rows(results))),
        _under(compared[0], along_stream),
        _under(compared[0], training_charts.losses(compared[0], results)),
        _under(compared[0], training_charts.cost(compared[0])),
        *(_under(c, summary_charts.ablation(c, results.ablation)) for c in compared),
    )
    figures = pages.saved(charts, record["methods"], folder)
    table = by_condition(compared, main_table)
    write_atomically(folder / "report" / "table.md", markdown_table(table))
    write_atomically(folder / "report" / "table.tex", latex_table(table))

    plugins = sorted({about.get("plugin", "") for about in record["learners"].values()} - {""})
    return pages.write_page(
        "report",
        folder / "report.html",
        record=record,
        comparison=compared[0],
        plugins=shlex.quote(",".join(plugins)) if plugins else "",
        verdicts=[comparison.verdict() for comparison in compared],
        main_table=table,
        pairs_table=by_condition(compared, pairs_table),
        regression_table=by_condition(
            compared, partial(_means, REGRESSION | {n: n for n in record["measures"]})
        ),
        streaming_table=by_condition(compared, partial(_means, STREAMING)),
        figures=figures,
        coverages={row["settings"]["coverage"] for row in record["learners"].values()},
        has_arrays=bool(examples),
        diverged=sum(row.get("diverged", 0) > 0 for row in results.rows),
        folder=shlex.quote(str(folder)),
    )


def _under(comparison: Comparison, charts: Iterable[style.Chart]) -> Iterator[style.Chart]:
    for chart in charts:
        if where := comparison.where:
            name = folder_name(f"{chart.name}-{where.replace(' ', '')}")
            chart = chart._replace(name=name, title=f"{chart.title}, with {where}")
        yield chart


def _means(headings: dict[str, str], comparison: Comparison) -> list[list[str]]:
    def cell(method: str, metric: str) -> str:
        rows = comparison.rows[method]
        return number(comparison.mean(rows, metric)) if metric in rows[0] else "n/a"

    headings = {
        n: h for n, h in headings.items() if any(n in r[0] for r in comparison.rows.values())
    }
    lines = [
        [comparison.label(method), *(cell(method, name) for name in headings)]
        for method in comparison.ranking()
    ]
    return [["method", *headings.values()], *lines]
