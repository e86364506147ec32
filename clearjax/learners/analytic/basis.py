"""Random tanh features, stretched along the inputs that mattered in warm-up."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from clearjax.core.rows import Examples
from clearjax.learners.analytic import ridge
from clearjax.nets.networks import matmul

SINGLE_INPUT_SHARE = 0.25  # of the features; the others mix all inputs
MIXED_STEEPNESS = 1.3
SINGLE_STEEPNESS = 3.0
RELEVANCE_ROUNDS = 2
RELEVANCE_RIDGE = 10.0
EVEN_RELEVANCE = 0.05  # spread over all inputs, since one may start to matter later
# The sizes of the columns, which set their shares of the prior.
INTERCEPT = 3.0
LINEAR = 0.2
TANH = 18.0**0.5
TREND = 10.0  # so large that a trend goes into its linear column, and not into the curved ones


class Basis(NamedTuple):
    """The columns of the ridge fits: 1, z, and tanh(z @ directions + offsets), each scaled."""

    directions: Array  # (inputs, features)
    offsets: Array  # (features,)
    group: Array  # of each column; columns in a group share a ridge strength
    trending: Array  # inputs that rose or fell with time; their linear columns extrapolate

    @classmethod
    def fit(
        cls, key: Array, examples: Examples, size: int, real: int, trending: Array
    ) -> tuple["Basis", Array]:
        """The basis and each input's relevance: its share of the fit's mean squared gradient.

        Inputs after the `real` ones are padding, and have none.
        """
        z, y, weight = examples
        inputs = z.shape[1]
        even = ((jnp.arange(inputs) < real) / real).astype(jnp.float32)
        normal_key, uniform_key = jax.random.split(key)
        # The draws that it would get without padding.
        rows = jnp.hstack([jnp.arange(inputs), real + jnp.arange(inputs), 2 * real])
        noise = jax.random.normal(normal_key, (2 * inputs + 1, size), jnp.float32)[rows]
        uniform = jax.random.uniform(uniform_key, (2, size), jnp.float32)
        steepness = jnp.exp(0.5 * noise[-1])
        # Each feature bends near a warm-up row.
        centres = z[_draw(uniform[0], weight)].T + noise[inputs:-1]

        def build(relevance: Array, single: np.ndarray) -> "Basis":
            """`single` marks the features that read one input only."""
            chosen = _draw(uniform[1], jnp.sqrt(relevance))
            alone = SINGLE_STEEPNESS * (jnp.arange(inputs)[:, None] == chosen)
            mixed = MIXED_STEEPNESS * jnp.sqrt(relevance)[:, None]
            directions = jnp.where(single, alone, mixed) * noise[:inputs] * steepness
            # Groups: intercept, linear, gentle, steep, then one for each input.
            group = jnp.where(single, 4 + chosen, 2 + (steepness > 1))
            group = jnp.concatenate([jnp.array([0] + [1] * inputs), group]).astype(jnp.int32)
            return cls(directions, -jnp.sum(centres * directions, axis=0), group, trending)

        def refine(_: Array, relevance: Array) -> Array:
            basis = build(relevance, np.zeros(size, bool))
            sums = ridge.sums(basis(z), y, weight)
            slopes = basis._slopes(z, ridge.solve(sums, jnp.full(len(sums) - 1, RELEVANCE_RIDGE)))
            energy = matmul(weight, jnp.square(slopes)) + 1e-12 * even
            return (1 - EVEN_RELEVANCE) * energy / energy.sum() + EVEN_RELEVANCE * even

        relevance = jax.lax.fori_loop(0, RELEVANCE_ROUNDS, refine, even)
        return build(relevance, np.arange(size) < SINGLE_INPUT_SHARE * size), relevance

    def __call__(self, z: Array) -> Array:
        """The columns: an intercept, the inputs, the tanh features."""
        intercept = jnp.full((len(z), 1), INTERCEPT, z.dtype)
        linear = LINEAR * jnp.where(self.trending, TREND * 2 * jnp.sinh(z / 2), z)  # unsquashed
        return jnp.hstack([intercept, linear, self._size() * self._tanh(z)])

    def _tanh(self, z: Array) -> Array:
        return jnp.tanh(matmul(z, self.directions) + self.offsets)

    def _size(self) -> float:
        return TANH / len(self.offsets) ** 0.5

    def _slopes(self, z: Array, coefficients: Array) -> Array:
        """The fit's gradient by the inputs at each row, (rows, inputs), without the trends."""
        linear, curved = jnp.split(coefficients[1:], [z.shape[1]])
        through_tanh = self._size() * curved * (1 - jnp.square(self._tanh(z)))
        return LINEAR * linear * ~self.trending + matmul(through_tanh, self.directions.T)


def _draw(uniform: Array, weight: Array) -> Array:
    """Indices in proportion to their weights, from uniform numbers."""
    reach = jnp.cumsum(weight)
    return jnp.sum(reach <= uniform[:, None] * reach[-1], axis=1)
