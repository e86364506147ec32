import numpy as np
import pytest

from clearjax.data.suspects import Cause, Past

MARKER, UNIT, SPIKE, STUCK = Cause.MARKER, Cause.UNIT, Cause.SPIKE, Cause.STUCK
HOURS = np.arange(2400)
RANDOM = np.random.default_rng(0)
LOAD = 100 + 20 * np.sin(HOURS / 4) + RANDOM.normal(size=2400)
SOLAR = np.maximum(0, np.sin((HOURS - 6) / 24 * 2 * np.pi)) * RANDOM.random(2400)
RAIN = RANDOM.lognormal(sigma=1.5, size=2400) * (RANDOM.random(2400) < 0.1)
DAY = slice(24 * 50, 24 * 51)


def causes(values, block):
    past, found = Past.empty(1), []
    for first in range(0, len(values), block):
        own = values[first : first + block, None]
        new = past.causes(own, is_target=np.array([True]))
        past = past.after(np.where(new == Cause.NONE, own, np.nan))
        found.append(new[:, 0])
    return np.concatenate(found)


def changed(values, rows, change):
    values = values.copy()
    values[rows] = change(values[rows])
    return values


@pytest.mark.parametrize("block", [24, 2400])
@pytest.mark.parametrize(
    ("rows", "change", "cause"),
    [
        (DAY, lambda day: day * 1000, UNIT),
        (DAY, lambda day: day / 1000, UNIT),
        (DAY, lambda day: day * 10, UNIT),
        (DAY, lambda _: LOAD[DAY.start - 1], STUCK),
        (slice(10, 11), lambda _: 9999, MARKER),
        (slice(1300, 1305), lambda _: -200, MARKER),
        (slice(1300, 1301), lambda _: 3e9, SPIKE),
    ],
)
def test_a_fault_is_found_and_nothing_else(rows, change, cause, block):
    expected = changed(np.zeros(2400), rows, lambda _: cause)
    assert causes(changed(LOAD, rows, change), block).tolist() == expected.tolist()


def test_a_day_of_sun_in_another_unit_is_held_back_whole():
    assert np.flatnonzero(causes(changed(SOLAR, DAY, lambda day: day * 1000), 24)).tolist() == [
        *HOURS[DAY]
    ]


@pytest.mark.parametrize("block", [1, 24, 2400])
@pytest.mark.parametrize(
    "values",
    [
        SOLAR,
        RAIN,
        changed(LOAD, slice(1300, 1304), lambda peak: 30 * peak),
        changed(LOAD, slice(1300, None), lambda rest: rest / 2),
        changed(LOAD, DAY, lambda _: 0),
        changed(SOLAR, slice(1300), lambda _: 0),
        np.minimum(LOAD, 90),
        np.exp(HOURS / 300),
    ],
    ids=["sun", "rain", "spike", "derating", "outage", "start", "saturation", "growth"],
)
def test_what_really_happens_is_no_fault(values, block):
    assert not causes(values, block).any()


def test_the_past_is_the_same_in_any_blocks_and_beside_other_columns():
    values = np.column_stack([LOAD, SOLAR, RAIN, np.round(LOAD / 30)])
    together = Past.empty(4).after(values)
    for column in range(4):
        past = Past.empty(1)
        for block in np.split(values[:, [column]], [1, 2, 30, 700]):
            past = past.after(block)
        assert np.array_equal(np.ravel(past), np.array(together)[:, column])
