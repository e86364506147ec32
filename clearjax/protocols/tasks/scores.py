"""From a lane's matrix and outputs to its row of results, in float64."""

import jax
import numpy as np

from clearjax.metrics import continual
from clearjax.metrics.scoring import score_groups, users_scores
from clearjax.protocols.tasks.feed import TaskFeed
from clearjax.runtime.group import Arrays

Scores = dict[str, float]

ON_TEST_ROWS = ("rmse", "mae", "r2")


def errors_by_task(feed: TaskFeed, prediction: np.ndarray) -> np.ndarray:
    """The MSE on each task's test rows."""
    return _by_task(feed.test_places, feed.test.target, prediction, ("mse",))["mse"]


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
    scores = _means(_by_task(places, target, prediction, ON_TEST_ROWS))
    tasks = (places == place for place in range(len(feed.tasks)))
    users = [users_scores(target[own], prediction[own]) for own in tasks]
    return scores | _means({name: np.array([own[name] for own in users]) for name in users[0]})


def training_scores(feed: TaskFeed, outputs: Arrays, trace: Arrays) -> Scores:
    """The measures that read no test row.

    Fitting error alone would reward learning by heart, and prequential error alone would not mind
    forgetting, so settings are chosen by their mean.
    """
    places, target = feed.training_places, feed.training.target
    errors = {"fitting_error": _by_task(places, target, outputs["prediction"], ("mse",))["mse"]}
    if trace:
        later = places > 0
        issued = _by_task(places[later] - 1, target[later], trace["prediction"], ("mse",))
        errors["prequential_error"] = issued["mse"]
    scores = _means(errors)
    return scores | {"tuning_error": sum(scores.values()) / len(scores)}


def _by_task(
    places: np.ndarray, target: np.ndarray, prediction: np.ndarray, measures: tuple[str, ...]
) -> Arrays:
    """NaN for a task in which any prediction is, where the scorer would skip those rows."""
    scores = score_groups(places, target, prediction, measures=measures)
    failed = np.bincount(places, np.isnan(prediction).any(axis=1)) > 0
    return {name: np.where(failed, np.nan, values) for name, values in scores.items()}


def _means(by_task: Arrays) -> Scores:
    return {name: float(values.mean()) for name, values in by_task.items()}
