"""Simple offline models to measure the others against: the mean, and ridge regression."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.core.branching import unbatched_on_cpu
from clearjax.core.rows import Rows
from clearjax.learners.base import PREDICTOR, Counts, Learner
from clearjax.learners.standard import Standard
from clearjax.nets.networks import column_products, matmul


class Fitted(NamedTuple):
    fit: Any
    counts: dict[str, Counts]


class Reference(Learner):
    """Fitted once, on all rows before the evaluation phase."""

    @property
    def offline(self) -> bool:
        return True

    def warm_up(self, key: Array, rows: Rows) -> Fitted:
        return Fitted(self.fit(rows), {PREDICTOR: Counts.zero()})

    def predict(self, state: Fitted, x: Array) -> dict[str, Array]:
        return {PREDICTOR: self.apply(state.fit, x)}

    def fit(self, rows: Rows) -> Any:
        raise NotImplementedError

    def apply(self, fit: Any, x: Array) -> Array:
        raise NotImplementedError


class Mean(Reference):
    def fit(self, rows: Rows) -> Array:
        return jnp.mean(rows.y, axis=0, where=rows.mask[:, None])

    def apply(self, fit: Array, x: Array) -> Array:
        return jnp.broadcast_to(fit, (len(x), len(fit)))


class Linear(Reference):
    """Ridge regression on standardised inputs, with just enough ridge for float32."""

    def fit(self, rows: Rows) -> tuple[Standard, Array, Array]:
        standard, mean, keep = Standard.fit(rows.x, rows.mask), Mean().fit(rows), rows.mask[:, None]
        z, y = jnp.where(keep, standard(rows.x), 0), jnp.where(keep, rows.y - mean, 0)
        gram = column_products(z, z) + 1e-4 * rows.mask.sum() * jnp.eye(z.shape[1], dtype=z.dtype)
        return standard, unbatched_on_cpu(jnp.linalg.solve)(gram, column_products(z, y)), mean

    def apply(self, fit: tuple[Standard, Array, Array], x: Array) -> Array:
        standard, slopes, mean = fit
        return mean + matmul(standard(x), slopes)
