"""The shift for a bias that many sites share."""

import numpy as np
import pytest

from clearjax.model.drift import Drift


def followed(biases, sites=100):
    """Each period's forecasts are made at its start, and get the shift of that time."""
    drift, random = Drift.none(), np.random.default_rng(0)
    for slot, bias in enumerate(biases):
        cutoffs = np.full(sites, slot)
        scores = bias + random.normal(size=sites) - drift.shift(cutoffs)
        drift = drift.judged(np.arange(sites), cutoffs, scores, slot + 1)
    return drift


def test_a_lasting_bias_is_taken_out_from_when_it_is_known():
    shifts = followed([0] * 20 + [0.4] * 40).shift(np.array([0, 20, 60]))
    np.testing.assert_allclose(shifts, [0, 0, 0.4], atol=0.08)


def test_a_shared_error_that_does_not_last_moves_little():
    drift = followed(np.random.default_rng(1).normal(0, 0.5, 300))
    assert drift.shifts[100:].std() == pytest.approx(0, abs=0.05)


def test_few_sites_get_no_shift():
    assert not followed([1] * 30, sites=5).shift(np.array([30])).any()
