import numpy as np
import pytest
from scipy import stats

from clearjax.core.quantiles import LEVELS
from clearjax.learners.blend import Blend
from clearjax.model.quantiles import RawQuantiles, first_calibration

NORMAL = np.tile(stats.norm.ppf(LEVELS), (24, 1))


def test_it_finds_the_width_of_each_lead_time_after_a_drift():
    random, calibration, lead, held = (
        np.random.default_rng(0),
        first_calibration(),
        np.arange(24) / 24,
        [],
    )
    for day in range(1500):
        level, y = random.normal(size=24), random.normal(size=24) * (0.7 + lead) * (1 + (day > 300))
        raw = RawQuantiles(NORMAL, lead, level)
        issued = raw.calibrated(calibration)
        calibration = raw.judge(calibration, issued, y, overlap=1)
        held.append((issued[:, 1] <= y) & (y <= issued[:, -2]))
    by_quarter_of_the_day = np.reshape(held[700:], (-1, 4, 6)).mean(axis=(0, 2))
    assert by_quarter_of_the_day == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(("first", "second", "weight"), [(0, 2, 0), (2, 0, 1), (-1, 3, 0.25)])
def test_the_blend_finds_the_best_mix_of_two_biased_experts(first, second, weight):
    random, blend = np.random.default_rng(0), Blend.even()
    assert blend.weight == pytest.approx(0.5)
    for _ in range(200):
        blend = blend.judged(np.full(24, first), np.full(24, second), random.normal(size=24), 1440)
    assert blend.weight == pytest.approx(weight, abs=0.1)
