"""Ridge regression from sums of products, safe in float32 over millions of rows.

The sums are those of [columns, target] with itself: one square matrix whose last row holds the
target's products.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from clearjax.core.branching import unbatched_on_cpu
from clearjax.nets.networks import column_products, matmul

# Added to the diagonal as a share of the trace: above rounding error, so the factor exists.
JITTER = 1e-6
FIRST_STRENGTH = 3.0
# The evidence takes rows as independent. A stream's are not, so it gets this much more ridge.
CAUTION = 3.0


class KahanSum(NamedTuple):
    """A sum that keeps its rounding error. In plain float32 it would stop noticing new rows."""

    value: Array
    lost: Array

    def add(self, more: Array) -> Self:
        more -= self.lost
        value = self.value + more
        return self._replace(value=value, lost=(value - self.value) - more)


def sums(columns: Array, y: Array, weight: Array | None = None) -> Array:
    """[columns, y]ᵀ diag(weight) [columns, y], for `y` of (rows, 1)."""
    both = jnp.hstack([columns, y])
    return column_products(both, both if weight is None else both * weight[:, None])


@unbatched_on_cpu
def solve(sums: Array, strength: Array) -> Array:
    """The coefficients, given a ridge strength for each column."""
    return cho_solve((_factor(sums[:-1, :-1], strength), True), sums[-1, :-1])


@unbatched_on_cpu
def solve_near(sums: Array, centre: Array, strength: float, loose: Array) -> Array:
    """Coefficients shrunk toward `centre`, not zero.

    The prior's covariance is I / strength + loose looseᵀ: it yields along `loose`'s columns.
    """
    gram = sums[:-1, :-1]
    inner = jnp.eye(loose.shape[1], dtype=gram.dtype) / strength + column_products(loose, loose)
    relief = strength * matmul(loose, jnp.linalg.solve(inner, loose.T))  # by Woodbury's identity
    factor = _factor(gram - relief, jnp.full(len(gram), strength))
    return centre + cho_solve((factor, True), sums[-1, :-1] - matmul(gram, centre))


def by_evidence(sums: Array, rows: Array, strength: Array, group: Array, groups: int) -> Array:
    """One step of MacKay's update of each group's ridge strength."""
    inverse = _inverse_factor(sums[:-1, :-1], strength)
    moments = sums[-1, :-1]
    coefficients = matmul(matmul(inverse, moments), inverse)
    determined = 1 - strength * jnp.sum(jnp.square(inverse), axis=0)
    residual = sums[-1, -1] - jnp.sum(coefficients * (moments + strength * coefficients))
    noise = CAUTION * jnp.maximum(residual / jnp.maximum(rows - determined.sum(), 1), 1e-6)
    member = jax.nn.one_hot(group, groups, dtype=sums.dtype)
    # Half a column's worth of belief in the first strength steadies small groups.
    freedom = matmul(determined, member) + 0.5
    size = matmul(jnp.square(coefficients), member) + 0.5 * noise / FIRST_STRENGTH
    return jnp.clip(noise * freedom / size, 1e-2, 1e5)[group]


@unbatched_on_cpu
def _inverse_factor(gram: Array, strength: Array) -> Array:
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    return solve_triangular(_factor(gram, strength), identity, lower=True)


def _factor(gram: Array, strength: Array) -> Array:
    """The lower Cholesky factor of gram + diag(strength), with a little jitter."""
    # A trend's column may outgrow the intercept's without end, and must not swamp the others.
    diagonal = jnp.diag(gram)
    usual = jnp.minimum(diagonal, gram[0, 0])
    regular = gram + jnp.diag(strength + JITTER * (usual.sum() + diagonal - usual))
    return jnp.linalg.cholesky(regular, symmetrize_input=False)
