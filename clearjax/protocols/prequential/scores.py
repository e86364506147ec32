"""Scores as sums: a block's are taken on the device, and added up in float64 on the host."""

from collections import defaultdict
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, vmap

from clearjax.learners.base import BOUNDS, SCALE, Trace
from clearjax.metrics.distributions import gaussian_crps, gaussian_nll
from clearjax.protocols.base import Row

Sums = dict[str, Any]  # by measure, a sum for each output; and the number of "rows"

# The power of the target's unit that each measure has.
POWERS = {"mse": 2, "mae": 1, "crps": 1, "interval_width": 1}


def block_sums(trace: Trace, target: Array, parts: dict[str, Array]) -> dict[str, Sums]:
    """The sums over each part, which is a mask of the block's rows."""
    cells = _by_cell(trace, target)
    return {
        part: {"rows": mask.sum()}
        | {name: jnp.where(mask[:, None], each, 0).sum(axis=0) for name, each in cells.items()}
        for part, mask in parts.items()
    }


def _by_cell(trace: Trace, target: Array) -> dict[str, Array]:
    """Each measure of each row and output."""
    error = trace["prediction"] - target
    cells = {"mse": jnp.square(error), "mae": jnp.abs(error)}
    if BOUNDS[0] in trace:
        lower, upper = (trace[name] for name in BOUNDS)
        inside = (lower <= target) & (target <= upper)
        cells["interval_coverage"] = jnp.where(jnp.isnan(upper - lower), jnp.nan, inside)
        cells["interval_width"] = upper - lower
    if SCALE in trace:
        alone = [each.reshape(-1, 1, 1) for each in (target, trace["prediction"], trace[SCALE])]
        cells["nll"] = vmap(gaussian_nll)(*alone).reshape(target.shape)
        cells["crps"] = vmap(gaussian_crps)(*alone).reshape(target.shape)
    return cells


class Totals:
    """The sums over one part of the stream, with a leading axis of lanes."""

    def __init__(self) -> None:
        self._sums: Sums = defaultdict(float)

    def add(self, sums: Sums) -> None:
        for name, values in sums.items():
            self._sums[name] = self._sums[name] + np.asarray(values, np.float64)

    def means(self, lane: int, spread: np.ndarray | float) -> Row:
        """One lane's measures in the target's units. There are none without rows."""
        rows = self._sums["rows"][lane] if self._sums else 0
        if not rows:
            return {}
        means = {name: sums[lane] / rows for name, sums in self._sums.items() if name != "rows"}
        for name in means.keys() & POWERS:
            means[name] = means[name] * spread ** POWERS[name]
        if "nll" in means:
            means["nll"] = means["nll"] + np.log(spread)
        return {name: float(mean.mean()) for name, mean in means.items()} | {"rows": int(rows)}
