"""Simple offline models to measure the others against: the mean, and ridge regression."""

from typing import Generic, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array

from clearjax.core.branching import unbatched_on_cpu
from clearjax.core.rows import Rows
from clearjax.learners.base import PREDICTOR, Counts, Learner, Outputs
from clearjax.learners.standard import Standardiser
from clearjax.nets.networks import column_products, matmul

Parameters = TypeVar("Parameters")


class ReferenceState(NamedTuple, Generic[Parameters]):
    fit: Parameters
    counts: dict[str, Counts]


class Reference(Learner[ReferenceState[Parameters]]):
    """A model that is fitted once, on all rows before the evaluation phase."""

    @property
    def offline(self) -> bool:
        return True

    def warm_up(self, key: Array, rows: Rows) -> ReferenceState[Parameters]:
        return ReferenceState(self.fit(rows), {PREDICTOR: Counts.zero()})

    def predict(self, state: ReferenceState[Parameters], x: Array) -> Outputs:
        return {PREDICTOR: self.apply(state.fit, x)}

    def fit(self, rows: Rows) -> Parameters:
        raise NotImplementedError

    def apply(self, fit: Parameters, x: Array) -> Array:
        raise NotImplementedError


class Mean(Reference[Array]):
    """Predicts the mean of the targets."""

    def fit(self, rows: Rows) -> Array:
        return jnp.mean(rows.y, axis=0, where=rows.mask[:, None])

    def apply(self, fit: Array, x: Array) -> Array:
        return jnp.broadcast_to(fit, (len(x), len(fit)))


class LinearFit(NamedTuple):
    """ŷ = intercept + x(inputs) @ slopes."""

    x: Standardiser
    slopes: Array  # (features, outputs)
    intercept: Array  # (outputs,)


class Linear(Reference[LinearFit]):
    """Ridge regression on standardised inputs, with just enough ridge for float32."""

    def fit(self, rows: Rows) -> LinearFit:
        standard = Standardiser.fit(rows.x, rows.mask)
        mean = Mean().fit(rows)
        keep = rows.mask[:, None]
        z = jnp.where(keep, standard(rows.x), 0)
        y = jnp.where(keep, rows.y - mean, 0)
        gram = column_products(z, z) + 1e-4 * rows.mask.sum() * jnp.eye(z.shape[1], dtype=z.dtype)
        slopes = unbatched_on_cpu(jnp.linalg.solve)(gram, column_products(z, y))
        return LinearFit(standard, slopes, mean)

    def apply(self, fit: LinearFit, x: Array) -> Array:
        return fit.intercept + matmul(fit.x(x), fit.slopes)
