import numpy as np
import pandas as pd
import pytest

from clearjax import DataWarning, InputError
from clearjax.api.scoring import score_table
from clearjax.tables.options import Spelling
from experiments.learn import main as learn
from experiments.predict import main as predict
from tests.tables.shapes import first, later, saved, stamps

DAYS = pd.date_range("2024-01-13", periods=10).strftime("%Y-%m-%d")
KEYED = pd.DataFrame(
    [(d, s, p) for d in DAYS for s in ("n", "s / e") for p in ("work", "rest")],
    columns=["time", "state", "purpose"],
).assign(y=np.arange(40.0))
SITES = pd.DataFrame({"time": DAYS, "north": np.arange(10.0), "south": 100 + np.arange(10.0)})


def forecast(folder, table, flags, future=None):
    model, out = f"--model={folder / 'm'}", folder / "out.csv"
    assert not learn([model, f"--data={saved(folder, table)}", "--method=ets", *flags.split()])
    assert not learn([model, f"--data={saved(folder, table)}", *flags.split()])
    data = [] if future is None else [f"--data={saved(folder, future)}"]
    assert not predict([model, f"--out={out}", *data])
    return pd.read_csv(out)


def test_several_keys_name_a_site_and_come_back_as_columns(tmp_path):
    with pytest.raises(InputError, match="pass --group=state,purpose"):
        first(tmp_path, KEYED)
    with pytest.raises(InputError, match="pass --group=state,purpose"):
        first(tmp_path, KEYED, group="state")
    flags = "--target=y --time=time --group=State,purpose --horizon=2"
    result = forecast(tmp_path, KEYED.to_csv(index=False), flags)
    assert list(result)[:4] == ["time", "state", "purpose", "prediction"] and len(result) == 8
    assert set(result["state"]) == {"n", "s / e"}


def test_a_column_for_each_site(tmp_path):
    model, _, rows = first(tmp_path, SITES.assign(price=2.0), target=["north", "south"])
    assert rows.target[:4].tolist() == [0, 100, 1, 101] and list(rows.features) == ["price", "site"]
    with pytest.warns(DataWarning, match="lacks the target.* 'north'"):
        rows = later(model, tmp_path, SITES.drop(columns="north").assign(price=2.0)).rows
    assert rows.features["site"][rows.has_target].unique().tolist() == ["south"]

    flags = "--target=north,south --time=time --horizon=2"
    result = forecast(tmp_path, SITES.to_csv(index=False), flags, "time\n2024-01-23\n")
    assert result[["time", "site"]].to_numpy().tolist() == [
        ["2024-01-23", "north"],
        ["2024-01-23", "south"],
    ]
    assert result["prediction"].diff()[1] == pytest.approx(100, abs=3)


def test_a_value_that_names_one_column_whole_is_that_column(tmp_path):
    table = SITES.assign(**{"north,south": 7.0, "a,b": "x"})
    model, _, rows = first(tmp_path, table, target="north,south", group="a,b")
    assert set(rows.target) == {7} and model.table.site_keys == ("a,b",)


@pytest.mark.parametrize(
    ("header", "step"),
    [
        ([f"{hour:02}:00" for hour in range(24)], "h"),
        ([f"{hour}:00-{hour + 1}:00" for hour in range(24)], "h"),
        ([f"H{hour}" for hour in range(24)], "h"),
        (range(1, 49), "30min"),
    ],
)
def test_a_row_for_each_day(tmp_path, header, step):
    values = np.arange(10.0 * len(header)).reshape(10, -1)
    table = pd.DataFrame(values, DAYS.rename("date"), header).assign(Total=values.sum(axis=1))
    rows = first(tmp_path, table.to_csv(), time="date", wide=True).rows
    assert stamps(rows) == list(pd.date_range(DAYS[0], periods=values.size, freq=step))
    assert rows.target.tolist() == values.ravel().tolist() and not list(rows.features)


def test_a_row_for_each_year(tmp_path):
    rows = first(tmp_path, "time,Jan,Feb,Total\n2019,1,2,3\n2020,3,,3\n", wide=True).rows
    assert stamps(rows) == list(pd.to_datetime(["2019-01", "2019-02", "2020-01"]))


def test_a_header_has_room_for_the_longest_day(tmp_path):
    table = pd.DataFrame(1.0, ["2024-10-26", "2024-10-27"], range(1, 51)).rename_axis("date")
    table.iloc[0, 48:] = np.nan
    flags = "--target=y --time=date --wide --timezone=Europe/London --horizon=24h"
    result = forecast(tmp_path, table.to_csv(), flags, "date\n2024-10-28\n")
    assert result["interval"].tolist() == [*range(1, 49)] and set(result["date"]) == {"2024-10-28"}


@pytest.mark.parametrize(
    ("header", "following"),
    [
        (DAYS, "2024-01-23 00:00:00"),
        (pd.period_range("2020Q1", periods=10, freq="Q").astype(str), "2022Q3"),
        ([f"d_{day}" for day in range(1, 11)], "d_11"),
    ],
)
def test_a_row_for_each_site(tmp_path, header, following):
    table = pd.DataFrame([[5] * 10, [50] * 10], pd.Index(["a", "b"], name="shop"), header)
    flags = "--target=sales --time=when --group=shop --wide --horizon=1"
    result = forecast(tmp_path, "A title\n" + table.to_csv(), flags)
    assert result[["when", "shop"]].to_numpy().tolist() == [[following, "a"], [following, "b"]]
    assert result["prediction"].tolist() == pytest.approx([5, 50])


def test_a_refusal_names_what_would_help(tmp_path):
    with pytest.raises(InputError, match="pass --wide"):
        first(tmp_path, "time,00:00,06:00,12:00,18:00\n2024-01-13,1,2,3,4\n")
    with pytest.raises(InputError, match="--step=1d --aggregate=sum"):
        first(tmp_path, "time,y\n2024-01-13,1\n2024-01-13,2\n")
    with pytest.raises(InputError, match="--step needs --aggregate"):
        first(tmp_path, SITES, step="1d")
    (tmp_path / "m4.tsf").write_text("@relation M4\n@data\nT1:1,2,3\n")
    with pytest.raises(InputError, match=r"\.tsf files are not read\. CSV, TSV"):
        first(tmp_path, tmp_path / "m4.tsf")


def test_sales_without_their_zeros_get_a_warning_and_working_days_do_not(tmp_path, recwarn):
    days = pd.date_range("2024-01-01", periods=200)
    table = pd.DataFrame({"time": days, "y": np.random.default_rng(0).poisson(0.7, 200)})
    with pytest.warns(DataWarning, match="--step=1d --aggregate=sum"):
        first(tmp_path, table[table["y"] > 0])
    first(tmp_path, table)
    first(tmp_path, table.assign(y=table["y"] + 1)[days.day_of_week < 5])
    assert not recwarn


def test_score_takes_a_column_for_each_site(tmp_path):
    path = saved(tmp_path, "a,b,for a,for b\n1,10,2,10\n2,20,2,23\n")
    scores = score_table(path, ["a,b", "for a,for b"], Spelling(), print)
    assert (scores["rows"], scores["mae"]) == (4, 1)
