"""The blend on made-up experts, whose best mix is known."""

import numpy as np
import pytest

from clearjax.core.quantiles import probits
from clearjax.experts.blend import JUDGED_LEVELS, Evidence, OnlineBlend, band_of

SHAPE = probits(tuple(JUDGED_LEVELS))
ROWS = 6


def period(random, biases, sites=0, bands=0):
    """Targets of unit noise, and experts that are off by these biases: (experts,) or by row."""
    quantiles = np.broadcast_to(biases, (ROWS, np.shape(biases)[-1]))[..., None] + SHAPE
    each = np.zeros(ROWS, int)
    return Evidence(each + sites, each + bands, quantiles, random.normal(size=ROWS), each + 1.0)


def after(periods, biases, blend=None, **cells):
    random, count = np.random.default_rng(periods), np.shape(biases)[-1]
    blend = blend or OnlineBlend.start(np.full(count, 1 / count))
    for _ in range(periods):
        blend = blend.judged(period(random, biases, **cells))
    return blend


def shares(blend, site=0, band=0, awake=True):
    awake = np.broadcast_to(awake, len(blend.first))
    return blend.shares(np.array([site]), np.array([band]), awake)[0]


def test_bands_double():
    assert band_of(np.array([-3, 0, 1, 2, 3, 4, 7, 8, 10**6])).tolist() == [
        0,
        0,
        1,
        2,
        2,
        3,
        3,
        4,
        11,
    ]


def test_one_step_by_hand():
    """The mix lies 1 above the target, so the lower expert gains what the higher one loses."""
    quantiles = np.array([0.0, 2.0])[None, :, None] + np.zeros(5)
    evidence = Evidence(np.array([0]), np.array([0]), quantiles, np.zeros(1), np.ones(1))
    blend = OnlineBlend.start(np.array([0.5, 0.5])).judged(evidence)
    step = 0.1 * np.sqrt(10 / (2.5**2 + 2.5**2)) * 2.5  # the regrets are ±2.5, and the loss is 2.5
    lower = 1 / (1 + np.exp(-2 * step))
    assert blend.pooled.weights[0, 0] == pytest.approx(0.999 * lower + 0.001 * 0.5)
    assert blend.pooled.weights[1].tolist() == [0.5, 0.5]


def test_it_finds_the_mix_that_beats_every_expert():
    found = shares(after(300, [-1.0, 3.0, 30.0]))
    assert found @ [-1, 3, 30] == pytest.approx(0, abs=0.25) and found[2] < 0.02


def test_it_moves_within_days_after_a_break_and_comes_back():
    settled = after(300, [0.0, 5.0])
    broken = after(6, [30.0, 0.0], settled)
    assert shares(settled)[1] < 0.03 and shares(broken)[1] > 0.8
    assert shares(after(12, [0.0, 5.0], broken))[1] < 0.1


def test_sites_and_leads_have_their_own_weights_and_a_new_site_leans_on_the_others():
    cells = {"sites": np.array([0, 1, 2, 0, 1, 2]), "bands": np.array([0, 0, 0, 3, 3, 3])}
    first, second = [0.0, 4.0], [4.0, 0.0]
    blend = after(150, [first, first, second, second, second, second], **cells)
    assert shares(blend, 0)[0] > 0.85 and shares(blend, 2)[1] > 0.85
    assert shares(blend, 0, 3)[1] > 0.85 and shares(blend, 7, 3)[1] > 0.85


def test_an_expert_that_abstains_has_no_share_and_keeps_its_weight():
    blend = after(50, [0.0, 5.0, np.nan])
    assert shares(blend, awake=[True, True, False])[2] == 0
    assert shares(blend)[2] == pytest.approx(1 / 3, rel=0.05)
    assert np.isnan(shares(blend, awake=False)).all()


def test_the_unit_of_the_target_changes_nothing():
    evidence, start = period(np.random.default_rng(0), [0.0, 2.0]), after(5, [0.0, 1.0])
    scaled = evidence._replace(**{n: 1e6 * getattr(evidence, n) for n in evidence._fields[2:]})
    assert shares(start.judged(scaled)) == pytest.approx(shares(start.judged(evidence)))
