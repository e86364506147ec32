"""Anyone's model under our protocol."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from clearjax.core.errors import InputError
from clearjax.core.foreign import OnlineModel
from clearjax.data.arrays import array_stream
from clearjax.learners.base import PREDICTOR
from clearjax.learners.host import HostModel
from clearjax.protocols.phases.feed import Arrivals, Feed
from clearjax.protocols.phases.loop import PhaseLoop
from clearjax.protocols.phases.scores import score_heads
from clearjax.runtime.group import Group


def evaluate(
    model: OnlineModel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    warmup: float = 1000,
    update: float = 10_000,
    evaluation: float = 1000,
    label_delay: int = 0,
    batch_size: int = 1,
    standardize: bool = False,
) -> dict[str, float]:
    """Takes `model` through the three phases and returns the measures of `results.csv`.

    Args:
        model: anything with `partial_fit(x, y)` and `predict(x)` on NumPy arrays, or with
            River's `learn_one` and `predict_one`. It gets the warm-up rows in one call, and is
            left trained.
        x: the inputs in time order, (rows, features).
        y: the targets, (rows,) or (rows, outputs). Rows that are not finite are skipped, and
            counted in `skipped_rows`.
        warmup, update, evaluation: each phase's rows or, below 1, its share of them.
        label_delay: how many rows late each label arrives.
        batch_size: rows in each later call; they are predicted before they are learned.
        standardize: scales what the model sees by the warm-up rows. Errors keep their units.

    >>> from sklearn.linear_model import SGDRegressor
    >>> x = np.random.default_rng(0).normal(size=(450, 2))
    >>> phases = {"warmup": 100, "update": 300, "evaluation": 50}
    >>> clearjax.evaluate(SGDRegressor(), x, x[:, 0], **phases)["r2"] > 0.5
    True
    """
    stream, skipped = array_stream(x, y, (warmup, update, evaluation), "the data")
    if batch_size < 1 or not 0 <= label_delay < stream.phases.update:
        raise InputError("batch_size must be positive, and label_delay within the update phase")
    feed = Feed.of(replace(stream, arrives_scaled=not standardize), label_delay)
    if not standardize:
        feed = replace(feed, x=stream.x, y=stream.y, arrivals=Arrivals.of(stream))
    learner = HostModel(model, batch_size, in_place=True, target_shape=np.shape(y)[1:])
    loop = PhaseLoop(Group.of([learner]), [feed])
    warm = loop.warm_up([0])
    early = loop.snapshot(warm)
    _, late, traces = loop.update(warm, early)
    (scores,) = score_heads(loop, early, late, traces)
    return scores[PREDICTOR] | {"skipped_rows": skipped}
