"""The one scorer: every figure that a study, a backtest, a model or a table of predictions gets.

`score` runs on a device, inside `jit` and `vmap`. `score_on_host` and `score_groups` call it on
NumPy arrays, in float64.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from clearjax.metrics import intervals, regression
from clearjax.metrics.quantiles import crps, pinball_loss

FEWEST_ROWS = 16
GROWTH = 8  # from one padded number of rows to the next
BATCH_ROWS = 16 * 8**3  # small groups are scored together, so many rows at once


def score(
    target: ArrayLike,
    prediction: ArrayLike,
    *,
    median: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    coverage: ArrayLike | None = None,
    quantiles: ArrayLike | None = None,
    levels: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> dict[str, Array]:
    """Every measure that the arguments allow, by name. Under `jit`, those not used cost nothing.

    Args:
        target: (rows,) or (rows, outputs).
        prediction: The mean, in the target's shape. It gives `rows`, `sse`, `mse`, `rmse`, `mae`,
            `median_absolute_error`, `r2` and `bias`.
        median: Takes the prediction's place in the absolute errors, which a median minimises.
        lower: With `upper`, an interval. It gives `interval_coverage` and `interval_width`.
        upper: The interval's other end.
        coverage: The share that the interval is meant to hold. It gives `interval_score`.
        quantiles: (rows, levels), for one output. They give `pinball_loss` and `crps`.
        levels: The quantiles' levels.
        reference: A simpler model's prediction. It gives `generalized_r2`, and the same by the
            absolute errors as `generalized_r2_mae` and `generalized_r2_median_absolute_error`.
        mask: (rows,), the rows that count.
    """
    if median is None:
        median = prediction
    scores = {
        "rows": jnp.asarray(jnp.shape(target)[0]) if mask is None else jnp.count_nonzero(mask),
        "sse": regression.sse(target, prediction, mask),
        "mse": regression.mse(target, prediction, mask),
        "rmse": regression.rmse(target, prediction, mask),
        "mae": regression.mae(target, median, mask),
        "median_absolute_error": regression.median_absolute_error(target, median, mask),
        "r2": regression.r2(target, prediction, mask),
        "bias": regression.bias(target, prediction, mask),
    }
    if reference is not None:
        explained = partial(regression.generalized_r2, target, reference=reference, mask=mask)
        scores["generalized_r2"] = explained(prediction)
        scores["generalized_r2_mae"] = explained(median, measure=regression.mae)
        scores["generalized_r2_median_absolute_error"] = explained(
            median, measure=regression.median_absolute_error
        )
    if lower is not None and upper is not None:
        scores["interval_coverage"] = intervals.coverage(target, lower, upper, mask)
        scores["interval_width"] = intervals.interval_width(lower, upper, mask)
        if coverage is not None:
            scores["interval_score"] = intervals.interval_score(
                target, lower, upper, coverage, mask
            )
    if quantiles is not None and levels is not None:
        scores["pinball_loss"] = pinball_loss(target, quantiles, levels, mask)
        scores["crps"] = crps(target, quantiles, levels, mask)
    return scores


def score_on_host(
    target: np.ndarray,
    prediction: np.ndarray,
    *,
    measures: Sequence[str] | None = None,
    **given: Any,
) -> dict[str, float]:
    """`score` of NumPy arrays, in float64, without the rows whose target or prediction is NaN.

    `given` are the keywords of `score`. Naming the `measures` that are wanted saves compiling
    the others, of which the medians take longest.
    """
    one_group = np.zeros(len(target), int)
    scores = score_groups(one_group, target, prediction, measures=measures, **given)
    return {name: float(values[0]) for name, values in scores.items()}


def score_groups(
    groups: np.ndarray,
    target: np.ndarray,
    prediction: np.ndarray,
    *,
    measures: Sequence[str] | None = None,
    coverage: float | None = None,
    levels: Sequence[float] | np.ndarray | None = None,
    mask: np.ndarray | None = None,
    **given: np.ndarray | None,
) -> dict[str, np.ndarray]:
    """`score_on_host` for each group of rows, such as a site's, as one value a group.

    `groups` numbers each row's group, from 0. Groups are padded to a few sizes, so that few
    programs are compiled.
    """
    named = {"target": target, "prediction": prediction, **given}
    arrays = {name: np.asarray(each, float) for name, each in named.items() if each is not None}
    shared = {"coverage": coverage, "levels": None if levels is None else np.asarray(levels, float)}
    wanted = None if measures is None else tuple(measures)

    counted = _known(arrays["target"]) & _known(arrays["prediction"])
    if mask is not None:
        counted &= np.asarray(mask, bool)
    rows = np.flatnonzero(counted)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    lengths = np.bincount(groups[rows], minlength=groups.max(initial=0) + 1)
    starts = np.cumsum(lengths) - lengths
    sizes = _padded_sizes(lengths)

    scores: dict[str, np.ndarray] = {}
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        width = max(1, BATCH_ROWS // size)
        for batch in np.split(members, range(width, len(members), width)):
            filled = np.zeros((width, size), bool)
            filled[: len(batch)] = np.arange(size) < lengths[batch, None]
            taken = rows[(starts[batch, None] + np.arange(size))[filled[: len(batch)]]]
            padded = {name: _spread(values[taken], filled) for name, values in arrays.items()}
            with jax.enable_x64():
                found = jax.device_get(_score_batch(wanted, padded, filled, shared))
            for name, values in found.items():
                scores.setdefault(name, np.empty(len(lengths)))[batch] = values[: len(batch)]
    return scores if wanted is None else {name: scores[name] for name in wanted if name in scores}


def users_scores(target: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
    """The measures that plug-ins have registered, in float64."""
    with jax.enable_x64():
        pair = jnp.asarray(target), jnp.asarray(prediction)
        return {name: float(each(*pair)) for name, each in regression.users_measures().items()}


def _known(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return ~(missing if missing.ndim == 1 else missing.any(axis=1))


def _padded_sizes(lengths: np.ndarray) -> np.ndarray:
    sizes = np.full(len(lengths), FEWEST_ROWS)
    while (short := sizes < lengths).any():
        # A large group is scored alone, and its padding would cost more than compiling does.
        sizes[short] *= np.where(sizes[short] < BATCH_ROWS * GROWTH, GROWTH, 2)
    return sizes


def _spread(values: np.ndarray, filled: np.ndarray) -> np.ndarray:
    padded = np.zeros(filled.shape + values.shape[1:])
    padded[filled] = values
    return padded


@partial(jax.jit, static_argnums=0)
def _score_batch(
    measures: tuple[str, ...] | None, arrays: dict[str, Array], mask: Array, shared: dict[str, Any]
) -> dict[str, Array]:
    scores = jax.vmap(lambda own, mask: score(**own, **shared, mask=mask))(arrays, mask)
    return {name: value for name, value in scores.items() if measures is None or name in measures}
