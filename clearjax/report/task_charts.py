"""Each method's errors on every task after every task, as heat maps."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from clearjax.core.errors import DamagedFile
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.protocols.base import Row
from clearjax.protocols.tasks.files import TaskMatrix
from clearjax.report.style import Chart, label, panels, plain_log_ticks
from clearjax.study.comparison import Comparison
from clearjax.study.results import Results, identity
from clearjax.study.summary import group_by
from clearjax.study.unit_files import folder_name

MOST_STREAMS, MOST_TICKS, COLUMNS = 4, 10, 3


def heat_maps(
    folder: Path, results: Results, comparison: Comparison, notify: Notify
) -> Iterator[Chart]:
    """A figure for each of the first streams, with a panel for each method, the best first."""
    streams = [stream for (stream,) in group_by(comparison.all_rows, "stream")]
    for stream in streams[:MOST_STREAMS]:
        matrices = {}
        for method in comparison.ranking():
            rows = [row for row in comparison.rows[method] if row["stream"] == stream]
            seeds = _load(folder, results, rows, notify)
            if seeds:
                matrices[comparison.label(method)] = seeds
        if matrices:
            name = "task-matrix" if stream == streams[0] else folder_name(f"task-matrix-{stream}")
            yield _chart(name, stream, matrices)


def _load(folder: Path, results: Results, rows: list[Row], notify: Notify) -> list[TaskMatrix]:
    """Those of the first one's size, since a generated stream's tasks may differ by seed."""
    found = []
    for row in rows:
        unit = folder / results.units[identity(row, results.record)].path
        try:
            found.append(TaskMatrix.load(unit))
        except (FileNotFoundError, DamagedFile):
            notify(ResultsWarning(f"{unit} has no sound matrix; the heat map leaves it out."))
    return [each for each in found if len(each.tasks) == len(found[0].tasks)]


def _chart(name: str, stream: str, matrices: dict[str, list[TaskMatrix]]) -> Chart:
    means = {n: np.mean([each.errors for each in seeds], axis=0) for n, seeds in matrices.items()}
    orders = {tuple(each.tasks) for seeds in matrices.values() for each in seeds}
    values = np.concatenate([mean.ravel() for mean in means.values()])
    positive = values[np.isfinite(values) & (values > 0)]
    norm = LogNorm(positive.min(), positive.max(), clip=True) if positive.size else Normalize(0, 1)

    columns = min(COLUMNS, len(means))
    figure, axes = panels(math.ceil(len(means) / columns), 1.75 if columns > 2 else 2.4, columns)
    for axis, (method, mean) in zip(axes, means.items(), strict=False):
        image = axis.imshow(mean, norm=norm, cmap="viridis_r", interpolation="nearest")
        axis.set_title(label(method), fontsize=8.5)
        numbers = [str(place + 1) for place in range(len(mean))]
        _name_tasks(axis, list(min(orders)) if len(orders) == 1 else numbers)
    for axis in axes[len(means) :]:
        axis.set_axis_off()
    figure.supxlabel("scored on task", fontsize=9.5)
    figure.supylabel("after task", fontsize=9.5)
    bar = figure.colorbar(image, ax=list(axes), label="MSE", shrink=0.8)
    plain_log_ticks(bar.ax.yaxis, positive)

    caption = (
        f"Stream {stream}: the MSE on each task's test rows after each task, as a mean over seeds. "
        "Below the diagonal are the tasks already learned. A blank cell is undefined."
    )
    if len(orders) > 1:
        caption += " The seeds have different orders, so tasks are numbered by their place."
    return Chart(name, "Errors by task", caption, figure)


def _name_tasks(axis: Any, names: list[str]) -> None:
    places = range(0, len(names), math.ceil(len(names) / MOST_TICKS))
    shown = [
        names[place] if len(names[place]) <= 8 else f"…{names[place][-7:]}" for place in places
    ]
    shown = [label(name) for name in shown]
    axis.set_xticks(places, shown, fontsize=6.5, rotation=90 if max(map(len, shown)) > 2 else 0)
    axis.set_yticks(places, shown, fontsize=6.5)
