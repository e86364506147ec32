"""What a prequential study shows beyond any study's report."""

from clearjax.report.study_report import StudyReport


class PrequentialReport(StudyReport):
    """Says which rows the figures come from."""

    def main_note(self) -> str:
        return (
            f"{super().main_note()} Each test row was predicted before it was learned. "
            "Settings are chosen on the validation rows alone."
        )

    def figures_note(self) -> str:
        return "Curves run from the end of the warm-up, over the validation and the test rows."
