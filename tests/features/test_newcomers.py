"""A new site's level from its properties, against the rule that made the others."""

import numpy as np
import pytest

from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of
from clearjax.features.layout import Input, Layout
from clearjax.features.newcomers import lend
from clearjax.features.scaling import Scale
from clearjax.features.sites import Sites

WEEK, OLD = np.array([1, 1.1, 1.1, 1.05, 1.2, 0.8, 0.75]), 14
RULES = {
    "in proportion": lambda area, staff, is_mall: 3 * area,
    "a root": lambda area, staff, is_mall: 40 * area**0.5,
    "a sum": lambda area, staff, is_mall: 500 + 2 * area + 90 * staff,
    "by its kind": lambda area, staff, is_mall: area * (1 + 2 * is_mall),
    "none": lambda area, staff, is_mall: 700 + 0 * area,
}


@pytest.mark.parametrize("rule", RULES)
def test_a_new_site_is_lent_the_shared_week_at_its_own_level(rule):
    random = np.random.default_rng(0)
    area, staff = np.append(np.geomspace(50, 2000, OLD), 2500), random.integers(2, 30, OLD + 1)
    properties = np.column_stack([area, staff, np.arange(OLD + 1) % 2 == 0])
    levels = RULES[rule](*properties.T)
    site, slot = np.divmod(np.arange(28 * OLD + 1), 28)
    slot[-1] = 28
    y = np.where(
        site < OLD, levels[site] * WEEK[slot % 7] * random.normal(1, 0.02, len(site)), np.nan
    )
    inputs = np.column_stack([properties[site], random.normal(size=len(site))])
    scale = Scale.fit(inputs)
    history = History(keys_of(site, slot), np.column_stack([y, scale.apply(inputs)]))
    sites = Sites.of(map(str, range(OLD + 1))).having_seen(site[:-1], y[:-1])[0]
    names = "area", "staff", "kind", "weather"
    layout = Layout(tuple(Input(name, name) for name in names), Clock(86_400, 0), OLD)

    loan = lend(history, sites, np.array([OLD]), layout, scale)
    lent = loan.history.at(keys_of(np.array(OLD), np.arange(28)))[:, 0]
    np.testing.assert_allclose(lent, levels[-1] * np.tile(WEEK, 4), rtol=0.05)
    assert loan.doubt[-1] < 0.05 * levels[-1]
    np.testing.assert_array_equal(loan.history.values[: 28 * OLD], history.values[:-1])
