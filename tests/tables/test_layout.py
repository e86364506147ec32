import csv
import io

import numpy as np
import pandas as pd
import pytest

from clearjax.tables.timing import instants
from tests.support import seconds

ROWS = "2024-01-13 06:00,2,5\n2024-01-13 07:00,3,7\n"
HEADS = {
    "plain": "time,wind,power\n",
    "logger": '"TOA5","mast 7","CR1000",2207,"CPU:a.CR1"\n'
    '"time","wind","power"\n"TS","m/s","kW"\n"","Avg","Smp"\n',
    "heights": "time,wind,power\nheight,80,0\n,m/s,kW\nkind,avg,avg\n",
    "commented": "#time,wind,power\n#yr,m/s,kW\n".replace("#time", "# time"),
    "pandas": ",wind,power\n,mean,mean\ntime,,\n",
    "short units": "time,wind,power\n,m/s\n\n",
    "key and value": "Station,7\nHeight,80\nStart,2024-01-13\n\ntime,wind,power\n",
}
FEET = [
    "",
    "\nwind: at the hub, in m/s\npower: in kW\n",
    "Legend\nwind,speed at 80 m,m/s\npower,mean output,kW\n",
    "Flags:,,\n1,good,\n2,suspect,\n",
    "* provisional, as of 14 January, 10:00, and subject to change\n",
    "Average,2.5,6\nTotal,5,12\n",
    "(c) 2024 The operator\n---\n",
]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("foot", FEET)
def test_only_the_rows_are_read(read, head, foot):
    table = read(HEADS[head] + ROWS + foot)
    assert table.columns == ["time", "wind", "power"] and table.numbers("power").tolist() == [5, 7]
    assert instants(table, ["time"])[:, None].tolist() == seconds("2024-01-13T06", "2024-01-13T07")


def test_a_comment_mark_in_a_cell_of_its_own_names_no_column(read):
    assert read("# \twind\tpower\n\t2\t5\n").columns == ["wind", "power"]


def test_the_block_tells_columns_of_one_name_apart(read):
    table = read("time,wind,wind,power\n,m/s,m/s,kW\n,Avg,Max,Avg\n2024-01-13,2,3,5\n")
    assert table.columns == ["time", "wind Avg", "wind Max", "power"]


@pytest.mark.parametrize(
    ("content", "power"),
    [
        ("t,wind,power\n1,2,5\n\nwind: at the hub, in m/s\npower: in kW\n", [5]),
        ('t,power,remark\n1,5,"ice, fog, rain\nagain: 7, 8, 9"\n2,n/e,ok\n', [5, np.nan]),
        ('t,power,remark\n1,5,"ice\n\n""rime"", too\n"\n2,6,ok\n', [5, 6]),
        ('site,power\n"north\nside, upper",5\nsouth,6\n', [5, 6]),
        ("grade,wind,power\ngood,1,3\naverage,2,\nTotal,,3\n", [3, np.nan]),
        ("grade,wind,power\naverage,2,\nmean,,4\ngood,,\nAverage,1,3\n", [np.nan, 4, np.nan, 3]),
        ("site,time,power\nTotal,2024-01-13,\naverage,2024-01-13,1\nAverage,,1\n", [np.nan, 1]),
        ("x,grade,power\n,average,\n1,good,3\n", [np.nan, 3]),
        (
            "time,x,power\n2024-01-13,ERR,NAN\n2024-01-14,1,3\n2024-01-15,ERR,\n",
            [np.nan, 3, np.nan],
        ),
        ("time,x,power\nMarch,,\n2024-03-13,1,3\nSubtotal,1,3\nApril,,\n2024-04-13,1,4\n", [3, 4]),
    ],
)
def test_what_is_a_row_and_what_is_not(read, content, power):
    np.testing.assert_array_equal(read(content).numbers("power"), power)


@pytest.mark.parametrize("seed", range(60))
def test_random_layouts_round_trip(read, seed):
    random = np.random.default_rng(seed)

    def some(*choices):
        return [each for each in choices if random.random() < 0.5]

    count, words = (
        random.integers(3, 90),
        ["average", "mean", "good", "a, b; c", 'x "y"', "two\nlines"],
    )
    columns = {
        "power": [f"{v:.2f}" if v > -1.5 else "n/e" for v in [1, *random.normal(size=count - 1)]],
        "wind": [f"{v:.1f}" for v in random.gamma(2, 3, count)],
        "time": [*pd.date_range("2024-01-13", periods=count, freq="10min").astype(str)],
        "grade": [*random.choice(words, count)],
    }
    names = [*random.permutation(["power", "wind", *some("time", "grade")])]
    units = {"power": "kW", "wind": "m/s", "time": "UTC", "grade": ""}
    rows = [[columns[name][i] for name in names] for i in range(count)]
    head = [names, *some([units[n] for n in names], ["Avg" * (n != "time") for n in names])]
    middle = random.integers(1, count)
    lines = [*some(["Export 7"], ["site", "north"], []), *head, *rows[:middle], *some([], names)]
    lines += [*rows[middle:], *some([], ["Notes"], ["wind: speed, in m/s"], ["power", "output"])]
    text, quoting = io.StringIO(), random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=random.choice([*",;\t"]), quoting=int(quoting)).writerows(lines)
    table = read(text.getvalue())
    assert {name: [*table.written(name)] for name in table.columns} == {
        n: columns[n] for n in names
    }
