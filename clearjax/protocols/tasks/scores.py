"""From a lane's matrix and outputs to its row of results, in float64."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from clearjax.core.notices import Notify
from clearjax.core.rows import take
from clearjax.learners.base import BOUNDS
from clearjax.metrics import continual
from clearjax.metrics.scoring import score_groups, users_scores
from clearjax.probes import Readings
from clearjax.protocols.base import Row, Unit
from clearjax.protocols.distributions import DistributionScores, score_distribution
from clearjax.protocols.tasks.feed import TaskFeed
from clearjax.runtime.group import Arrays

Scores = dict[str, float]

ON_TEST_ROWS = ("rmse", "mae", "r2")


def errors_by_task(feed: TaskFeed, prediction: np.ndarray) -> np.ndarray:
    """The MSE on each task's test rows."""
    return _by_group(feed.test_places, feed.test.target, prediction, ("mse",))["mse"]


def matrix_scores(matrix: np.ndarray, untrained: np.ndarray) -> Scores:
    """The four measures of a sequence of tasks."""
    with jax.enable_x64():
        scores = jax.device_get(_matrix_scores(matrix, untrained))
    return {name: float(value) for name, value in scores.items()}


@jax.jit
def _matrix_scores(matrix: jax.Array, untrained: jax.Array) -> dict[str, jax.Array]:
    return {
        "average_error": continual.average_error(matrix),
        "task_backward_transfer": continual.backward_transfer(matrix),
        "forward_transfer": continual.forward_transfer(matrix, untrained),
        "task_forgetting": continual.task_forgetting(matrix),
    }


def final_scores(feed: TaskFeed, outputs: Arrays) -> Scores:
    """The final model's further measures: each on a task's test rows, then averaged."""
    places, target, prediction = feed.test_places, feed.test.target, outputs["prediction"]
    scores = _means(_by_group(places, target, prediction, ON_TEST_ROWS))
    if BOUNDS[0] in outputs:
        bounds = {name: outputs[name] for name in BOUNDS}
        covered = _by_group(places, target, prediction, ("interval_coverage",), **bounds)
        scores["evaluation_coverage"] = float(covered["interval_coverage"].mean())
    return scores


def plugin_scores(feed: TaskFeed, outputs: Arrays) -> Scores:
    """The measures that a user has registered, averaged in the same way."""
    target, prediction = feed.test.target, outputs["prediction"]
    return _averaged([users_scores(target[own], prediction[own]) for own in _test_rows(feed)])


def distribution_scores(
    unit: Unit, feed: TaskFeed, outputs: Arrays, notify: Notify
) -> DistributionScores:
    """Those of the learner's own distribution, averaged in the same way."""
    nominal = unit.spec.settings["coverage"]
    tasks = [
        score_distribution(unit.learner, feed.test.y[own], take(outputs, own), nominal, notify)
        for own in _test_rows(feed)
    ]
    levels = zip(*(task.calibration for task in tasks), strict=True)
    calibration = [_averaged(same) | {"level": same[0]["level"]} for same in levels]
    return DistributionScores(_averaged([task.measures for task in tasks]), calibration)


def curves(feed: TaskFeed, trace: Arrays, readings: Sequence[Readings]) -> list[Row]:
    """At each reading, the prequential MSE since the one before, and the probes."""
    warmup = len(feed.tasks[0].training.x)
    points = [each for place in range(1, len(feed.tasks)) for each in feed.readings(place)]
    if not trace:
        return [{"row": point.row} | read for point, read in zip(points, readings, strict=True)]
    lengths = np.diff([warmup, *(point.stop for point in points)])
    since = np.repeat(np.arange(len(points)), lengths)
    errors = _by_group(since, feed.training.target[warmup:], trace["prediction"], ("mse",))["mse"]
    return [
        {"row": point.row, "mse": float(error)} | read
        for point, error, read in zip(points, errors, readings, strict=True)
    ]


def training_scores(feed: TaskFeed, outputs: Arrays, trace: Arrays) -> Scores:
    """The measures that read no test row.

    Fitting error alone would reward learning by heart, and prequential error alone would not mind
    forgetting, so settings are chosen by their mean.
    """
    places, target = feed.training_places, feed.training.target
    errors = {"fitting_error": _by_group(places, target, outputs["prediction"], ("mse",))["mse"]}
    if trace:
        later = places > 0
        issued = _by_group(places[later] - 1, target[later], trace["prediction"], ("mse",))
        errors["prequential_error"] = issued["mse"]
    scores = _means(errors)
    return scores | {"tuning_error": sum(scores.values()) / len(scores)}


def _by_group(
    places: np.ndarray,
    target: np.ndarray,
    prediction: np.ndarray,
    measures: tuple[str, ...],
    **bounds: Any,
) -> Arrays:
    """NaN for a group in which any prediction is, where the scorer would skip those rows."""
    scores = score_groups(places, target, prediction, measures=measures, **bounds)
    failed = np.bincount(places, np.isnan(prediction).any(axis=1)) > 0
    return {name: np.where(failed, np.nan, values) for name, values in scores.items()}


def _means(by_task: Arrays) -> Scores:
    return {name: float(values.mean()) for name, values in by_task.items()}


def _averaged(tasks: Sequence[Scores]) -> Scores:
    return _means({name: np.array([task[name] for task in tasks]) for name in tasks[0]})


def _test_rows(feed: TaskFeed) -> list[slice]:
    edges = np.cumsum([0, *(len(task.test.x) for task in feed.tasks)])
    return [slice(*pair) for pair in itertools.pairwise(edges)]
