"""The Page-Hinkley test for a rise in the error (Page 1954; Hinkley 1971)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from clearjax.core.component import setting
from clearjax.learners.clear.gate import Detector


class PageHinkleyState(NamedTuple):
    """The test's statistics since the last training."""

    usual: Array  # the RMSE after the last training
    mean: Array  # 0.8 for normal errors of that size
    total: Array  # m − min m
    rows: Array


class PageHinkley(Detector[PageHinkleyState]):
    """m = Σ (e − mean e − δ); the gate opens once m − min m exceeds λ.

    e is a row's absolute error over the usual one, so that δ and λ suit any target. The mean starts
    as if from `page_hinkley_rows` usual rows, so an error that is high from the start counts too.
    """

    page_hinkley_delta: float = setting(0.1, "Page-Hinkley's δ, in usual errors.", at_least=0)
    page_hinkley_lambda: float = setting(5.0, "Page-Hinkley's λ, in usual errors.", at_least=0)
    page_hinkley_rows: int = setting(100, "Fewest rows between its updates.", at_least=1)

    def start(self, error: Array) -> PageHinkleyState:
        return PageHinkleyState(
            usual=jnp.sqrt(error) + 1e-12,
            mean=jnp.float32(0.8),
            total=jnp.float32(0),
            rows=jnp.float32(0),
        )

    def observe(self, evidence: PageHinkleyState, error: Array) -> tuple[PageHinkleyState, Array]:
        usual, mean, total, rows = evidence
        size = jnp.sqrt(error) / usual
        rows += 1
        mean += (size - mean) / (rows + self.page_hinkley_rows)
        total = jnp.maximum(total + size - mean - self.page_hinkley_delta, 0)
        alarm = (total > self.page_hinkley_lambda) & (rows >= self.page_hinkley_rows)
        return PageHinkleyState(usual, mean, total, rows), alarm
