"""The mistakes that a daily job meets, beside a twin that is spared them."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clearjax
from clearjax.model.lasting import has_lasted, strays
from clearjax.tables.zones import DAY, HOUR
from tests.model.daily_job import FIRST, KINDS, LOAD, Job, assert_alike, day, load
from tests.support import TINY, tiny_forecaster

pytestmark = pytest.mark.usefixtures("in_scratch")
TODAY, TOMORROW, NEXT = (day(FIRST + ahead) for ahead in range(3))


@pytest.fixture(params=KINDS)
def job(request, in_scratch):
    return Job.begin(request.param)


def scaled(rows, factor, hours=slice(None)):
    rows = rows.copy()
    rows.loc[rows.index[hours], "load"] *= factor
    return rows


def mistimed(rows, hours, days=90):
    rows = rows.copy()
    rows.loc[rows.index[hours], "time"] += pd.Timedelta(days=days)
    return rows


def waiting(job):
    return {each["cause"]: each["rows"] for each in job.describe()["waiting"]}


@pytest.mark.parametrize(("hours", "days"), [([7], 90), ([7], 4), (list(range(24)), 90)])
def test_a_time_far_ahead_waits_and_the_rest_goes_on(job, hours, days):
    twin = job.twin()
    assert job.learn(mistimed(TODAY, hours, days))["rows"] == 24 - len(hours) and job.status == 3
    assert job.learn(TOMORROW)["rows"] == 24 and job.status == 0
    assert waiting(job) == {"a time far ahead": len(hours)}
    assert job.learn(TODAY)["rows"] == len(hours) and not waiting(job)
    twin.learn(pd.concat([TODAY, TOMORROW]))
    assert_alike(job, twin, NEXT)


def test_the_first_rows_after_an_outage_are_believed_when_the_next_file_goes_on_from_them(job):
    after = day(FIRST + 5)
    assert job.learn(pd.concat([TODAY, after[:3]]))["held_back"] == 3
    assert job.learn(after[:3])["rows"] == 0
    assert job.learn(after[3:])["rows"] == 24 and not waiting(job)


def test_rows_after_a_long_gap_are_learned_once_they_have_lasted(job):
    figures = [job.learn(day(110 + number)) for number in range(8)]
    assert [each["rows"] for each in figures] == [0] * 6 + [168, 24] and not waiting(job)


def test_a_day_in_the_wrong_unit_still_waits_when_it_is_sent_twelve_times(job):
    twin, wrong = job.twin(), scaled(TODAY, 1000)
    job.learn(wrong)
    held = job.path.read_bytes()
    for _ in range(11):
        assert job.learn(wrong)["rows"] == 0 and job.status == 3
    assert job.path.read_bytes() == held and waiting(job) == {"another unit or level": 24}
    assert job.learn(TODAY)["rows"] == twin.learn(TODAY)["rows"] == 24 and not waiting(job)
    assert_alike(job, twin, TOMORROW)


def test_accept_releases_what_waits_without_the_file(job):
    twin = job.twin()
    for rows in (scaled(TODAY, 1000, [3]), mistimed(TOMORROW, [23], 5)):
        job.learn(rows)
        twin.learn(rows, "--accept")
    assert job.learn(None, "--accept")["released"] == 2 and job.status == 0 and not waiting(job)
    assert job.describe()["rows_learned"] == twin.describe()["rows_learned"] == 24 * (FIRST + 2)
    assert_alike(job, twin, day(FIRST + 7))


def test_accept_with_a_suspect_file_leaves_other_doubts_waiting(job):
    job.learn(TODAY.assign(load=TODAY["load"].mask(TODAY["time"].dt.hour == 1, 9999)))
    job.learn(scaled(TOMORROW, 30))
    assert job.learn(scaled(NEXT, 30), "--accept")["rows"] == 48
    assert waiting(job) == {"a marker": 1}


def test_a_correction_mends_all_that_an_accepted_target_touched(job):
    twin = job.twin()
    job.learn(scaled(TODAY, -30, [12]), "--accept")
    twin.learn(TODAY)
    for each in (job, twin):
        each.learn(TOMORROW)
    assert job.learn(TODAY)["corrected"] == 1
    assert_alike(job, twin, NEXT)
    assert job.describe()["target"] == twin.describe()["target"]


@pytest.mark.parametrize("with_targets", [False, True])
def test_inputs_that_come_after_their_targets(job, with_targets):
    twin = job.twin()
    job.learn(TODAY.assign(temperature=np.nan))
    job.learn(TOMORROW)
    job.learn(TODAY if with_targets else TODAY.assign(load=np.nan))
    twin.learn(pd.concat([TODAY, TOMORROW]))
    assert_alike(job, twin, NEXT)


def test_a_bad_input_counts_as_missing_and_its_target_is_learned(job):
    twin, kelvin = job.twin(), TODAY.assign(temperature=TODAY["temperature"] + 273.15)
    assert job.learn(kelvin)["rows"] == 24 and job.status == 0
    assert "counts as missing: 'temperature'" in job.said and not waiting(job)
    learned = job.path.read_bytes()
    assert job.learn(kelvin)["corrected"] == 0 and job.path.read_bytes() == learned
    twin.learn(TODAY.assign(temperature=np.nan))
    assert_alike(job, twin, TOMORROW)


def test_a_frozen_input_counts_as_missing_for_as_long_as_it_is_frozen(job):
    twin, frozen = job.twin(), day(FIRST - 1)["temperature"].iloc[-1]
    for number in range(FIRST, FIRST + 9):
        assert job.learn(day(number).assign(temperature=frozen))["rows"] == 24
        twin.learn(day(number).assign(temperature=np.nan))
    ahead = day(FIRST + 9)
    expected = twin.predict(ahead.assign(temperature=np.nan))
    assert job.predict(ahead.assign(temperature=frozen)).equals(expected)
    assert "a stuck sensor" in job.said


@pytest.mark.parametrize("rows", [24, 1])
def test_predict_warns_of_kelvin_for_celsius(job, rows):
    job.predict(TODAY)
    assert "temperature" not in job.said
    job.predict(TODAY[:rows].assign(temperature=TODAY["temperature"] + 273.15))
    assert job.status == 0 and "'temperature' is 2" in job.said and "another unit?" in job.said


def test_a_new_level_is_learned_once_it_has_lasted_a_week(job):
    twin, heated = job.twin(), scaled(LOAD[24 * FIRST : 24 * (FIRST + 8)], 30)
    figures = [job.learn(day(FIRST + number, heated)) for number in range(8)]
    assert [each["rows"] for each in figures] == [0] * 6 + [168, 24] and not waiting(job)
    assert twin.learn(heated)["rows"] == 192 and "which has lasted" in twin.said
    assert_alike(job, twin, day(FIRST + 8))


def test_faults_a_week_apart_are_no_new_level(job):
    for number in range(FIRST, FIRST + 16):
        job.learn(scaled(day(number), 1000 if number % 2 else 1))
    assert waiting(job) == {"another unit or level": 8 * 24}


def test_without_times_a_level_lasts_168_new_rows():
    x, y = LOAD[["temperature"]], LOAD["load"]
    model = clearjax.ContinualRegressor(warmup=100, settings=TINY).fit(x[:720], y[:720])
    counts = []
    with warnings.catch_warnings(action="ignore", category=clearjax.SuspectDataWarning):
        for first in [720] * 12 + [*range(744, 912, 24)]:
            model.partial_fit(x[first : first + 24], 30 * y[first : first + 24])
            counts.append(model.n_rows_learned_ - 720)
    assert counts == [0] * 17 + [168, 192] and model.n_rows_skipped_ == 0


def test_without_times_a_row_is_corrected_or_accepted_once():
    x, y = LOAD[["temperature"]], LOAD["load"]
    for factor, accept in ((1, False), (1000, True)):
        model = clearjax.ContinualRegressor(warmup=100, settings=TINY).fit(x[:720], y[:720])
        with pytest.warns(clearjax.SuspectDataWarning):
            assert model.partial_fit(x[720:744], 1000 * y[720:744]).n_rows_skipped_ == 24
        model.partial_fit(x[720:744], factor * y[720:744], accept=accept)
        assert (model.n_rows_learned_, model.n_rows_skipped_) == (744, 0)


def test_an_output_that_is_held_at_a_cap_is_learned_with_a_note(job):
    assert job.learn(TODAY.assign(load=80.0))["rows"] == 24 and job.status == 0
    assert "a cap" in job.said and "Warning" not in job.said
    assert job.learn(TOMORROW.assign(load=80.0))["rows"] == 24 and job.status == 0


def test_a_row_that_is_thousands_of_rows_late():
    rows = load(300)
    late, rest = rows[100:101], rows.drop(index=100)
    with pytest.warns(clearjax.DataWarning, match="1 row.s. are from before the history"):
        model = tiny_forecaster().learn(rest[: 24 * 100]).learn(late)
    assert model.rows_learned == 24 * 100
    job = Job.begin("plain", rest[:720])
    job.learn(rest)
    assert job.learn(late)["rows"] == 1 and job.learn(late)["rows"] == 0


def test_the_code_of_a_text_value_knows_no_target_after_the_cut_off():
    rows = load(40).assign(lot=lambda frame: "lot " + frame["time"].dt.day_of_year.astype(str))
    rows.loc[24 * 30 :: 2, "lot"] = "lot x"
    other = scaled(rows, 1.5, slice(24 * 38, None))
    codes = []
    for frame in (rows, other):
        fit = tiny_forecaster().learn(frame)._model.fit
        codes.append(fit.history.values[:, -1])
    assert np.array_equal(*codes) and np.ptp(codes[0][-24:]) > 0


def test_a_site_that_is_commissioned_late_does_the_others_no_harm():
    def errors(idle_days):
        sites = [load(50, seed).assign(site=f"s{seed}") for seed in range(4)]
        sites[0].loc[: 24 * idle_days - 1, "load"] = 0
        rows = pd.concat(sites).sort_values("time")
        model, found = tiny_forecaster(group="site").learn(rows[: 96 * 40]), []
        for number in range(40, 48):
            today = day(number, rows)
            error = model.predict(today)["prediction"] - today["load"]
            found.append(error[(today["site"] != "s0").to_numpy()].abs().mean())
            model.learn(today)
        return np.mean(found)

    assert errors(40) < 1.1 * errors(0)


PLUGIN = """
import jax.numpy as jnp
import clearjax

class Fragile(clearjax.Learner):
    def warm_up(self, key, rows):
        return jnp.zeros(())
    def predict(self, state, x):
        return {"predictor": jnp.full((len(x), 1), jnp.nan)}

clearjax.register_method("fragile", Fragile())
"""


@pytest.mark.parametrize("kind", KINDS)
def test_forecasts_that_are_no_numbers_fail_the_job(kind):
    Path("fragile.py").write_text(PLUGIN)
    job = Job.begin(kind, LOAD, "--plugin=fragile.py", "--method=fragile")
    assert job.predict(TODAY, "--plugin=fragile.py")["prediction"].isna().all()
    assert job.status == 1 and "24 row(s) have no forecast" in job.said
    job.learn(TODAY, "--plugin=fragile.py")
    assert job.status == 1 and "had no forecast" in job.said


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_mistakes_that_are_mended_ends_as_the_clean_twin(job, seed):
    random, twin, days = np.random.default_rng(seed), job.twin(), range(FIRST, FIRST + 6)
    faults = [
        lambda rows: rows,
        lambda rows: rows.sample(9, random_state=random),
        lambda rows: scaled(rows, 1000),
        lambda rows: scaled(rows, 30, [random.integers(24)]),
        lambda rows: mistimed(rows, [random.integers(24)]),
        lambda rows: rows.assign(temperature=np.nan),
        lambda rows: rows.assign(temperature=rows["temperature"] + 273),
        lambda rows: rows.assign(load=np.nan),
    ]
    sendings = []
    for number in days:
        moments = number + np.sort(random.exponential(2, random.integers(1, 4)))
        files = [faults[random.integers(len(faults))](day(number)) for _ in moments[1:]]
        sendings += zip(moments, [*files, day(number)], strict=True)
    for _, rows in sorted(sendings, key=lambda sending: sending[0]):
        job.learn(rows)
        assert job.status in (0, 3)
    twin.learn(LOAD[24 * days[0] : 24 * (days[-1] + 1)])
    assert job.describe()["rows_learned"] == twin.describe()["rows_learned"] and not waiting(job)
    assert_alike(job, twin, day(days[-1] + 1))


def test_what_counts_as_a_week():
    hours = HOUR * np.arange(400.0)
    assert has_lasted(hours[:168]) and not has_lasted(hours[:167])
    assert not has_lasted(np.append(hours[:24], hours[376:]))
    assert has_lasted(DAY * np.arange(7.0)) and not has_lasted(30 * DAY * np.arange(2.0))


def test_a_weekend_or_an_outage_is_no_stray():
    hours, none = HOUR * np.arange(24.0 * 50), np.empty(0)
    working = hours[(hours // DAY % 7 < 5) & (hours < 14 * DAY + 3 * HOUR)]
    assert strays(none, working, none)[1] == np.inf
    assert strays(hours[:240], hours[-24:], none)[1] == np.inf
    assert strays(hours[:240], np.append(hours[240:263], hours[-1]), none)[1] == hours[-1]
