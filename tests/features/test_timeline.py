import numpy as np
import pandas as pd
import pytest

from clearjax.data.options import DataOptions
from clearjax.data.sources import load_sources
from clearjax.features import context, past
from clearjax.features.clock import Clock
from clearjax.features.history import History, keys_of
from clearjax.features.pipeline import Pipeline
from clearjax.features.sites import Sites
from clearjax.features.wind import Wind
from tests.support import hourly

HOURS = Clock(3600, 0)


def view_of(slot, cutoff, end):
    return context.View(*(np.array([value]) for value in (0, slot, cutoff, cutoff, end)))


def test_lags_go_by_time_and_not_by_row():
    slots = np.delete(np.arange(24 * 30), [24 * 28 + 5, 300, 301])
    history = History(slots, np.column_stack([slots, -slots]).astype(float))

    def latest(slot):
        view = view_of(slot, 24 * 29, 24 * 30)
        return past.seasonal(history, HOURS, view, np.zeros((1, 1)), np.array([1]))[0, :, 0]

    yesterday, last_week = 0, past.SEASONAL.index(("weekday", past.LATEST))
    assert latest(24 * 29 + 6)[[yesterday, last_week]] == pytest.approx([678, 534], abs=0.3)
    assert latest(24 * 29 + 5)[yesterday] == pytest.approx(24 * 27 + 5, abs=0.3)  # past the gap
    assert past.recent(history, HOURS, view_of(700, 696, 720)).means[0, :2, 0].tolist() == [
        695,
        np.delete(np.arange(672, 696), 5).mean(),
    ]


def test_neighbours_stop_at_the_end_of_the_forecast():
    history = History(np.arange(72), np.arange(72.0)[:, None])
    near = context.neighbours(history, HOURS, view_of(46, 24, 48), np.array([0]))[0, :, 0]
    np.testing.assert_equal(near, [46, 45, 47, 43, np.nan, 42.5, 35.5])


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
    pipeline = Pipeline(dict.fromkeys(frame), {})
    wind = Wind.find(pipeline, frame.to_numpy())
    np.testing.assert_allclose(wind.apply(frame.to_numpy()), [[3, 4, 0, 1, 1, -1, 5]], atol=1e-12)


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
