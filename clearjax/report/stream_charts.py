"""Figures drawn from traces and predictions, for one stream."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D

from clearjax.core.errors import DamagedFile
from clearjax.core.notices import Notify, ResultsWarning
from clearjax.data.stream import Phases
from clearjax.learners.base import BOUNDS
from clearjax.protocols.base import Row
from clearjax.protocols.phases.checkpoints import PREDICTIONS, TRACE
from clearjax.protocols.phases.loop import block_edges
from clearjax.report.style import Chart, colour, label, marker, panels, plain_log_ticks
from clearjax.storage import checkpoint
from clearjax.study.comparison import Comparison
from clearjax.study.results import Results, identity

MOST_PANELS, MOST_POINTS = 5, 2000


class ShownUnit(NamedTuple):
    """A stored unit with its arrays."""

    row: Row
    trace: dict[str, np.ndarray]
    predictions: dict[str, np.ndarray]
    phases: Phases
    quantity: str
    name: str  # of its method, for people

    @property
    def method(self) -> str:
        return self.row["method"]

    @property
    def where(self) -> str:
        return f"Stream {self.row['stream']}, seed {self.row['seed']}."

    @property
    def matrix(self) -> np.ndarray:
        return self.trace[f"{self.row['head']}/block_errors"]


def load_examples(
    folder: Path, results: Results, comparison: Comparison, notify: Notify
) -> list[ShownUnit]:
    """Each method's first seed on the first stream, best first, where its arrays were kept."""
    stream, examples = comparison.all_rows[0]["stream"], []
    about = results.record["streams"][stream]
    for method in comparison.ranking():
        for row in [row for row in comparison.rows[method] if row["stream"] == stream][:1]:
            unit = folder / results.units[identity(row, results.record)].path
            try:
                arrays = [checkpoint.load(unit / name).arrays for name in (TRACE, PREDICTIONS)]
            except FileNotFoundError:
                continue
            except DamagedFile as error:
                notify(ResultsWarning(f"{error}. It is left out of the figures."))
                continue
            quantity = label(about["target"] or about["features"][0])
            phases, name = Phases(**about["phases"]), label(comparison.label(method))
            examples.append(ShownUnit(row, arrays[0], arrays[1], phases, quantity, name))
    return examples


def error_along_stream(examples: list[ShownUnit]) -> Iterator[Chart]:
    online = [example for example in examples if "prequential_error" in example.row]
    shown = _few(online, MOST_PANELS)
    if not shown:
        return
    phases = shown[0].phases
    window, every = max(1, phases.total // 60), max(1, phases.total // MOST_POINTS)
    figure, axes = panels(len(shown), 1.15 if len(shown) > 1 else 2, sharex=True, sharey=True)
    rows, levels = np.arange(phases.total), []
    for ax, example in zip(axes, shown, strict=True):
        stored, head = example.predictions, example.row["head"]
        parts = (
            stored["after_warmup"][: phases.warmup],
            example.trace["prediction"],
            stored["after_update"][phases.seen :],
        )
        errors = np.square(np.vstack(parts) - stored["target"]).mean(axis=1)
        smooth = pd.Series(errors).rolling(window, min_periods=1, center=True).mean().to_numpy()
        levels.append(smooth)
        ax.plot(rows[::every], smooth[::every], color=colour(example.method), lw=1.1)
        arriving = rows[phases.warmup : phases.seen]
        threshold = example.trace.get(f"{head}/threshold")
        if threshold is not None:
            ax.plot(arriving[::every], threshold[::every], "k--", lw=0.9)
        updates = arriving[example.trace.get(f"{head}/updated", np.zeros(phases.update, bool))]
        ax.plot(
            updates, np.full(len(updates), 0.06), "k|", ms=6, transform=ax.get_xaxis_transform()
        )
        for start, stop in ((0, phases.warmup), (phases.seen, phases.total)):
            ax.axvspan(start, stop, color="#e9e9e9", lw=0)
        ax.set(title=example.name, xlim=(0, phases.total))
    _log_y(axes[-1], np.concatenate(levels))
    axes[-1].set_xlabel("row")
    figure.supylabel(f"MSE over {window:,} rows", size="medium")
    keys = {
        "threshold": Line2D([], [], color="k", ls="--", lw=0.9),
        "update": Line2D([], [], color="k", marker="|", ls=""),
        "warm-up and evaluation": Line2D([], [], color="#e9e9e9", lw=8),
    }
    figure.legend(list(keys.values()), list(keys), loc="outside upper center", ncols=3)
    caption = (
        f"{shown[0].where} Between the shaded phases each row is predicted before it is learned; "
        "the warm-up's error is on rows the model was trained on."
    )
    yield Chart("stream", "Error along the stream", caption, figure)


def forgetting(examples: list[ShownUnit]) -> Iterator[Chart]:
    shown = _updating(examples)
    if not shown:
        return
    figure, (ax,) = panels(1, 2.6 + 0.2 * (len(shown) // 2))
    learned = block_edges(shown[0].phases)[1:-1]
    for example in shown:
        look = {"color": colour(example.method), "marker": marker(example.method), "ms": 4}
        ax.plot(learned, example.matrix[:, 0], label=example.name, **look)
    ax.set(xlabel="rows seen", ylabel="MSE on the warm-up rows", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=2)
    yield Chart(
        "forgetting", "Forgetting over time", f"{shown[0].where} A rise is forgetting.", figure
    )


def error_matrix(examples: list[ShownUnit]) -> Iterator[Chart]:
    shown = _few(_updating(examples), 2)
    if not shown:
        return
    values = np.concatenate([example.matrix.ravel() for example in shown])
    values = values[np.isfinite(values) & (values > 0)]
    if not values.size:
        return
    figure, axes = panels(len(shown), 2.1, sharex=True)
    norm, (steps, blocks) = LogNorm(values.min(), values.max()), shown[0].matrix.shape
    names = ["W", *map(str, range(1, blocks - 1)), "E"]
    for ax, example in zip(axes, shown, strict=True):
        image = ax.imshow(example.matrix, cmap="Purples", norm=norm, aspect="auto")
        learned, edges = np.arange(steps) + 0.5, np.arange(steps + 1) - 0.5
        ax.stairs(learned, edges, orientation="horizontal", baseline=None, color="k", lw=0.7)
        ax.set_yticks(range(0, steps, 2), names[:steps:2])
        ax.set(title=example.name, ylabel="after learning block", xlim=(-0.5, blocks - 0.5))
    axes[-1].set_xticks(range(blocks), names, size=8)
    axes[-1].set_xlabel("error on block")
    plain_log_ticks(figure.colorbar(image, ax=axes, label="MSE", aspect=30).ax.yaxis, values)
    caption = (
        f"{shown[0].where} W is the warm-up and E the evaluation rows. Left of the line are blocks "
        "already learned: a column that darkens downward is being forgotten."
    )
    yield Chart("matrix", "Every block after every block", caption, figure)


def evaluation_rows(examples: list[ShownUnit]) -> Iterator[Chart]:
    for best in examples[:1]:
        start, ink = best.phases.seen, colour(best.method)
        stored = {
            name: values[start : start + MOST_POINTS, 0]
            for name, values in best.predictions.items()
            if name in ("target", "after_update", *BOUNDS) and values.ndim == 2
        }
        target, prediction = stored["target"], stored["after_update"]
        figure, (series, scatter) = panels(2, 2.2)
        rows = np.arange(min(300, len(target)))
        if "lower" in stored:
            bounds = stored["lower"][rows], stored["upper"][rows]
            series.fill_between(
                start + rows, *bounds, color=ink, alpha=0.22, lw=0, label="interval"
            )
        series.plot(start + rows, target[rows], "k.", ms=2.5, label="target")
        series.plot(start + rows, prediction[rows], color=ink, lw=1.2, label=best.name)
        series.set(xlabel="row", ylabel=best.quantity)
        figure.legend(loc="outside upper center", ncols=3)
        scatter.plot(target, prediction, ".", color=ink, ms=3, alpha=0.5, mew=0)
        scatter.axline((target.mean(),) * 2, slope=1, color="k", lw=0.8)
        scatter.set(xlabel="target", ylabel="prediction")
        caption = f"{best.where} Above, {len(rows)} evaluation rows; below, {len(target):,}."
        if "evaluation_coverage" in best.row:
            caption += f" The interval holds {best.row['evaluation_coverage']:.0%} of the targets."
        yield Chart("predictions", "Prediction against target", caption, figure)


def residuals(examples: list[ShownUnit]) -> Iterator[Chart]:
    for best in examples[:1]:
        errors = (best.predictions["target"] - best.predictions["after_update"])[
            best.phases.seen :
        ].ravel()
        if not (errors.any() and np.isfinite(errors).all()):
            return
        figure, (histogram, shares) = panels(2, 2.2)
        histogram.hist(errors, 40, color=colour(best.method), histtype="stepfilled", alpha=0.7)
        histogram.set(xlabel=f"target − prediction, for {best.name}", ylabel="count")
        losses, span = histogram.twinx(), np.linspace(errors.min(), errors.max(), 200)
        losses.spines["right"].set_visible(True)
        largest_first, percent = np.sort(np.abs(errors))[::-1], np.linspace(0, 100, len(errors) + 1)
        for power, name, dashes in ((2, "L2 loss (MSE)", "-"), (1, "L1 loss (MAE)", "--")):
            loss = largest_first**power
            losses.plot(span, np.abs(span) ** power / loss.mean(), "k", ls=dashes, lw=1)
            shares.plot(
                percent, 100 * np.append(0, loss.cumsum()) / loss.sum(), "k", ls=dashes, label=name
            )
        losses.set(ylabel="loss over its mean", ylim=(0, None))
        shares.set(xlabel="largest errors (% of all)", xlim=(0, 100))
        shares.set(ylabel="share of the loss (%)", ylim=(0, 102))
        figure.legend(loc="outside upper center", ncols=2)
        tenth = largest_first[: max(1, len(errors) // 10)]
        of_mse, of_mae = (np.sum(tenth**power) / np.sum(largest_first**power) for power in (2, 1))
        caption = (
            f"{best.where} On the evaluation rows, the largest tenth of the errors makes "
            f"{of_mse:.0%} of the MSE and {of_mae:.0%} of the MAE."
        )
        yield Chart("residuals", "Residuals and the two losses", caption, figure)


def _updating(examples: list[ShownUnit]) -> list[ShownUnit]:
    return [example for example in examples if "forgetting_ratio" in example.row]


def _few(examples: list[ShownUnit], most: int) -> list[ShownUnit]:
    """The best ones, and Instance C as the yardstick."""
    chosen = sorted(range(len(examples)), key=lambda rank: examples[rank].method != "c")[:most]
    return [examples[rank] for rank in sorted(chosen)]


def _log_y(ax: Any, values: np.ndarray) -> None:
    positive = values[values > 0]
    if positive.size:
        ax.set(yscale="log", ylim=(np.quantile(positive, 0.005) / 2, positive.max() * 1.3))
        plain_log_ticks(ax.yaxis, np.array(ax.get_ylim()) * [1, 10])  # sparse: the panels are low


CHARTS = (error_along_stream, forgetting, error_matrix, evaluation_rows, residuals)
