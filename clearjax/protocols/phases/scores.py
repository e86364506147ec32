"""From predictions to rows of results. A group is scored as one batch, on its device."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax import metrics
from clearjax.core.conformance import shaped
from clearjax.core.notices import Notify
from clearjax.core.rows import take
from clearjax.learners.base import AUTOENCODER, BOUNDS, PREDICTOR, Learner, Outputs
from clearjax.learners.calibrated import Calibrated
from clearjax.learners.distribution import OwnDistribution
from clearjax.metrics.regression import OURS, users_measures
from clearjax.metrics.scoring import score
from clearjax.protocols.distributions import (
    DistributionScores,
    has_distribution,
    score_distribution,
)
from clearjax.protocols.phases.feed import Feed, Targets
from clearjax.protocols.phases.loop import PhaseLoop, Snapshot
from clearjax.runtime.compiling import rarely_run
from clearjax.runtime.group import Arrays

Scores = dict[str, float]

# These mean nothing for a model that is never updated.
NEED_UPDATES = ("forgetting_ratio", "backward_transfer")
RECOVERY_WINDOW = 250
OF_INTERVALS = ("interval_coverage", "interval_width", "interval_score")


def score_heads(
    loop: PhaseLoop, early: Snapshot, late: Snapshot, traces: list[Arrays]
) -> list[dict[str, Scores]]:
    """For each lane, the measures that apply to each head, the scored one first.

    An undefined one is NaN.
    """
    lanes, feeds, learner = loop.group.lanes, loop.feeds, loop.learner
    results: list[dict[str, Scores]] = [{} for _ in feeds]
    online = {} if learner.offline else _prequential_scores(loop, traces)  # it saw these rows
    for head in sorted(late.errors, key=lambda head: head != loop.scored):
        errors = lanes.stack([trace[f"{head}/block_errors"] for trace in traces])
        target = loop.targets.replace(x=None, y=loop.targets.target(head))
        scores = lanes.map(_score, target, early.outputs[head], late.outputs[head], errors)
        if head == loop.scored:
            scores |= online
            bounds = [late.outputs[name] for name in BOUNDS if name in late.outputs]
            if bounds and head == PREDICTOR:
                scores |= lanes.map(_score_bounds, target, late.outputs[head], *bounds)
        kept = {n: v for n, v in scores.items() if learner.updates or n not in NEED_UPDATES}
        for lane, own in enumerate(lanes.unstack(kept, len(feeds))):
            own |= _users_scores(feeds[lane], head, late.outputs[head], lane)
            if head == loop.scored and online and feeds[lane].interlude is not None:
                own["recovery_rows"] = _recovery(
                    feeds[lane], feeds[lane].target(head), traces[lane]
                )
            results[lane][head] = {name: float(value) for name, value in own.items()}
    return results


def score_distributions(
    loop: PhaseLoop, late: Snapshot, notify: Notify
) -> list[DistributionScores]:
    """For each lane, those of its learner's own distribution on the evaluation rows."""
    if loop.scored != PREDICTOR or not has_distribution(late.outputs):
        return [DistributionScores({}, []) for _ in loop.feeds]
    unseen, found = slice(loop.phases.seen, None), []
    lanes = loop.group.lanes.unstack(late.outputs, len(loop.feeds))
    for learner, feed, outputs in zip(loop.group.learners, loop.feeds, lanes, strict=True):
        target, own = feed.targets().y[unseen], take(outputs, unseen)
        found.append(score_distribution(learner, target, own, _nominal(learner), notify))
    return found


def _nominal(learner: Learner) -> float:
    """The share of targets that its intervals are meant to hold."""
    if isinstance(learner, Calibrated):
        return learner.conformal.coverage
    return learner.coverage if isinstance(learner, OwnDistribution) else 0.0


def _users_scores(feed: Feed, head: str, outputs: Array, lane: int) -> Arrays:
    scores, unseen = {}, slice(feed.stream.phases.seen, None)
    for name, measure in users_measures().items():
        pair = feed.target(head)[unseen], feed.uncentred(head, np.asarray(outputs)[lane, unseen])
        scores[name] = shaped((), np.asarray(measure(*map(np.float32, pair))), measure, "a number")
    return scores


def _prequential_scores(loop: PhaseLoop, traces: list[Arrays]) -> Outputs:
    lanes, head, issued = loop.group.lanes, loop.scored, []
    for learner, feed, trace in zip(loop.group.learners, loop.feeds, traces, strict=True):
        centre = 0 if head == AUTOENCODER else feed.centre
        names, nominal = ["prediction"], _nominal(learner)
        if nominal and BOUNDS[0] in trace:
            names += BOUNDS
        issued.append((nominal, *(np.float32(trace[name] - centre) for name in names)))
    target = loop.targets.replace(x=None, y=loop.targets.target(head))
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


@rarely_run
def _score(targets: Targets, early: Array, final: Array, block_errors: Array) -> Outputs:
    target, phases = targets.y, targets.phases
    warmup, seen, unseen = slice(phases.warmup), slice(phases.seen), slice(phases.seen, None)
    before = score(target[warmup], early[warmup])["mse"]
    after = score(target[warmup], final[warmup])["mse"]
    mean = jnp.broadcast_to(target[seen].mean(axis=0), target[unseen].shape)
    evaluation = score(target[unseen], final[unseen], reference=mean)
    return {
        "prediction_error": evaluation["mse"],
        "fitting_error": score(target[seen], final[seen])["mse"],
        "forgetting_ratio": metrics.forgetting_ratio(before, after),
        "warmup_before": before,
        "warmup_after": after,
        "backward_transfer": metrics.backward_transfer(block_errors),
        **{name: evaluation[name] for name in ("generalized_r2", *OURS)},
    }


@rarely_run
def _score_bounds(targets: Targets, *outputs: Array) -> Outputs:
    unseen = slice(targets.phases.seen, None)
    prediction, lower, upper = (values[unseen] for values in outputs)
    scores = score(targets.y[unseen], prediction, lower=lower, upper=upper)
    return {"evaluation_coverage": scores["interval_coverage"]}


@rarely_run
def _score_prequential(
    targets: Targets, nominal: Array, prediction: Array, *bounds: Array
) -> Outputs:
    arriving = targets.y[targets.phases.warmup : targets.phases.seen]
    scored = jnp.arange(len(arriving)) >= targets.label_delay
    if not bounds:
        return {"prequential_error": score(arriving, prediction, mask=scored)["mse"]}
    lower, upper = bounds
    every = score(arriving, prediction, lower=lower, upper=upper, coverage=nominal, mask=scored)
    scores = {"prequential_error": every["mse"]} | {name: every[name] for name in OF_INTERVALS}
    if prediction.shape[1] > 1:  # several targets have no order
        return scores

    order = jnp.argsort(jnp.where(scored, jnp.ravel(prediction), jnp.inf))
    quarters = 4 * jnp.arange(len(order)) // scored.sum()
    ranked = partial(
        score, arriving[order], prediction[order], lower=lower[order], upper=upper[order]
    )
    for index in range(4):
        within = ranked(mask=quarters == index)
        scores[f"coverage_quarter_{index + 1}"] = within["interval_coverage"]
    return scores
