"""From predictions on the host to rows of results."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from clearjax import metrics
from clearjax.core.conformance import shaped
from clearjax.core.rows import take
from clearjax.data.stream import Phases
from clearjax.evaluation.phases import Feed
from clearjax.learners.base import BOUNDS, Learner, scored_head
from clearjax.learners.calibrated import Calibrated
from clearjax.metrics.regression import MEASURES, OURS, Metric, users_measures
from clearjax.runtime import compiling
from clearjax.runtime.group import Arrays

# These mean nothing for a model that is never updated.
NEED_UPDATES = ("forgetting_ratio", "backward_transfer")
RECOVERY_WINDOW = 250
GENERALIZED = {
    "generalized_r2": metrics.mse,
    "generalized_r2_mae": metrics.mae,
    "generalized_r2_median_absolute_error": metrics.median_absolute_error,
}


class Forecasts(NamedTuple):
    """Arrays of (rows, outputs), in the target's units."""

    target: np.ndarray
    after_warmup: np.ndarray
    after_update: np.ndarray
    prequential: np.ndarray | None = None  # the update phase alone
    bounds: tuple[np.ndarray, ...] = ()  # the final model's lower and upper
    prequential_bounds: tuple[np.ndarray, ...] = ()


class _Static(struct.PyTreeNode):
    phases: Phases = struct.field(pytree_node=False)


def score_heads(
    learner: Learner, feed: Feed, early: Arrays, late: Arrays, trace: Arrays
) -> dict[str, dict[str, float]]:
    """The measures that apply to each head, the scored one first. An undefined one is NaN."""
    scored, bounds = scored_head(feed.y.shape[1]), [name for name in BOUNDS if name in late]
    nominal = learner.conformal.coverage if isinstance(learner, Calibrated) else 0
    phases, device, heads = feed.stream.phases, jax.local_devices()[0], {}
    for head in sorted(late.keys() - BOUNDS, key=lambda head: head != scored):
        forecasts = Forecasts(feed.target(head), early[head], late[head])
        if head == scored:
            forecasts = forecasts._replace(bounds=tuple(late[name] for name in bounds))
        if head == scored and not learner.offline:  # an offline model has seen these rows
            issued = tuple(trace[name] for name in bounds)
            forecasts = forecasts._replace(
                prequential=trace["prediction"], prequential_bounds=issued
            )
        # Our measures ignore a common shift; without one, float32 would blur a large offset.
        centre = forecasts.target[: phases.warmup].mean(axis=0)
        centred = jax.tree.map(lambda values, centre=centre: np.float32(values - centre), forecasts)
        errors, delay = np.float32(trace[f"{head}/block_errors"]), np.int32(feed.label_delay)
        arguments = jax.device_put((centred, errors, delay, np.float32(nominal)), device)
        scores = jax.device_get(compiling.call(_score, device, *arguments, _Static(phases)))
        unseen = [np.float32(part[phases.seen :]) for part in (forecasts.target, late[head])]
        for name, measure in users_measures().items():
            scores[name] = shaped((), np.asarray(measure(*unseen)), measure, "a number")
        if forecasts.prequential is not None and feed.interlude is not None:
            scores["recovery_rows"] = _recovery(feed, forecasts.target, trace)
        heads[head] = {
            name: float(value)
            for name, value in scores.items()
            if learner.updates or name not in NEED_UPDATES
        }
    return heads


def _recovery(feed: Feed, target: np.ndarray, trace: Arrays) -> Array:
    assert feed.interlude is not None
    phases = feed.stream.phases
    start = max(feed.interlude.stop, phases.warmup + feed.label_delay)
    errors, usual = (
        np.square(trace[name][start - phases.warmup :] - target[start : phases.seen]).mean(axis=1)
        for name in ("prediction", "before_change")
    )
    return metrics.recovery_time(errors, usual, int(np.clip(len(errors) // 4, 1, RECOVERY_WINDOW)))


def score_forecast(
    target: np.ndarray,
    prediction: np.ndarray,
    reference: np.ndarray | None = None,
    bounds: tuple[np.ndarray, ...] = (),
) -> dict[str, float]:
    """Every regression measure on the rows where all values are there; nothing if none is."""
    columns = np.stack([target, prediction, target if reference is None else reference, *bounds])
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    if not columns.size:
        return {}
    with jax.enable_x64():
        scores = jax.device_get(_score_forecast(tuple(MEASURES.items()), *columns))
    names = [*MEASURES, *(GENERALIZED if reference is not None else ())]
    names += ["interval_coverage"] * bool(bounds)
    return {"rows": columns.shape[1]} | {name: float(scores[name]) for name in names}


@partial(jax.jit, static_argnums=0)
def _score_forecast(
    measures: tuple[tuple[str, Metric], ...],
    target: Array,
    prediction: Array,
    reference: Array,
    *bounds: Array,
) -> dict[str, Array]:
    scores = {name: measure(target, prediction) for name, measure in measures}
    for name, measure in GENERALIZED.items():
        scores[name] = metrics.generalized_r2(target, prediction, reference, measure)
    return scores | ({"interval_coverage": metrics.coverage(target, *bounds)} if bounds else {})


def _score(
    forecasts: Forecasts, block_errors: Array, label_delay: int, nominal: float, static: _Static
) -> dict[str, Array]:
    phases = static.phases
    target, early, final, prequential, bounds, prequential_bounds = forecasts
    warmup, seen, unseen = slice(phases.warmup), slice(phases.seen), slice(phases.seen, None)
    before, after = (metrics.mse(target[warmup], output[warmup]) for output in (early, final))
    mean = jnp.broadcast_to(target[seen].mean(axis=0), target[unseen].shape)
    scores = {
        "prediction_error": metrics.prediction_error(target[unseen], final[unseen]),
        "fitting_error": metrics.fitting_error(target[seen], final[seen]),
        "forgetting_ratio": metrics.forgetting_ratio(before, after),
        "warmup_before": before,
        "warmup_after": after,
        "backward_transfer": metrics.backward_transfer(block_errors),
        "generalized_r2": metrics.generalized_r2(target[unseen], final[unseen], mean),
        **{name: measure(target[unseen], final[unseen]) for name, measure in OURS.items()},
    }
    if bounds:
        scores["evaluation_coverage"] = metrics.coverage(target[unseen], *take(bounds, unseen))
    if prequential is None:
        return scores
    arriving, scored = target[phases.warmup : phases.seen], jnp.arange(phases.update) >= label_delay
    scores["prequential_error"] = metrics.mse(arriving, prequential, scored)
    if prequential_bounds:
        lower, upper = prequential_bounds
        scores["interval_coverage"] = metrics.coverage(arriving, lower, upper, scored)
        scores["interval_width"] = metrics.interval_width(lower, upper, scored)
        scores["interval_score"] = metrics.interval_score(arriving, lower, upper, nominal, scored)
        rank = jnp.argsort(jnp.argsort(jnp.where(scored, jnp.ravel(prequential), jnp.inf)))
        for index in range(4):
            quarter = 4 * rank // scored.sum() == index
            scores[f"coverage_quarter_{index + 1}"] = metrics.coverage(
                arriving, lower, upper, quarter
            )
    return scores
