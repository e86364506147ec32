"""Coarse inputs are filled in from only what a row may know."""

import numpy as np
import pytest

from clearjax.features.clock import Clock
from clearjax.features.history import History
from clearjax.features.known import Known, Query
from clearjax.features.layout import Input, Layout
from clearjax.features.scaling import Scale
from clearjax.features.sparse import Sparse, is_coarse

QUARTERS, SLOTS = Clock(900, 0), np.arange(96 * 12)
CUTOFF, END = 96 * 10, 96 * 11


def history_with(values, every, phase=0, target=SLOTS):
    return History(
        SLOTS, np.column_stack([target, np.where(SLOTS % every == phase, values, np.nan)])
    )


def known_of(history, held):
    layout = Layout((Input("x", "x"),), QUARTERS, 0, {1: Sparse(0, 1, held)})
    query = Query(*(np.array([value]) for value in (0, CUTOFF, CUTOFF, CUTOFF, END)))
    return Known(layout, history, query, np.empty((1, 1)), Scale.identity(1))


def test_a_line_joins_values_up_to_the_last_that_is_known():
    known, near = known_of(history_with(SLOTS, 4), held=False), np.arange(-6, 1)[None]
    expected = np.array([-6, -5, -4, -4, -4, -4, np.nan])
    np.testing.assert_array_equal(known.ahead(END + near)[0, :, 0], END + expected)
    np.testing.assert_array_equal(known.past(CUTOFF + near)[0, :, 1], CUTOFF + expected)


@pytest.mark.parametrize("phase", [0, 48, 95])
def test_a_daily_value_is_for_its_own_day(phase):
    history = history_with(SLOTS // 96, 96, phase)
    asked = np.array([[CUTOFF - 1, CUTOFF, END - 1]])
    assert known_of(history, held=True).ahead(asked)[0, :, 0].tolist() == [9, 10, 10]
    lacking = known_of(history.only(SLOTS < CUTOFF), held=True)
    np.testing.assert_array_equal(lacking.ahead(asked)[0, :, 0], [9, np.nan, np.nan])


@pytest.mark.parametrize("held", [True, False])
def test_the_target_tells_whether_values_hold(held):
    random = np.random.default_rng(0)
    hourly = random.normal(10, 2, len(SLOTS) // 4)
    x = hourly.repeat(4) if held else np.interp(SLOTS, SLOTS[::4], hourly)
    history = history_with(x, 4, target=-3 * x + random.normal(size=len(x)))
    found = Sparse.fit(history, 1, CUTOFF, QUARTERS)
    assert found == pytest.approx((10, 2, held), abs=0.3)


def test_events_are_no_coarse_input_and_months_are_one():
    assert not is_coarse(np.flatnonzero(np.random.default_rng(0).random(500) < 0.2))
    assert is_coarse(np.cumsum([31, 28, 31, 30, 31]))
