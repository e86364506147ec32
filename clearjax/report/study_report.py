"""What any study shows, whatever its protocol. Matplotlib is imported only for figures."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clearjax.core.notices import Notify
from clearjax.core.text import number
from clearjax.study.comparison import (
    Comparison,
    Table,
    by_condition,
    comparisons,
    main_table,
    pairs_table,
    scored_rows,
)
from clearjax.study.record import protocol_of
from clearjax.study.results import Results, with_seconds
from clearjax.study.unit_files import folder_name

if TYPE_CHECKING:
    from clearjax.report.style import Chart


class Section(NamedTuple):
    """A further table of the page."""

    name: str  # its id in the page
    title: str
    note: str
    table: Table


class StudyReport:
    """A study's verdict, tables and figures, from its stored files.

    A protocol that has more to show gets a subclass, in `outputs.REPORTS`.
    """

    def __init__(self, folder: Path, results: Results, notify: Notify) -> None:
        self.folder, self.notify = folder, notify
        self.results, self.record = with_seconds(results), results.record
        self.measures = protocol_of(self.record).measures

    @cached_property
    def compared(self) -> list[Comparison]:
        return comparisons(self.results)

    def title(self) -> str:
        streams = list(self.record["streams"])
        where = streams[0] if len(streams) == 1 else f"{len(streams)} streams"
        return f"Continual regression on {where}"

    def verdicts(self) -> list[str]:
        return [comparison.verdict() for comparison in self.compared]

    def main_table(self) -> Table:
        return by_condition(self.compared, main_table)

    def main_note(self) -> str:
        first = self.compared[0]
        return (
            f"The {first.all_rows[0]['head']}'s means with 95% intervals over {first.over}; "
            "lower is better, and the best is bold. IQM is the interquartile mean."
        )

    def pairs_table(self) -> Table:
        return by_condition(self.compared, pairs_table)

    def summary_headings(self) -> dict[str, str]:
        """The columns of the terminal's table of every method and setting."""
        return {name: self.measures.heading(name) for name in self.measures.main}

    def sections(self) -> list[Section]:
        headings = {name: self.measures.heading(name) for name in self.measures.columns}
        return [Section("measures", "All measures", "Means.", self.means(headings))]

    def figures_note(self) -> str:
        return ""

    def charts(self) -> Iterator["Chart"]:
        from clearjax.report import summary_charts, sweep_charts, training_charts

        for comparison in self.compared:
            yield from _under(comparison, summary_charts.metric_intervals(comparison))
        for comparison in self.compared:
            yield from _under(comparison, summary_charts.per_stream(comparison))
        yield from sweep_charts.sweep(Comparison(self.record, scored_rows(self.results)))
        first = self.compared[0]
        yield from _under(first, self.unit_charts())
        yield from _under(first, training_charts.losses(first, self.results))
        yield from _under(first, training_charts.cost(first))
        for comparison in self.compared:
            ablation = summary_charts.ablation(comparison, self.results.ablation)
            yield from _under(comparison, ablation)

    def unit_charts(self) -> Iterable["Chart"]:
        """Figures from the arrays that the protocol's units keep."""
        return ()

    def write_tables(self) -> dict[str, Path]:
        """Writes what the folder holds beside `results.csv`, and gives the paths by their names."""
        return {}

    def means(self, headings: Mapping[str, str]) -> Table:
        """Each method's mean of those of these measures that apply to any."""
        return by_condition(self.compared, partial(_means, headings))


def _under(comparison: Comparison, charts: Iterable["Chart"]) -> Iterator["Chart"]:
    """The charts, named after the comparison's condition."""
    where = comparison.where
    for chart in charts:
        if where:
            name = folder_name(f"{chart.name}-{where.replace(' ', '')}")
            chart = chart._replace(name=name, title=f"{chart.title}, with {where}")
        yield chart


def _means(headings: Mapping[str, str], comparison: Comparison) -> Table:
    def cell(method: str, metric: str) -> str:
        rows = comparison.rows[method]
        return number(comparison.mean(rows, metric)) if metric in rows[0] else "n/a"

    present = [n for n in headings if any(n in rows[0] for rows in comparison.rows.values())]
    lines = [
        [comparison.label(method), *(cell(method, name) for name in present)]
        for method in comparison.ranking()
    ]
    return [["method", *(headings[name] for name in present)], *lines]
