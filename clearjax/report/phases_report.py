"""What a study of the three phases shows beyond any study's report."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from clearjax.report.study_report import Section, StudyReport

if TYPE_CHECKING:
    from clearjax.report.stream_charts import ShownUnit
    from clearjax.report.style import Chart

SUMMARY = {
    "prediction_error": "prediction error",
    "fitting_error": "fitting error",
    "forgetting_ratio": "forgetting ratio",
    "prequential_error": "prequential",
    "mae": "MAE",
    "r2": "R²",
    "generalized_r2": "gen. R²",
    "updates": "updates",
}
REGRESSION = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "median_absolute_error": "median AE",
    "r2": "R²",
    "generalized_r2": "generalised R²",
    "nll": "NLL",
    "crps": "CRPS",
    "own_coverage": "own coverage",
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


class PhasesReport(StudyReport):
    """Adds a table for the evaluation and the update phase, and figures along the stream."""

    def main_note(self) -> str:
        if self.record["metrics"]:
            return super().main_note()
        return (
            f"{super().main_note()} Prediction error is the MSE on unseen rows, fitting error that "
            "on the rows learned, and the forgetting ratio the relative rise in error on the "
            "warm-up rows."
        )

    def summary_headings(self) -> dict[str, str]:
        if any("recovery_rows" in row for row in self.results.rows):
            return SUMMARY | {"recovery_rows": "recovery rows"}
        return SUMMARY

    def sections(self) -> list[Section]:
        return [self._evaluation_phase(), self._update_phase()]

    def _evaluation_phase(self) -> Section:
        reference = self.record["reference"] or "the mean of the seen rows"
        note = f"Means on the evaluation rows. Generalised R² is against {reference}."
        table = self.means(REGRESSION | {name: name for name in self.record["measures"]})
        return Section("regression", "Regression measures", note, table)

    def _update_phase(self) -> Section:
        table = self.means(STREAMING)
        note = (
            "Each row is predicted before it is learned. Negative backward transfer is forgetting. "
            "Seconds are a unit's share of its group's time, without compiling."
        )
        if "interval coverage" in table[0] and "coverage" not in self.compared[0].grid:
            aims = {about["settings"]["coverage"] for about in self.record["learners"].values()}
            note += f" Intervals aim at a coverage of {' or '.join(map(str, sorted(aims)))}."
        return Section("streaming", "During the update phase", note, table)

    def figures_note(self) -> str:
        return "" if self._shown else "Figures along the stream need a sweep with --keep_arrays."

    def unit_charts(self) -> Iterator["Chart"]:
        from clearjax.report.stream_charts import CHARTS

        for draw in CHARTS:
            yield from draw(self._shown)

    @cached_property
    def _shown(self) -> list["ShownUnit"]:
        from clearjax.report.stream_charts import load_examples

        return load_examples(self.folder, self.results, self.compared[0], self.notify)
