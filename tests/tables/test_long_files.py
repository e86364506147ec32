"""One odd cell counts as much far down a file as at its top."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from clearjax.core.errors import InputError
from clearjax.tables.table import SAMPLED
from clearjax.tables.timing import instants
from tests.support import reported

ROWS, ODD = SAMPLED + 2000, SAMPLED + 1000
START = 1_704_067_200  # 2024-01-01
TIMES = pd.date_range("2024-01-01", periods=ROWS, freq="min")
LINES = [f"{time};{row}.25" for row, time in enumerate(TIMES)]


def with_line(line, lines=LINES):
    """The line stands in place of row `ODD`, as line 11,002 of the file."""
    return "\n".join(["time;power", *lines[:ODD], line, *lines[ODD + 1 :]])


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("time;power", "1 repeated header(s)"),
        ("Total;5", "1 comment or summary line(s)"),
        ("# checked;2", "1 comment or summary line(s)"),
        (";", "1 empty row(s)"),
    ],
)
def test_a_line_that_is_no_row(read, line, told):
    table, rows = read(with_line(line)), np.delete(np.arange(ROWS), ODD)
    np.testing.assert_array_equal(table.numbers("power"), rows + 0.25)
    np.testing.assert_array_equal(instants(table, ["time"]), START + 60 * rows)
    np.testing.assert_array_equal(table.lines, rows + 2)
    assert told in reported(table)


@pytest.mark.parametrize(
    ("rest", "value", "told"),
    [
        (";oops", np.nan, "line 11,002, column 'power': 'oops' is not a number"),
        ("", np.nan, "1 missing cell(s) at the end of a row"),
        (';"1,200.5"', 1200.5, "12,000 rows"),
        ("; (3.5 €) ", -3.5, "12,000 rows"),
    ],
)
def test_a_value_in_another_spelling(read, rest, value, told):
    table, expected = read(with_line(f"{TIMES[ODD]}{rest}")), np.arange(ROWS) + 0.25
    expected[ODD] = value
    np.testing.assert_array_equal(table.numbers("power"), expected)
    assert told in reported(table)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2024-01-08 15:20:00;1,5", "column 'power': '1,5' is not a number"),
        ("2024-01-08 15:20:00;1;5", "has 3 cells and the header 2"),
        ("2024-02-30 15:20:00;1", "is no date or time"),
        ("2024-01-08 15:60:00;1", "is no date or time"),
        ("2024-01-08 15:20:00+15:00;1", "is no date or time"),
    ],
)
def test_a_faulty_line_is_named(read, line, cause):
    with pytest.raises(InputError, match=f"line 11,002.*{cause}"):
        table = read(with_line(line))
        table.numbers("power"), instants(table, ["time"])


@pytest.mark.parametrize(("cell", "first"), [("0.125", 1.125), ("1,5", 1125), ("1.125,5", 1125)])
def test_one_cell_settles_the_decimal_mark(read, cell, first):
    lines = [f"{time};1.125" for time in TIMES]
    assert read(with_line(f"{TIMES[ODD]};{cell}", lines)).numbers("power")[0] == first


@pytest.mark.parametrize(("date", "days"), [("13/01/2024", 31), ("01/13/2024", 1)])
def test_one_cell_settles_the_order_of_day_and_month(read, date, days):
    table = read(with_line(f"{date};1", ["01/02/2024;1", "01/04/2024;1"] * (ROWS // 2)))
    assert instants(table, ["time"])[0] == START + 86_400 * days


def test_one_other_offset(read):
    table = read(with_line(f"{TIMES[ODD]}+02:00;1", [f"{time}+01:00;1" for time in TIMES]))
    expected = START + 60 * np.arange(ROWS) - 3600
    expected[ODD] -= 3600
    np.testing.assert_array_equal(instants(table, ["time"]), expected)


@pytest.mark.parametrize("seed", range(10))
def test_cells_and_line_numbers_are_those_of_pythons_csv(read, seed):
    random = np.random.default_rng(seed)
    notes = ["a", '"a"', ' "a"', '"a, b"', '"a\nb"', '"a\n""b"""', 'a"b', '"a"b', '""', "", '"é"']
    rows = [f"{row},{random.choice(notes)},{random.choice(notes)}\n" for row in range(200)]
    table, reader = read("power,x,y\n" + "".join(rows)), io.StringIO("".join(rows))
    expected = list(csv.reader(reader, skipinitialspace=True))
    assert np.transpose([table.written(name) for name in table.columns]).tolist() == expected
    assert np.diff(table.lines).tolist() == [row.count("\n") for row in rows[:-1]]
