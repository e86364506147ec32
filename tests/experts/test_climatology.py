import numpy as np

from clearjax.core.quantiles import LEVELS
from clearjax.experts.climatology import fading_quantiles


def test_it_gives_numpys_weighted_quantiles_past_any_gaps():
    random = np.random.default_rng(0)
    values = np.where(random.random((5, 40)) < 0.2, np.nan, random.normal(size=(5, 40)))
    weights = 0.25 ** (np.arange(40) / 40)
    expected = [
        np.quantile(row[own], LEVELS, weights=weights[own], method="inverted_cdf")
        for row, own in zip(values, ~np.isnan(values), strict=True)
    ]
    assert np.array_equal(fading_quantiles(values), expected)
    assert np.isnan(fading_quantiles(values[:, :7])).all()
