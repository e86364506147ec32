"""What a study of tasks shows beyond any study's report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from clearjax.protocols.tasks.bounds import of_our_networks
from clearjax.report.study_report import Section, StudyReport

if TYPE_CHECKING:
    from clearjax.report.style import Chart

OF_DISTRIBUTIONS = ("nll", "crps", "own_coverage")


class TasksReport(StudyReport):
    """Adds the measures' meanings, and each method's matrix as a heat map."""

    def verdicts(self) -> list[str]:
        """With a caution where the plain bounds stand beside a method of another model."""
        learners = self.record["learners"]
        bounds = [m for m in self.measures.bounds if m in learners and self._is_bound(m)]
        others = [
            method
            for method, about in learners.items()
            if not (self._is_bound(method) or of_our_networks(about["settings"]))
            and not any(f"{bound}_{method}" in learners for bound in self.measures.bounds)
        ]
        if not (bounds and others):
            return super().verdicts()
        caution = (
            f"CLeaR's networks, which {' and '.join(bounds)} used, are no bound for another model, "
            f"such as {others[0]}; {bounds[0]}_{others[0]} is its own."
        )
        return [*super().verdicts(), caution]

    def _is_bound(self, method: str) -> bool:
        return self.compared[0].is_bound(method)

    def main_note(self) -> str:
        return (
            f"{super().main_note()} Average error is the final MSE on a task's test rows, averaged "
            "over the tasks. Positive transfer is good: backward, a task's error fell after it was "
            "learned; forward, it was below an untrained model's just before. Forgetting is the "
            "rise from a task's lowest error to its final one."
        )

    def sections(self) -> list[Section]:
        further = [name for name in self.measures.columns if name not in self.measures.main]
        headings = {
            n: self.measures.heading(n)
            for n in (*further, *OF_DISTRIBUTIONS, *self.record["measures"])
        }
        note = (
            "Means. Fitting, prequential and tuning error come from training rows alone; "
            "the other errors are the final model's on test rows."
        )
        return [Section("measures", "Further measures", note, self.means(headings))]

    def unit_charts(self) -> Iterator["Chart"]:
        from clearjax.report.task_charts import heat_maps

        return heat_maps(self.folder, self.results, self.compared[0], self.notify)
