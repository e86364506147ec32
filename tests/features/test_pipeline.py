import numpy as np
import pandas as pd
import pytest

from clearjax import InputError
from clearjax.data.options import DataOptions
from clearjax.data.sources import load_sources
from clearjax.features import summaries
from clearjax.features.clock import Clock
from clearjax.features.encoding import Encoding
from clearjax.features.history import History, keys_of
from clearjax.features.known import Query
from clearjax.features.pipeline import Pipeline
from clearjax.features.scaling import Scale
from clearjax.features.sites import Sites
from clearjax.features.steps import FORECASTING, FROM_RUNS, IN_CONTEXT
from clearjax.features.steps.base import STEPS
from clearjax.features.steps.calendar import StepCalendar
from clearjax.features.wind import Wind
from tests.support import hourly

HOURS = Clock(3600, 0)


def numbers(*names):
    return Encoding(dict.fromkeys(names), {}, {})


def known_at(history, slot, cutoff, end):
    query = Query(*(np.array([value]) for value in (0, slot, cutoff, cutoff, end)))
    return Pipeline(numbers("a"), FORECASTING, HOURS).known(history, query, Scale.identity(1))


def test_lags_go_by_time_and_not_by_row():
    slots = np.delete(np.arange(24 * 30), [24 * 28 + 5, 300, 301])
    history = History(slots, np.column_stack([slots, -slots]).astype(float))

    def latest(slot, name):
        return summaries.seasonal(known_at(history, slot, 24 * 29, 24 * 30))[name][0, 0]

    assert latest(24 * 29 + 6, "last cycle") == pytest.approx(678, abs=0.3)
    assert latest(24 * 29 + 6, "last like weekday") == pytest.approx(534, abs=0.3)
    assert latest(24 * 29 + 5, "last cycle") == pytest.approx(24 * 27 + 5, abs=0.3)  # past the gap
    means = summaries.recent(known_at(history, 700, 696, 720)).means
    assert means["last value"][0, 0] == 695
    assert means["mean of the last cycle"][0, 0] == np.delete(np.arange(672, 696), 5).mean()


def test_neighbours_stop_at_the_end_of_the_forecast():
    history = History(np.arange(72), np.tile(np.arange(72.0)[:, None], 2))
    near = summaries.neighbours(known_at(history, 46, 24, 48))
    np.testing.assert_equal(np.ravel([*near.values()]), [45, 47, 43, np.nan, 42.5, 35.5])


@pytest.mark.parametrize("clock", [HOURS, Clock(86_400, 0, holidays="DE")])
@pytest.mark.parametrize("step", STEPS.values())
def test_a_step_names_its_columns_and_reads_only_what_is_known_and_within_reach(step, clock):
    random, cutoff, end = np.random.default_rng(0), 2000, 2024
    encoding = Encoding({"a": None, "meter": None, "lot": []}, {}, {"lot": {}})
    pipeline = Pipeline(encoding, (step(),), clock, observed=("meter",), sites=2)
    sites, slots = np.divmod(np.arange(2 * 2100), 2100)
    history = History(keys_of(sites, slots), random.normal(size=(len(slots), 4)))
    asked = np.arange(cutoff, end)
    query = Query(asked % 2, asked, *(np.full(len(asked), at) for at in (cutoff, cutoff, end)))

    def rows(hidden):
        changed = history._replace(values=np.where(hidden, 1e3, history.values))
        return pipeline.rows(pipeline.known(changed, query, Scale.identity(len(asked))))

    too_late = slots[:, None] >= [cutoff, end, cutoff, end]
    too_early = slots[:, None] < cutoff - pipeline.reach
    np.testing.assert_array_equal(rows(too_late | too_early), rows(False))
    names = [feature.name for feature in pipeline.features]
    assert len(set(names)) == len(names) == rows(False).shape[1]
    assert names or step is StepCalendar  # which is for longer steps


def test_every_step_is_in_use_and_the_guard_is_what_hides_the_future():
    assert {type(step) for step in (*FROM_RUNS, *IN_CONTEXT)} == set(STEPS.values())
    known = known_at(History(np.arange(72), np.ones((72, 2))), 30, 24, 48)
    slots = np.array([[23, 24, 47, 48]])
    assert np.isnan(known.past(slots)[0, :, 0]).tolist() == [False, True, True, True]
    assert np.isnan(known.ahead(slots)[0, :, 0]).tolist() == [False, False, False, True]


def test_a_history_equals_a_dict():
    random, history, plain = np.random.default_rng(0), History.empty(1), {}
    for _ in range(20):
        keys = np.unique(keys_of(random.integers(0, 3, 9), random.integers(-20, 20, 9)))
        values = np.where(random.random(len(keys)) < 0.3, np.nan, random.random(len(keys)))
        history = history.with_rows(keys, values[:, None])
        plain |= {key: value for key, value in zip(keys, values, strict=True) if value == value}
    sites, slots = np.divmod(np.arange(120), 40)
    asked = keys_of(sites, slots - 20)
    np.testing.assert_equal(history.at(asked)[:, 0], [plain.get(key, np.nan) for key in asked])
    assert keys_of(history.sites, history.slots).tolist() == history.keys.tolist()


def test_each_site_has_its_own_running_scale():
    y, names = np.random.default_rng(0).normal(1e6, 2, 50), np.array(["a", "B", "b", "A", "a"] * 10)
    sites, numbers = Sites.of().numbered(names)
    sites, running = sites.having_seen(numbers, y)
    expected = pd.Series(y).groupby(numbers).expanding().mean().droplevel(0).sort_index()
    np.testing.assert_allclose(running.centre, expected, rtol=1e-12)
    assert sites.scale(np.array([1])).spread == pytest.approx(y[numbers == 1].std())
    assert [*sites.names.values()] == ["a", "B"]


def test_wind_is_found_by_name():
    frame = pd.DataFrame({"U10": [3.0], "V10": 4.0, "wind_dir": 180.0, "humid": 1.0, "hvmid": 1.0})
    wind = Wind.find(numbers(*frame), frame.to_numpy())
    np.testing.assert_allclose(wind.apply(frame.to_numpy()), [[3, 4, 0, 1, 1, -1, 5]], atol=1e-12)


def test_only_whole_words_name_a_direction_and_a_flag_overrides_them():
    directions = ["direc.", "Wind Direction (°)", "WindDir100m", "wd10", "Windrichtung", "dir"]
    others = ["direct_radiation", "dir_rad", "swdir", "redirects", "Einrichtungen", "directional"]
    encoding = numbers(*directions, *others)
    x = np.tile([[0.0], [350.0]], len(encoding.categories))
    assert Wind.find(encoding, x).directions == list(range(len(directions)))
    assert Wind.find(encoding, x, directions=["SWDIR"]).directions == [8]
    assert Wind.find(encoding, x, directions=["none"]).directions == []
    with pytest.raises(InputError, match="'heading' is no input"):
        Wind.find(encoding, x, directions=["heading"])


def test_with_context_no_row_that_is_learned_reads_an_evaluation_row(tmp_path):
    def stream(frame):
        frame.to_csv(tmp_path / "load.csv", index=False)
        flags = {"dataset": "table", "data": str(tmp_path / "load.csv"), "target": "load"}
        flags |= {"time": "time", "context": True, "warmup": 100, "update": 100, "evaluation": 40}
        return load_sources(DataOptions(**flags), lambda _: None)[0].stream(0)

    frame = hourly(10)
    changed = frame.assign(weather=frame["weather"] + (frame.index >= 200), load=-frame["load"])
    first, second = stream(frame), stream(changed)
    assert (first.x[:200] == second.x[:200]).all() and (first.x[200] != second.x[200]).any()
    assert first.x[50, 1:3].tolist() == frame["weather"][[49, 51]].tolist()
