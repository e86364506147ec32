"""Files in their publishers' forms, through the commands. The target is 2 × wind + 1."""

import functools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clearjax.model.file import load_model, save_model
from clearjax.model.table_format import TableFormat
from clearjax.study.record import read_record, write_record
from experiments import backtest, describe, learn, predict, reproduce, run
from tests.support import TINY_FLAGS, TINY_SETTINGS, learned, predicted

HOURS = pd.date_range("2024-10-25", periods=73, freq="h", tz="Europe/Berlin")
ENDS = HOURS + pd.Timedelta("1h")
WIND = np.random.default_rng(0).gamma(4, 1, len(HOURS)).round(1)
PLANT = pd.DataFrame({"time": HOURS.tz_localize(None), "wind": WIND, "power": 2 * WIND + 1})
NEW = ["--target=power", "--time=time", *TINY_SETTINGS]
KINDS = ["--warmup=100", "--horizon=24h"]

pytestmark = pytest.mark.usefixtures("in_scratch")


def with_times(layout, zone="Europe/Berlin"):
    ends = zip(HOURS.tz_convert(zone), ENDS.tz_convert(zone), strict=True)
    return PLANT.assign(time=[layout.format(*pair) for pair in ends]).to_csv(index=False)


MARKET = with_times("{:%d.%m.%Y %H:%M} - {:%d.%m.%Y %H:%M}").splitlines()
MARKET[-2:] = [line.rpartition(",")[0] + ",n/e" for line in MARKET[-2:]]
TURBINES = pd.concat([PLANT.assign(turbine="T1"), PLANT.assign(turbine="T2", power=4 * WIND + 2)])
FILES = {
    "clock change": (PLANT.to_csv(index=False), 73),
    "clock ranges": (with_times("{:%Y-%m-%d %H:%M}-{:%H:%M}"), 73),
    "intervals": (with_times("{:%Y-%m-%dT%H:%MZ}/{:%Y-%m-%dT%H:%MZ}", "UTC"), 73),
    "market": ("\n".join(MARKET), 71),
    "turbines": (TURBINES.sort_index(kind="stable").to_csv(index=False), 146),
    "legend": (PLANT.to_csv(index=False) + "\nwind: at the hub, in m/s\npower: in kW\n", 73),
    "logger": (
        "TOA5,mast\n" + with_times("{:%F %T}").replace("\n", "\nTS,m/s,kW\n,Avg,Avg\n", 1),
        73,
    ),
    "remarks": (PLANT.assign(remark=["ok"] * 72 + ["iced,\nstopped"]).to_csv(index=False), 73),
}


@pytest.mark.parametrize("name", FILES)
def test_every_row_is_learned_predicted_and_backtested(name, capsys):
    content, rows = FILES[name]
    Path("t.csv").write_text(content)
    flags = ["--data=t.csv", *NEW, *["--group=turbine"] * (name == "turbines")]
    for kind in KINDS:
        assert learn.main([f"--model={kind[2:5]}", *flags, kind]) == 0
        assert f"Learned {rows} rows" in capsys.readouterr().out
        assert predict.main([f"--model={kind[2:5]}", "--data=t.csv", "--out=out.csv"]) == 0
        assert pd.read_csv("out.csv")["prediction"].count() == max(rows, 73)
    assert backtest.main([*flags, "--horizon=24h", "--out=test", "--noreport"]) == 0
    last_day = pd.read_csv("test/forecasts.csv").query("method == 'forecaster'")
    assert len(last_day) == {"intervals": 23, "turbines": 50}.get(name, 25)


def test_repeated_times_get_a_hint_at_the_group(capsys):
    assert learned(TURBINES, *NEW) == 2
    assert "pass --group=turbine" in capsys.readouterr().err


def last_time(capsys):
    capsys.readouterr()
    assert describe.main(["--model=model", "--json"]) == 0
    about = json.loads(capsys.readouterr().out)
    return about["rows_learned"], about["last_time"]


WEEKS = pd.date_range("2024-10-08", "2024-10-29 23:00", freq="h", tz="Europe/Berlin")
LOAD = pd.DataFrame({"time": WEEKS, "wind": np.random.default_rng(1).gamma(4, 1, len(WEEKS))})
LOAD["power"] = 2 * LOAD["wind"] + 1
LOCAL = LOAD.assign(time=WEEKS.tz_localize(None))
IN_UTC = LOAD.assign(time=WEEKS.tz_convert("UTC"))
ZONE = "--timezone=Europe/Berlin"


@functools.cache
def twin_with_a_zone(kind, first):
    assert learned(LOCAL[:first], *NEW, kind, ZONE, model="zoned") == 0
    assert learned(LOCAL[first:-24], model="zoned") == 0
    return Path("zoned").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", [48, 408], ids=["warming up", "warm"])
@pytest.mark.parametrize(
    ("before", "after", "flags"),
    [(LOCAL, LOCAL, []), (LOCAL, LOAD, []), (LOCAL, IN_UTC, [ZONE]), (LOAD, LOCAL, [ZONE])],
    ids=["local", "to offsets", "to UTC", "to local"],
)
def test_a_model_goes_on_through_other_forms_of_time(kind, first, before, after, flags, capsys):
    """As if it had known its zone from the start; also through the clock change."""
    Path("twin").write_bytes(twin_with_a_zone(kind, first))
    assert learned(before[:first], *NEW, kind) == 0
    assert learned(after[first - 24 : -24], *flags) == 0
    assert "corrected" not in capsys.readouterr().out
    rows, last = last_time(capsys)
    assert rows == len(LOAD) - 24 and last.startswith("2024-10-28 23:00")
    ours, twins = (predicted(after[-24:], name)["prediction"] for name in ("model", "twin"))
    np.testing.assert_allclose(ours, twins, rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_utc_after_local_times_replaces_no_row(kind, capsys):
    assert learned(LOCAL[:48], *NEW, kind) == 0
    assert learned(IN_UTC[48:72]) == 2
    assert "2 row(s) would replace others. Pass --timezone" in capsys.readouterr().err
    assert learned(LOCAL[48:72].assign(time=LOCAL["time"].dt.tz_localize("UTC"))) == 0
    assert last_time(capsys) == (72, "2024-10-10 23:00:00+00:00")


def test_the_day_of_the_clock_change_is_forecast_without_a_zone():
    assert learned(LOCAL[:456], *NEW, "--horizon=24h") == 0
    assert learned(LOCAL[:456], *NEW, "--horizon=24h", ZONE, model="twin") == 0
    assert predicted(LOCAL[456:481]).equals(predicted(LOCAL[456:481], "twin"))


@pytest.mark.parametrize("offsets", [False, True])
def test_a_model_that_did_not_note_the_form_of_its_times(offsets, capsys):
    """Like those of release 1."""
    assert learned((LOAD if offsets else LOCAL)[:48], *NEW) == 0
    model = load_model(Path("model"), print)
    save_model(replace(model, table=TableFormat(model.table.columns)), Path("model"))
    assert learned(LOAD[48:72]) == 0 and last_time(capsys)[0] == 72
    assert learned(LOAD[:96]) == 0 and last_time(capsys)[0] == 96


def test_a_compact_date_and_a_clock_go_on_through_the_clock_change(capsys):
    split = LOCAL.assign(time=WEEKS.strftime("%Y%m%d"), at=WEEKS.strftime("%H:%M"))
    assert learned(split[:456], "--target=power", "--time=time,at", *TINY_SETTINGS, KINDS[0]) == 0
    assert learned(split) == 0 and last_time(capsys) == (len(split), "2024-10-29 23:00:00")


def test_a_date_and_an_hour_go_on_through_the_clock_change(capsys):
    split = LOCAL.assign(time=WEEKS.strftime("%F"), hour=WEEKS.hour)
    assert learned(split[:456], "--target=power", "--time=time,hour", *TINY_SETTINGS, KINDS[0]) == 0
    assert "features: wind, hour" in capsys.readouterr().err
    assert learned(split) == 0 and last_time(capsys) == (len(split), "2024-10-29 23:00:00")


@pytest.mark.parametrize("kind", KINDS)
def test_codes_are_the_same_in_any_days_file(kind):
    codes = np.tile(["7", "8"], len(LOCAL))[: len(LOCAL)].astype(object)
    codes[[60, 61, 62]] = "7A", "07", "7A"
    rows = LOCAL.assign(code=codes, power=LOCAL["power"] + 5 * (codes == "8"))[:168]
    assert learned(rows, *NEW, kind, model="twin") == 0
    for day in range(7):
        assert learned(rows[24 * day : 24 * (day + 1)], *NEW, kind) == 0
    assert predicted(rows[-4:]).equals(predicted(rows[-4:], "twin"))


def test_a_folder_keeps_the_features_that_it_began_with():
    """Release 1 left out the hour of --time=date,hour."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(len(WEEKS), 8)), columns=[*"abcdefg", "power"])
    table.assign(date=WEEKS.strftime("%F"), hour=WEEKS.hour).to_csv("t.csv", index=False)
    flags = [*TINY_FLAGS, "--dataset=table", "--data=t.csv", "--target=power", "--time=date,hour"]
    flags += ["--methods=linear", "--out=run"]
    assert run.main([*flags, "--features=a,b,c,d,e,f,g", "--seeds=1"]) == 0
    record = read_record(Path("run"))
    write_record(Path("run"), record | {"settings": record["settings"] | {"features": []}})
    assert run.main(flags) == reproduce.main(["run"]) == 0
    assert pd.read_csv("run/results.csv")["prediction_error"].nunique() == 1


def test_a_backtest_with_no_midnight_after_the_middle_starts_there():
    PLANT[24:].to_csv("t.csv", index=False)
    assert backtest.main(["--data=t.csv", *NEW, "--horizon=24h", "--out=test", "--noreport"]) == 0
    assert pd.read_csv("test/forecasts.csv")["issued"][0] == "2024-10-27 00:00:00"
