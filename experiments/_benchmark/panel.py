"""The default forecaster on public tasks, beside figures from elsewhere, and expert by expert."""

import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clearjax.api.stored_study import StoredStudy
from clearjax.core.text import number
from experiments._benchmark.backtests import OURS, chosen_of, report_of, score
from experiments._benchmark.context import Context
from experiments._benchmark.series import MissingFile
from experiments._benchmark.tasks import TASKS
from experiments._cli.terminal import say


class Published(NamedTuple):
    """A task's scaled quantile losses in fev-bench (Shchur et al., autogluon/fev)."""

    naive: float  # the seasonal one
    best_trained: float  # among the models that were trained on the task
    chronos: float


FEV_BENCH = {
    "epf_de": Published(1.388, 0.460, 0.491),
    "uci_air_quality_1H": Published(1.384, 1.111, 0.798),
    "uci_air_quality_1D": Published(1.401, 1.123, 1.046),
    "ETT_1H": Published(1.207, 0.951, 0.883),
    "ETT_15T": Published(0.763, 0.580, 0.546),
}
# The MASE of statsforecast's AutoETS, refitted at each window. The benchmark does not run it.
AUTO_ETS = {"fuel": 0.869, "tourism": 0.945, "madrid": 0.947}
QUICK = ("fuel", "tourism", "madrid", "uci_air_quality_1D", "uci_air_quality_1H")
SQL = "scaled_quantile_loss"


def fev_bench(context: Context) -> None:
    """Tasks of fev-bench: the scaled quantile loss, beside those that Shchur et al. published"""
    published = ["published naive", "published best trained", "published Chronos-2"]
    lines, losses = [["task", OURS, *published, "over the best trained", "coverage", "seconds"]], {}
    for name, study in _backtests(context, FEV_BENCH):
        losses[name], theirs = score(study, SQL), FEV_BENCH[name]
        figures = losses[name], *theirs, losses[name] / theirs.best_trained
        lines.append([name, *(f"{each:.3f}" for each in figures), *_coverage_and_seconds(study)])
    if not losses:
        return
    context.show(lines)
    say(f"\nSkill on these {len(losses)} task(s), against the published seasonal naive scores:")
    chronos = {name: FEV_BENCH[name].chronos for name in losses}
    for label, own in {OURS: losses, "Chronos-2, as published": chronos}.items():
        ratio = statistics.geometric_mean(own[name] / FEV_BENCH[name].naive for name in own)
        context.state(label, 100 * (1 - ratio), "%")


def short_series(context: Context) -> None:
    """Short series: MASE, beside that recorded for statsforecast's AutoETS, which is not run"""
    lines = [["task", OURS, "naive", "AutoETS", "over AutoETS", "coverage", "seconds"]]
    for name, study in _backtests(context, AUTO_ETS):
        ours, theirs = score(study, "mase"), AUTO_ETS[name]
        figures = ours, score(study, "mase", "naive"), theirs, ours / theirs
        lines.append([name, *(f"{each:.3f}" for each in figures), *_coverage_and_seconds(study)])
    context.show(lines)


def first_step(context: Context) -> None:
    """Demand in Victoria by half hours, forecast every 5 hours without inputs: MAE"""
    for _, study in _backtests(context, ["vic_electricity"]):
        first = (chosen_of(study).keys["lead"] == 1).to_numpy()
        lines = [
            [
                method,
                number(score(study, "mae", method, first)),
                number(score(study, "mae", method)),
            ]
            for method in (OURS, *report_of(study).rules)
        ]
        context.show([["method", "first step", "all steps"], *lines])


def experts(context: Context) -> None:
    """What each expert adds: the scaled quantile loss without it and alone, over the panel's"""
    lines = [["task", "expert", "mean weight", "without it", "alone"]]
    for name, study in _backtests(context, TASKS if context.tasks else QUICK):
        whole, weights = score(study, SQL), chosen_of(study).weights
        for expert in weights:
            others = [other for other in weights if other != expert]
            losses = (_loss_of(panel, name, context) for panel in (others, [expert]))
            ratios = (f"{loss / whole:.3f}" for loss in losses)
            lines.append([name, expert, f"{weights[expert].mean():.0%}", *ratios])
    context.show(lines)


def _loss_of(panel: list[str], task: str, context: Context) -> float:
    """A panel is a method, and the experts beside it."""
    method, *others = panel
    study = TASKS[task].backtest(context.series, method=method, experts=others or ["none"])
    return score(study, SQL, method)


def _backtests(context: Context, names: Iterable[str]) -> Iterator[tuple[str, StoredStudy]]:
    for name in filter(context.wants, names):
        try:
            yield name, TASKS[name].backtest(context.series)
        except MissingFile as error:
            say(f"Left out: {error}")


def _coverage_and_seconds(study: StoredStudy) -> list[str]:
    return [f"{score(study, 'interval_coverage'):.1%}", f"{study.unit(OURS).seconds:.0f}"]
