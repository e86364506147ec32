"""What a backtest shows: its tables of forecasts and scores, its verdict and its figures."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clearjax.core.files import write_frame
from clearjax.core.notices import ResultsWarning
from clearjax.core.text import number
from clearjax.learners.base import PREDICTOR
from clearjax.metrics.directions import SCALED
from clearjax.model.rivals import NAIVE
from clearjax.protocols.backtest.files import FORECASTS_TABLE, SCORES_TABLE
from clearjax.protocols.backtest.rules import is_simple
from clearjax.protocols.base import Row
from clearjax.report.backtest_tables import SCORES, ChosenForecasts
from clearjax.report.study_report import COSTS, Section, StudyReport
from clearjax.study.comparison import LEVEL, Comparison
from clearjax.study.summary import mark_best
from clearjax.study.tables import Table
from clearjax.study.verdict import in_measure, shortfalls

if TYPE_CHECKING:
    from clearjax.report.style import Chart

MOST_SITES = 50  # on the page


class BacktestReport(StudyReport):
    """Measures our method against each rival and the best simple rule. Methods go by name."""

    main_chart = "fan"

    @cached_property
    def compared(self) -> list[Comparison]:
        """One comparison, in which the members of a blend count as methods."""
        learners = self.record["learners"]
        rows = [row | {"method": _name(row), "unit": row["method"]} for row in self.results.rows]
        named = {row["method"]: learners[row["unit"]] | {"label": row["method"]} for row in rows}
        return [Comparison(self.record | {"learners": named}, rows)]

    @property
    def comparison(self) -> Comparison:
        return self.compared[0]

    @cached_property
    def chosen(self) -> ChosenForecasts:
        firsts = {name: rows[0] for name, rows in self.comparison.rows.items()}
        return ChosenForecasts(self.folder, self.results, firsts)

    @cached_property
    def rules(self) -> list[str]:
        """The simple rules, the best in the leading measure first. The naive one wins a tie."""
        comparison, metric = self.comparison, self.measures.ranking
        learners = comparison.record["learners"]
        rules = [method for method in comparison.rows if is_simple(learners[method]["learner"])]
        return sorted(rules, key=lambda rule: (comparison.standing(rule, metric), rule != NAIVE))

    def title(self) -> str:
        (about,) = self.record["streams"].values()
        by = self.record["settings"].get("by")
        summed = f", summed by {', '.join(by)}" if by else ""
        return f"Backtest of {about['target']} in {about['table']}{summed}"

    def verdicts(self) -> list[str]:
        if not self.results.rows:
            return []
        ours, *others = self.comparison.rows
        if self.record["metrics"]:
            return [" ".join([*super().verdicts(), *self._against_rule_in_chosen_measure(ours)])]
        sentence = f"{ours} has an MAE of {number(self._mean(ours, 'mae'))}"
        others = [other for other in others if not self.comparison.diverged(other)]
        if others and not self.comparison.diverged(ours):
            # The same numbers pick the best rule, so the correction is for all of them.
            pairs = self.comparison.pairs("mae", [(ours, other) for other in others])
            shown = [pair for pair in pairs if pair.second not in self.rules[1:]]
            parts = (self._against(ours, pair.second, pair.p_value) for pair in shown)
            sentence += f": {'; '.join(parts)}"
        aim, held = self.chosen.coverage(ours), self._mean(ours, "interval_coverage")
        sentence += f". Its {aim:.0%} intervals held {held:.1%} of the targets."
        return [" ".join([sentence, *shortfalls(self.comparison)])]

    def _against(self, ours: str, other: str, p_value: float) -> str:
        theirs, side = self._mean(other, "mae"), "not below"
        if theirs:
            change = self._mean(ours, "mae") / theirs - 1
            side = f"{abs(change):.0%} {'below' if change < 0 else 'above'}"
        name = "the seasonal naive forecast" if other == NAIVE else other
        if other in self.rules:
            name += ", the best of the simple rules"
        return f"{side} {name}" if p_value < LEVEL else f"{side} {name} (within chance)"

    def _against_rule_in_chosen_measure(self, ours: str) -> list[str]:
        if not self.rules:
            return []
        best, metric = self.rules[0], self.measures.ranking
        pair = self.comparison.pair(metric, ours, best)
        if pair is None or not pair.difference.units:
            return []
        return [f"The best of the simple rules is {best}.", in_measure(self.comparison, pair)]

    def _mean(self, method: str, measure: str) -> float:
        return self.comparison.mean(self.comparison.rows[method], measure)

    def main_table(self) -> Table:
        if self.record["metrics"]:
            return super().main_table()
        comparison, methods = self.comparison, self.comparison.ranking()
        header, lines = ["method"], [[method] for method in methods]
        shown = [name for name in SCORES if not (self.chosen.by and name in SCALED)]
        for column, measure in enumerate(shown, 1):
            header.append(self.measures.heading(measure))
            means = [self._mean(method, measure) for method in methods]
            for line, mean in zip(lines, means, strict=True):
                line.append(f"{mean:.1%}" if measure == "interval_coverage" else number(mean))
            if measure in self.measures.main:
                mark_best(lines, column, [comparison.standing(m, measure) for m in methods])
        for line, method in zip(lines, methods, strict=True):
            if divergence := comparison.diverged(method):
                line[1] += f" ({divergence})"
        if comparison.grid:
            header.append("setting")
            for line, method in zip(lines, methods, strict=True):
                line.append(comparison.setting(method))
        return [header, *lines]

    def main_note(self) -> str:
        keys, seeds = self.chosen.keys[self.chosen.reported], len(self.record["seeds"])
        first, last = keys["issued"].iloc[[0, -1]]
        note = (
            f"{keys['issue'].nunique():,} forecasts of {self.record['settings']['horizon']}, "
            f"issued from {first} to {last}. MAE is that of the median; RMSE, bias and generalised "
            "R² are those of the mean, the last against the seasonal naive forecast. "
            f"{self.scaled_note()} The best is bold."
        )
        if seeds > 1:
            note += f" These are means over {seeds} seeds; the figures show the first."
        return note

    def scaled_note(self) -> str:
        """What MASE and the scaled quantile loss are, and what they leave out."""
        first = self.results.rows[0]
        if self.chosen.by:
            return f"All figures are of the totals by {self.chosen.by}, which have no MASE."
        if "unscaled" not in first:
            return "This folder is older than MASE and the scaled quantile loss (SQL)."
        note = (
            "MASE and the scaled quantile loss (SQL) are in units of each site's mean change "
            f"over {self.record['settings']['season']:,} step(s) before the issue."
        )
        if first["unscaled"]:
            note += (
                f" They leave out {first['unscaled']:,} forecast(s) of a site "
                "for which that is 0 or unknown."
            )
        return note

    def summary_headings(self) -> dict[str, str]:
        present = [name for name in (self.measures.tuning,) if name in self.results.rows[0]]
        return {name: self.measures.heading(name) for name in (*self.measures.main, *present)}

    def sections(self) -> list[Section]:
        sections = []
        if not self.chosen.weights.empty:
            sections.append(self._weights_section())
        if self.chosen.has_sites:
            sections.append(self._sites_section())
        return sections

    def _weights_section(self) -> Section:
        lines = [
            [str(expert), *(f"{share:.0%}" for share in (own.iloc[0], own.mean(), own.iloc[-1]))]
            for expert, own in self.chosen.weights.items()
        ]
        header = ["expert", "first forecast", "all forecasts", "last forecast"]
        note = "Means over sites and lead times."
        return Section("weights", "The experts' weights", note, [header, *lines])

    def _sites_section(self) -> Section:
        scores = self.chosen.scores
        whole = scores[scores["site"].notna() & scores["lead"].isna()]
        methods = list(self.chosen.outputs)
        errors = whole.pivot(index="site", columns="method", values="mae").reindex(columns=methods)
        lines = [[str(site), *map(number, row)] for site, row in errors.head(MOST_SITES).iterrows()]
        note = "scores.csv has every site and measure."
        return Section("sites", "MAE by site", note, [["site", *methods], *lines])

    def charts(self) -> Iterator["Chart"]:
        from clearjax.report import backtest_charts, summary_charts, sweep_charts, training_charts

        (about,) = self.record["streams"].values()
        if self.record["metrics"]:
            yield from summary_charts.metric_intervals(self.comparison)
        drawn = list(dict.fromkeys([*self.chosen.listed, *self.rules[:1]]))
        yield from backtest_charts.charts(self.chosen, drawn, about["step"])
        yield from sweep_charts.sweep(self.comparison)
        if self.record["searched"]:
            yield from training_charts.cost(self.comparison, COSTS)

    def write_tables(self) -> dict[str, Path]:
        self._warn_of_unequal_rows()
        paths = {"Forecasts": self.folder / FORECASTS_TABLE, "Scores": self.folder / SCORES_TABLE}
        write_frame(paths["Forecasts"], self.chosen.forecasts)
        write_frame(paths["Scores"], self.chosen.scores)
        return paths

    def _warn_of_unequal_rows(self) -> None:
        counts = {m: min(row["rows"] for row in rows) for m, rows in self.comparison.rows.items()}
        most = np.max(list(counts.values()))
        for method, count in counts.items():
            if count < most:
                lacks = f"{method} has no forecast for {most - count:,} of the {most:,} rows"
                self.notify(ResultsWarning(f"{lacks}, and is scored on the others"))


def _name(row: Row) -> str:
    return row["method"] if row["head"] == PREDICTOR else row["head"]
