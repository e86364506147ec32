import numpy as np
import pandas as pd
import pytest

from clearjax.core.errors import InputError
from clearjax.tables.checks import describe_times
from clearjax.tables.timing import instants, time_keys
from tests.support import reported, seconds

HOUR = pd.Timedelta("1h")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("0000-02-29 01:00:00", "0000-02-29T01:00"),
        ("20120101 1:00", "2012-01-01T01:00"),
        ("20240113T183000Z", "2024-01-13T18:30"),
        ("2024-01-13T18:30:00+01:00", "2024-01-13T17:30"),
        ("2024/1/13 18:30 -0230", "2024-01-13T21:00"),
        ("13 01 2018 00:10", "2018-01-13T00:10"),
        ("1/13/2024 12:05 AM", "2024-01-13T00:05"),
        ("1/13/24 6 pm", "2024-01-13T18:00"),
        ("Sat, 13 Jan 2024 24:00", "2024-01-14T00:00"),
        ("January 2nd, 2024", "2024-01-02"),
        ("02-Mar-24", "2024-03-02"),
        ("01MAR2024:13:05:00", "2024-03-01T13:05"),
        ("20200101:0010", "2020-01-01T00:10"),
        ("20240301.1300", "2024-03-01T13:00"),
        ("2024_03_01_13_05", "2024-03-01T13:05"),
        ("2024-03-01_13-05-09", "2024-03-01T13:05:09"),
        ("13.01.2024 - 06:00 Uhr", "2024-01-13T06:00"),
        ("2024-07-01 12:00 CEST", "2024-07-01T10:00"),
        ("2024-07-01T12:00+02:00[Europe/Berlin]", "2024-07-01T10:00"),
        ("2024-03-13 - 2024-03-14", "2024-03-13"),
        ("2024-03-13/P1D", "2024-03-13"),
        ("2024-03-13 00:00-24:00", "2024-03-13"),
        ("2024-03", "2024-03-01"),
    ],
)
def test_date_spellings(read, written, meant):
    assert time_keys(read(f'time,power\n"{written}",1\n'), ["time"]).tolist() == seconds(meant)


def test_date_and_time_in_two_columns(read):
    table = read("Date;Time;power\n13/03/2004;10.10.10;1\n")
    assert time_keys(table, ["date", "time"]).tolist() == seconds("2004-03-13T10:10:10")


def test_an_open_date_order_is_refused_until_a_flag_settles_it(read):
    content = "time,power\n01/02/2024,1\n01/03/2024,2\n"
    with pytest.raises(InputError, match="--date_order=dmy or --date_order=mdy"):
        time_keys(read(content), ["time"])
    settled = time_keys(read(content, date_order="dmy"), ["time"])
    assert settled.tolist() == seconds("2024-02-01", "2024-03-01")


@pytest.mark.parametrize(
    "layout",
    [
        "{0:%Y-%m-%d %H:%M}-{1:%H:%M}",
        "{0:%Y-%m-%d %H:%M} - {1:%H:%M}",
        "{0:%d.%m.%Y %H:%M} - {1:%d.%m.%Y %H:%M}",
        "{0:%Y-%m-%dT%H:%M}Z/{1:%Y-%m-%dT%H:%M}Z",
        "{0:%Y-%m-%dT%H:%M:%S}/PT1H",
        "{0:%Y-%m-%d %H:%M}–{1:%H:%M}",
        "{0:%d/%m/%Y %H:%M:%S} to {1:%d/%m/%Y %H:%M:%S}",
        "{0:%d.%m.%Y %H:%M}-{1:%d.%m.%Y %H:%M}",
        "{0:%Y-%m-%dT%H:%M}/{1:%H:%M}",
        "{0:%Y%m%dT%H%M}Z/{1:%Y%m%dT%H%M}Z",
        "{0:%Y-%m-%d %H}-{1:%H}",
        "{0:%Y%m%d_%H%M}",
        "{0:%Y%m%d-%H%M%S}",
    ],
)
def test_a_period_counts_from_its_start(read, layout):
    starts = pd.date_range("2024-03-13 21:00", periods=5, freq="h")
    lines = [f"{layout.format(start, start + pd.Timedelta('1h'))},1\n" for start in starts]
    table = read("time,power\n" + "".join(lines))
    assert time_keys(table, ["time"]).tolist() == seconds(*starts) and table.holds_times("time")


def test_an_offset_is_no_period_and_24_30_is_no_time(read):
    table = read("time,power\n2024-01-13 03:00-05:00,1\n2024-01-13 04:00-05:00,1\n")
    assert time_keys(table, ["time"]).tolist() == seconds("2024-01-13T08:00", "2024-01-13T09:00")
    with pytest.raises(InputError, match="is no date or time"):
        time_keys(read("time,power\n2024-01-13 24:30,1\n"), ["time"])


def test_hours_that_run_on_settle_the_order_of_day_and_month(read):
    times = pd.date_range("2024-03-01", periods=48, freq="h")
    content = "time,power\n" + "".join(f"{time:%d.%m.%Y %H:%M},1\n" for time in times)
    assert time_keys(read(content), ["time"]).tolist() == seconds(*times)


def table_of(header, lines):
    return f"{header},power\n" + "".join(f"{line},1\n" for line in lines)


@pytest.mark.parametrize(
    "hour",
    [
        lambda t: t.hour,
        lambda t: f"{t.hour:02}",
        lambda t: f"HE{t.hour}",
        lambda t: f"{t:%H%M}",
        lambda t: f"{t:%H:%M}",
        lambda t: f"{t:%H} - {t + HOUR:%H}",
        lambda t: f"{t:%H}-{t.hour + 1:02}",
        lambda t: f"{t:%H:%M}-{t + HOUR:%H:%M}",
        lambda t: f"{t:%H:%M}-{t:%H}:59",
    ],
)
def test_an_hour_beside_the_date(read, hour):
    times = pd.date_range("2024-03-13 20:00", periods=30, freq="h")
    table = read(table_of("date,hour", (f"{t:%Y-%m-%d},{hour(t)}" for t in times)))
    for names in (["date", "hour"], ["hour", "date"]):
        assert instants(table, names)[:, None].tolist() == seconds(*times)

    for header, date in (("date,hour", "%Y%m%d"), ("y,m,d,hour", "%Y,%m,%d")):
        table = read(table_of(header, (f"{t:{date}},{hour(t)}" for t in times)))
        assert instants(table, header.split(","))[:, None].tolist() == seconds(*times)


@pytest.mark.parametrize(
    ("header", "layout"),
    [
        ("time", "%Y%m%d%H"),
        ("time", "%Y%m%d%H%M"),
        ("date,hour", "%F,%H"),
        ("date,clock", "%Y%m%d,%H%M"),
        ("date,clock", "%Y%m%d,%H:%M"),
        ("y,m,d,h", "%Y,%m,%d,%H"),
        ("y,m,d,clock", "%Y,%m,%d,%H:%M"),
    ],
)
def test_gaps_are_counted_in_time_and_not_in_digits(read, header, layout):
    times = pd.date_range("2023-12-30", periods=96, freq="h").delete([5, 6, 70])
    keys = time_keys(read(table_of(header, times.strftime(layout))), header.split(","))
    assert describe_times(keys, np.zeros(len(keys)), moved=False).endswith(", 2 gaps")


@pytest.mark.parametrize("last", ["24", "00"])
@pytest.mark.parametrize("layout", ["{} {}:00", "{},{}:00", "{},{}"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_stamp_that_closes_its_day(read, last, layout, direction):
    hours = [*(f"{hour:02}" for hour in range(1, 24)), last]
    lines = [layout.format(f"2024-03-{day}", hour) for day in (13, 14) for hour in hours]
    names = ["date", "hour"][: 1 + layout.count(",")]
    table = read(table_of(",".join(names), lines[::direction]))
    expected = seconds(*pd.date_range("2024-03-13 01:00", periods=48, freq="h"))
    assert instants(table, names)[::direction, None].tolist() == expected

    alone = read(table_of(",".join(names), lines[-1:]), earlier=table.known_spelling())
    assert instants(alone, names)[:, None].tolist() == expected[-1:]


@pytest.mark.parametrize("seed", range(10))
def test_the_midnights_of_shuffled_rows_stay(read, seed):
    times = pd.Series(pd.date_range("2024-03-13", periods=24, freq="h")).sample(
        24, random_state=seed
    )
    assert time_keys(read(table_of("time", times)), ["time"]).tolist() == seconds(*times)


def marked(first, second, layout="{:%Y-%m-%d %H:%M}{}"):
    def write(time):
        twice = (time - HOUR).hour == time.hour or (time + HOUR).hour == time.hour
        return layout.format(time, (second if time.fold else first) * twice)

    return write


def ending(time):
    """By the clock that was in force until then."""
    start = time - HOUR
    return f"{start:%Y-%m-%d},{start.hour + 1}"


def counted(time):
    start = time - HOUR
    return f"{start:%Y-%m-%d},{(start - start.normalize()) // HOUR + 1}"


CLOCK_CHANGES = {
    "order": marked("", ""),
    "letters": marked(" A", " B"),
    "letter in the hour": marked("A", "B", "{0:%Y-%m-%d %H}{1}:{0:%M}"),
    "letter in its column": marked("A", "B", "{0:%Y-%m-%d},{0.hour}{1}"),
    "star": marked("", "*"),
    "some zone names": marked(" (CEST)", " (CET)"),
    "all zone names": lambda time: f"{time:%d.%m.%Y %H:%M %Z}",
    "hours ending": ending,
    "hours counted": counted,
}


@pytest.mark.parametrize("form", CLOCK_CHANGES)
@pytest.mark.parametrize("timezone", ["", "Europe/Berlin"])
def test_both_clock_changes_leave_even_hours(read, form, timezone):
    times = pd.date_range("2024-03-29", "2024-10-29", freq="h", tz="Europe/Berlin")
    times = times[(times.month == 10) | (times < "2024-04-03")]
    lines = [*map(CLOCK_CHANGES[form], times)]
    names = ["date", "hour"][: 1 + lines[0].count(",")]
    table = read(table_of(",".join(names), lines), timezone=timezone)
    assert time_keys(table, names).tolist() == seconds(*times.tz_convert(None))


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "America/Denver", "Australia/Adelaide"])
def test_the_repeated_hour_of_any_zone_and_site(read, zone):
    times = pd.date_range("2024-01-01", "2024-12-01", freq="30min", tz=zone).tz_localize(None)
    times = times[times.day_of_week == 6]
    table = read(table_of("time,site", (f"{t},{site}" for t in times for site in "ab")))
    steps = np.diff(instants(table, ["time"], table.sites("site"))[::2])
    assert steps.min() == 1800 and "clocks are taken to change as in" in reported(table)


def test_a_mark_outweighs_the_order(read):
    lines = ["2024-10-27 01:00", "2024-10-27 02:00 B", "2024-10-27 02:00 A", "2024-10-27 03:00"]
    assert np.diff(instants(read(table_of("time", lines)), ["time"])).tolist() == [
        7200,
        -3600,
        7200,
    ]


def test_another_repeated_hour_is_no_clock_change(read):
    table = read(table_of("time", ["2024-10-20 02:00"] * 2))
    assert time_keys(table, ["time"]).tolist() == seconds(*["2024-10-20T02:00"] * 2)


@pytest.mark.parametrize("timezone", ["", "Europe/Berlin"])
def test_a_file_that_changes_to_offsets(read, timezone):
    lines = ["2024-07-01 00:00", "2024-07-01 01:00+02:00", "2024-07-01 02:00+02:00"]
    table = read(table_of("time", lines), timezone=timezone)
    assert np.diff(instants(table, ["time"])).tolist() == [3600, 3600]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("y,day", "2024,45"),
        ("date,period", "2024-01-13,48"),
        ("y,m,d", "2023,2,29"),
        ("date,hour,clock", "20240113,3,03:00"),
        ("clock", "03:00"),
    ],
)
def test_parts_that_give_no_date_only_order_rows(read, header, line):
    table, names = read(table_of(header, [line])), header.split(",")
    assert time_keys(table, names).shape == (1, len(names))
    with pytest.raises(InputError, match="does not give dates; name a date, or a year"):
        instants(table, names)


def test_a_second_clock_does_not_move_a_time(read):
    table = read(table_of("date,from,to", ["2024-01-13,00:00,01:00"]))
    with pytest.raises(InputError, match="does not give dates"):
        instants(table, ["date", "from", "to"])


@pytest.mark.parametrize("row", [0, 47])
@pytest.mark.parametrize(
    ("header", "layout", "mistyped"),
    [
        ("time", "%Y%m%d", "20240230"),
        ("time", "%Y%m%d%H", "2024030125"),
        ("time", "%Y%m%d%H%M", "202403012430"),
        ("time", "%Y%m%d%H%M", "20240301230"),
        ("time", "%Y%m%d%H%M%S", "20241301230000"),
        ("date,clock", "%Y-%m-%d,%H%M", "2024-03-01,2430"),
        ("date,hour", "%Y%m%d,%H", "20240301,31"),
        ("y,m,d,h", "%Y,%m,%d,%H", "2024,2,30,1"),
    ],
)
def test_one_mistyped_number_among_times_is_named(read, header, layout, mistyped, row):
    lines = [*pd.date_range("2024-03-01", periods=60, freq="h").strftime(layout)]
    lines[row] = mistyped
    with pytest.raises(InputError, match=f"line {row + 2}, .*'{mistyped}' is no date or time"):
        instants(read(table_of(header, lines)), header.split(","))


@pytest.mark.parametrize("rows", [1, 24, 100])
@pytest.mark.parametrize("step", [60, 600, 3600])
def test_unix_times_that_start_like_a_compact_date(read, rows, step):
    stamps = [1801011600 + step * row for row in range(rows)]
    assert instants(read(table_of("time", map(str, stamps))), ["time"]).tolist() == stamps


def test_compact_hours_of_the_nineteenth_century(read):
    times = pd.date_range("1893-01-01", periods=48, freq="h")
    table = read(table_of("time", times.strftime("%Y%m%d%H")))
    assert instants(table, ["time"])[:, None].tolist() == seconds(*times)


def test_a_spreadsheets_day_numbers_are_named_as_the_cause(read):
    with pytest.raises(InputError, match="day numbers, format them as dates"):
        instants(read(table_of("time", ["45352", "45352.04167"])), ["time"])


DATES = "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%y", "%B %d %Y", "%Y%m%d", "%d%b%Y"
CLOCKS = "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%H%M", "%H.%M.%S", "%Hh%M"


@pytest.mark.parametrize("seed", range(60))
def test_random_times_round_trip(read, seed):
    random = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[random.integers(len(choices))]

    zone, step = (
        any_of("Europe/Berlin", "America/Chicago", "Asia/Kolkata"),
        any_of("15min", "1h", "6h"),
    )
    day = any_of("2023-03-25", "2023-10-28", "2023-03-11", "2023-11-04", "2024-02-28", "2023-12-30")
    starts = pd.date_range(day, periods=200, freq=step, tz=zone)[:: any_of(1, 1, -1)]
    stamp = (
        any_of(*DATES) + any_of(" ", " ", "T", "_") + any_of(*CLOCKS) + any_of("", "", "%z", " %z")
    )
    period = any_of("{0:@}", "{0:@}", "{0:@} - {1:@}", "{0:@}/{1:@}").replace("@", stamp)
    lines = [period.format(start, start + pd.Timedelta(step)) for start in starts]
    order = "mdy" if stamp.startswith("%m") else "dmy"
    table = read(table_of("time", lines), timezone=zone, date_order=order)
    expected = np.ravel(seconds(*starts.tz_convert(None)))
    lone = starts.tz_localize(None).tz_localize(zone, "NaT").isna() & (step == "6h")
    assert (instants(table, ["time"]) == expected)[~lone].all(), period
