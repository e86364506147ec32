import gzip

import numpy as np
import pandas as pd
import pytest

from clearjax.core.errors import InputError
from clearjax.data.tables import cells
from clearjax.data.tables.options import Spelling
from clearjax.data.tables.table import Table

CLEAN = "time,wind,power\n2024-01-13 06:00,1.5,1200.25\n2024-01-13 18:30,-2,\n"
GERMAN = "time;wind;power\n13.01.2024 06:00;1,5;1.200,25\n13.01.2024 18:30;-2;NA\n"


@pytest.fixture
def read(tmp_path):
    def read(content, known="power", **spelling):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(tmp_path / "t.csv", [known], Spelling(**spelling))

    return read


def seconds(*times):
    return [[np.datetime64(time, "s").astype(float)] for time in times]


def assert_is_the_clean_table(table):
    np.testing.assert_array_equal(table.numbers("wind"), [1.5, -2])
    np.testing.assert_array_equal(table.numbers("power"), [1200.25, np.nan])
    assert table.time_keys(["time"]).tolist() == seconds("2024-01-13T06:00", "2024-01-13T18:30")


VARIANTS = {
    "clean": CLEAN,
    "german": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": ("Süd;;\n" + GERMAN).encode("latin-1"),
    "gzip": gzip.compress(GERMAN.encode()),
    "titles": 'Export of 5" masts\nsignal,power\n# time, wind, power\n\n' + CLEAN,
    "empty rows and columns": "".join(f",{line},,\n,,,,,\n" for line in CLEAN.splitlines()),
    "padded and quoted": CLEAN.replace(",", " , ").replace("1200.25", '"1,200.25"'),
    "capitals": CLEAN.upper(),
    "units and a total": CLEAN.replace("power\n", "power\n,m/s,kW\n") + "Total,,1200.25\n",
    "joined files": CLEAN.replace("25\n", "25\ntime,wind,power\n"),
    "typeset": CLEAN.replace("-2,", "−2,#N/A").replace("1200", "1\u202f200"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_reads_as_its_clean_twin(read, variant):
    assert_is_the_clean_table(read(VARIANTS[variant]))


def test_excel_and_parquet(read, tmp_path):
    read(CLEAN)
    frame = pd.read_csv(tmp_path / "t.csv", parse_dates=["time"])
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    for name in ("t.parquet", "t.xlsx"):
        assert_is_the_clean_table(Table(tmp_path / name, ["power"], Spelling()))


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
    ],
)
def test_date_spellings(read, written, meant):
    assert read(f'time,power\n"{written}",1\n').time_keys(["time"]).tolist() == seconds(meant)


def test_date_and_time_in_two_columns(read):
    table = read("Date;Time;power\n13/03/2004;10.10.10;1\n")
    assert table.time_keys(["date", "time"]).tolist() == seconds("2004-03-13T10:10:10")


def test_an_open_date_order_is_refused_until_a_flag_settles_it(read):
    content = "time,power\n01/02/2024,1\n01/03/2024,2\n"
    with pytest.raises(InputError, match="--date_order=dmy or --date_order=mdy"):
        read(content).time_keys(["time"])
    settled = read(content, date_order="dmy").time_keys(["time"])
    assert settled.tolist() == seconds("2024-02-01", "2024-03-01")


def test_an_open_decimal_mark_is_settled_by_other_columns_or_a_flag(read):
    with pytest.raises(InputError, match=r"line 2, column 'power': '1\.234'.*--decimal=comma"):
        read("x;power\n1;1.234\n").numbers("power")
    assert read("x;power\n1,5;1.234\n").numbers("power") == [1234]
    assert read("x;power\n1;1.234\n", decimal="point").numbers("power") == [1.234]


def test_a_rare_stray_cell_is_missing_and_named(read):
    table = read("x,power\n" + "1,2.5\n" * 150 + "1,14.5 19\n")
    np.testing.assert_array_equal(table.numbers("power"), [2.5] * 150 + [np.nan])
    assert "line 152, column 'power': '14.5 19' is not a number; 1 such" in table.describe()


def test_a_marker_matches_in_any_spelling(read):
    table = read("x;power\n1;-200\n2;-200,0\n3;ERR\n4;2,5\n", missing=["-200", "err"])
    np.testing.assert_array_equal(table.numbers("power"), [np.nan] * 3 + [2.5])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("time,power\n", "no rows below its header"),
        ("time,pwer\n1,2\n", "no column 'power'; did you mean 'pwer'"),
        (
            "time,power\n1,2\n2,oops\n",
            "line 3, column 'power': 'oops' is not a number.*--missing=oops",
        ),
        ("time,power\n1,2,5\n", "line 2 has 3 cells and the header 2"),
        ('time,x,power\n1,"a,2\n2,b,3\n3,c,4\n', "line 2: a quote is not closed"),
        ('time,x,power\n1,"a,2\n2,b,3\n3,c",4\n', "line 2: a quote is not closed"),
        ("time,power,power\n1,2,3\n", "two different columns are named 'power'"),
        ("time,power\n2024-01-01,1\n2023-02-29,1\n", "line 3.*'2023-02-29' is no date"),
        ("time,power\n2024-01-01 1:00Z,1\n2024-01-01 2:00,1\n", "some times have an offset"),
        (b"\x00\x01\x02", "it is not text"),
        (gzip.compress(CLEAN.encode())[:-12], "cut off or damaged"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        ("power" + ",x" * 2000 + "\n", "2,001 columns; the limit is 2,000"),
        ("x" * 2 * 10**6, "a line is longer than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        table = read(content)
        table.numbers("power"), table.time_keys(["time"])


def test_too_many_cells_are_refused(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        read(CLEAN)


@pytest.mark.parametrize("seed", range(25))
def test_random_tables_round_trip(read, seed):
    random = np.random.default_rng(seed)
    values = (random.normal(size=(30, 3)) * 10.0 ** random.integers(0, 7, 3)).round(2)
    values[random.random(values.shape) < 0.1] = np.nan
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 10**8, 30), "s")
    marks = str.maketrans(",.", random.choice([",.", ".,", " ,", "'."]))
    layout = random.choice(["%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p"])
    frame = pd.DataFrame(values, columns=["power", "é b", "c,d;e"])
    frame = frame.map(lambda v: f"{v:,.2f}".translate(marks), na_action="ignore")
    text = frame.assign(time=times.strftime(str(layout))).to_csv(
        index=False, sep=str(random.choice(list(",;\t|"))), na_rep=random.choice(["", "NA", "null"])
    )
    table = read(text.encode(random.choice(["utf-8", "utf-8-sig", "utf-16", "latin-1"])))
    np.testing.assert_array_equal(np.transpose([table.numbers(name) for name in frame]), values)
    assert table.time_keys(["time"]).tolist() == seconds(*times)


@pytest.mark.parametrize(
    ("encoding", "name", "flag", "told"),
    [
        ("utf-8", "Süd", "", "utf_8"),
        ("utf-16", "Süd", "", "utf_16"),
        ("cp1252", "Süd €", "", "cp1252"),
        ("cp1251", "Ветер", "windows-1251", "cp1251"),
    ],
)
def test_the_encoding_is_named_and_can_be_given(read, encoding, name, flag, told):
    table = read(CLEAN.replace("wind", name).encode(encoding), encoding=flag)
    assert table.columns == ["time", name, "power"] and f", {told}, " in table.describe()


def test_a_wrong_or_unknown_encoding_is_refused(read):
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=f"not text in {encoding}; pass --encoding"):
            read(CLEAN.replace("wind", "Süd").encode("cp1252"), encoding=encoding)


@pytest.mark.parametrize(
    "layout",
    [
        "{0:%Y-%m-%d %H:%M}-{1:%H:%M}",
        "{0:%Y-%m-%d %H:%M} - {1:%H:%M}",
        "{0:%d.%m.%Y %H:%M} - {1:%d.%m.%Y %H:%M}",
        "{0:%Y-%m-%dT%H:%M}Z/{1:%Y-%m-%dT%H:%M}Z",
        "{0:%Y-%m-%dT%H:%M:%S}/PT1H",
        "{0:%Y%m%d_%H%M}",
        "{0:%Y%m%d-%H%M%S}",
    ],
)
def test_a_period_counts_from_its_start(read, layout):
    starts = pd.date_range("2024-03-13 21:00", periods=5, freq="h")
    lines = [f"{layout.format(start, start + pd.Timedelta('1h'))},1\n" for start in starts]
    table = read("time,power\n" + "".join(lines))
    assert table.time_keys(["time"]).tolist() == seconds(*starts) and table.holds_times("time")


def test_an_offset_is_no_period_and_24_30_is_no_time(read):
    table = read("time,power\n2024-01-13 03:00-05:00,1\n2024-01-13 04:00-05:00,1\n")
    assert table.time_keys(["time"]).tolist() == seconds("2024-01-13T08:00", "2024-01-13T09:00")
    with pytest.raises(InputError, match="is no date or time"):
        read("time,power\n2024-01-13 24:30,1\n").time_keys(["time"])


@pytest.mark.parametrize(
    ("content", "power"),
    [
        ("t,wind,power\n1,2,5\n\nwind: at the hub, in m/s\npower: in kW\n", [5]),
        ('t,power,remark\n1,5,"ice, fog, rain\nagain: 7, 8, 9"\n2,n/e,ok\n', [5, np.nan]),
        ("grade,wind,power\ngood,1,3\naverage,2,\nTotal,,3\n", [3, np.nan]),
    ],
)
def test_what_is_a_row_and_what_is_not(read, content, power):
    np.testing.assert_array_equal(read(content).numbers("power"), power)


def test_parquet_with_an_index_and_a_list(tmp_path):
    frame = pd.DataFrame({"power": [1.0, 2], "tags": [[1], [2]], "raw": [b"\xff", b""]}, [7, 3])
    frame.iloc[[0, 1, 0]].to_parquet(tmp_path / "t.parquet")
    assert Table(tmp_path / "t.parquet", ["power"], Spelling()).columns == ["power"]


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacked, it is larger than"):
        read(gzip.compress(bytes(10**6)))


def test_the_repeated_autumn_hour_is_two_hours(read):
    times = pd.date_range("2024-10-27", periods=20, freq="15min", tz="Europe/Berlin")
    content = "time,power\n" + "".join(f"{time:%Y-%m-%d %H:%M},1\n" for time in times)
    assert (np.diff((table := read(content)).time_keys(["time"])[:, 0]) > 0).all()
    assert "line 14 starts the hour that a clock change repeats" in table.describe()
    assert set(np.diff(read(content, timezone="Europe/Berlin").time_keys(["time"])[:, 0])) == {900}


def test_hours_that_run_on_settle_the_order_of_day_and_month(read):
    times = pd.date_range("2024-03-01", periods=48, freq="h")
    content = "time,power\n" + "".join(f"{time:%d.%m.%Y %H:%M},1\n" for time in times)
    assert read(content).time_keys(["time"]).tolist() == seconds(*times)
