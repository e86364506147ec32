import gzip

import numpy as np
import pandas as pd
import pytest

from clearjax.core.errors import InputError
from clearjax.tables import cells, numbers
from clearjax.tables.options import Spelling
from clearjax.tables.table import Table
from clearjax.tables.timing import time_keys
from tests.support import reported, seconds

CLEAN = "time,wind,power\n2024-01-13 06:00,1.5,1200.25\n2024-01-13 18:30,-2,\n"
GERMAN = "time;wind;power\n13.01.2024 06:00;1,5;1.200,25\n13.01.2024 18:30;-2;NA\n"


def assert_is_the_clean_table(table):
    np.testing.assert_array_equal(table.numbers("wind"), [1.5, -2])
    np.testing.assert_array_equal(table.numbers("power"), [1200.25, np.nan])
    assert time_keys(table, ["time"]).tolist() == seconds("2024-01-13T06:00", "2024-01-13T18:30")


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


def test_parquet_with_damaged_text_is_refused(read):
    stored = pd.DataFrame({"power": ["abcd"]}).to_parquet(compression=None)
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read(stored.replace(b"abcd", b"ab\xffd"))


def test_an_open_decimal_mark_is_settled_by_other_columns_or_a_flag(read):
    with pytest.raises(InputError, match=r"line 2, column 'power': '1\.234'.*--decimal=comma"):
        read("x;power\n1;1.234\n").numbers("power")
    assert read("x;power\n1,5;1.234\n").numbers("power") == [1234]
    assert read("x;power\n1;1.234\n", decimal="point").numbers("power") == [1.234]


def test_a_rare_stray_cell_is_missing_and_named(read):
    table = read("x,power\n" + "1,2.5\n" * 150 + "1,14.5 19\n")
    np.testing.assert_array_equal(table.numbers("power"), [2.5] * 150 + [np.nan])
    assert "line 152, column 'power': '14.5 19' is not a number; 1 such" in reported(table)


def test_every_word_for_missing_is_one_and_no_look_alike(read):
    words = [*sorted(numbers.MISSING), "E-7"]
    lines = [f"1;{word.upper()}" for word in [*words, "#div/2!", "e-8"]]
    table = read("\n".join(["power;x", "1;2", *lines]), missing=["e-7"])
    assert table.text("x").dropna().tolist() == ["2", "#DIV/2!", "E-8"]


def test_a_marker_matches_in_any_spelling(read):
    table = read("x;power\n1;-200\n2;-200,0\n3;ERR\n4;2,5\n", missing=["-200", "err"])
    np.testing.assert_array_equal(table.numbers("power"), [np.nan] * 3 + [2.5])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("time,power\n", "no rows below its header"),
        ("time,pwer\n1,2\n", "no column 'power'; did you mean 'pwer'"),
        ('time,"power, kW"\n1,2\n', "a comma needs double quotes: '\"power, kW\"'"),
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
        table.numbers("power"), time_keys(table, ["time"])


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
    assert time_keys(table, ["time"]).tolist() == seconds(*times)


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
    assert table.columns == ["time", name, "power"] and f", {told}, " in reported(table)


@pytest.mark.parametrize(("encoding", "minus"), [("utf-8", "−"), ("cp1252", "-")])
@pytest.mark.parametrize("word", ["störung", "°C±½€", "×"])
def test_text_that_is_full_of_symbols_keeps_them(read, encoding, minus, word):
    rows = "".join(f"{minus}{row}.5,{word}\n" for row in range(200))
    table = read(f"power,state\n{rows}".encode(encoding))
    assert table.numbers("power")[-1] == -199.5 and {*table.text("state")} == {word}


def test_a_wrong_or_unknown_encoding_is_refused(read):
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(
            InputError, match=f"not text in {encoding}; pass|--encoding .* {encoding!r}"
        ):
            read(CLEAN.replace("wind", "Süd").encode("cp1252"), encoding=encoding)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="its content is larger than"):
        read(gzip.compress(bytes(10**6)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"1,2\n" * 501, "1,000 cells"), (b"1" * 5 * 10**6, "a line is longer")],
    ids=["cells", "line"],
)
def test_it_is_refused_before_it_is_held_in_memory(read, monkeypatch, content, cause):
    monkeypatch.setattr(cells, "MAX_CELLS", 1000)
    monkeypatch.delattr("clearjax.tables.files.text_cells")
    with pytest.raises(InputError, match=cause):
        read(gzip.compress(content))
