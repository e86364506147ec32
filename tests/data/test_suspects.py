import numpy as np
import pytest

from clearjax.data.suspects import MARKER, SPIKE, STUCK, UNIT, Past

HOURS = np.arange(2400)
RANDOM = np.random.default_rng(0)
LOAD = 100 + 20 * np.sin(HOURS / 4) + RANDOM.normal(size=2400)
SOLAR = np.maximum(0, np.sin((HOURS - 6) / 24 * 2 * np.pi)) * RANDOM.random(2400)
RAIN = RANDOM.lognormal(sigma=1.5, size=2400) * (RANDOM.random(2400) < 0.1)
DAY = slice(24 * 50, 24 * 51)


def causes(values, block):
    past, found = Past.empty(1), []
    for first in range(0, len(values), block):
        past, new = past.screened(values[first : first + block, None], accept=False)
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
        (DAY, lambda day: day[0], STUCK),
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


def test_a_unit_that_has_changed_for_good_is_learned_after_a_week():
    found = causes(changed(LOAD, slice(1200, None), lambda rest: 1000 * rest), 24)
    assert np.flatnonzero(found).tolist() == [*range(1200, 1200 + 7 * 24)]
