import datetime

import numpy as np
import pandas as pd
import pytest

from clearjax import DataWarning, InputError
from clearjax.model import reading
from clearjax.model.table_format import TableFormat
from tests.tables.shapes import first, later, stamps

QUARTERS = pd.period_range("1998Q3", periods=12, freq="Q")
MONTHS = pd.period_range("1998-11", periods=30, freq="M")
MONDAYS = pd.date_range("2019-12-23", periods=60, freq="7D")
DAYS = pd.date_range("2023-12-20", periods=400)


def labelled(header, labels):
    return f"{header},y\n" + "".join(f"{label},{n + 50}\n" for n, label in enumerate(labels))


def assert_round_trip(path, header, labels, starts, **options):
    """The rows have their periods' starts, and a stored model labels any as the file would."""
    model, _, rows = first(path, labelled(header, labels[:-3]), time=header.split(","), **options)
    assert stamps(rows) == list(starts[:-3])
    written = TableFormat.restored(model.table.stored(), "")
    instants = pd.DatetimeIndex(starts).as_unit("s").asi8.astype(float)
    assert list(written.time_columns(instants)) == header.split(",")
    assert written.as_text(instants) == list(labels)
    assert stamps(later(model, path, labelled(header, labels[-1:])).rows) == [starts[-1]]


@pytest.mark.parametrize(
    ("header", "periods", "layout"),
    [
        *(("t", QUARTERS, f) for f in ("%Y-Q%q", "%YQ%q", "Q%q %Y", "%qQ%y", "Q%q-%y", "%Y q%q")),
        *(("t", MONTHS, f) for f in ("%b-%y", "%B %Y", "%Y %b", "%YM%m", "%m/%Y", "%Y%m", "%Y-%m")),
        *(("year,quarter", QUARTERS, f) for f in ("%Y,%q", "%Y,Q%q")),
        ("year,n", QUARTERS, "%Y,%q"),
        ("month,year", MONTHS, "%b,%Y"),
        ("year,month", MONTHS, "%Y,%m"),
        *(("week", MONDAYS, f) for f in ("%G-W%V", "%GW%V", "KW %V/%G", "%G%V")),
        ("year,n", MONDAYS, "%G,%V"),
        ("year,n", DAYS, "%Y,%j"),
        ("t", DAYS, "%Y-%j"),
        ("year,day", DAYS[12:27], "%Y,%j"),
        ("when", pd.period_range("1990", periods=20, freq="Y"), "%Y"),
        ("t", pd.period_range("1968-01", "2022-12", freq="M"), "%b-%y"),
    ],
)
def test_a_label_stands_for_its_start_and_is_written_as_it_came(tmp_path, header, periods, layout):
    starts = periods.to_timestamp() if isinstance(periods, pd.PeriodIndex) else periods
    assert_round_trip(tmp_path, header, periods.strftime(layout), starts)


def test_a_financial_year(tmp_path):
    labels = [f"{year}-{(year + 1) % 100:02}" for year in range(1997, 2012)]
    assert_round_trip(tmp_path, "t", labels, pd.date_range("1997", "2011", freq="YS"))


def test_weeks_agree_with_the_standard_library(tmp_path):
    mondays = pd.date_range("1999-12-20", periods=1500, freq="7D")
    labels = ["{},{}".format(*datetime.date.isocalendar(day)) for day in mondays]
    assert_round_trip(tmp_path, "year,week", labels, mondays)
    with pytest.raises(InputError, match="line 3: '2021,53' is no ISO week"):
        first(tmp_path, labelled("year,week", ["2021,52", "2021,53"]), time=["year", "week"])


@pytest.mark.parametrize(
    ("day", "minutes", "date", "number"),
    [
        ("2024-10-26", 30, "%Y-%m-%d", "{}"),
        ("2024-03-30", 30, "%d/%m/%Y", "SP{:02}"),
        ("2024-10-26", 15, "%d-%b-%y", "{}"),
    ],
)
def test_periods_count_from_local_midnight(tmp_path, day, minutes, date, number):
    times = pd.date_range(day, periods=4320 // minutes, freq=f"{minutes}min", tz="Europe/London")
    counts = pd.Series(0, times).groupby(times.date).cumcount() + 1
    labels = [f"{time:{date}},{number.format(n)}" for time, n in counts.items()]
    utc = times.tz_convert(None)
    assert_round_trip(tmp_path, "date,period", labels, utc, timezone="Europe/London")


def test_a_frame_gets_dates_and_numbers_back():
    frame = pd.DataFrame({"date": datetime.date(2024, 1, 13), "SP": [1, 2], "y": 1.0})
    model, _, rows = first(None, frame, time=["date", "SP"])
    typed = model.table.labels.typed(rows.times[:, 0], "")
    assert typed.to_numpy().tolist() == [[pd.Timestamp("2024-01-13"), n] for n in (1, 2)]


def test_a_clock_change_without_a_zone_is_named(tmp_path):
    def days(*lengths):
        labels = [f"{day},{n + 1}" for day, count in lengths for n in range(count)]
        return labelled("date,period", labels)

    with pytest.raises(InputError, match=r"'2024-10-27,49' is no half-hour .* pass --timezone"):
        first(tmp_path, days(("2024-10-27", 50), ("2024-10-28", 48)), time=["date", "period"])
    with pytest.warns(DataWarning, match="23 hours"):
        first(tmp_path, days(("2024-03-30", 48), ("2024-03-31", 46)), time=["date", "period"])


@pytest.mark.parametrize(
    ("header", "label", "count", "flags", "period", "last"),
    [
        ("year,n", "2024,{}", 12, "month or --period=week or --period=day", "day", "2024-01-12"),
        (
            "date,period",
            "2024-01-13,{}",
            24,
            "hour or --period=half",
            "half-hour",
            "2024-01-13 11:30",
        ),
        (
            "date,n",
            "2024-01-13,{}",
            40,
            "half-hour or --period=quarter",
            "quarter-hour",
            "2024-01-13 09:45",
        ),
    ],
)
def test_ambiguous_numbers_get_a_message(tmp_path, header, label, count, flags, period, last):
    text, time = labelled(header, map(label.format, range(1, count + 1))), header.split(",")
    with pytest.raises(InputError, match=f"pass --period={flags}"):
        first(tmp_path, text, time=time)
    assert stamps(first(tmp_path, text, time=time, period=period).rows)[-1] == pd.Timestamp(last)


def test_hours_stay_times_in_parts_and_a_model_without_labels_reads_as_it_did(tmp_path):
    text = labelled("date,hour", [f"2024-01-13,{hour}" for hour in range(1, 9)])
    model, _, rows = first(tmp_path, text, time=["date", "hour"])
    assert model.table.labels is None and stamps(rows)[0] == pd.Timestamp("2024-01-13 01:00")
    stored = {n: part for n, part in model.table.stored().items() if n not in ("reshaping", "log")}
    assert TableFormat.restored(stored, "") == model.table


def test_step_numbers(tmp_path):
    model, _, rows = first(tmp_path, labelled("time", range(100, 200, 10)))
    assert set(np.diff(rows.times[:, 0])) == {86_400}
    assert model.table.as_text(rows.times[-1] + 86_400) == ["200"]
    with pytest.raises(InputError, match="'205' is not among the steps 100, 110"):
        later(model, tmp_path, labelled("time", [205]))
    with pytest.raises(InputError, match="as in --horizon=7"):
        first(tmp_path, labelled("time", range(9)), horizon="24h")
    months = first(tmp_path, labelled("time", range(1, 30)), period="month", horizon="1y").rows
    assert stamps(months) == list(pd.date_range("2001", periods=29, freq="MS"))
    with pytest.raises(InputError, match="spreadsheet's day numbers"):
        first(tmp_path, labelled("time", range(45_000, 45_020)))


def test_short_dates_are_no_steps(tmp_path):
    with pytest.raises(InputError, match="does not give dates"):
        first(tmp_path, labelled("day", DAYS[12:].strftime("%y%m%d")), time="day")


def test_days_without_a_year_are_no_months(tmp_path):
    with pytest.raises(InputError):
        first(tmp_path, labelled("time", DAYS[12:70].strftime("%b-%d")))


def test_a_bare_horizon_counts_steps_through_a_clock_change(tmp_path):
    times = pd.date_range(end="2024-10-26 23:00", periods=60, freq="h")
    model, _, rows = first(tmp_path, labelled("time", times), horizon=24, timezone="Europe/Berlin")
    assert len(reading.coming_rows(model.learn(rows, print).model)) == 24


@pytest.mark.parametrize("legend", ["Source: ONS, 2024", "* provisional, 3", "Note: a, b, c, 1"])
@pytest.mark.parametrize("labels", [["2019-Q1", "2019-Q2"], [1, 2], ["2024-01-13", "2024-01-14"]])
def test_a_legend_with_a_comma_is_skipped(tmp_path, labels, legend):
    assert first(tmp_path, labelled("time", labels) + legend).rows.target.tolist() == [50, 51]
