import numpy as np
import pandas as pd
import pytest

from clearjax import InputError
from clearjax.features.clock import Clock, Span
from clearjax.tables import timing, zones
from clearjax.tables.options import Spelling
from clearjax.tables.table import Table

BERLIN = "Europe/Berlin"


def seconds(times):
    return pd.DatetimeIndex(times).as_unit("s").asi8.astype(float)


def fitted(times, timezone="", holidays=""):
    return Clock.fit(seconds(times), np.zeros(len(times)), timezone, holidays)


@pytest.mark.parametrize("timezone", [None, BERLIN, "Australia/Lord_Howe", "America/St_Johns"])
@pytest.mark.parametrize(
    ("frequency", "step"),
    [
        *(("7min", "7min"), ("15min", "15min"), ("h", "1h"), ("D", "1d"), ("B", "1d")),
        *(("W", "7d"), ("MS", "1mo"), ("ME", "1mo"), ("QS", "3mo"), ("YS", "12mo")),
    ],
)
def test_a_regular_series_lies_on_its_grid(frequency, step, timezone):
    times = pd.date_range(
        "2023-03-20",
        periods=400 if frequency in ("7min", "15min", "h", "D") else 40,
        freq=frequency,
    )
    if timezone:
        times = pd.date_range(times[0], periods=len(times), freq=frequency, tz=timezone)
    times = times[np.random.default_rng(0).random(len(times)) < 0.9]
    clock = fitted(times, timezone or "")
    slots, on_grid = clock.slots(seconds(times))
    assert str(Span(clock.step)) == step and on_grid.all() and np.diff(slots).min() == 1
    assert clock.instants(slots).tolist() == seconds(times).tolist()


def test_a_loggers_jitter_is_no_irregular_step():
    times = pd.date_range("2024", periods=99, freq="10min")
    late = times + pd.to_timedelta(np.random.default_rng(0).integers(0, 4, 99), "s")
    slots, on_grid = fitted(late).slots(seconds(late))
    assert on_grid.all() and set(np.diff(slots)) == {1}


def test_yesterday_is_the_same_local_time_across_a_clock_change():
    times = pd.date_range("2024-03-29", "2024-04-02", freq="h", tz=BERLIN)
    clock, noon = fitted(times, BERLIN), pd.Timestamp("2024-04-01 12:00", tz=BERLIN)
    earlier = clock.cycles_back(clock.slots(seconds([noon]))[0], np.array([[1, 2]]))
    assert zones.as_text(clock.instants(earlier[0]), BERLIN, True) == [
        "2024-03-31 12:00:00+02:00",
        "2024-03-30 12:00:00+01:00",
    ]
    day = clock.periods(clock.slots(seconds([noon]))[0])[0]
    assert clock.period_start(day) - clock.period_start(day - 1) == 23


@pytest.mark.parametrize(
    ("start", "span", "end"),
    [
        ("2024-10-27", "24h", "2024-10-28"),
        ("2024-10-27", "6h", "2024-10-27 05:00"),
        ("2024-01-31", "1mo", "2024-02-29"),
        ("2024-03-01", "1mo", "2024-04-01"),
    ],
)
def test_days_and_months_go_by_the_calendar(start, span, end):
    first, last = (pd.Timestamp(each, tz=BERLIN).timestamp() for each in (start, end))
    assert Clock(3600, 0, BERLIN).after(first, Span.parse(span, "horizon")) == last


def test_local_times_become_instants_as_pandas_has_them():
    true = pd.date_range("2024-01-01", "2025-01-01", freq="30min", tz=BERLIN)
    wall = seconds(true.tz_localize(None))

    def to_utc(wall, zone):
        return zones.Local(wall, 0 * wall, 0 * wall, np.nan * wall).to_utc(zone)

    assert to_utc(wall, BERLIN).tolist() == seconds(true).tolist()
    assert to_utc(wall[::-1], BERLIN).tolist() == seconds(true)[::-1].tolist()
    assert np.isnan(to_utc(seconds(["2024-03-31 02:30"]), BERLIN)).all()


def test_holidays():
    days = np.array(["2024-10-03", "2024-11-01", "2024-11-02"], "datetime64[D]").astype(int)
    assert Clock(3600, 0, holidays="DE").is_holiday(days).tolist() == [True, False, False]
    assert Clock(3600, 0, holidays="de-by").is_holiday(days).tolist() == [True, True, False]
    with pytest.raises(InputError, match="--holidays looks like"):
        Clock(3600, 0, holidays="Narnia").is_holiday(days)


@pytest.mark.parametrize(
    "columns",
    [
        {"t": ["2024-02-29 23:00", "2024-03-01 00:00"]},
        {"t": [2024022923, 2024030100]},
        {"t": ["202402292300", "202403010000"]},
        {"t": [1709247600, 1709251200]},
        {"day": [20240229, 20240301], "hour": [23, 0]},
        {"day": ["29.02.2024", "29.02.2024"], "hour": [23, 24]},
        {"year": 2024, "month": [2, 3], "day": [29, 1], "hour": [23, 0]},
    ],
)
def test_instants_however_they_are_written(columns):
    instants = timing.instants(Table(pd.DataFrame(columns), (), Spelling()), [*columns])
    assert instants.tolist() == seconds(["2024-02-29 23:00", "2024-03-01 00:00"]).tolist()
