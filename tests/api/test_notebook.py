"""Data frames of other libraries, figures, and Parquet files."""

import pickle
from datetime import date

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

import clearjax
from experiments import predict
from tests.support import STORED, TINY, WARMUP, drifting, hourly

KINDS = {
    "polars": (pl.from_pandas, pl.DataFrame, lambda frame: frame.to_pandas()),
    "lazy": (lambda f: pl.from_pandas(f).lazy(), pl.LazyFrame, lambda f: f.collect().to_pandas()),
    "arrow": (pa.Table.from_pandas, pa.Table, lambda table: table.to_pandas()),
}
OPTIONS = {"group": "site", "method": "last_day"}
PNG = b"\x89PNG"


@pytest.fixture(scope="module")
def rows():
    sites = [hourly(17, seed).assign(site=7 + seed).drop(columns="weather") for seed in range(2)]
    rows = pd.concat(sites, ignore_index=True)
    return rows.assign(time=rows["time"].dt.tz_localize("Europe/Berlin"))


def learned(rows):
    return clearjax.Forecaster("load", "time", "24h", **OPTIONS).learn(rows)


@pytest.fixture(scope="module")
def model(rows):
    return learned(rows)


@pytest.fixture(scope="module")
def study(rows):
    named = pl.from_pandas(rows).rename({"load": "<b>$x"})
    return clearjax.backtest(named, "<b>$x", "time", "24h", start="2024-01-16", **OPTIONS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_comes_back_as_its_own_kind_with_the_same_numbers(kind, rows, model):
    made, native, back = KINDS[kind]
    other = pickle.loads(pickle.dumps(learned(made(rows))))
    day = rows.groupby("site").tail(24).reset_index(drop=True)
    day["time"] += pd.Timedelta("1D")
    for ask in (
        lambda model, data: model.predict(data, record=False),
        lambda model, data: model.predict(data, by="site", record=False),
        lambda model, data: model.sample(data, 2, record=False),
        lambda model, data: model.explain(data),
    ):
        answer = ask(other, made(day))
        assert isinstance(answer, native)
        pd.testing.assert_frame_equal(back(answer), ask(model, day).reset_index(drop=True))
    assert back(other.predict()).dtypes[:2].equals(day.dtypes[["time", "site"]])


def test_dates_categories_and_nulls_of_polars():
    days = pl.date_range(date(2024, 1, 1), date(2024, 2, 9), eager=True)
    shop = pl.Series(["a"] * 40, dtype=pl.Enum(["a", "b"]))
    sales = pl.DataFrame({"day": days, "shop": shop, "sold": [None, *range(39)]})
    model = clearjax.Forecaster("sold", "day", 2, group="shop", method="persistence").learn(sales)
    forecast = model.predict()
    assert forecast.select("day", "shop").schema == sales.select("day", "shop").schema
    assert forecast["day"].to_list() == [date(2024, 2, 10), date(2024, 2, 11)]


def test_reshaped_frames_of_polars_and_their_labels_in_a_figure():
    quarters = [f"Q{1 + at % 4} {2010 + at // 4}" for at in range(40)]
    table = pl.DataFrame({"quarter": quarters, "north": np.arange(40.0), "south": np.ones(40)})
    model = clearjax.Forecaster(["north", "south"], "quarter", 1, method="persistence").learn(table)
    assert model.predict()[:, :2].rows() == [("Q1 2020", "north"), ("Q1 2020", "south")]
    assert model.predict(pl.DataFrame({"quarter": ["Q1 2020"]})).equals(model.predict())
    north, _ = model.plot().axes
    assert north.get_xticklabels()[0].get_text() == "Q1 2020"


def test_a_backtests_tables_are_of_its_datas_kind(study, rows):
    tables = (study.forecasts, study.scores, study.results, study.table, study.comparisons)
    assert all(isinstance(table, pl.DataFrame) for table in tables)
    ours = study.forecasts.filter(method="last_day", site=7)
    assert ours["target"].to_list() == rows.query("site == 7")["load"][-48:].tolist()


def test_a_study_and_the_estimator_take_any_frame(tmp_path):
    x, y = drifting()
    frame = pd.DataFrame(x).add_prefix("x")
    options = {"warmup": WARMUP, "update": 300, "evaluation": 50, "seeds": 1, "report": False}
    options |= {"methods": "linear", "target": "y"}
    ours, theirs = (
        clearjax.run_study(data=kind(frame.assign(y=y)), out=tmp_path / name, **options)
        for name, kind in {"pandas": pd.DataFrame, "polars": pl.from_pandas}.items()
    )
    assert theirs.results["prediction_error"].to_list() == ours.results["prediction_error"].tolist()
    assert theirs.plot()._repr_png_().startswith(PNG)

    model = clearjax.ContinualRegressor(warmup=WARMUP, settings=TINY)
    expected = model.fit(frame, y[:, 0]).predict(frame)
    for made, _, _ in KINDS.values():
        model.fit(made(frame), pl.Series(y[:, 0]))
        assert np.array_equal(model.predict(made(frame.iloc[:, ::-1])), expected)


def test_a_study_shows_itself_with_its_names_as_text(study, monkeypatch):
    before = matplotlib.rcParams.copy()
    assert study.plot().axes[0].get_ylabel() == "<b>$x" and matplotlib.rcParams.copy() == before
    with pytest.raises(clearjax.InputError, match="only fan, lead"):
        study.plot("other")
    monkeypatch.setattr(study._report, "main_table", lambda: [["<b>"], ["<i>"]])
    monkeypatch.setattr(study._report, "verdicts", lambda: ["<u>"])
    assert all(f"&lt;{tag}&gt;" in study._repr_html_() for tag in "biu")


def test_a_plot_has_the_history_and_the_forecast_and_records_nothing(model, rows):
    figure = model.plot(sites=8, history=30)
    assert isinstance(figure, Figure) and figure._repr_png_().startswith(PNG)
    history, prediction = figure.axes[0].lines
    assert history.get_ydata().tolist() == rows["load"][-30:].tolist()
    assert prediction.get_xdata()[0] == np.datetime64("2024-01-18T00:00")
    expected = model.predict(record=False).query("site == '8'")["prediction"]
    assert prediction.get_ydata().tolist() == expected.tolist() and not len(model._model.record)
    with pytest.raises(clearjax.InputError, match="no site '9'"):
        model.plot(sites=9)


@pytest.mark.parametrize(
    "flags", [[], ["--data=day.csv"], ["--data=day.csv", "--time=time"], ["--by=time"]]
)
def test_a_parquet_file_has_typed_times_and_the_numbers_of_the_csv(model, in_scratch, flags):
    model.save("model")
    model.predict(record=False)[["time", "site"]].to_csv("day.csv", index=False)
    for out in ("x.csv", "x.parquet"):
        assert predict.main(["--model=model", f"--out={out}", "--norecord", *flags]) == 0
    text, typed = pd.read_csv("x.csv"), pd.read_parquet("x.parquet")
    assert [*typed] == [*text] and np.allclose(typed["prediction"], text["prediction"])
    assert str(typed["time"].dt.tz) == "Europe/Berlin"
    assert (typed["time"] == pd.to_datetime(text["time"])).all()


def test_a_plain_models_parquet_file_has_typed_times_too(in_scratch):
    folder = STORED / "release-2/models/plain"
    files = [f"--model={folder}/model.npz", f"--data={folder}/ahead.csv", "--out=x.parquet"]
    assert predict.main([*files, "--norecord"]) == 0
    written = pd.read_csv(folder / "ahead.csv", parse_dates=["time"])["time"]
    assert pd.read_parquet("x.parquet")["time"].tolist() == written.tolist()
