"""A learner's own predictive distribution: an interval, quantiles, or a Gaussian scale."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from clearjax.core.conformance import shaped
from clearjax.core.errors import InputError
from clearjax.core.rows import Numbers, Rows
from clearjax.core.user_code import BrokenContract
from clearjax.learners.base import (
    BOUNDS,
    OWN_BOUNDS,
    PREDICTOR,
    QUANTILES,
    SCALE,
    Learner,
    Outputs,
    State,
    Trace,
)
from clearjax.learners.composed import Wrapper, build_on, innermost

# Where quantiles go that do not fit the learner's levels. They are a further array.
UNNAMED = "unnamed_quantiles"


def levels_of(learner: Learner[State]) -> np.ndarray:
    """The levels of the learner's `quantiles`."""
    own = innermost(learner)
    levels = np.asarray(own.quantile_levels, float)
    if levels.ndim != 1 or len(levels) < 2 or not (np.diff(levels, prepend=0, append=1) > 0).all():
        name = type(own).__name__
        raise InputError(f"{name}.quantile_levels must be two or more rising numbers within (0, 1)")
    return levels


def unscaled(arrays: Mapping[str, Numbers], spread: Numbers, shift: Numbers) -> dict[str, Numbers]:
    """Outputs or a trace, with the target's distribution as that of target × spread + shift."""
    moved = dict(arrays)
    for name in arrays.keys() & {PREDICTOR, "prediction", QUANTILES, *BOUNDS, *OWN_BOUNDS}:
        moved[name] = arrays[name] * spread + shift
    if SCALE in arrays:
        moved[SCALE] = arrays[SCALE] * spread
    return moved


class OwnDistribution(Wrapper[State, State]):
    """A user's learner in a study: its distribution is checked, and yields its interval.

    The interval is its own `lower` and `upper`, or else the central one of its `quantiles` or of
    its `scale`. It goes by `OWN_BOUNDS` as well, which stay if our calibrator takes `BOUNDS`.
    """

    coverage: float = 0.9

    def build_on(self, base: object, key: Array, rows: Rows) -> State:
        return build_on(self.learner, base, key, rows)

    def learn(self, state: State, rows: Rows) -> tuple[State, Trace]:
        after, trace = self.learner.learn(state, rows)
        return after, self._with_interval(trace, "prediction", innermost(self).learn)

    def predict(self, state: State, x: Array) -> Outputs:
        outputs, predict = self.learner.predict(state, x), innermost(self).predict
        for name, values in outputs.items():
            shaped((len(x), *jnp.shape(values)[1:]), values, predict, f"an output {name!r}")
        return self._with_interval(outputs, PREDICTOR, predict)

    def _with_interval(self, given: Outputs, mean: str, function: object) -> Outputs:
        given, prediction = dict(given), given[mean]
        for name in given.keys() & {*BOUNDS, SCALE}:
            shaped(prediction.shape, given[name], function, f"a {name!r}")
        if len(given.keys() & set(BOUNDS)) == 1:
            raise BrokenContract(function, "must give both 'lower' and 'upper', or neither")
        levels = jnp.asarray(innermost(self).quantile_levels)
        if QUANTILES in given:
            fits = given[QUANTILES].shape[1:] == levels.shape and prediction.shape[1] == 1
            if not fits:
                given[UNNAMED] = given.pop(QUANTILES)

        reach = ndtri((1 + jnp.float32(self.coverage)) / 2)
        if BOUNDS[0] in given:
            ends = [given[name] for name in BOUNDS]
        elif QUANTILES in given:
            ends = [_at_probit(given[QUANTILES], ndtri(levels), z) for z in (-reach, reach)]
        elif SCALE in given:
            ends = [prediction + z * given[SCALE] for z in (-reach, reach)]
        else:
            return given
        return given | dict(zip(BOUNDS + OWN_BOUNDS, ends + ends, strict=True))


def _at_probit(quantiles: Array, probits: Array, z: Array) -> Array:
    """The quantile at one level, (rows, 1), on straight lines in probit space."""
    rising, piece = jnp.sort(quantiles, axis=1), (probits[1:-1] <= z).sum()
    share = (z - probits[piece]) / (probits[piece + 1] - probits[piece])
    return (rising[:, piece] + share * (rising[:, piece + 1] - rising[:, piece]))[:, None]
