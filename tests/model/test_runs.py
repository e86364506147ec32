"""Inputs that come in runs: which run a forecast and an example get, and how tables give them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.api.daily import learn_table, predict_table
from clearjax.core.errors import InputError
from clearjax.core.notices import ignore
from clearjax.experts.panel import Panel
from clearjax.features.history import History
from clearjax.features.outlook import RunHistory
from clearjax.model.file import decode_model, encode_model
from clearjax.model.options import JobOptions
from clearjax.model.reading import first_table
from clearjax.model.replay import Backtest
from clearjax.tables.issues import ISSUED

START, HOUR, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta("1h"), pd.Timedelta("1D")
OPTIONS = {"target": "power", "time": "time", "group": "farm", "issued": "issued"}
OPTIONS |= {"horizon": "24h", "gap": "12h", "method": "window_ridge", "warmup": 24}


def runs_of(days, step=3, start=START):
    """Two runs a day reach 48 hours, and their errors grow with their age."""
    random, frames = np.random.default_rng(0), []
    times = pd.date_range(start, periods=(days + 2) * 24 // step + 1, freq=step * HOUR)
    for farm in "ab":
        wind = pd.Series(random.normal(8, 2, len(times)), times)
        for issue in times[: days * 24 // step : 12 // step]:
            own = wind[issue + HOUR : issue + 48 * HOUR]
            error = random.normal(size=len(own)) * ((own.index - issue) / DAY)
            columns = {"time": own.index, "issued": issue, "farm": farm, "wind": own + error}
            frames.append(pd.DataFrame(columns | {"power": 3 * own}).round({"wind": 3, "power": 3}))
    return pd.concat(frames, ignore_index=True)


RUNS, NOON = runs_of(12), START + 9.5 * DAY


def known_at(cutoff, rows=RUNS):
    out = rows[rows["issued"] <= cutoff]
    return out.assign(power=out["power"].where(out["time"] < cutoff))


def tomorrow(cutoff, rows=RUNS):
    due = rows["time"].between(cutoff + 12 * HOUR, cutoff + 35 * HOUR)
    return rows[due].drop(columns="power").sort_values(["time", "farm"], kind="stable")


def learned(*tables, model=None, notify=ignore, **options):
    for table in tables:
        job = JobOptions.of({} if model else OPTIONS | options)
        model = learn_table(model, table, job, notify).model
    return model


def predicted(model, table, notify=ignore):
    return predict_table(model, table, (0.5,), JobOptions.of({}), notify, record=True)


def replayed(rows, **options):
    backtest = Backtest.plan(rows, OPTIONS | {"start": "2024-01-09"} | options, ignore)
    issues = backtest.forecasts("window_ridge", backtest.setup.spec, 0, ignore)
    return [each.forecasts["window_ridge"].prediction for each in issues]


def said(job, *arguments, **options):
    notices = []
    job(*arguments, notify=notices.append, **options)
    return "\n".join(map(str, notices))


@pytest.fixture(scope="module")
def model():
    return learned(known_at(NOON))


def test_each_key_gets_the_latest_run_that_was_out():
    random = np.random.default_rng(0)
    keys, out = np.array(sorted(random.integers(0, 12, (40, 2)).tolist())).T
    runs = RunHistory(History(keys, np.zeros((40, 1))), out, out)
    asked, moments = random.integers(-2, 15, (2, 300))
    expected = [
        max(np.flatnonzero((keys == key) & (out <= moment)), default=-1)
        for key, moment in zip(asked, moments, strict=True)
    ]
    assert runs.places(asked, moments).tolist() == expected


def test_no_later_run_changes_a_bit_and_the_last_one_out_does():
    rows = RUNS[RUNS["time"] < START + 11 * DAY]
    usual, cutoff = replayed(rows), START + 8.5 * DAY
    later = replayed(rows.assign(wind=rows["wind"].mask(rows["issued"] > cutoff, -9999)))
    np.testing.assert_array_equal(later[:2], usual[:2])
    last = replayed(rows.assign(wind=rows["wind"] + (rows["issued"] == cutoff)))
    np.testing.assert_array_equal(last[0], usual[0])
    assert (last[1] != usual[1]).all()


@pytest.mark.parametrize("days", [2, 5])  # in warm-up, and after it
def test_runs_that_a_model_has_been_given_early_do_not_leak(days):
    cutoff = START + (days + 0.5) * DAY
    rows = RUNS.assign(power=RUNS["power"].where(RUNS["time"] < cutoff))
    rows["wind"] = rows["wind"].mask(rows["issued"] > cutoff, 100 * rows["wind"])
    early = predicted(learned(rows), tomorrow(cutoff, rows)).outputs
    on_time = predicted(learned(known_at(cutoff)), None).outputs
    pd.testing.assert_frame_equal(early, on_time, check_exact=True)


def test_an_example_reads_only_runs_that_were_out_for_it(monkeypatch):
    """Here an input is the hour of its run, so it shows where it came from."""
    rows, periods, learn = known_at(NOON), [], Panel.learned
    monkeypatch.setattr(Panel, "learned", lambda self, p: periods.append(p) or learn(self, p))
    fit = learned(rows.assign(wind=(rows["issued"] - START) / HOUR)).fit
    known, scheduled = periods[-1].examples, slice(periods[-1].rows)

    def hours(values):
        return fit.inputs.scale.undo(values)[..., 0].round()

    noon = 7.5 * 24
    assert (hours(known.inputs[scheduled]) == noon).all()
    times = fit.clock.instants(known.slots[scheduled])
    np.testing.assert_allclose(known.ages[scheduled] * 3, (times - START.timestamp()) / 3600 - noon)
    around = hours(known.ahead(known.slots[:, None] + np.arange(-7, 8)))
    peers = hours(known.ahead(known.slots[:, None], np.arange(2)))
    moments = (fit.clock.instants(known.outlook.moments) - START.timestamp()) / 3600
    assert (np.nanmax(around, axis=1) == moments // 12 * 12).all()
    assert (peers == (moments // 12 * 12)[:, None]).all()
    assert fit.pipeline.features[-1].name == "age of the run"


def test_examples_follow_a_job_at_another_time_of_day(monkeypatch):
    periods, learn = [], Panel.learned
    monkeypatch.setattr(Panel, "learned", lambda self, p: periods.append(p) or learn(self, p))
    replayed(RUNS[RUNS["time"] < START + 11 * DAY], start="2024-01-07 09:00", gap="")
    known = periods[-1].examples.only(slice(periods[-1].rows))
    assert set(known.outlook.moments % 8) == {3}


def test_a_daily_job_gives_what_the_backtest_gives():
    rows, model, forecasts = RUNS[RUNS["time"] < START + 11 * DAY], None, []
    for cutoff in pd.date_range(START + 7.5 * DAY, periods=3):
        table = known_at(cutoff, rows)
        model = learned(table[table["time"] >= cutoff - DAY] if model else table, model=model)
        predictions = predicted(model, tomorrow(cutoff, rows))
        model = model.with_record(predictions.record)
        model = decode_model(encode_model(model), Path(), ignore)
        forecasts.append(predictions.outputs["prediction"])
    np.testing.assert_array_equal(forecasts, replayed(rows))


def test_runs_may_come_before_or_after_their_targets(model):
    rows = known_at(NOON)
    first, rest = rows[rows["time"] < START + 5 * DAY], rows[rows["time"] >= START + 5 * DAY]
    targets, runs = rest[["time", "farm", "power"]].dropna().drop_duplicates(), rest.iloc[:, :4]
    old = runs["time"] - runs["issued"] > DAY
    once = rows.assign(power=rows["power"].mask(rows.duplicated(["time", "farm"])))
    expected = predicted(model, None).outputs
    for tables in (
        (first, runs, targets),
        (first, targets, runs),
        (first, runs[~old], targets, runs[old]),
        (once.sample(frac=1, random_state=0),),
    ):
        pd.testing.assert_frame_equal(predicted(learned(*tables), None).outputs, expected)


def test_predict_gives_one_row_each_and_tells_of_runs_that_it_passes_over(model):
    rows = tomorrow(NOON)
    predictions = predicted(model, rows)
    assert len(predictions.outputs) == len(predictions.table) == 16
    pd.testing.assert_frame_equal(predictions.outputs, predicted(model, None).outputs)
    assert "2 newer run(s), up to that of 2024-01-11 12:00" in said(predicted, model, rows)
    assert "run" not in said(predicted, model, rows[rows["issued"] <= NOON])
    far = RUNS[RUNS["time"] >= NOON].drop(columns="power")
    assert "have no run that was out at the cut-off, 2024-01-10 12:00" in said(
        predicted, model, far
    )


def test_a_missed_learn_does_not_cost_the_weather(model):
    assert "no run" not in said(predicted, model, tomorrow(NOON + DAY, known_at(NOON + DAY)))


@pytest.mark.parametrize(
    "spelled",
    [
        lambda utc: utc,
        lambda utc: utc.dt.tz_convert("America/Denver").astype(str),
        lambda utc: utc.dt.tz_convert("Europe/Berlin").dt.strftime("%d.%m.%Y %H:%M"),
        lambda utc: utc.dt.tz_convert("Europe/Berlin").dt.strftime("%Y%m%d%H").astype(int),
        lambda utc: utc.dt.as_unit("s").astype(int),
    ],
)
def test_issue_times_in_any_spelling_across_a_clock_change(spelled):
    rows = runs_of(3, step=1, start=pd.Timestamp("2024-10-25", tz="UTC"))
    local = rows["time"].dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    table = rows.assign(time=local, issued=spelled(rows["issued"]))
    job = JobOptions.of(OPTIONS | {"timezone": "Europe/Berlin"})
    read = first_table(table, job, ignore).rows
    rows = rows.sort_values(["time", "farm", "issued"])
    assert read.times[:, 0].tolist() == [time.timestamp() for time in rows["time"]]
    assert read.features[ISSUED].tolist() == [time.timestamp() for time in rows["issued"]]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (RUNS.assign(power=RUNS["wind"]), {}, "are runs for one time, but have the targets"),
        (RUNS, {"group": ""}, "have the same time and run"),
        (RUNS, {"horizon": ""}, "--issued needs --horizon"),
        (RUNS, {"step": "1d", "aggregate": "mean"}, "cannot go with --step"),
        (RUNS, {"issued": "time"}, "tells the runs apart"),
        (RUNS, {"issued": "wind"}, "does not give dates"),
        (RUNS.assign(issued=RUNS["issued"].dt.tz_localize("UTC")), {}, "Pass --timezone"),
        (RUNS, {"issued": ""}, "pass --issued=issued with --horizon. To add"),
        (
            RUNS.assign(issued=RUNS["issued"].dt.as_unit("s").astype(int)),
            {"issued": ""},
            "--issued",
        ),
        (RUNS.assign(issued=RUNS.index + 10**8 + 1), {"issued": ""}, "--duplicates=last"),
        (RUNS, {"issued": "", "group": ""}, "--issued=issued with --horizon, and --group=farm for"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(InputError, match=message):
        first_table(rows, JobOptions.of(OPTIONS | options), ignore)


def test_taking_the_last_of_runs_gets_a_warning():
    job = JobOptions.of(OPTIONS | {"issued": "", "duplicates": "last"})
    assert "pass --issued=issued" in said(first_table, RUNS, job)


def test_only_the_runs_of_the_journal_are_kept(monkeypatch):
    monkeypatch.setattr("clearjax.model.period_fit.WINDOW", 3)
    counts = [len(learned(known_at(NOON + days * DAY)).runs) for days in (0, 1)]
    assert counts[0] == counts[1] < len(known_at(NOON))


@pytest.mark.filterwarnings("ignore::clearjax.ForecastWarning")
def test_a_forecaster_explains_sums_draws_and_plots_the_same_runs():
    rows = known_at(NOON)
    model = clearjax.Forecaster(**OPTIONS).learn(rows[rows["issued"] < NOON])
    model, table = pickle.loads(pickle.dumps(model)), tomorrow(NOON)
    forecast, parts = model.predict(table), model.explain(table)
    keys = table[["time", "farm"]].drop_duplicates().reset_index(drop=True)
    pd.testing.assert_frame_equal(forecast[["time", "farm"]], keys, check_dtype=False)
    np.testing.assert_array_equal(parts["prediction"], forecast["prediction"])
    assert np.corrcoef(parts["wind"], table.query("issued == @NOON")["wind"])[0, 1] > 0.9
    totals = forecast.groupby("farm")["prediction"].sum()
    np.testing.assert_allclose(model.predict(table, by="farm")["prediction"], totals)
    assert len(model.sample(table, paths=3)) == 3 * len(keys)
    assert len(model.plot(table).axes) == 2


def test_a_file_of_runs_alone_is_news_once(model):
    runs, job = RUNS[RUNS["issued"] == NOON + 12 * HOUR].drop(columns="power"), JobOptions.of({})
    update = learn_table(model, runs, job, ignore)
    assert update.changed and not learn_table(update.model, runs, job, ignore).changed
