"""What a study writes beside its results. Each library is imported only if it is asked for."""

import importlib.util
import pkgutil
import shutil
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.learners.base import LOSSES
from clearjax.report.study_report import StudyReport
from clearjax.study.options import Output
from clearjax.study.record import protocol_of
from clearjax.study.results import Results

# By protocol, the reports that show more than any study's does.
REPORTS = {
    "phases": "clearjax.report.phases_report:PhasesReport",
    "tasks": "clearjax.report.tasks_report:TasksReport",
    "prequential": "clearjax.report.prequential_report:PrequentialReport",
    "backtest": "clearjax.report.backtest_report:BacktestReport",
}


def require_libraries(wanted: Output) -> None:
    if wanted.tensorboard and not importlib.util.find_spec("tensorboardX"):
        raise InputError("--tensorboard needs tensorboardX: install the tensorboard extra")


def report_of(folder: Path, results: Results, notify: Notify) -> StudyReport:
    """The report that suits the folder's protocol."""
    name = REPORTS.get(results.record["protocol"])
    report_type = pkgutil.resolve_name(name) if name else StudyReport
    return report_type(folder, results, notify)


def write_outputs(report: StudyReport, wanted: Output) -> dict[str, Path]:
    """Writes the protocol's own tables and what is wanted. Gives the paths by what they are."""
    if not report.results.rows:
        return {}
    written = report.write_tables()
    if wanted.report:
        from clearjax.report.page import write_page

        written["Report"] = write_page(report)
    if wanted.tensorboard:
        written["TensorBoard"] = _export(report.folder / "report" / "tensorboard", report.results)
    return written


def _export(folder: Path, results: Results) -> Path:
    """A run for each unit. The step is the stream's row."""
    from tensorboardX import SummaryWriter

    shutil.rmtree(folder, ignore_errors=True)  # or TensorBoard would draw old events too
    for path, metrics in results.units.values():
        end = sum(results.record["streams"][metrics.rows[0]["stream"]].get("phases", {}).values())
        with SummaryWriter(str(folder / path)) as writer:
            for update in metrics.losses:
                for kind in LOSSES:
                    writer.add_scalar(f"{update['head']}/{kind}", update[kind], update["row"])
            for row in metrics.rows:
                for name in (
                    name for name in protocol_of(results.record).measures.columns if name in row
                ):
                    writer.add_scalar(f"{row['head']}/{name}", row[name], end)
            if metrics.seconds is not None:
                writer.add_scalar("seconds", metrics.seconds, end)
    return folder
