import re
import zipfile
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from clearjax.core.errors import InputError
from clearjax.tables.labelled import labelled_rows
from clearjax.tables.options import Columns, Spelling
from clearjax.tables.table import Table
from clearjax.tables.timing import instants
from tests.support import seconds


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save(path := path / "t.xlsx")
    return path


def opened(path, **spelling):
    return Table(path, ["power"], Spelling(**spelling))


def rows_of(table, time=(), **options):
    return labelled_rows(table, Columns(target="power", time=time), lambda _: None, **options)


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        (["01", "02", "10", "11"], True),
        (["1", "2", "3", "1A"], True),
        (["0", "0", "0", "a", "b", "0"], True),
        ([*map(str, range(200)), "2A", "2B", "1E5", "7C"], True),
        (["1", "2", "3"], False),
        (["007.5", "010.0", "05"], False),
        ([*map(str, range(200)), "15x"], False),
    ],
)
def test_codes_stay_text(read, cells, codes):
    values = read("x,power\n" + "".join(f"{cell},1\n" for cell in cells)).values("x")
    assert values.tolist() == cells if codes else values.dtype == float


def test_a_model_decides_what_its_columns_hold(read):
    table = read("code,hour,power\n7,01,1\n")
    features = rows_of(table, known={"code": True, "hour": False}).features
    assert features.iloc[0].tolist() == ["7", 1.0]


def test_an_hour_in_the_time_is_a_feature_unless_there_is_a_calendar(read):
    table = read("date,hour,x,power\n2024-10-27,01,5,1\n2024-10-27,02A,6,1\n2024-10-27,02B,7,1\n")
    assert rows_of(table, ("date", "hour")).features.to_dict("list") == {
        "hour": [1, 2, 2],
        "x": [5, 6, 7],
    }
    assert [*rows_of(table, ("date", "hour"), forecast=True).features] == ["x"]


@pytest.mark.parametrize("decimal", ["auto", "comma"])
def test_a_typed_number_is_not_read_again(tmp_path, decimal):
    rows = [["x", "y", "power"], ["1,5", "1,234", 1.234], [1.234, "7", 2.5], ["n/e", 0.125, "3,25"]]
    table = opened(workbook(tmp_path, data=rows), decimal=decimal)
    read = [table.numbers(name) for name in ("x", "y", "power")]
    np.testing.assert_array_equal(
        read, [[1.5, 1.234, np.nan], [1.234, 7, 0.125], [1.234, 2.5, 3.25]]
    )

    columns = {"x": ["1,5"], "y": ["1,234"], "z": [0.5], "power": [Decimal("1.234")]}
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    table = opened(tmp_path / "t.parquet", decimal=decimal)
    assert [table.numbers(name)[0] for name in columns] == [1.5, 1.234, 0.5, 1.234]


def test_the_first_visible_sheet_or_the_named_one(tmp_path):
    sheets = {name: [["x", "power"], [1, n]] for n, name in enumerate(["old", "Jan", "Feb"])}
    path = workbook(tmp_path, hidden=["old"], **sheets)
    assert [opened(path, sheet=s).numbers("power")[0] for s in ("", "feb", "old")] == [1, 2, 0]
    with pytest.raises(InputError, match="--sheet must be one of old, Jan, Feb, not 'Mar'"):
        opened(path, sheet="Mar")


def test_a_wrong_dimension_loses_no_row(tmp_path):
    path = workbook(tmp_path, data=[["x", "power"], *([n, n] for n in range(9))])
    with zipfile.ZipFile(path) as right, zipfile.ZipFile(tmp_path / "w.xlsx", "w") as wrong:
        assert b'<dimension ref="A1:B10"' in right.read("xl/worksheets/sheet1.xml")
        for name in right.namelist():
            wrong.writestr(name, right.read(name).replace(b'"A1:B10"', b'"A1:A2"'))
    assert opened(tmp_path / "w.xlsx").numbers("power").tolist() == [*range(9)]


def test_excels_own_dates_and_times(tmp_path):
    day = date(2024, 1, 13)
    path = workbook(
        tmp_path, data=[["d", "t", "power"], [day, time(23), 1], [day, timedelta(1), 1]]
    )
    assert instants(opened(path), ["d", "t"])[:, None].tolist() == seconds(
        "2024-01-13T23", "2024-01-14"
    )


@pytest.mark.parametrize(
    "index", [[7, 3, 7], pd.Index([7, 3, 5], name="id"), ["a", "b", "a"], [0.5, 0.1, 0.2], range(3)]
)
def test_parquets_index_and_lists_are_no_features(tmp_path, index):
    columns = {"x": [1, 2, 3], "power": [1.0, 2, 4], "tags": [[1], [2], []], "raw": b"\xff"}
    pd.DataFrame(columns, index).to_parquet(tmp_path / "t.parquet")
    table = opened(tmp_path / "t.parquet")
    assert [*rows_of(table).features] == ["x"]
    with pytest.raises(InputError, match="column 'tags' holds lists or bytes"):
        table.numbers("tags")


def test_parquets_index_can_be_the_time(tmp_path):
    times = pd.period_range("2024-01-13", periods=2, freq="h", name="time")
    pd.DataFrame({"power": [1, 2]}, times).to_parquet(tmp_path / "t.parquet")
    assert instants(opened(tmp_path / "t.parquet"), ["time"])[:, None].tolist() == seconds(
        *times.start_time
    )


@pytest.mark.parametrize("seed", range(18))
def test_a_message_names_the_cell_at_fault(tmp_path, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(20, 3)).round(2), columns=["a", "b", "power"]).astype(
        str
    )
    frame = frame.assign(time=pd.date_range("2024-01-13", periods=20).astype(str), empty="")
    frame = frame[random.permutation(frame.columns)]
    row, name = random.integers(20), random.choice(["a", "b", "power", "time"])
    frame.loc[row, name] = "oops"
    path = tmp_path / ["t.csv", "t.xlsx", "t.parquet"][seed % 3]
    [frame.to_csv, frame.to_excel, frame.to_parquet][seed % 3](path, index=False)
    line = row + (1 if path.suffix == ".parquet" else 2)
    with pytest.raises(InputError, match=re.escape(f"line {line}, column '{name}': 'oops'")):
        rows_of(opened(path), ("time",))


HOURS = pd.date_range("2024-03-31", periods=4, freq="h")


@pytest.mark.parametrize(
    ("times", "first", "text"),
    [
        (HOURS.as_unit("s"), "2024-03-31T00", "2024-03-31 00:00:00"),
        (HOURS.as_unit("s").tz_localize("-01:00"), "2024-03-31T01", "2024-03-31 00:00:00-0100"),
        (HOURS.to_period("h"), "2024-03-31T00", "2024-03-31 00:00"),
        (HOURS.to_period("M"), "2024-03-01", "2024-03"),
        (pd.Categorical(HOURS[1:]), "2024-03-31T01", "2024-03-31 01:00:00"),
    ],
)
def test_a_frames_values_are_not_parsed_again(monkeypatch, times, first, text):
    frame = pd.DataFrame({"time": times, "power": 1.0, "on": True, "size": 1.234})
    table = Table(frame.astype({"size": "category"}), ["power"], Spelling(decimal="comma"))
    for parser in ("table.Numerals", "stamps.from_text", "stamps.look_like_times"):
        monkeypatch.delattr(f"clearjax.tables.{parser}")
    rows = rows_of(table, ("time",), forecast=True)
    assert rows.times[:1].tolist() == seconds(first)
    assert rows.features.iloc[0].tolist() == ["true", 1.234]
    assert table.written("time")[0] == text


def test_a_frames_zone_and_missing_time():
    times = pd.to_datetime(["2024-10-27 00:30Z", None, "2024-10-27 01:30Z"]).tz_convert("CET")
    table = Table(pd.DataFrame({"time": times, "power": 1}), ["power"], Spelling())
    read = instants(table, ["time"])
    assert read[::2, None].tolist() == seconds("2024-10-27T00:30", "2024-10-27T01:30")
    assert np.isnan(read[1])
