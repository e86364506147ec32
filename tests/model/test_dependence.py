"""The copula behind paths, on errors whose dependence is known."""

import numpy as np
import pytest

from clearjax.core.quantiles import LEVELS, at_scores, probits, scores_of
from clearjax.features.history import keys_of
from clearjax.model.dependence import Dependence
from clearjax.model.errors import MOST_OF_A_SITE, RecentErrors


def remembered(scores, kept=None):
    """From (issues, sites, leads), for issues that lie back to back."""
    issues, sites, leads = np.indices(scores.shape)
    keys = keys_of(sites, issues * scores.shape[2] + leads)
    errors = RecentErrors(keys.ravel(), leads.ravel(), scores.ravel(), np.ones(scores.size))
    return errors if kept is None else errors.only(kept.ravel())


def drawn(errors, sites, leads):
    """(leads, sites, paths)"""
    dependence = Dependence.of(errors, np.arange(sites), leads)
    return np.array([*dependence.draws(np.arange(leads), 4000, np.random.default_rng(0))])


def shared(correlation, shape, seed=0):
    random = np.random.default_rng(seed)
    common = random.normal(size=(shape[0], 1, shape[2]))
    return correlation**0.5 * common + (1 - correlation) ** 0.5 * random.normal(size=shape)


def test_scores_are_those_of_a_normal_distribution():
    scores = np.array([-2.9, -1, 0, 0.3, 2.7])
    quantiles = np.tile(5 + 2 * probits(LEVELS), (5, 1))
    np.testing.assert_allclose(scores_of(quantiles, 5 + 2 * scores), scores, atol=1e-9)
    np.testing.assert_allclose(at_scores(quantiles, scores[:, None])[:, 0], 5 + 2 * scores)
    # Half of this distribution lies on its bound.
    at_bound = scores_of(np.maximum(quantiles[:1], 5), np.array([5.0]))
    assert at_bound == pytest.approx(probits((0.25,)))


def test_each_pair_of_sites_keeps_its_own_correlation():
    correlations = np.array([[1, 0.8, -0.5], [0.8, 1, -0.4], [-0.5, -0.4, 1]])
    scores = np.random.default_rng(0).multivariate_normal([0] * 3, correlations, (100, 24))
    paths = drawn(remembered(scores.swapaxes(1, 2)), 3, 2)
    np.testing.assert_allclose(np.cov(paths[0]), correlations, atol=0.07)


def test_each_site_keeps_its_own_course():
    noise = np.random.default_rng(0).normal(size=(120, 2, 24))
    walk = noise[:, 0].cumsum(axis=1) / np.sqrt(np.arange(1, 25))
    paths = drawn(remembered(np.stack([walk, noise[:, 1]], axis=1)), 2, 24)
    expected = [walk.sum(axis=1).std(), np.sqrt(24)]
    np.testing.assert_allclose(paths.sum(axis=0).std(axis=1), expected, rtol=0.15)


@pytest.mark.parametrize("correlation", [0, 0.3])
def test_sites_that_were_judged_in_turns_and_new_ones_go_together(correlation):
    scores = shared(correlation, (60, 150, 24))
    issues, sites, _ = np.indices(scores.shape)
    paths = drawn(remembered(scores, (issues + sites) % 5 == 0), 200, 1)
    expected = np.sqrt(200 + 200 * 199 * correlation)
    assert paths[0].sum(axis=0).std() == pytest.approx(expected, rel=0.2)


def test_a_lasting_common_error_widens_the_sum_over_sites_and_leads():
    random = np.random.default_rng(0)
    common = random.normal(size=(100, 1, 1))
    scores = 0.05**0.5 * common + 0.95**0.5 * random.normal(size=(100, 100, 8))
    sums = drawn(remembered(scores), 100, 8).sum(axis=(0, 1))
    assert sums.std() == pytest.approx(scores.sum(axis=(1, 2)).std(), rel=0.15)


def test_without_errors_a_dependence_is_assumed():
    assert Dependence.of(RecentErrors.none(), np.arange(3), 24).assumed
    paths = drawn(RecentErrors.none(), 3, 24)
    np.testing.assert_allclose(np.cov(paths[0]), 0.3 + 0.7 * np.eye(3), atol=0.07)


def test_the_memory_is_bounded():
    errors = remembered(np.zeros((200, 1, 96)))
    assert len(RecentErrors.none().followed_by(errors, 1, 96).keys) == MOST_OF_A_SITE
    assert len(RecentErrors.none().followed_by(errors, 1, 24).keys) == 120 * 24
