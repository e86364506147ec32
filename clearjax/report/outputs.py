"""What a study writes beside its results. Each library is imported only if it is asked for."""

import importlib.util
import shutil
from pathlib import Path

from clearjax.core.errors import InputError
from clearjax.core.notices import Notify
from clearjax.learners.base import LOSSES
from clearjax.metrics.regression import COLUMNS
from clearjax.study.options import Output
from clearjax.study.results import Results


def require_libraries(wanted: Output) -> None:
    if wanted.tensorboard and not importlib.util.find_spec("tensorboardX"):
        raise InputError("--tensorboard needs tensorboardX: install the tensorboard extra")


def write_outputs(
    folder: Path, results: Results, wanted: Output, notify: Notify
) -> dict[str, Path]:
    """The paths written, by what they are."""
    written = {}
    if wanted.report and results.rows:
        from clearjax.report.page import write_report

        written["Report"] = write_report(folder, results, notify)
    if wanted.tensorboard:
        written["TensorBoard"] = _export(folder / "report" / "tensorboard", results)
    return written


def _export(folder: Path, results: Results) -> Path:
    """A run for each unit. The step is the stream's row."""
    from tensorboardX import SummaryWriter

    shutil.rmtree(folder, ignore_errors=True)  # or TensorBoard would draw old events too
    for path, metrics in results.units.values():
        end = sum(results.record["streams"][metrics.rows[0]["stream"]]["phases"].values())
        with SummaryWriter(str(folder / path)) as writer:
            for update in metrics.losses:
                for kind in LOSSES:
                    writer.add_scalar(f"{update['head']}/{kind}", update[kind], update["row"])
            for row in metrics.rows:
                for name in (name for name in COLUMNS if name in row):
                    writer.add_scalar(f"{row['head']}/{name}", row[name], end)
            if metrics.seconds is not None:
                writer.add_scalar("seconds", metrics.seconds, end)
    return folder
