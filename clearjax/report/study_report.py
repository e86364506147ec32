"""What any study shows, whatever its protocol. Matplotlib is imported only for figures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clearjax.core.notices import Notify
from clearjax.core.text import number
from clearjax.metrics.directions import HIGHER, LOWER
from clearjax.study.choice import measures_of, without_absent_metrics
from clearjax.study.comparison import Comparison, comparisons
from clearjax.study.curves import warn_of_gaps
from clearjax.study.results import Results, scored_rows, with_seconds
from clearjax.study.tables import Table, by_condition, main_table, pairs_table, streams_table
from clearjax.study.unit_files import folder_name
from clearjax.study.verdict import verdict

if TYPE_CHECKING:
    from clearjax.report.style import Chart


COSTS = {"state_bytes": "state size in bytes", "steps": "training steps", "seconds": "seconds"}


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

    main_chart: str | None = None  # by default the first

    def __init__(self, folder: Path, results: Results, notify: Notify) -> None:
        self.folder, self.notify = folder, notify
        self.results = with_seconds(without_absent_metrics(results, notify))
        self.record = self.results.record
        self.measures = measures_of(self.record)

    @cached_property
    def compared(self) -> list[Comparison]:
        return comparisons(self.results)

    @property
    def methods(self) -> list[str]:
        """All that its figures may show."""
        return [*self.record["methods"], *self.compared[0].rows]

    def title(self) -> str:
        streams = list(self.record["streams"])
        where = streams[0] if len(streams) == 1 else f"{len(streams)} streams"
        return f"Continual regression on {where}"

    def verdicts(self) -> list[str]:
        return [verdict(comparison) for comparison in self.compared]

    def main_table(self) -> Table:
        return by_condition(self.compared, main_table)

    def main_note(self) -> str:
        first = self.compared[0]
        heads = " or ".join(dict.fromkeys(row["head"] for row in first.all_rows))
        note = f"The {heads}'s means with 95% intervals over {first.over}; {self.better()}"
        if not first.as_ratios:
            return f"{note}, and the best is bold. IQM is the interquartile mean."
        return (
            f"{note}, and the best is bold. The streams' units differ, so a measure with a unit "
            "is relative to the reference's on the same stream. Means of ratios are geometric."
        )

    def better(self) -> str:
        """Which way the main measures are better."""
        ways: dict[object, str] = {LOWER: "lower", HIGHER: "higher"}
        headings = defaultdict(list)
        for name in self.measures.main:
            way = ways.get(self.compared[0].goal(name), "nearer to nominal")
            headings[way].append(self.measures.heading(name))
        if len(headings) == 1:
            return f"{next(iter(headings))} is better"
        return ", ".join(f"{way} is better in {' and '.join(h)}" for way, h in headings.items())

    def pairs_note(self) -> str:
        first = self.compared[0]
        tests = dict.fromkeys(
            f"the {first.test_of(name)} test over {first.units_of(name)}"
            for name in self.measures.tested
        )
        return (
            f"Differences with 95% intervals, and {' or '.join(tests)}, "
            "corrected within each metric for all pairs of methods."
        )

    def pairs_table(self) -> Table:
        return by_condition(self.compared, pairs_table)

    def summary_headings(self) -> dict[str, str]:
        """The columns of the terminal's table of every method and setting."""
        return {name: self.measures.heading(name) for name in self.measures.main}

    def summary_columns(self) -> dict[str, str]:
        """The chosen measures, or else `summary_headings`."""
        if self.record["metrics"]:
            return {name: self.measures.heading(name) for name in self.measures.main}
        return self.summary_headings()

    def all_sections(self) -> list[Section]:
        """The protocol's own, after those that several data sets and a search call for."""
        sections, heading = [], self.measures.heading(self.measures.ranking)
        if self.compared[0].as_ratios:
            note = f"The {heading} in each stream's own units, with 95% intervals over seeds."
            table = by_condition(self.compared, streams_table)
            sections.append(Section("by-stream", "Each stream in its own units", note, table))
        if self.record["searched"]:
            note = "Means at the chosen setting. Seconds are for one unit, without compiling."
            table = self.means({self.measures.ranking: heading} | COSTS)
            tried = [str(len(each.cells(m))) for each in self.compared for m in each.ranking()]
            table = [[*line, n] for line, n in zip(table, ["settings tried", *tried], strict=True)]
            sections.append(Section("costs", "What each method costs", note, table))
        return [*sections, *self.sections()]

    def sections(self) -> list[Section]:
        headings = {name: self.measures.heading(name) for name in self.measures.columns}
        return [Section("measures", "All measures", "Means.", self.means(headings))]

    def figures_note(self) -> str:
        return ""

    def charts(self) -> Iterator["Chart"]:
        from clearjax.report import curve_charts, summary_charts, sweep_charts, training_charts

        for comparison in self.compared:
            yield from _under(comparison, summary_charts.metric_intervals(comparison))
        for comparison in self.compared:
            yield from _under(comparison, summary_charts.per_stream(comparison))
        yield from sweep_charts.sweep(Comparison(self.record, scored_rows(self.results)))
        first = self.compared[0]
        yield from _under(first, self.unit_charts())
        warn_of_gaps(self.results, self.notify)
        yield from _under(first, curve_charts.curves(first, self.results))
        yield from _under(first, curve_charts.calibration(first, self.results))
        yield from _under(first, training_charts.losses(first, self.results))
        yield from _under(first, training_charts.cost(first, COSTS))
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
        return number(comparison.mean(rows, metric)) if any(metric in r for r in rows) else "n/a"

    def name_of(method: str) -> str:
        label, shortfall = comparison.label(method), comparison.shortfall(method)
        return f"{label} ({shortfall})" if shortfall else label

    present = [name for name in headings if any(name in row for row in comparison.all_rows)]
    lines = [
        [name_of(method), *(cell(method, name) for name in present)]
        for method in comparison.ranking()
    ]
    return [["method", *(comparison.heading(name, headings[name]) for name in present)], *lines]
