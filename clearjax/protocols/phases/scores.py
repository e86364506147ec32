"""From predictions to rows of results. A group is scored as one batch, on its device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax import metrics
from clearjax.core.conformance import shaped
from clearjax.learners.base import AUTOENCODER, BOUNDS, Outputs
from clearjax.learners.calibrated import Calibrated
from clearjax.metrics.regression import MEASURES, OURS, Metric, users_measures
from clearjax.protocols.phases.course import Course, Survey
from clearjax.protocols.phases.feed import Feed, Truth
from clearjax.runtime.compiling import rarely_run
from clearjax.runtime.group import Arrays

Scores = dict[str, float]

# These mean nothing for a model that is never updated.
NEED_UPDATES = ("forgetting_ratio", "backward_transfer")
RECOVERY_WINDOW = 250
GENERALIZED = {
    "generalized_r2": metrics.mse,
    "generalized_r2_mae": metrics.mae,
    "generalized_r2_median_absolute_error": metrics.median_absolute_error,
}


def score_heads(
    course: Course, early: Survey, late: Survey, traces: list[Arrays]
) -> list[dict[str, Scores]]:
    """For each lane, the measures that apply to each head, the scored one first.

    An undefined one is NaN.
    """
    lanes, feeds, learner = course.group.lanes, course.feeds, course.learner
    results: list[dict[str, Scores]] = [{} for _ in feeds]
    online = {} if learner.offline else _prequential_scores(course, traces)  # it saw these rows
    for head in sorted(late.errors, key=lambda head: head != course.scored):
        errors = lanes.stack([trace[f"{head}/block_errors"] for trace in traces])
        target = course.truth.replace(x=None, y=course.truth.target(head))
        scores = lanes.map(_score, target, early.outputs[head], late.outputs[head], errors)
        if head == course.scored:
            scores |= online
            if bounds := [late.outputs[name] for name in BOUNDS if name in late.outputs]:
                scores |= lanes.map(_score_bounds, target, *bounds)
        kept = {n: v for n, v in scores.items() if learner.updates or n not in NEED_UPDATES}
        for lane, own in enumerate(lanes.unstack(kept, len(feeds))):
            own |= _users_scores(feeds[lane], head, late.outputs[head], lane)
            if head == course.scored and online and feeds[lane].interlude is not None:
                own["recovery_rows"] = _recovery(
                    feeds[lane], feeds[lane].target(head), traces[lane]
                )
            results[lane][head] = {name: float(value) for name, value in own.items()}
    return results


def _users_scores(feed: Feed, head: str, outputs: Array, lane: int) -> Arrays:
    scores, unseen = {}, slice(feed.stream.phases.seen, None)
    for name, measure in users_measures().items():
        pair = feed.target(head)[unseen], feed.uncentred(head, np.asarray(outputs)[lane, unseen])
        scores[name] = shaped((), np.asarray(measure(*map(np.float32, pair))), measure, "a number")
    return scores


def _prequential_scores(course: Course, traces: list[Arrays]) -> Outputs:
    lanes, head, issued = course.group.lanes, course.scored, []
    for learner, feed, trace in zip(course.group.learners, course.feeds, traces, strict=True):
        centre = 0 if head == AUTOENCODER else feed.centre
        names = ("prediction", *BOUNDS) if isinstance(learner, Calibrated) else ("prediction",)
        nominal = learner.conformal.coverage if isinstance(learner, Calibrated) else 0.0
        issued.append((nominal, *(np.float32(trace[name] - centre) for name in names)))
    target = course.truth.replace(x=None, y=course.truth.target(head))
    return lanes.map(_score_prequential, target, *lanes.stack(issued))


def _recovery(feed: Feed, target: np.ndarray, trace: Arrays) -> Array:
    assert feed.interlude is not None
    phases = feed.stream.phases
    start = max(feed.interlude.stop, phases.warmup + feed.label_delay)
    errors, usual = (
        np.square(trace[name][start - phases.warmup :] - target[start : phases.seen]).mean(axis=1)
        for name in ("prediction", "before_change")
    )
    return metrics.recovery_time(errors, usual, int(np.clip(len(errors) // 4, 1, RECOVERY_WINDOW)))


def score_forecast(target: np.ndarray, prediction: np.ndarray, reference: np.ndarray) -> Scores:
    """Every regression measure, in float64."""
    with jax.enable_x64():
        scores = _score_forecast(tuple(MEASURES.items()), target, prediction, reference)
        return {"rows": len(target)} | {
            name: float(scores[name]) for name in (*MEASURES, *GENERALIZED)
        }


@partial(jax.jit, static_argnums=0)
def _score_forecast(
    measures: tuple[tuple[str, Metric], ...], target: Array, prediction: Array, reference: Array
) -> dict[str, Array]:
    scores = {name: measure(target, prediction) for name, measure in measures}
    for name, measure in GENERALIZED.items():
        scores[name] = metrics.generalized_r2(target, prediction, reference, measure)
    return scores


@rarely_run
def _score(truth: Truth, early: Array, final: Array, block_errors: Array) -> Outputs:
    target, phases = truth.y, truth.phases
    warmup, seen, unseen = slice(phases.warmup), slice(phases.seen), slice(phases.seen, None)
    before, after = (metrics.mse(target[warmup], output[warmup]) for output in (early, final))
    mean = jnp.broadcast_to(target[seen].mean(axis=0), target[unseen].shape)
    return {
        "prediction_error": metrics.prediction_error(target[unseen], final[unseen]),
        "fitting_error": metrics.fitting_error(target[seen], final[seen]),
        "forgetting_ratio": metrics.forgetting_ratio(before, after),
        "warmup_before": before,
        "warmup_after": after,
        "backward_transfer": metrics.backward_transfer(block_errors),
        "generalized_r2": metrics.generalized_r2(target[unseen], final[unseen], mean),
        **{name: measure(target[unseen], final[unseen]) for name, measure in OURS.items()},
    }


@rarely_run
def _score_bounds(truth: Truth, *bounds: Array) -> Outputs:
    target, lower, upper = (values[truth.phases.seen :] for values in (truth.y, *bounds))
    return {"evaluation_coverage": metrics.coverage(target, lower, upper)}


@rarely_run
def _score_prequential(truth: Truth, nominal: Array, prediction: Array, *bounds: Array) -> Outputs:
    arriving = truth.y[truth.phases.warmup : truth.phases.seen]
    scored = jnp.arange(len(arriving)) >= truth.label_delay
    scores = {"prequential_error": metrics.mse(arriving, prediction, scored)}
    if bounds:
        lower, upper = bounds
        scores["interval_coverage"] = metrics.coverage(arriving, lower, upper, scored)
        scores["interval_width"] = metrics.interval_width(lower, upper, scored)
        scores["interval_score"] = metrics.interval_score(arriving, lower, upper, nominal, scored)
        order = jnp.argsort(jnp.where(scored, jnp.ravel(prediction), jnp.inf))
        for index in range(4):
            quarter = 4 * jnp.arange(len(order)) // scored.sum() == index
            ranked = arriving[order], lower[order], upper[order]
            scores[f"coverage_quarter_{index + 1}"] = metrics.coverage(*ranked, quarter)
    return scores
